"""The comparisons of several runs as one family: their pairs, Holm's correction, and a benchmark's overall one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import combinations
from statistics import fmean

from bedside.analysis.cases import CaseScores, read_cases
from bedside.analysis.changes import Change, changes
from bedside.analysis.check import Check
from bedside.analysis.comparable import cautions_on_reading
from bedside.analysis.comparisons import Comparison, Side, compare_pair
from bedside.analysis.display import WithFrames
from bedside.analysis.doubts import doubts_on_unanswered
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.questions import Questions
from bedside.analysis.unanswered import best_of_mean
from bedside.analysis.win_rates import NO_WIN_RATES, WinRates, win_rates_among
from bedside.catalog.glossary import describe
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.stats.paired import holm, mean_difference
from bedside.store.run import StoredPart

OVERALL = "overall"

Pair = tuple[StoredPart, StoredPart]
# It is given the two sides of a comparison, its metric, and the cases that got better or worse.
OnChanges = Callable[[CaseScores, CaseScores, str, Sequence[Change]], None]


class Comparisons(WithFrames, list[Comparison]):
    """A comparison for each task and pair of runs. `overall` has their mean for each benchmark of several tasks."""

    overall: Sequence[Comparison] = ()
    check: Check | None = None
    """The outcome of the check, if one was asked for."""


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


def compare_runs(
    runs: Sequence[Sequence[StoredPart]],
    *,
    questions: Questions | None = None,
    all_pairs: bool = False,
    costs: ErrorCosts | None = None,
    on_refusal: Callable[[Pair], None] | None = None,
    on_changes: OnChanges | None = None,
) -> Comparisons:
    """Each later run against the first, or against each earlier one, for every task that they share.

    The runs must have passed `with_common_references`.
    """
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
