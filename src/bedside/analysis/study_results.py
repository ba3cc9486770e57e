"""What a study finds: each entry's scores, the paired differences between entries, and their stability."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bedside.analysis.compared_runs import OVERALL, compare_parts, holm_corrected
from bedside.analysis.comparisons import Comparison
from bedside.analysis.doubts import Doubt, doubts_on_unanswered
from bedside.analysis.entries import Entry, Layout
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.groups import Grouping
from bedside.analysis.questions import Questions
from bedside.analysis.results import Result, Run, read_run
from bedside.analysis.stability import Stability, stability_of
from bedside.analysis.summaries import Summary
from bedside.core.errors import BedsideError, first_line_of
from bedside.core.metrics import Estimate
from bedside.stats.intervals import UNDEFINED
from bedside.store.run import StoredPart

_log = logging.getLogger("bedside")


@dataclass(frozen=True, kw_only=True, eq=False)
class EntryScores:
    """An entry with the result of each of its parts. A benchmark's entry also has their `summary`."""

    entry: Entry
    results: Sequence[Result]
    summary: Summary | None

    @property
    def n(self) -> int:
        return sum(result.n for result in self.results)

    @property
    def doubts(self) -> list[Doubt]:
        doubts = [doubt for result in self.results for doubt in result.doubts]
        if summary := self.summary:
            in_all = doubts_on_unanswered(summary.unanswered, summary.unanswered_share, summary.best_score)
            doubts = [*in_all, *(doubt for doubt in doubts if not doubt.is_on_unanswered)]
        if self.entry.lacks_tasks:
            doubts.insert(0, Doubt("incomplete", "lacks some of its tasks"))
        return list(dict.fromkeys(doubts))

    def score(self, metric: str) -> Estimate:
        """Its score on a metric. A benchmark's entry has only its overall score."""
        if self.summary:
            return self.summary.overall.get(self.summary.rules, UNDEFINED)
        return self.results[0].metrics.get(metric, UNDEFINED)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the entry, with its primary metric or its overall score."""
        entry, first = self.entry, self.results[0]
        metric = OVERALL if self.summary else first.primary
        return {
            "part": entry.study_part,
            "task": entry.task,
            "model": first.model,
            "variant": dict(entry.variant),
            "runs": list(dict.fromkeys(str(part.run.folder) for part in entry.parts)),
            "n": self.n,
            "metric": metric,
            **asdict(self.score(metric)),
            "doubts": [doubt.label for doubt in self.doubts if doubt.label],
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Contrast:
    """Two entries, and their comparison. That of a benchmark's entries is of the overall score."""

    first: Entry
    second: Entry
    comparison: Comparison


def read_runs(layout: Layout, by: Grouping | None, costs: ErrorCosts | None) -> dict[str, Run]:
    """The results of the layout's runs. The field `by` need not be one that every run has."""
    runs, refusals = {}, []
    for name, parts in layout.runs.items():
        folder = parts[0].run.folder
        try:
            runs[name] = read_run(folder, parts, by=by, costs=costs)
        except BedsideError as error:
            if by is None:
                raise
            refusals.append(error)
            runs[name] = read_run(folder, parts, costs=costs)
    if len(refusals) == len(runs):
        raise refusals[0]
    if costs:
        costs.check_applied()
        next(reversed(runs.values())).results[-1].notes.extend(costs.notes())
    return runs


def _as_one_system(entry: Entry) -> list[StoredPart]:
    """An entry's parts, so that they count in one overall score although they may lie in several runs."""
    return [replace(part, system_name=f"{entry.model} {entry.variant}") for part in entry.parts]


def _summary_of(entry: Entry, run: Run, run_parts: Sequence[StoredPart], costs: ErrorCosts | None) -> Summary:
    """The entry's overall score. Its `run` has it already, if that has just these tasks of the benchmark."""
    of_benchmark = [part for part in run_parts if part.spec.suite and part.spec.suite.name == entry.task]
    summaries = [summary for summary in run.summaries if summary.benchmark == entry.task]
    if of_benchmark != list(entry.parts) or len(summaries) > 1:
        summaries = read_run(run.path, _as_one_system(entry), costs=costs).summaries
    return summaries[0]


def scores_of(layout: Layout, runs: Mapping[str, Run], costs: ErrorCosts | None = None) -> list[EntryScores]:
    """Each entry's scores, given the results of the layout's runs."""
    results = {
        part: (name, result)
        for name, parts in layout.runs.items()
        for part, result in zip(parts, runs[name].results, strict=True)
    }
    scores = []
    for entry in layout.entries:
        name, _ = results[entry.parts[0]]
        summary = _summary_of(entry, runs[name], layout.runs[name], costs) if entry.is_overall else None
        scores.append(EntryScores(entry=entry, results=[results[part][1] for part in entry.parts], summary=summary))
    return scores


def _pairs(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Each entry with its model's first, and each model's first with the first of all. Only within a section."""
    first_of_section: dict[object, Entry] = {}
    first_of_model: dict[object, Entry] = {}
    for entry in entries:
        baseline = first_of_model.get((entry.section, entry.model), first_of_section.setdefault(entry.section, entry))
        first_of_model.setdefault((entry.section, entry.model), entry)
        if list(baseline.parts) != list(entry.parts):
            yield baseline, entry


def _compared(first: Entry, second: Entry, costs: ErrorCosts | None) -> Iterator[Contrast]:
    """The contrast on each task that the two entries ran apart, and then any on their overall score."""
    others = {entry.task: entry for entry in second.by_task()}
    tasks = [(entry, others[entry.task]) for entry in first.by_task() if entry.task in others]
    pairs = [(_as_one_system(one)[0], _as_one_system(other)[0]) for one, other in tasks]
    try:
        comparisons = compare_parts(pairs, Questions(), costs)
    except BedsideError as error:  # As where the arms choose different cases.
        _log.warning("%s is not compared on %s: %s", second.parts[0].run.folder, second.task, first_line_of(error))
        return
    for (one, other), comparison in zip(tasks, comparisons, strict=True):
        if one.parts != other.parts:
            yield Contrast(first=one, second=other, comparison=comparison)
    yield from (Contrast(first=first, second=second, comparison=each) for each in comparisons.overall)


def contrasts_of(entries: Sequence[Entry], costs: ErrorCosts | None = None) -> list[Contrast]:
    """A study's contrasts, with Holm's correction over those of tasks, and apart over those of overall scores.

    Two parts of a study may ask for the same one, which is then made and counted once.
    """
    found: dict[object, Contrast] = {}
    for first, second in _pairs(entries):
        for contrast in _compared(first, second, costs):
            found.setdefault((tuple(contrast.first.parts), tuple(contrast.second.parts)), contrast)
    corrected: dict[Contrast, Comparison] = {}
    for is_overall in (False, True):
        family = [contrast for contrast in found.values() if contrast.first.is_overall == is_overall]
        corrected.update(zip(family, holm_corrected([contrast.comparison for contrast in family]), strict=True))
    return [replace(contrast, comparison=corrected[contrast]) for contrast in found.values()]


def stabilities_of(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Stability]]:
    """Each model's stability on each task of each part of the study, with the first of the entries that it is over."""
    variants = defaultdict[object, dict[StoredPart, Entry]](dict)
    for entry in (each for whole in entries for each in whole.by_task()):
        variants[entry.section, entry.model].setdefault(entry.parts[0], entry)
    for own in variants.values():
        for stability in stability_of(own):
            yield next(iter(own.values())), stability
