"""One task in two runs, side by side on the cases that they have in common."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bedside.analysis.cases import (
    CaseScores,
    common_cases,
    counted_cases,
    direction_of,
    left_out_for_silence,
    share_of_cases,
)
from bedside.analysis.comparable import cautions, check_comparable, shared_metrics
from bedside.analysis.display import WithFrames
from bedside.analysis.doubts import Doubt
from bedside.analysis.results import answering_usage
from bedside.analysis.undecided import bounded_differences, how_to_settle
from bedside.analysis.win_rates import NO_WIN_RATES, WinRates
from bedside.catalog.glossary import descriptions_of
from bedside.core.errors import BedsideError, pluralize
from bedside.core.metrics import Better, Description, Estimate, Metric, Tally
from bedside.models.replay import MAJORITY
from bedside.stats.intervals import UNDEFINED
from bedside.stats.paired import Difference, differences
from bedside.stats.units import with_case_count
from bedside.store.spending import Spending
from bedside.store.tallies import cautions_on_version

Verdict = Literal["worse", "no worse", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Side:
    """One of the two runs in a comparison."""

    run: str
    model: str
    options: dict[str, Any]
    n: int
    """The number of all its scored cases."""
    usage: Spending | None = None
    """What its answers took, without any judge or reader."""
    department_win_rate: dict[str, Estimate] = field(default_factory=dict)
    """By metric, among all the runs that were compared, if the task has win rates."""
    win_rate_is_points: bool = False
    """Whether that is its mean points for rank, and not its share of the wins."""
    read_by_reader: int = 0
    """The number of its replies that a reader read, since the rules could not."""
    unanswered: dict[str, int] = field(default_factory=dict)
    """With `unanswered_share`, `best_score` and `doubts`, those of its result."""
    unanswered_share: float = 0.0
    best_score: float | None = None
    doubts: list[Doubt] = field(default_factory=list)
    served_as: list[str] = field(default_factory=list)
    """The names that the server gave the model, where they say more than `model`."""


@dataclass(frozen=True, kw_only=True)
class CasesNeeded:
    """The number of `cases` that would show a true `difference` four times in five."""

    difference: float
    cases: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(WithFrames):
    """One task in two runs, over their `n` common cases. Each difference is the second's score minus the first's."""

    task: str
    rules: str
    first: Side
    second: Side
    n: int
    primary: str
    metrics: dict[str, Difference]
    notes: list[str]
    descriptions: dict[str, Description] = field(default_factory=dict)
    """Each metric's title, unit and meaning."""
    answers_changed: Estimate = UNDEFINED
    """The percentage of cases to which the runs gave different answers."""
    better: Better | None = None
    """Which end of the primary metric is the better one."""
    margin: float | None = None
    non_inferior: bool | None = None
    """Whether the second run is shown not to be worse than the first by `margin` or more. None without `better`."""
    verdict: Verdict | None = None
    """With a `margin`: "no worse" if it is non-inferior, and else "worse" if the interval lies wholly on that side."""
    got_better: int | None = None
    """With `got_worse`, the number of cases that the second run scores better on. None without `better`."""
    got_worse: int | None = None
    cases_needed: list[CasesNeeded] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        stored = dataclasses.asdict(self)
        for side in ("first", "second"):
            del stored[side]["doubts"]
        return stored


def compare_pair(first: CaseScores, second: CaseScores, rates: WinRates = NO_WIN_RATES) -> Comparison:
    """Two parts of one task, without Holm's correction. Raises BedsideError if they cannot be compared."""
    common = common_cases(first, second)
    check_comparable(first, second, common)
    metrics = shared_metrics(first, second)
    if not metrics:
        raise BedsideError(f"{first.run} and {second.run} have no metric in common. Score both with the same task.")
    primary = next(iter(metrics))
    if first.part.chosen_metric not in (None, primary):
        raise BedsideError(
            f"{first.part.chosen_metric} does not mean the same in {first.run} and {second.run}.\n"
            "Repeat both commands with the same settings, such as judge= and rubric=. No reply is asked for again."
        )
    gaps = _differences(first, second, metrics, common)
    notes, common_to_primary = [], common
    for name, metric in metrics.items():
        if spared := left_out_for_silence(first, second, name, primary, common):
            answered = [case for case in common if case not in spared]
            gaps |= _differences(first, second, {name: metric}, answered)
            notes.append(
                f"{name} does not count a missing answer against a run, so it is compared on the "
                f"{len(answered):,} of {len(common):,} cases that both runs answered."
            )
            common_to_primary = answered if name == primary else common_to_primary
    return Comparison(
        task=first.part.task,
        rules=first.part.rules,
        first=_side(first, rates),
        second=_side(second, rates),
        n=len(common),
        primary=primary,
        metrics=gaps,
        descriptions=descriptions_of(metrics, first.part.spec.scorer_kind),
        notes=[
            *_notes_on_side(first, common),
            *_notes_on_side(second, common),
            *notes,
            *_notes_on_undecided(first, second, primary, gaps[primary]),
            *_notes_on_denominator(first, second, common_to_primary, primary),
            *cautions(first, second, common),
        ],
        better=direction_of(first, second, primary),
        answers_changed=share_of_cases([first, second], lambda cases: cases[0].answer != cases[1].answer),
    )


