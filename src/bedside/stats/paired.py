"""The difference between two systems on the same cases: its interval, its test, Holm's correction and its power."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist, fmean

import numpy as np

from bedside.core.metrics import CASES, Estimate, Metric
from bedside.stats.intervals import Z, around, mean_of, t_critical, unseen_share, wilson
from bedside.stats.metrics import Formula, over_occurring_labels
from bedside.stats.permutation import drawn_gaps, p_value_of
from bedside.stats.units import FIRST, SECOND, Columns, Floats, FrozenTally, Units
from bedside.stats.variance import Variability, variability_of

_PERMUTATIONS = 9999
_Z_OF_POWER = 0.8416212335729143  # For a chance of 80%.
_LEVEL = 0.05
# A test that finds next to nothing would otherwise stretch an interval without end.
_LEAST_Z = 0.5


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`second` minus `first`, with a 95% interval and a two-sided p-value; None where undefined.

    `p_adjusted` has Holm's correction for the comparisons that were made with this one. `error` is the standard error.
    """

    first: float | None
    second: float | None
    difference: float | None
    low: float | None
    high: float | None
    p_value: float | None
    test: str | None
    p_adjusted: float | None = None
    error: float | None = None
    least: float | None = None
    """With `most`, how far the difference can move when undecided cases are settled. None if it cannot."""
    most: float | None = None


def mcnemar_exact(only_first: int, only_second: int) -> float:
    """The two-sided p-value of McNemar's exact test, from the numbers of cases that only one system got right."""
    from scipy.special import bdtr

    discordant = only_first + only_second
    if not discordant:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), discordant, 0.5)))


def newcombe(both: int, only_first: int, only_second: int, neither: int) -> tuple[float, float]:
    """Newcombe's (1998) method 10 for the difference of paired proportions, second minus first."""
    n = both + only_first + only_second + neither
    first, second = both + only_first, both + only_second
    margins = first * (n - first) * second * (n - second)
    association: float = both * neither - only_first * only_second
    if association > 0:
        association = max(association - n / 2, 0)
    correlation = association / math.sqrt(margins) if margins else 0.0

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(one**2 - 2 * correlation * one * other + other**2, 0))

    (first_low, first_high), (second_low, second_high) = wilson(first, n), wilson(second, n)
    difference = (second - first) / n
    return (
        difference - combined(second / n - second_low, first_high - first / n),
        difference + combined(second_high - second / n, first / n - first_low),
    )


def _agreeing_with_test(gap: float, low: float, high: float, p_value: float, limit: float) -> Estimate:
    """The interval, such that it leaves out 0 just where the test finds a difference.

    The tests are exact and the intervals are not, so they can disagree where few cases differ. The end that faces 0 is
    then taken from the p-value (Miettinen, 1976). No difference is larger than `limit`.
    """
    if (low > 0 or high < 0) == (p_value < _LEVEL):
        return around(gap, low, high)
    z = max(-NormalDist().inv_cdf(max(p_value / 2, 1e-300)), _LEAST_Z)
    share = 1 - Z / z if p_value < _LEVEL else min(1 - Z / z, 0.0)
    end = min(max(gap * share, -limit), limit)
    return around(gap, end, high) if gap > 0 else around(gap, low, end)


def _prefixed(side: str, tally: FrozenTally) -> FrozenTally:
    return tuple([(side + column, value) for column, value in tally])


