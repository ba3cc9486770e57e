"""The paired permutation test: the gaps between two systems when their tallies are swapped within random units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bedside.core.metrics import CASES, LABEL_MARK, Metric
from bedside.stats.intervals import SEED
from bedside.stats.label_tables import LabelTables
from bedside.stats.metrics import Formula
from bedside.stats.units import FIRST, SECOND, Columns, Floats, Units

# Draws are made in batches that fit in memory. The tables of labels are quickest with short ones.
_MOST_CELLS, _DRAWS_AT_ONCE = 2_000_000, 200
_ROUNDING = 1e-12
# With fewer labels, working out each ratio in each draw is quick enough.
_MANY_LABELS = 100
# Up to this count, NumPy draws a binomial by inverting one uniform number.
_MOST_INVERTED = 60


class _Swaps:
    """Draws of how many of each distinct unit are swapped. They are those of NumPy's `binomial`, five times as fast."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        self._counts = counts
        self._random = np.random.default_rng(SEED)

    def draw(self, draws: int) -> NDArray[Any]:
        shape = draws, len(self._counts)
        if self._counts.max(initial=0) > _MOST_INVERTED:
            return self._random.binomial(self._counts, 0.5, size=shape)
        uniform = self._random.random(shape)
        swapped = (uniform > 0.5).view(np.uint8)
        for count in np.unique(self._counts[self._counts > 1]).tolist():
            at_most = list(accumulate(math.comb(count, number) / 2**count for number in range(count)))
            alike = np.flatnonzero(self._counts == count)
            swapped[:, alike] = np.searchsorted(at_most, uniform[:, alike])
        return swapped


def _columns_read_by(metric: Metric) -> Iterator[str]:
    for suffix in [""] if metric.labels is None else [LABEL_MARK + label for label in metric.labels]:
        yield from (name + suffix for name in (*metric.top, *metric.bottom))
    if metric.times:
        yield from (*metric.times, CASES)


class _Formulas:
    """The metrics' gaps, worked out from the column sums of each draw."""

    def __init__(self, metrics: Mapping[str, Metric], units: Units) -> None:
        read = sorted({column for metric in metrics.values() for column in _columns_read_by(metric)})
        self.width = len(read)
        first, second = (units.picked(units.columns.places(map(side.__add__, read))) for side in (FIRST, SECOND))
        self._moves = second - first
        self._first, self._second = (np.asarray(units.counts @ side)[np.newaxis] for side in (first, second))
        # Fractions that are all swapped away must leave nothing to divide by.
        self._negligible = _ROUNDING * (np.abs(self._first) + np.abs(self._second))
        columns = Columns(read)
        self._formulas = {name: Formula(each, columns, np.zeros_like(self._first)) for name, each in metrics.items()}

    def gaps(self, swapped: NDArray[Any]) -> dict[str, Floats]:
        moved = (self._moves.T @ swapped.astype(np.float64)).T
        first, second = (
            np.where(np.abs(sums) > self._negligible, sums, 0.0) for sums in (self._first + moved, self._second - moved)
        )
        return {name: formula(second) - formula(first) for name, formula in self._formulas.items()}


def _means_over_many_labels(metrics: Mapping[str, Metric]) -> Iterator[tuple[tuple[str, ...], dict[str, Metric]]]:
    """The metrics that are a plain sum of a share for each label, grouped by their labels."""
    groups = defaultdict[tuple[str, ...], dict[str, Metric]](dict)
    for name, metric in metrics.items():
        if (
            metric.labels
            and len(metric.labels) >= _MANY_LABELS
            and metric.if_undefined is not None
            and not metric.times
        ):
            groups[metric.labels][name] = metric
    yield from groups.items()


def drawn_gaps(metrics: Mapping[str, Metric], units: Units, permutations: int) -> dict[str, Floats]:
    """Each metric's gap in each permutation. The `units` have both systems' columns, under `FIRST` and `SECOND`."""
    tables = [LabelTables(own, labels, units, permutations) for labels, own in _means_over_many_labels(metrics)]
    # What the tables leave of each metric, and the share of the metric that this makes up.
    left, shares = dict(metrics), dict.fromkeys(metrics, 1.0)
    for table in tables:
        for name in table.names:
            shares[name] = len(table.other_labels) / len(metrics[name].labels or ())
            left[name] = replace(metrics[name], labels=table.other_labels)
    formulas = _Formulas({name: metric for name, metric in left.items() if shares[name]}, units)
    swaps = _Swaps(units.counts)
    gaps = {name: np.zeros(permutations) for name in metrics}
    step = max(_MOST_CELLS // max(len(units.counts), formulas.width, 1), 1)
    if tables:
        step = min(step, _DRAWS_AT_ONCE)
    for start in range(0, permutations, step):
        swapped = np.ascontiguousarray(swaps.draw(min(step, permutations - start)).T)
        for name, drawn in formulas.gaps(swapped).items():
            gaps[name][start : start + step] += shares[name] * drawn
        for table in tables:
            for name, drawn in table.gaps(swapped).items():
                gaps[name][start : start + step] += drawn
    return gaps


def p_value_of(gap: float, drawn: Floats) -> float:
    """The two-sided p-value of an observed gap among the drawn ones."""
    # An undefined gap counts as large, which errs towards "no difference".
    as_large = int((~(np.abs(drawn) < abs(gap) - 1e-9)).sum())
    counted, squares = (as_large + 1) / (len(drawn) + 1), float(np.nansum(drawn**2))
    if as_large or not squares:
        return counted
    # Beyond all draws, Hoeffding's bound takes over. Otherwise a correction for many tests would find nothing.
    return min(counted, 2 * math.exp(-(gap**2) * len(drawn) / (2 * squares)))
