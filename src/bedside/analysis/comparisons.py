"""Runs side by side on the cases that they have in common: paired differences, and a benchmark's overall one."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import combinations
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from bedside.analysis.cases import CaseScores, common_cases, counted_cases, read_cases, share_of_cases, spared_cases
from bedside.analysis.changes import Change, changes
from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparable import cautions, cautions_on_reading, check_comparable, shared_metrics
from bedside.analysis.display import WithFrames
from bedside.analysis.doubts import DECLARE_DIRECTION, Doubt, doubts_on_unanswered
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.missing_scores import bars_to_verdict
from bedside.analysis.results import answering_usage
from bedside.analysis.unanswered import best_of_mean
from bedside.analysis.undecided import HOW_TO_SETTLE, bounded_differences
from bedside.analysis.win_rates import NO_WIN_RATES, WinRates, win_rates_among
from bedside.catalog.glossary import describe, descriptions_of
from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.metrics import CASES, Better, Description, Estimate, Metric, Tally
from bedside.stats.intervals import UNDEFINED
from bedside.stats.metrics import case_value, pooled
from bedside.stats.paired import Difference, Trials, cases_needed, differences, holm, mean_difference
from bedside.stats.units import with_case_count
from bedside.store.run import StoredPart
from bedside.store.spending import Spending
from bedside.store.tallies import cautions_on_version

if TYPE_CHECKING:
    from bedside.analysis.check import Check

OVERALL = "overall"
_USUAL_DIFFERENCES = (2.0, 5.0, 10.0)
_EXTREME = 1e15  # Far beyond it, a square overflows.

Pair = tuple[StoredPart, StoredPart]
Verdict = Literal["worse", "no worse", "undecided"]
# It is given the two sides of a comparison, its metric, and the cases that got better or worse.
OnChanges = Callable[[CaseScores, CaseScores, str, Sequence[Change]], None]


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


class Comparisons(WithFrames, list[Comparison]):
    """A comparison for each task and pair of runs. `overall` has their mean for each benchmark of several tasks."""

    overall: Sequence[Comparison] = ()
    check: "Check | None" = None
    """The outcome of the check, if one was asked for."""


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
    directions = {name: second.metrics[name].better or metric.direction(name) for name, metric in metrics.items()}
    gaps = _differences(first, second, metrics, common)
    notes, common_to_primary = [], common
    for name, metric in metrics.items():
        is_error_of_answers = directions[name] == "lower" and CASES not in metric.bottom
        if not (name == primary or is_error_of_answers):
            continue
        # Otherwise the run that kept silent on the hard cases would win.
        if spared := spared_cases(first, name, common) | spared_cases(second, name, common):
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
        better=directions[primary],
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
        yield (
            f"Undecided cases count as wrong here. Once they are settled, the difference in {name} will lie between "
            f"{gap.least:+.2f} and {gap.most:+.2f}, and the interval and the test allow for that. {HOW_TO_SETTLE}"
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
    if result.oracle:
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


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What a user asks of the primary metric, in its own unit."""

    margin: float | None = None
    """The margin of non-inferiority."""
    detect: float | None = None
    """The difference to plan a number of cases for."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 1 / _EXTREME <= value <= _EXTREME:
                raise BedsideError(
                    f"--{name} must be above 0, and of a score's size. Give it in points, as in --{name} 5."
                )

    def answered(self, comparison: Comparison, sides: Sequence[CaseScores] = ()) -> Comparison:
        """The comparison with the answers filled in. A benchmark's overall score has no `sides`."""
        metric = sides[0].metrics[comparison.primary] if sides else None
        non_inferior, reason = self._verdict(comparison, sides)
        return replace(
            comparison,
            margin=self.margin,
            non_inferior=non_inferior,
            verdict=None if self.margin is None else _verdict_in_words(comparison, non_inferior),
            notes=[*comparison.notes, reason] if reason else comparison.notes,
            cases_needed=list(self._cases_needed(comparison, sides, metric)),
        )

    def _verdict(self, comparison: Comparison, sides: Sequence[CaseScores]) -> tuple[bool | None, str]:
        """Whether the second run is non-inferior, and the reason if the interval did not decide that."""
        name, gap = comparison.primary, comparison.metrics[comparison.primary]
        if self.margin is None:
            return None, ""
        if comparison.better is None:
            return None, f"There is no verdict, since {name} does not say which end is better. {DECLARE_DIRECTION}"
        bars = (
            bars_to_verdict(*sides, name=name, better=comparison.better, gap=gap, margin=self.margin) if sides else ()
        )
        if reason := next(iter(bars), None):
            return False, f"The second run cannot be called non-inferior, since {reason}."
        if not sides and Outcome.FAILED in comparison.second.unanswered:
            return False, "The second run cannot be called non-inferior, since some of its calls failed."
        if gap.low is None or gap.high is None or gap.low == gap.high:  # A count says nothing of other cases.
            return None, ""
        return (gap.high < self.margin if comparison.better == "lower" else gap.low > -self.margin), ""

    def _cases_needed(
        self, comparison: Comparison, sides: Sequence[CaseScores], metric: Metric | None
    ) -> Iterator[CasesNeeded]:
        wanted: Sequence[float] = ()
        if self.detect:
            wanted = [self.detect]
        elif metric is None or metric.scale == 100:
            wanted = _USUAL_DIFFERENCES
        trials = _trials(sides, metric) if metric else None
        for difference in wanted:
            if cases := cases_needed(comparison.metrics[comparison.primary], comparison.n, difference, trials):
                yield CasesNeeded(difference=difference, cases=cases)


