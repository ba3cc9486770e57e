"""How much a metric would vary between samples, from each unit's influence on it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bedside.core.metrics import CASES, LABEL_MARK, Metric
from bedside.stats.units import Floats, Units

# A rare label's few cases say little of its spread, so the mean over labels stands in for this many more.
_BORROWED_CASES = 2.0
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Variability:
    """A metric's value and its sampling variance, from which an interval follows. Nothing here is scaled to percent."""

    value: float
    influence: Floats
    """Each distinct unit's influence on the value. The variance is the sum of their squares."""
    variance: float
    units: float
    """The effective number of units, which is less than their count where some weigh much more than others."""
    is_share: bool
    """Whether the metric is a percentage, and each unit's own value lies between 0 and 1."""
    is_binomial: bool = False
    """Whether all units weigh the same, and each is wholly right or wholly wrong."""
    is_counted: bool = False
    """Whether it is a share of things that are each right or wrong, such as a patient's cases."""
    lowest: float = -math.inf
    """With `highest`, the range of the units' own values."""
    highest: float = math.inf
    bias: float = 0.0
    """By how much rare labels lower a mean over labels."""
    seen: float = 1.0
    """The share of the labels that have something to divide by. The other fields are of these labels alone."""

    @property
    def surprise(self) -> float:
        """How far from the value a kind of unit that the sample happens to lack could well lie."""
        if self.variance and not self.is_counted:
            return math.sqrt(self.variance * self.units)
        if self.is_share:
            return max(self.value, 1 - self.value)
        # Values that are all equal show no scale but their own size, or else the unit that they are measured in.
        return max(abs(self.value), 1.0)


def variability_of(metric: Metric, units: Units, cases: str = CASES) -> Variability | None:
    """A metric's variability over these units. None if no unit gives it anything to divide by.

    `cases` is the column that counts them.
    """
    if metric.times:
        own = variability_of(replace(metric, times=None), units)
        factor = variability_of(Metric.ratio(metric.times, cases), units)
        return own and factor and _of_product(own, factor, units)
    if metric.labels is not None and len(metric.labels) != 1:
        return _of_mean_over_labels(metric, metric.labels, units)
    suffix = LABEL_MARK + metric.labels[0] if metric.labels else ""
    top, bottom = (
        units.per_unit({name + suffix: weight for name, weight in side.items()}) for side in (metric.top, metric.bottom)
    )
    return variability_of_ratio(top, bottom, units.counts.astype(np.float64), percent=metric.scale == 100)


def variability_of_ratio(top: Floats, bottom: Floats, counts: Floats, *, percent: bool) -> Variability | None:
    """The variability of a ratio of sums, by the sandwich estimator HC2. For a mean it is the usual variance."""
    total = float(counts @ bottom)
    if not total:
        return None
    value = float(counts @ top) / total
    one_minus_leverage = np.maximum(1 - bottom / total, _ROUNDING)
    influence = _without_rounding(top - value * bottom, top) / total / np.sqrt(one_minus_leverage)
    counted = bottom != 0
    own_values = top[counted] / bottom[counted]
    is_share = percent and _is_share(top, bottom)
    # A unit that adds to the numerator alone can take the ratio outside the range of the others.
    stray = top[~counted].any()
    return Variability(
        value=value,
        influence=influence,
        variance=float(counts @ influence**2),
        units=total**2 / float(counts @ bottom**2),
        is_share=is_share,
        is_binomial=is_share and bool(np.isin(own_values, (0, 1)).all()) and not np.ptp(bottom[counted]),
        is_counted=is_share and not (top % 1).any(),
        lowest=-math.inf if stray else float(own_values.min()),
        highest=math.inf if stray else float(own_values.max()),
    )


def _of_product(one: Variability, other: Variability, units: Units) -> Variability:
    """The variability of a product, by the delta method. The two may well rise and fall together."""
    influence = one.value * other.influence + other.value * one.influence
    return Variability(
        value=one.value * other.value,
        influence=influence,
        variance=float(units.counts @ influence**2),
        units=min(one.units, other.units),
        is_share=one.is_share and other.is_share,
        seen=one.seen,
    )


def _of_mean_over_labels(metric: Metric, labels: tuple[str, ...], units: Units) -> Variability | None:
    """The variability of a macro average. The arrays have an entry for each label that each distinct unit has."""
    tops, bottoms = (units.per_unit_and_label(side, labels) for side in (metric.top, metric.bottom))
    unit, label = bottoms.nonzero()
    if not len(unit):
        return None
    top, bottom = (np.asarray(each[unit, label]).ravel() for each in (tops, bottoms))
    _, label = np.unique(label, return_inverse=True)
    counts = units.counts[unit]
    top_sums, bottom_sums = (np.bincount(label, counts * each) for each in (top, bottom))
    seen = len(bottom_sums)
    value = float(np.mean(top_sums / bottom_sums))

    # A unit's residual is taken from its label's score without that unit. Otherwise the only case of a label would
    # always have a residual of 0.
    borrowed = _BORROWED_CASES * float(counts @ bottom / counts.sum())
    expected = (top_sums[label] - top + borrowed * value) / (bottom_sums[label] - bottom + borrowed)
    residual = _without_rounding(top - bottom * expected, top) / bottom_sums[label] / seen
    influence = np.bincount(unit, residual, minlength=len(units.counts)).astype(np.float64)
    weights = np.bincount(unit, bottom / bottom_sums[label], minlength=len(units.counts))
    variance, is_share = float(units.counts @ influence**2), metric.scale == 100 and _is_share(top, bottom)
    if is_share:
        # A label whose few cases are all right, or all wrong, varies at least as a share of so many cases would.
        likely = (top_sums + borrowed * value) / (bottom_sums + borrowed)
        least = likely * (1 - likely) * max(metric.top.values()) / bottom_sums / seen**2
        lacking = np.maximum(least - np.bincount(label, counts * residual**2), 0)
        variance += float(lacking @ ((top_sums == 0) | (top_sums == bottom_sums)))
    return Variability(
        value=value,
        influence=influence,
        variance=variance,
        units=seen**2 / float(units.counts @ weights**2),
        is_share=is_share,
        is_counted=is_share and not (top % 1).any(),
        lowest=float((top / bottom).min()),
        highest=float((top / bottom).max()),
        # The first-order bias of a ratio: F1 weighs a hit as two misses, which a label with one case cannot do.
        bias=float(counts @ (residual * bottom)) * float(np.mean(1 / bottom_sums)),
        seen=1.0 if metric.if_undefined is None else seen / len(labels),
    )


def _is_share(top: Floats, bottom: Floats) -> bool:
    return bool(((top >= -_ROUNDING) & (top <= bottom + _ROUNDING)).all())


def _without_rounding(residuals: Floats, values: Floats) -> Floats:
    """The residuals, with 0 for any that is only a rounding error, so that equal values have no variance."""
    return np.where(np.abs(residuals) > _ROUNDING * np.abs(values), residuals, 0.0)
