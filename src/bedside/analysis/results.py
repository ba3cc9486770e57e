"""A run's results: scores with intervals, and all that qualifies them."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from bedside.analysis.calibration import Calibration
from bedside.analysis.display import Displayed, WithFrames
from bedside.analysis.doubts import (
    CaseCounts,
    Doubt,
    doubts_on_unanswered,
    notes_on_confidence,
    notes_on_labels,
    notes_on_part,
)
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.groups import SMALL, Group, Grouping, groupable, groups_of
from bedside.analysis.patient_doubts import doubts_on_patient
from bedside.analysis.samples import Sample, units_of_rows
from bedside.analysis.summaries import Summaries, Summary
from bedside.analysis.unanswered import Unanswered, headline
from bedside.analysis.undecided import doubts_on_undecided
from bedside.catalog.glossary import descriptions_of
from bedside.core.calls import Outcome
from bedside.core.deviations import as_applied
from bedside.core.errors import pluralize
from bedside.core.metrics import CASES, Better, Description, Estimate, Metric
from bedside.core.roles import CANDIDATE, follows_the_answers
from bedside.core.undecided import UNDECIDED
from bedside.files.tables import column_key
from bedside.models.replay import MAJORITY
from bedside.models.served_names import are_one_version
from bedside.scoring.judging.verdicts import MISSING
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.stats.intervals import estimate
from bedside.stats.metrics import over_occurring_labels
from bedside.stats.units import Units, with_case_count
from bedside.store.manifest import PartSpec
from bedside.store.manual_corrections import CorrectedCounts
from bedside.store.run import StoredPart
from bedside.store.scoring_updates import ScoringUpdate
from bedside.store.spending import Spending, total_spending
from bedside.store.tallies import Scoring, of_other_version


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """One metric over a part of what was asked, such as one chapter's codes. `n` is its denominator."""

    metric: str
    field: str
    value: str
    n: int
    score: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Displayed):
    """The scores of one model on one task under one set of options, with all that qualifies them."""

    task: str
    model: str
    rules: str
    options: dict[str, Any]
    n: int
    """The number of cases that were scored."""
    outcomes: dict[str, int]
    """How many cases ended in each way. Each repeat counts."""
    unreadable: int
    """The number of replies in which no answer was found."""
    primary: str
    """The name of the main metric."""
    metrics: dict[str, Estimate]
    complete: bool
    selected: int
    """The number of cases that the run is to score."""
    cases: int
    """The number of cases in the data set."""
    oracle: bool
    """Whether the system had help from the test labels."""
    access: str
    credit: str
    usage: dict[str, Spending]
    """By role."""
    notes: list[str]
    """What a reader must know before trusting the scores. They can name cases and files."""
    descriptions: dict[str, Description] = field(default_factory=dict)
    """Each metric's title, unit and meaning."""
    groups: list[Group] = field(default_factory=list)
    breakdowns: list[Breakdown] = field(default_factory=list)
    calibration: Calibration | None = None
    why_unreadable: dict[str, int] = field(default_factory=dict)
    """The unreadable replies by their reason, in words that go on from `The reply`."""
    read_by_reader: int = 0
    """The number of replies that the rules could not read and the `reader=` could. They are not unreadable."""
    scoring_version: int = FIRST_SCORING_VERSION
    corrections: list[ScoringUpdate] = field(default_factory=list)
    """Each time that the run was scored again because the `scoring_version` had changed. No person made these."""
    manual_corrections: CorrectedCounts = field(default_factory=CorrectedCounts)
    """What people corrected with `bedside correct`, in this run or in one that it is shown with."""
    undecided: int = 0
    """The number of verdicts that are lacking: the `open_cases`, and those that a judge's score leaves out."""
    open_cases: int = 0
    """The number of cases that the rule left undecided and nobody has settled. They make a score a `Range`."""
    settled: int = 0
    """The number of cases that the rule left undecided and a judge settled."""
    deviations: list[str] = field(default_factory=list)
    """Each way in which a case or a call departed from what was asked, such as a setting that a server refused."""
    call_deviations: dict[str, list[str]] = field(default_factory=dict)
    """By role, those of the `deviations` that are of its calls."""
    served_by: dict[str, list[str]] = field(default_factory=dict)
    """By role, the names that the server gave its model."""
    is_function: bool = False
    """Whether the candidate is a user's function, which is told no decoding settings."""
    stale: bool = False
    """Whether the journal holds replies that only the task's own code can score."""
    outdated_scoring: bool = False
    """Whether the scores could not be worked out again with this Bedside's version of the scoring."""
    better: Better | None = None
    """Which end of the primary metric is the better one. Without that, a result gets no rank and no verdict."""
    of_sample: bool = False
    """Whether only some of the data set's cases were run. A mean over labels is then of the labels that occur."""
    unanswered: dict[str, int] = field(default_factory=dict)
    """The cases that were unreadable, cut off, refused, too long, empty or failed. Each is counted in one way only."""
    unanswered_share: float = 0.0
    """Their share of the cases that were run, from 0 to 1."""
    best_score: float | None = None
    """The primary metric if all the unanswered cases had been right. None if there are none, or it cannot be told."""
    spared: int = 0
    """The number of cases without an answer that the primary metric does not fully count against the system."""
    withheld: str = ""
    """Only in what is shared: why it has no score there, in words that go on from `since`."""
    lacks_metrics: bool = False
    """Only in what is shared: whether some of its other metrics are withheld."""
    stand_in: str = ""
    """Only in what is shared: the metric that is given since the primary one is withheld, of it or of some group."""

    @property
    def leading(self) -> str:
        """The metric that is shown first: the primary one, or else its `stand_in`."""
        return self.stand_in or self.primary

    @property
    def headline(self) -> str:
        """What must stand beside the score if over 5% of the cases are unanswered. Otherwise it is empty."""
        return headline(self.unanswered_share, self.best_score)

    @property
    def applied_options(self) -> dict[str, Any]:
        """The `options` as they took effect. A setting that the candidate's server rejected or ignored is absent."""
        return as_applied(self.options, self.call_deviations.get(CANDIDATE, ()), is_function=self.is_function)

    def versions_of(self, role: str) -> list[str]:
        """The names that the server gave a role's model, unless it only repeated the one that it was asked for."""
        names = self.served_by.get(role, [])
        if names and names == [self.usage[role].model.partition("/")[2] or self.usage[role].model]:
            return []
        return names

    @property
    def served_as(self) -> list[str]:
        """The candidate's `versions_of`, which are shown wherever it is named."""
        return self.versions_of(CANDIDATE)

    @property
    def lacks_counts(self) -> bool:
        """Only in what is shared: whether even the numbers of its cases are withheld. They are then 0."""
        return bool(self.withheld) and not self.selected

    @property
    def doubts(self) -> list[Doubt]:
        """All that should make a reader wary of the scores, in words that may be shared."""
        return list(_doubts(self))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints of it, which withholds nothing."""
        stored = dataclasses.asdict(self)
        del stored["withheld"], stored["lacks_metrics"], stored["stand_in"], stored["is_function"]
        return stored | {"applied_options": self.applied_options}


def _doubts(result: Result) -> Iterator[Doubt]:
    if result.withheld and result.stand_in:
        text = f"has its {result.stand_in} in place of {result.primary}, since {result.withheld}"
        yield Doubt(f"{result.primary} withheld", text)
    elif result.withheld:
        yield Doubt("score withheld", f"has its score withheld, since {result.withheld}")
    if result.lacks_metrics:
        yield Doubt("", "has some metrics withheld, since they would rest on, or reveal, too few patients")
    if not result.complete:
        yield Doubt("incomplete", "is incomplete, so its scores are of the finished cases alone")
    yield from doubts_on_unanswered(result.unanswered, result.unanswered_share, result.best_score)
    if result.spared:
        cases = pluralize(result.spared, "case")
        text = f"has no answer to {cases}, which {result.primary} does not fully count against it"
        yield Doubt(f"{result.primary} spares {cases}", text)
    if result.oracle and result.model != MAJORITY:  # The baseline is a floor, and a higher one flatters no model.
        yield Doubt("oracle", "is an oracle: it had help from the test labels")
    if corrected := result.manual_corrections:
        yield Doubt(f"{corrected} corrected", f"is scored with {corrected} that a person corrected after the run")
    if result.read_by_reader:
        yield Doubt("", "has scores in which a model read replies that the rules could not")
    if result.n < SMALL and (result.stand_in or not result.withheld):
        yield Doubt("", f"has under {SMALL} scored cases, so its scores are uncertain")
    score = result.metrics.get(result.leading)
    yield from doubts_on_undecided(result.open_cases, result.settled, result.leading, score)
    if result.undecided > result.open_cases:
        yield Doubt("verdicts missing", "has answers that a judge's score leaves out, since no verdict could be read")
    yield from doubts_on_patient(result.metrics, result.deviations)
    if result.deviations:
        yield Doubt("deviations", "had calls or cases that departed from what was asked; `bedside show` says how")
    if not all(map(are_one_version, result.served_by.values())):
        yield Doubt("model changed", "used a server that named more than one model")
    if result.stale:
        yield Doubt("stale", "has replies that are newer than its scores")
    if result.outdated_scoring:
        version = result.scoring_version
        yield Doubt("other scoring", f"has scores from version {version} of the scoring, which is not the present one")


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(WithFrames):
    """A run folder's results: one for each part, and a summary for each model on a benchmark of several tasks."""

    path: Path
    results: list[Result]
    summaries: list[Summary] = field(default_factory=list)
    stopped: str | None = None
    """Why the command that returned this ended early, if it did."""
    answers_from: str | None = field(default=None, compare=False)
    """When the last answer arrived, if the command that returned this asked no model for one."""

    @property
    def complete(self) -> bool:
        return not self.stopped and all(result.complete for result in self.results)

    def __fspath__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "run": str(self.path),
            "complete": self.complete,
            "stopped": self.stopped,
            "answers_from": self.answers_from,
            "results": [result.to_dict() for result in self.results],
            "summaries": [dataclasses.asdict(summary) for summary in self.summaries],
        }


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What one pass over a part's tallies finds."""

    result: Result
    units: Units
    """The tallies of its patients, or of its cases if they name no patient."""
    fields: set[str]
    """The fields that it can be grouped or broken down by."""
    has_joined_groups: bool = False
    """With `lacks_group_scores`, what was done to the result's groups so that they may be shared."""
    lacks_group_scores: bool = False