def _verdict_in_words(comparison: Comparison, non_inferior: bool | None) -> Verdict:
    gap = comparison.metrics[comparison.primary]
    if non_inferior:
        return "no worse"
    if non_inferior is None or gap.low is None or gap.high is None:
        return "undecided"
    is_worse = gap.low > 0 if comparison.better == "lower" else gap.high < 0
    return "worse" if is_worse else "undecided"


def _with_changes(
    comparison: Comparison, first: CaseScores, second: CaseScores, on_changes: OnChanges | None
) -> Comparison:
    if comparison.better is None:
        return comparison
    found = list(changes(first, second, comparison.primary, comparison.better))
    if on_changes:
        on_changes(first, second, comparison.primary, found)
    worse = sum(change.got == "worse" for change in found)
    return replace(comparison, got_better=len(found) - worse, got_worse=worse)


def _trials(sides: Sequence[CaseScores], metric: Metric) -> Trials | None:
    """The cases that the metric counts. None unless every answer is either right or wrong by it."""
    cases, of_one_case = common_cases(*sides), pooled(metric)
    tallies = [side.cases[case].tallies for side in sides for case in cases]
    values = (case_value(of_one_case, tally) for repeats in tallies for tally in repeats)
    if metric.scale != 100 or any(value not in (0, 100, None) for value in values):
        return None
    fewest = min(len(counted_cases(side, metric, cases)) for side in sides)
    return Trials(fewest, max(map(len, tallies))) if fewest else None