class _Pair:
    """A table that holds both systems' tallies for each unit."""

    def __init__(self, pairs: Iterable[tuple[Hashable | None, FrozenTally, FrozenTally]]) -> None:
        self.units = Units.of(
            (cluster, _prefixed(FIRST, first) + _prefixed(SECOND, second)) for cluster, first, second in pairs
        )
        self.columns = Columns(sorted({name[1:] for name in self.units.columns}))

    def sides(self, sums: Floats) -> tuple[Floats, Floats]:
        """Rows of column sums, divided into the first system's and the second's."""
        padded = np.pad(sums, ((0, 0), (0, 1)))
        first, second = (
            padded[:, self.units.columns.places(map(side.__add__, self.columns))] for side in (FIRST, SECOND)
        )
        return first, second

    def _variability(self, metric: Metric, side: str) -> Variability | None:
        top, bottom = ({side + name: weight for name, weight in each.items()} for each in (metric.top, metric.bottom))
        times = metric.times and {side + name: weight for name, weight in metric.times.items()}
        return variability_of(replace(metric, top=top, bottom=bottom, times=times), self.units, side + CASES)

    def columns_of(self, side: str) -> list[str]:
        """The columns that any of one system's tallies has."""
        return [name[1:] for name in self.units.columns if name[0] == side]

    def interval(self, metric: Metric, of_second: Metric) -> tuple[float, float, float | None]:
        """The ends of Student's interval for the difference, from each unit's influence, and the standard error.

        `of_second` is the `metric` over the second system's labels.
        """
        first, second = self._variability(metric, FIRST), self._variability(of_second, SECOND)
        if not (first and second):
            return -metric.scale, metric.scale, None  # One side has nothing to divide by.
        units = min(first.units, second.units)
        error = math.sqrt(self.units.counts @ (second.influence - first.influence) ** 2)
        # However alike the two are on these cases, they may differ on a kind of case that was not drawn.
        half = max(t_critical(units) * error, unseen_share(units) * max(first.surprise, second.surprise))
        # With rare labels, the observed difference is nearer to 0 than the true one.
        unbiased = second.value + second.bias - first.value - first.bias
        of_all_labels = second.seen * (second.value + second.bias) - first.seen * (first.value + first.bias)
        observed = second.seen * second.value - first.seen * first.value
        centres = unbiased, of_all_labels, observed
        limit = 1.0 if first.is_share and second.is_share else math.inf
        low, high = max(min(centres) - half, -limit), min(max(centres) + half, limit)
        return metric.scale * low, metric.scale * high, abs(metric.scale) * error

    def two_by_two(self, metric: Metric) -> tuple[int, int, int, int] | None:
        """How many units both, only the first, only the second and neither got right.

        None unless each unit is one right-or-wrong trial.
        """
        if metric.labels is not None or metric.times or metric.scale != 100:
            return None
        first, second, first_trials, second_trials = (
            self.units.per_unit({side + name: weight for name, weight in weights.items()})
            for weights in (metric.top, metric.bottom)
            for side in (FIRST, SECOND)
        )
        binary = np.isin([first, second, first_trials], (0, 1)).all()
        if not binary or (first_trials != second_trials).any() or (np.maximum(first, second) > first_trials).any():
            return None
        counts = self.units.counts * first_trials
        both, only_first, only_second, neither = (
            int(counts @ ((first == a) & (second == b))) for a, b in ((1, 1), (1, 0), (0, 1), (0, 0))
        )
        return (both, only_first, only_second, neither) if counts.any() else None

    def permutation_p(self, metrics: Mapping[str, Metric], permutations: int) -> dict[str, float]:
        """How often swapping the two systems within random units gives as large a gap in each metric."""
        if not metrics:
            return {}
        first, second = self.sides(self.units.totals())
        drawn = drawn_gaps(metrics, self.units, permutations)
        return {
            name: p_value_of(
                Formula(metric, self.columns, second).value - Formula(metric, self.columns, first).value, drawn[name]
            )
            for name, metric in metrics.items()
        }


