"""A metric's value: for one case, and for many sets of column sums at once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from bedside.core.metrics import CASES, LABEL_MARK, Metric, Tally
from bedside.stats.units import Columns, Floats


def over_occurring_labels(metric: Metric, columns: Iterable[str]) -> Metric:
    """A mean over labels, narrowed to the labels that these columns of tallies name. Any other metric stays as it is.

    In a sample or a group, a label that is neither wanted nor given would count as 0, and make a perfect model poor.
    """
    if metric.labels is None:
        return metric
    occurring = {column.partition(LABEL_MARK)[2] for column in columns}
    return replace(metric, labels=tuple(label for label in metric.labels if label in occurring))


def pooled(metric: Metric) -> Metric:
    """The metric with its labels' columns added up, since a mean over labels says nothing of one case."""
    if metric.labels is None:
        return metric
    labels = metric.labels

    def over_labels(weights: Mapping[str, float]) -> dict[str, float]:
        return {f"{column}{LABEL_MARK}{label}": weight for column, weight in weights.items() for label in labels}

    return replace(metric, top=over_labels(metric.top), bottom=over_labels(metric.bottom), labels=None)


def factor_of(metric: Metric) -> Metric | None:
    """The mean by which the metric is multiplied, if it is a product."""
    return Metric.ratio(metric.times, CASES, scale=1) if metric.times else None


def case_value(metric: Metric, tally: Tally) -> float | None:
    """One case's value of a `pooled` metric. None if the case gives the metric nothing to divide by."""
    columns = {**tally, CASES: 1}
    top = sum(metric.top.get(column, 0) * value for column, value in columns.items())
    bottom = sum(metric.bottom.get(column, 0) * value for column, value in columns.items())
    if metric.times:
        top *= sum(weight * columns.get(column, 0) for column, weight in metric.times.items())
    if not metric.bottom:
        return metric.scale * top
    return metric.scale * top / bottom if bottom else None


def best_value(metric: Metric, totals: Tally, mended: Tally, *, unscored: int) -> float | None:
    """A share's value if some cases had been right.

    `totals` are the column sums of all scored cases, and `mended` of those among them that are to count as right.
    The `unscored` cases are added as right, each with the weight of an average case.
    """
    hit = max(metric.top.values())  # F1 counts a hit twice, and a miss once.
    ratios = []
    for suffix in [""] if metric.labels is None else [LABEL_MARK + label for label in metric.labels]:
        top, bottom, mended_top, mended_bottom = (
            sum(weight * sums.get(column + suffix, 0) for column, weight in side.items())
            for sums in (totals, mended)
            for side in (metric.top, metric.bottom)
        )
        misses = mended_bottom - mended_top
        added = bottom * unscored / totals[CASES]
        bottom += (hit - 1) * misses + added
        if bottom:
            ratios.append(metric.scale * (top + hit * misses + added) / bottom)
        elif metric.if_undefined is not None:
            ratios.append(metric.if_undefined)
    if ratios and (factor := factor_of(metric)):
        return fmean(ratios) * (best_value(factor, totals, mended, unscored=unscored) or 0.0)
    return fmean(ratios) if ratios else None


class Formula:
    """A metric bound to a table's columns and its observed sums."""

    def __init__(self, metric: Metric, columns: Columns, observed: Floats) -> None:
        self._metric = metric
        labels = metric.labels
        self._places = {
            name: columns.places([name]) if labels is None else columns.of_labels(name, labels)
            for name in {*metric.top, *metric.bottom}
        }
        undefined = np.nan if metric.if_undefined is None else metric.if_undefined / metric.scale
        self._observed = self._ratios(observed, np.full(1 if labels is None else len(labels), undefined))[0]
        self.value = float(self._scaled(self._observed[np.newaxis])[0])
        self._factor = (factor := factor_of(metric)) and Formula(factor, columns, observed)
        if self._factor:
            self.value *= self._factor.value

    def __call__(self, sums: Floats) -> Floats:
        """The values for resampled sums; NaN for a draw that says nothing about the metric."""
        # A label that a draw happens to lack keeps its observed value: a 0 would drag the interval down.
        is_macro = self._metric.labels is not None
        values = self._scaled(self._ratios(sums, self._observed if is_macro else np.full(1, np.nan)))
        return values * self._factor(sums) if self._factor else values

    def _scaled(self, ratios: Floats) -> Floats:
        """The mean over the labels for which the ratio is defined."""
        defined = (~np.isnan(ratios)).sum(axis=1)
        means = np.divide(np.nansum(ratios, axis=1), defined, out=np.full(len(ratios), np.nan), where=defined > 0)
        return np.asarray(self._metric.scale * means)

    def _weighted(self, weights: Mapping[str, float], sums: Floats) -> Floats:
        def column(places: NDArray[np.int64], weight: float) -> Floats:
            """Place -1, an absent column, reads as 0."""
            return np.where(places >= 0, weight * sums[:, places], 0.0) if sums.size else np.zeros((len(sums), 1))

        return np.asarray(sum(column(self._places[name], weight) for name, weight in weights.items()))

    def _ratios(self, sums: Floats, otherwise: Floats) -> Floats:
        """The ratio for each row of sums and each label, or `otherwise` where there is nothing to divide by."""
        top = self._weighted(self._metric.top, sums) if self._metric.top else np.asarray(1.0)
        bottom = self._weighted(self._metric.bottom, sums) if self._metric.bottom else np.asarray(1.0)
        ratios: Floats = np.divide(top, bottom, out=np.tile(otherwise, (len(sums), 1)), where=bottom != 0)
        return ratios
