"""The tables of a study, or of several runs. They are narrow, since a task is a SECTION's title and not a column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bedside.analysis.compared_runs import OVERALL
from bedside.analysis.entries import RUN, Entry
from bedside.analysis.stability import Stability
from bedside.analysis.study_results import Contrast, EntryScores
from bedside.core.errors import pluralize
from bedside.core.metrics import Description, Estimate, if_right_of
from bedside.output.document import Column, Row, Table
from bedside.output.formatting import option_text
from bedside.output.redaction import served_names
from bedside.output.tables import AGAINST, CASES, DIFFERENCE, SCORE, doubt_labels
from bedside.output.tables.results import group_label
from bedside.store.study import ARM

SECTION = Column("Task")
MODEL = Column("Model")
VARIANT = Column("Variant")

_NO_VARIANT = "default"
_MOST_OPTION_COLUMNS = 4
_WORD = re.compile(r"[^\W\d]")


@dataclass(frozen=True)
class MarkedScore(Estimate):
    """A score with the `mark` of its doubts, which a footnote spells out."""

    mark: str
    if_right: float | None = None


def _metric_title(name: str, descriptions: dict[str, Description]) -> str:
    return descriptions[name].label if name in descriptions else name


def _span(counts: Sequence[int], noun: str) -> str:
    most = pluralize(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"


def _keys_of(scores: Sequence[EntryScores]) -> list[str]:
    return list(dict.fromkeys(key for each in scores for key in each.entry.variant))


class StudyTables:
    """The tables of these entries. With `all_metrics`, they have every metric of each task."""

    def __init__(self, scores: Sequence[EntryScores], *, all_metrics: bool = False) -> None:
        self._all_metrics = all_metrics
        self._sections = defaultdict[tuple[str, str], list[EntryScores]](list)
        for each in scores:
            self._sections[each.entry.section].append(each)
        # A value stands for itself, as "cot" does, only if all those of its key are words.
        self._keys_to_name = {
            key
            for each in scores
            for key, value in each.entry.variant.items()
            if key not in (ARM, RUN) and not (isinstance(value, str) and _WORD.match(value))
        }
        doubts = dict.fromkeys(filter(None, (doubt_labels(each.doubts) for each in scores)))
        self._marks = {labels: f"[{number}]" for number, labels in enumerate(doubts, 1)}
        self._scores = scores

    def footnotes(self) -> Iterator[str]:
        """What each mark stands for, and the names that servers gave the models."""
        yield from (f"{mark} {labels}" for labels, mark in self._marks.items())
        served = defaultdict[str, list[str]](list)
        for each in self._scores:
            served[each.entry.model] += [name for result in each.results for name in result.served_as]
        yield from (f"{model} was served as {served_names(names)}." for model, names in served.items() if names)

    def _variant(self, entry: Entry) -> str:
        words = (
            f"{key}={option_text(value)}" if key in self._keys_to_name else value
            for key, value in entry.variant.items()
        )
        return ", ".join(words) or _NO_VARIANT

    def _metrics(self, section: Sequence[EntryScores]) -> list[str]:
        """Those to show of a task: the ones that the study asks for and some entry has, or else the primary one."""
        if section[0].summary:
            return [OVERALL]
        results = [each.results[0] for each in section]
        known = dict.fromkeys(name for result in results for name in result.metrics)
        wanted = known if self._all_metrics else [name for name in section[0].entry.metrics if name in known]
        return list(wanted or dict.fromkeys(result.primary for result in results))

    def _title(self, section: Sequence[EntryScores], metric: str) -> str:
        part, task = section[0].entry.section
        name = f"{part}, {task}" if part not in ("", task, task.partition("/")[0]) else task
        if summary := section[0].summary:
            tasks = _span([len(each.results) for each in section], "task")
            return f"{name}: Overall score, {tasks} of {summary.of}"
        result = next(each.results[0] for each in section if metric in each.results[0].metrics)
        is_reversed = metric == result.primary and result.better == "lower"
        return f"{name}: {_metric_title(metric, result.descriptions)}{', lower is better' if is_reversed else ''}"

    def _score(self, scores: EntryScores, metric: str) -> MarkedScore:
        score = scores.score(metric)
        mark = self._marks.get(doubt_labels(scores.doubts), "")
        return MarkedScore(score.value, score.low, score.high, mark, if_right_of(score))

    def _overview(self) -> Table:
        rows: list[Row] = []
        for section in self._sections.values():
            cases = _span([sum(result.selected for result in each.results) for each in section], "case")
            keys = [key for key in _keys_of(section) if key not in (ARM, RUN, *self._keys_to_name)]
            for metric in self._metrics(section):
                title = f"{self._title(section, metric)}, {cases}{', by ' if keys else ''}{' and '.join(keys)}"
                rows += [
                    {
                        SECTION: title,
                        MODEL: each.entry.model,
                        VARIANT: self._variant(each.entry),
                        SCORE: self._score(each, metric),
                    }
                    for each in section
                ]
        return Table("overview", "Scores", rows)

    def models_by_variants(self) -> Table:
        """The scores, with a row for each model and a column for each variant."""
        table = self._overview().pivot(VARIANT, SCORE)
        if any(each.entry.variant for each in self._scores):
            return table
        return table.with_headings({table.columns[-1]: SCORE.heading})

    def variants_by_models(self) -> Table:
        return self._overview().pivot(MODEL, SCORE)

    def _groups(self, scores: EntryScores, metric: str, by: str) -> Iterator[tuple[str, int | None, Estimate]]:
        """The name, the number of cases and the score of each group, or of each kind of a benchmark's tasks."""
        if scores.summary:
            means = (mean for mean in scores.summary.means if mean.field == by.casefold())
            yield from ((mean.value, None, mean.score) for mean in means)
        else:
            groups = (group for group in scores.results[0].groups if group.field == by and metric in group.metrics)
            yield from ((group_label(group), group.n, group.metrics[metric]) for group in groups)

    def scores_by_option(self, by: str | None = None) -> Table:
        """A row for each entry, and for each of its groups `by` a field, with a column for its model and each option.

        Options that are too many for a column each share one.
        """
        columns = {key: Column(key) for key in _keys_of(self._scores)}
        field = Column(by or "", optional=True)
        rows: list[Row] = []
        for section in self._sections.values():
            for metric in self._metrics(section):
                title = self._title(section, metric)
                for each in section:
                    row: dict[Column, str | None] = {SECTION: title, MODEL: each.entry.model}
                    values = {key: option_text(value) for key, value in each.entry.variant.items()}
                    if len(columns) > _MOST_OPTION_COLUMNS:
                        row[VARIANT] = " ".join(f"{key}={value}" for key, value in values.items())
                    else:
                        row |= {column: values.get(key) for key, column in columns.items()}
                    rows.append({**row, field: by and "all", CASES: each.n, SCORE: self._score(each, metric)})
                    for group, n, score in self._groups(each, metric, by) if by else ():
                        rows.append({**row, field: group, CASES: n, SCORE: score})
        return Table("scores", "Each score, with its 95% interval", rows)

    def differences(self, contrasts: Sequence[Contrast]) -> Table:
        """The contrasts of the entries. Those of a benchmark's single tasks are left to its overall one."""
        model, variant = Column("Model", optional=True), Column("Variant", optional=True)
        holm = Column("Holm's p", "p")
        has_models = len({each.entry.model for each in self._scores}) > 1
        by_section = defaultdict[tuple[str, str], list[Contrast]](list)
        for contrast in contrasts:
            by_section[contrast.first.section].append(contrast)
        rows: list[Row] = []
        for key, section in self._sections.items():
            for metric in self._metrics(section):
                for contrast in by_section[key]:
                    first, second = contrast.first, contrast.second
                    if gap := contrast.comparison.metrics.get(metric):
                        rows.append(
                            {
                                SECTION: self._title(section, metric),
                                model: second.model if has_models else None,
                                variant: self._variant(second) if second.variant else None,
                                AGAINST: self._variant(first) if first.model == second.model else first.model,
                                DIFFERENCE: Estimate(gap.difference, gap.low, gap.high),
                                holm: gap.p_adjusted,
                            }
                        )
        return Table("differences", "Paired differences, with 95% intervals", rows)

    def stability(self, stabilities: Sequence[tuple[Entry, Stability]]) -> Table:
        """The spread over each task's variants. A benchmark's single tasks are left out."""
        lowest, highest, deviation = (Column(heading, "number") for heading in ("Lowest", "Highest", "SD"))
        answers, rightness = Column("Another answer, %", "number"), Column("Right in some only, %", "number")
        rows: list[Row] = [
            {
                SECTION: f"{self._title(self._sections[entry.section], each.metric)}, {each.variants} variants",
                MODEL: entry.model,
                lowest: each.lowest,
                highest: each.highest,
                deviation: each.deviation,
                answers: each.answers_flipped.value,
                rightness: each.rightness_flipped.value,
            }
            for entry, each in stabilities
            if entry.section in self._sections
        ]
        return Table("stability", "Stability over the variants", rows)


def sections_of(table: Table) -> dict[str, list[Row]]:
    """A table's rows by the title of their section, which is empty in a table without sections."""
    sections = defaultdict[str, list[Row]](list)
    for row in table.rows:
        sections[str(row.get(SECTION, ""))].append(row)
    return sections