def scoring_of(part: StoredPart, costs: ErrorCosts | None) -> Scoring:
    """A part's tallies, with the costs of its mistakes if there is a table of them, and any chosen metric first."""
    scoring = part.scoring()
    if costs:
        scoring = costs.applied_to(scoring)
    if part.chosen_metric:
        metrics = scoring.header["metrics"]
        first = {part.chosen_metric: metrics[part.chosen_metric]}
        scoring = replace(scoring, header={**scoring.header, "metrics": first | metrics})
    return scoring


def analyse(
    spec: PartSpec, scoring: Scoring, by: str | Grouping | None = None, joins: Mapping[str, str] | None = None
) -> Analysis:
    """Work out a part's result from its tallies, with a group for each value of the field `by`.

    `joins` give the name of the group for values that are to be taken together.
    """
    grouping = _as_grouping(by)
    metrics = _per_repeat(scoring.metrics, spec.settings.repeats)
    primary = next(iter(metrics))
    counts, whole = CaseCounts(), Sample(spec, metrics)
    unanswered = Unanswered(primary, metrics[primary])
    by_value = defaultdict[str, Sample](lambda: Sample(spec, metrics))
    columns, fields, settled = {CASES}, set[str](), 0
    for row in scoring.rows:
        counts.add(row)
        unanswered.add(row)
        fields.update(row.get("groups", ()))
        if "tally" not in row:
            continue
        settled += "settled" in row
        columns.update(row["tally"])
        tally = with_case_count(row["tally"])
        whole.add(row, tally)
        if grouping:
            value = grouping.value(spec.task, row)
            by_value[joins.get(value, value) if joins else value].add(row, tally)

    units = whole.units()
    misspelt = _misspelt(metrics, columns) if whole.n and spec.scorer is None else []
    unrated = int(units.total({MISSING: 1})) if spec.jury else 0
    open_cases = round(units.total({UNDECIDED: 1}))
    for name in scoring.header.get("optional", ()):
        if name != primary and not units.per_unit(metrics[name].bottom).any():
            del metrics[name]
    if not unrated:
        bounds = set(scoring.header.get("bounds", ())) - {primary}
        metrics = {name: metric for name, metric in metrics.items() if name not in bounds}
    calibration = whole.calibration(curves=True)  # Before the notes, which say how many answers it lacks.
    notes = list(notes_on_part(spec, scoring, counts, misspelt=misspelt, unrated=unrated))
    notes += notes_on_confidence(spec, whole)
    if calibration and open_cases:
        notes.append("An answer that is undecided is left out of the calibration, as one without a confidence is.")
    # A part of a benchmark's result file knows the size of the whole.
    all_cases = max(spec.data.cases, spec.submission.get("rows") or 0)
    of_sample = whole.n + counts.without_reference // spec.settings.repeats < all_cases
    of_whole = metrics
    if of_sample and whole.n:
        of_whole = {name: over_occurring_labels(metric, units.columns) for name, metric in metrics.items()}
        notes += notes_on_labels(metrics, of_whole)

    fields, groups = groupable(fields), []
    if grouping:
        fields |= groupable(grouping.fields)
        if column_key(grouping.by) in fields:
            groups = groups_of(grouping.by, by_value, metrics)
        notes += grouping.notes()
    for breakdown_fields in scoring.header.get("breakdowns", {}).values():
        fields.update(breakdown_fields)
    if spec.suite:
        fields.update(spec.suite.facets)

    roles = scoring.header["roles"]
    result = Result(
        task=spec.task,
        model=spec.model,
        rules=scoring.header["rules"],
        options=spec.options | scoring.header.get("options", {}),
        is_function=spec.is_function,
        n=whole.n,
        outcomes={outcome.value: counts.outcomes[outcome] for outcome in Outcome if counts.outcomes[outcome]},
        unreadable=counts.unreadable.total(),
        why_unreadable=dict(counts.unreadable.most_common()),
        read_by_reader=counts.read_by_reader,
        primary=primary,
        metrics=estimate(of_whole, units),
        descriptions=descriptions_of(metrics, spec.scorer_kind),
        complete=counts.are_complete(spec),
        selected=spec.data.selected,
        cases=spec.data.cases,
        oracle=spec.oracle,
        access=spec.access,
        credit=spec.credit,
        usage=_usage(spec, scoring),
        notes=notes,
        groups=groups,
        breakdowns=list(_breakdowns(scoring, units, grouping)),
        calibration=calibration,
        scoring_version=scoring.version,
        corrections=scoring.updates,
        manual_corrections=CorrectedCounts.of(spec.corrections_under(scoring.header["rules"])),
        undecided=open_cases + unrated,
        open_cases=open_cases,
        settled=settled,
        deviations=list(dict.fromkeys(chain(counts.deviations, *(each["deviations"] for each in roles.values())))),
        call_deviations={role: list(totals["deviations"]) for role, totals in roles.items()},
        served_by={role: totals["served_by"] for role, totals in roles.items()},
        stale=scoring.stale,
        outdated_scoring=of_other_version(scoring.header, spec, scoring.header["rules"]),
        better=metrics[primary].direction(primary),
        of_sample=of_sample,
        unanswered=unanswered.counts,
        unanswered_share=unanswered.share,
        best_score=unanswered.best_score(of_whole[primary], units) if unanswered.counts else None,
        spared=unanswered.spared(in_suite=spec.suite is not None),
    )
    notes += (f"The doctor {doubt.text}." for doubt in doubts_on_patient(result.metrics, result.deviations))
    return Analysis(result=result, units=units, fields=fields)