def _differences(
    first: CaseScores, second: CaseScores, metrics: Mapping[str, Metric], cases: Sequence[str]
) -> dict[str, Difference]:
    of_sample = any(side.result.of_sample or len(cases) < len(side.cases) for side in (first, second))
    pairs = [(first.cases[case], second.cases[case]) for case in cases]

    def of_tallies(own: Mapping[str, Metric], tallies: Iterable[tuple[Tally, Tally]]) -> dict[str, Difference]:
        patients = (one.patient or other.patient for one, other in pairs)
        frozen = ((with_case_count(one), with_case_count(other)) for one, other in tallies)
        clustered = ((patient, *pair) for patient, pair in zip(patients, frozen, strict=True))
        return differences(own, clustered, of_sample=of_sample)

    if not (first.result.open_cases or second.result.open_cases):
        return of_tallies(metrics, ((one.mean(), other.mean()) for one, other in pairs))
    paired = [(one.mean(), other.mean(), one.answers == other.answers) for one, other in pairs]
    return bounded_differences(metrics, paired, of_tallies)


def _notes_on_undecided(first: CaseScores, second: CaseScores, name: str, gap: Difference) -> Iterator[str]:
    if gap.least is not None and gap.most is not None:
        advice = how_to_settle(
            is_judged=all(side.part.spec.judges for side in (first, second) if side.result.open_cases)
        )
        yield (
            f"Undecided cases count as wrong here. Once they are settled, the difference in {name} will lie between "
            f"{gap.least:+.2f} and {gap.most:+.2f}, and the interval and the test allow for that. {advice}"
        )
    judges = [side.part.spec.jury_key for side in (first, second)]
    if (first.result.settled or second.result.settled) and None not in judges and judges[0] != judges[1]:
        yield "The runs' undecided cases were not settled by the same judges and rubrics."


def _side(scores: CaseScores, rates: WinRates) -> Side:
    result = scores.result
    return Side(
        run=scores.run,
        model=result.model,
        options=result.options,
        n=len(scores.cases),
        usage=answering_usage(result),
        read_by_reader=result.read_by_reader,
        department_win_rate=rates.by_run.get(scores.run, {}),
        win_rate_is_points=rates.are_points,
        unanswered=result.unanswered,
        unanswered_share=result.unanswered_share,
        best_score=result.best_score,
        doubts=result.doubts,
        served_as=result.served_as,
    )


def _notes_on_side(side: CaseScores, common: Sequence[str]) -> Iterator[str]:
    result = side.result
    if left_out := len(side.cases) - len(common):
        yield f"Left out, since only {side.name} scored them: {pluralize(left_out, 'case')}."
    if lacking := result.selected - len(side.cases):
        yield f"{side.name} has no score for {pluralize(lacking, 'selected case')}. `bedside show` says why."
    if result.oracle and result.model != MAJORITY:
        yield f"{side.name} is an oracle: it had help from the test labels."
    if side.part.reader:
        yield f"In {side.name}, a reader read {result.read_by_reader:,} of the replies; the rules could not."
    for caution in cautions_on_version(side.part.spec, side.scoring):
        yield f"{side.name}: {caution}"


def _notes_on_denominator(first: CaseScores, second: CaseScores, common: Sequence[str], name: str) -> Iterator[str]:
    metric = first.metrics[name]
    if metric.if_undefined is not None:
        return
    one, other = counted_cases(first, metric, common), counted_cases(second, metric, common)
    if one != other:
        yield (
            f"{name} does not count the same cases in both runs: {len(one):,} in the first and {len(other):,} "
            f"in the second, of {len(common):,}."
        )