def differences(
    metrics: Mapping[str, Metric],
    pairs: Iterable[tuple[Hashable | None, FrozenTally, FrozenTally]],
    permutations: int = _PERMUTATIONS,
    *,
    of_sample: bool = False,
) -> dict[str, Difference]:
    """Each metric's paired difference, from (cluster, first tally, second tally) for each common case.

    If the cases are only a sample of the data, each system's means over labels are of the labels that occur for it.
    """
    pair = _Pair(pairs)
    totals = pair.sides(pair.units.totals())

    def for_columns(columns: Iterable[str]) -> Mapping[str, Metric]:
        if not of_sample:
            return metrics
        return {name: over_occurring_labels(metric, columns) for name, metric in metrics.items()}

    of_first, of_second = (for_columns(pair.columns_of(side)) for side in (FIRST, SECOND))
    values = {
        name: [
            Formula(own[name], pair.columns, sums).value
            for own, sums in zip((of_first, of_second), totals, strict=True)
        ]
        for name in metrics
    }
    tables = {name: pair.two_by_two(metric) for name, metric in metrics.items()}
    resampled = {
        name: metric
        for name, metric in for_columns(pair.columns).items()
        if tables[name] is None and not any(map(math.isnan, values[name]))
    }
    p_values = pair.permutation_p(resampled, permutations)

    def describe(name: str) -> Difference:
        first, second = (None if math.isnan(value) else value for value in values[name])
        of = partial(Difference, first=first, second=second)
        if first is None or second is None:
            return of(difference=None, low=None, high=None, p_value=None, test=None)
        error: float | None
        if table := tables[name]:
            _, only_first, only_second, _ = table
            n = sum(table)
            test, p_value = "mcnemar", mcnemar_exact(only_first, only_second)
            low, high = (100 * end for end in newcombe(*table))
            error = 100 * math.sqrt(only_first + only_second - (only_first - only_second) ** 2 / n) / n
        else:
            test, p_value = "permutation", p_values[name]
            if metrics[name].is_exact:
                exact = second - first
                return of(difference=exact, low=exact, high=exact, p_value=p_value, test=test)
            low, high, error = pair.interval(of_first[name], of_second[name])
        limit = max(100, abs(low), abs(high)) if metrics[name].scale == 100 else math.inf
        gap = _agreeing_with_test(second - first, low, high, p_value, limit)
        return of(difference=gap.value, low=gap.low, high=gap.high, p_value=p_value, test=test, error=error)

    return {name: describe(name) for name in metrics}


def _p_from_interval(value: float, end_facing_zero: float | None) -> float:
    """The p-value of a normal test whose standard error is taken from an interval, so that the two agree."""
    error = abs(value - (end_facing_zero or 0.0)) / Z
    if not error:
        return 0.0 if value else 1.0
    return math.erfc(abs(value) / error / math.sqrt(2))


def mean_difference(gaps: Sequence[Difference]) -> Difference:
    """The mean of differences that are all defined, and that rest on different cases."""
    mean = mean_of([Estimate(gap.difference, gap.low, gap.high) for gap in gaps])
    assert mean.value is not None
    return Difference(
        first=fmean(gap.first or 0.0 for gap in gaps),
        second=fmean(gap.second or 0.0 for gap in gaps),
        difference=mean.value,
        low=mean.low,
        high=mean.high,
        p_value=_p_from_interval(mean.value, mean.low if mean.value > 0 else mean.high),
        test="normal",
        error=math.hypot(*(gap.error or 0.0 for gap in gaps)) / len(gaps),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values with Holm's correction, in the same order."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min((len(p_values) - rank) * p_values[place], 1.0))
        adjusted[place] = highest
    return adjusted


@dataclass(frozen=True)
class Trials:
    """The `cases` that a right-or-wrong metric counts, as sensitivity does the positive ones, and their `repeats`."""

    cases: int
    repeats: int = 1


def cases_needed(seen: Difference, cases: int, wanted: float, trials: Trials | None = None) -> int | None:
    """The number of cases that would show a true difference of `wanted` four times in five.

    It takes new cases to vary as the `cases` did that gave the difference `seen`. None if those say nothing of that.
    """
    if seen.error is None or seen.difference is None:
        return None
    counted = trials.cases if trials else cases
    variance = counted * seen.error**2
    # Two systems that are `wanted` apart disagree on at least that share of the answers, however alike these two are.
    if seen.test == "mcnemar":
        variance = max(variance + seen.difference**2, 100 * wanted)  # Connor (1987).
        spread = Z * math.sqrt(variance) + _Z_OF_POWER * math.sqrt(max(variance - wanted**2, 0))
        return math.ceil((spread / wanted) ** 2 * cases / counted)
    if trials:
        variance = max(variance, wanted * (100 - wanted) / trials.repeats)
    # Guenther's (1981) form for a t-test.
    needed = variance * ((Z + _Z_OF_POWER) / wanted) ** 2 + Z**2 / 2
    return math.ceil(needed * cases / counted) if variance else None