def _as_grouping(by: str | Grouping | None) -> Grouping | None:
    if by and isinstance(by, str):
        return Grouping(by)
    return by or None


def _per_repeat(metrics: Mapping[str, Metric], repeats: int) -> dict[str, Metric]:
    """The metrics, with each count scaled so that it is that of one repeat."""
    return {name: metric if metric.bottom else replace(metric, scale=1 / repeats) for name, metric in metrics.items()}


def _misspelt(metrics: Mapping[str, Metric], columns: set[str]) -> list[str]:
    """The metrics that read a column which no tally has."""
    return [name for name, metric in metrics.items() if metric.labels is None and not columns >= metric.top.keys()]


def _breakdowns(scoring: Scoring, units: Units, grouping: Grouping | None) -> Iterator[Breakdown]:
    if not units.size:
        return
    for name, fields in scoring.header.get("breakdowns", {}).items():
        for field_name, values in fields.items():
            if grouping and field_name != grouping.by.casefold():
                continue
            for value, stored in values.items():
                metric = Metric.restore(stored)
                n = round(units.total(metric.bottom))
                if n:
                    score = estimate({name: metric}, units)[name]
                    yield Breakdown(metric=name, field=field_name, value=value, n=n, score=score)


def _usage(spec: PartSpec, scoring: Scoring) -> dict[str, Spending]:
    return {role: Spending.of(totals, spec.model_in(role)) for role, totals in scoring.header["roles"].items()}