def holm_corrected(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The comparisons with adjusted p-values.

    The primary metrics are one family. Any other metric is corrected for all that were tested.
    """
    tested = {
        (place, name): gap.p_value
        for place, each in enumerate(comparisons)
        for name, gap in each.metrics.items()
        if gap.p_value is not None
    }
    primaries = {(place, name): p for (place, name), p in tested.items() if name == comparisons[place].primary}
    adjusted: dict[tuple[int, str], float] = {}
    for family in (tested, primaries):
        adjusted.update(zip(family, holm(list(family.values())), strict=True))
    corrected = []
    for place, each in enumerate(comparisons):
        metrics = {name: replace(gap, p_adjusted=adjusted.get((place, name))) for name, gap in each.metrics.items()}
        corrected.append(replace(each, metrics=metrics))
    return corrected


def _overall_side(sides: Sequence[Side], scores: Sequence[float | None]) -> Side:
    """One run over several tasks, on which it has these `scores`."""
    unanswered = sum((Counter(side.unanswered) for side in sides), Counter[str]())
    share = fmean(side.unanswered_share for side in sides)
    tasks = ((side.unanswered, side.best_score, score) for side, score in zip(sides, scores, strict=True))
    best = best_of_mean(tasks) if unanswered else None
    doubts = [doubt for side in sides for doubt in side.doubts if not doubt.is_on_unanswered]
    return replace(
        sides[0],
        n=sum(side.n for side in sides),
        usage=None,
        department_win_rate={},
        read_by_reader=sum(side.read_by_reader for side in sides),
        unanswered=dict(unanswered),
        unanswered_share=share,
        best_score=best,
        served_as=sorted({name for side in sides for name in side.served_as}),
        doubts=[*doubts_on_unanswered(unanswered, share, best), *dict.fromkeys(doubts)],
    )


def _overall(benchmark: str, size: int, tasks: Sequence[Comparison], notes: Iterable[str]) -> Comparison:
    """The mean difference over some `tasks` of a benchmark that has `size`."""
    gaps = [each.metrics[each.primary] for each in tasks]
    directions = {each.better for each in tasks}
    return Comparison(
        task=benchmark,
        rules=tasks[0].rules,
        first=_overall_side([each.first for each in tasks], [gap.first for gap in gaps]),
        second=_overall_side([each.second for each in tasks], [gap.second for gap in gaps]),
        n=sum(each.n for each in tasks),
        primary=OVERALL,
        metrics={OVERALL: mean_difference(gaps)},
        descriptions={OVERALL: describe(OVERALL)},
        better=directions.pop() if len(directions) == 1 else None,
        notes=[
            f"The mean of the primary metrics of {pluralize(len(tasks), 'task')}, of the benchmark's {size}.",
            *dict.fromkeys(notes),
        ],
    )


def compare_runs(
    runs: Sequence[Sequence[StoredPart]],
    *,
    questions: Questions | None = None,
    all_pairs: bool = False,
    costs: ErrorCosts | None = None,
    on_refusal: Callable[[Pair], None] | None = None,
    on_changes: OnChanges | None = None,
) -> Comparisons:
    """Each later run against the first, or against each earlier one, for every task that they share."""
    runs = with_common_references(runs, by_id=True)
    pairs: list[Pair] = []
    for first, second in combinations(runs, 2):
        against_the_first = first is runs[0]
        shared = [(one, other) for one in first for other in second if one.task == other.task]
        if against_the_first and not shared:
            tasks = " against ".join(some_of(part.task for part in run) for run in (first, second))
            one, other = first[0].run.folder, second[0].run.folder
            raise BedsideError(f"{one} and {other} have no task in common ({tasks}). Compare runs of one task.")
        if against_the_first or all_pairs:
            pairs += shared
    return compare_parts(pairs, questions or Questions(), costs, on_refusal=on_refusal, on_changes=on_changes)


def compare_parts(
    pairs: Sequence[Pair],
    questions: Questions,
    costs: ErrorCosts | None,
    *,
    on_refusal: Callable[[Pair], None] | None = None,
    names: Mapping[StoredPart, str] | None = None,
    screen: Callable[[Comparison, CaseScores, CaseScores], Comparison | None] | None = None,
    on_changes: OnChanges | None = None,
) -> Comparisons:
    """These pairs of parts, with Holm's correction over all of them.

    With `on_refusal`, a pair that cannot be compared is passed to it and left out.
    With `names`, no note names a folder.
    Each comparison passes the `screen`, which may drop it, before it counts in any correction or mean.
    """

    @lru_cache(maxsize=2)  # Only one pair's cases are in memory at a time.
    def scores(part: StoredPart) -> CaseScores:
        return read_cases(part, costs, names[part] if names else None)

    @cache
    def win_rates_on(task: str) -> WinRates:
        parts = dict.fromkeys(part for pair in pairs for part in pair if part.task == task and part.spec.win_rate)
        return win_rates_among([scores(part) for part in parts]) if parts else NO_WIN_RATES

    by_task = []
    # A benchmark's overall score is a mean of its own primary metrics.
    has_chosen_metric = any(one.chosen_metric for one, _ in pairs)
    # By the benchmark, the number of its tasks, and the two systems.
    benchmarks = defaultdict[tuple[str, int, str], list[Comparison]](list)
    benchmark_notes = defaultdict[tuple[str, int, str], list[str]](list)
    for one, other in pairs:
        try:
            sides = scores(one), scores(other)
            comparison = compare_pair(*sides, win_rates_on(one.task))
        except BedsideError:
            if on_refusal is None:
                raise
            on_refusal((one, other))
            continue
        screened = screen(comparison, *sides) if screen else comparison
        if screened is None:
            continue
        comparison = screened
        by_task.append(questions.answered(_with_changes(comparison, *sides, on_changes), sides))
        suite = None if has_chosen_metric else one.spec.suite
        if suite and comparison.metrics[comparison.primary].difference is not None:
            key = suite.name, suite.tasks, one.system + other.system
            benchmarks[key].append(comparison)
            benchmark_notes[key] += cautions_on_reading(*sides)
    if costs and by_task:
        costs.check_applied()
        by_task[-1].notes.extend(costs.notes())
    overall = [
        questions.answered(_overall(name, size, tasks, benchmark_notes[name, size, systems]))
        for (name, size, systems), tasks in benchmarks.items()
        if len(tasks) > 1
    ]
    comparisons = Comparisons(holm_corrected(by_task))
    comparisons.overall = holm_corrected(overall)
    return comparisons
