"""The difference between two systems on the same cases."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bedside.core.metrics import Metric
from bedside.stats.formulas import Formula
from bedside.stats.intervals import SEED, bootstrap, percentile_interval, wilson
from bedside.stats.table import Floats, Frozen, Units

_PERMUTATIONS = 9999
_FIRST, _SECOND = "a", "b"  # Prefixes of the two systems' columns in one table.


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`second` minus `first`, with a 95% interval and a two-sided p-value; None where undefined."""

    first: float | None
    second: float | None
    difference: float | None
    low: float | None
    high: float | None
    p_value: float | None
    test: str | None


def mcnemar_exact(only_first: int, only_second: int) -> float:
    from scipy.special import bdtr

    discordant = only_first + only_second
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), discordant, 0.5))) if discordant else 1.0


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


class _Pair:
    """A table that holds both systems' tallies for each unit."""

    def __init__(self, pairs: Iterable[tuple[Hashable | None, Frozen, Frozen]]) -> None:
        self.units = Units.of(
            (cluster, (*((_FIRST + c, v) for c, v in first), *((_SECOND + c, v) for c, v in second)))
            for cluster, first, second in pairs
        )
        self.columns = {name: i for i, name in enumerate(sorted({name[1:] for name in self.units.columns}))}

    def sides(self, sums: Floats) -> tuple[Floats, Floats]:
        padded = np.pad(sums, ((0, 0), (0, 1)))
        first, second = (
            padded[:, [self.units.columns.get(side + name, -1) for name in self.columns]] for side in (_FIRST, _SECOND)
        )
        return first, second

    def gap(self, formulas: tuple[Formula, Formula], sums: Floats) -> Floats:
        first, second = self.sides(sums)
        return formulas[1](second) - formulas[0](first)

    def agreement(self, metric: Metric) -> tuple[int, int, int, int] | None:
        """Both, only the first, only the second and neither right, if each unit is one right-or-wrong trial."""
        if metric.labels is not None or metric.scale != 100:
            return None
        first, second, first_trials, second_trials = (
            self.units.per_unit({side + name: weight for name, weight in weights.items()})
            for weights in (metric.top, metric.bottom)
            for side in (_FIRST, _SECOND)
        )
        binary = np.isin([first, second, first_trials], (0, 1)).all()
        if not binary or (first_trials != second_trials).any() or (np.maximum(first, second) > first_trials).any():
            return None
        counts = self.units.counts * first_trials
        both, only_first, only_second, neither = (
            int(counts @ ((first == a) & (second == b))) for a, b in ((1, 1), (1, 0), (0, 1), (0, 0))
        )
        return (both, only_first, only_second, neither) if counts.any() else None

    def permutation_p(self, metrics: Mapping[str, Metric], gaps: Mapping[str, float]) -> dict[str, float]:
        """How often swapping the two systems within random units gives as large a gap."""
        random = np.random.default_rng(SEED)
        first, second = self.sides(self.units.totals())
        formulas = {name: Formula(metrics[name], self.columns, np.zeros_like(first)) for name in gaps}
        as_large = dict.fromkeys(gaps, 1)
        for draws in self.units.chunks(_PERMUTATIONS) if gaps else ():
            swapped = random.binomial(self.units.counts, 0.5, size=(draws, len(self.units.counts)))
            from_first, from_second = self.sides(self.units.sums(swapped))
            moved = from_second - from_first
            for name, formula in formulas.items():
                # An undefined gap counts as large, which errs towards "no difference".
                smaller = np.abs(formula(second - moved) - formula(first + moved)) < abs(gaps[name]) - 1e-9
                as_large[name] += int((~smaller).sum())
        return {name: count / (_PERMUTATIONS + 1) for name, count in as_large.items()}


def differences(
    metrics: Mapping[str, Metric], pairs: Iterable[tuple[Hashable | None, Frozen, Frozen]]
) -> dict[str, Difference]:
    """From (cluster, first tally, second tally) for each common case."""
    pair = _Pair(pairs)
    first_totals, second_totals = pair.sides(pair.units.totals())
    formulas = {
        name: (Formula(metric, pair.columns, first_totals), Formula(metric, pair.columns, second_totals))
        for name, metric in metrics.items()
    }
    gaps = {name: second.value - first.value for name, (first, second) in formulas.items()}
    tables = {name: pair.agreement(metric) for name, metric in metrics.items()}
    resampled = {name: gap for name, gap in gaps.items() if not math.isnan(gap) and tables[name] is None}
    draws = bootstrap(pair.units, {name: partial(pair.gap, formulas[name]) for name in resampled})
    p_values = pair.permutation_p(metrics, resampled)

    def describe(name: str) -> Difference:
        first, second = (None if math.isnan(side.value) else side.value for side in formulas[name])
        of = partial(Difference, first=first, second=second)
        if table := tables[name]:
            low, high = newcombe(*table)
            p_value = mcnemar_exact(table[1], table[2])
            return of(difference=gaps[name], low=100 * low, high=100 * high, p_value=p_value, test="mcnemar")
        if name not in resampled:
            return of(difference=None, low=None, high=None, p_value=None, test=None)
        gap = percentile_interval(gaps[name], draws[name])
        return of(difference=gap.value, low=gap.low, high=gap.high, p_value=p_values[name], test="permutation")

    return {name: describe(name) for name in metrics}