def answering_usage(result: Result) -> Spending | None:
    """What a result's answers took, without any judge or reader."""
    usage = [used for role, used in result.usage.items() if not follows_the_answers(role)]
    return replace(total_spending(usage), model=result.model) if usage else None


def read_run(
    folder: Path,
    parts: Sequence[StoredPart],
    *,
    by: Grouping | None = None,
    costs: ErrorCosts | None = None,
    screen: Callable[[StoredPart, Result], Result] | None = None,
) -> Run:
    """The results of these parts of the run in `folder`. They are read in turn, so thousands need the memory of one.

    Each result passes the `screen` before it counts in any mean over tasks.
    """
    results, fields, summaries = [], set[str](), Summaries()
    for part in parts:
        scoring = scoring_of(part, costs)
        analysis = analyse(part.spec, scoring, by or part.spec.by)
        results.append(screen(part, analysis.result) if screen else analysis.result)
        fields |= analysis.fields
        # A benchmark's overall score is a mean of its own primary metrics.
        if part.spec.suite and not any(each.chosen_metric for each in parts):
            tallies = {part.rules: (scoring.metrics, analysis.units)}
            for other in under_other_rules(part):
                other_scoring = other.scoring()
                tallies[other.rules] = other_scoring.metrics, units_of_rows(other.spec, other_scoring.rows)
            summaries.add(part, part.spec.suite, tallies, results[-1])
    if by:
        by.check(folder, fields)
    return Run(path=folder, results=results, summaries=summaries.all(by.by if by else None))


def under_other_rules(part: StoredPart) -> list[StoredPart]:
    """The part under the other set of rules, if its benchmark's overall score is given under both."""
    if part.spec.suite and part.spec.suite.both_rules:
        return [part.under("paper" if part.rules == "corrected" else "corrected")]
    return []
