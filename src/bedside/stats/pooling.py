"""Random-effects pooling of one score over several sites, from each site's value and 95% interval alone.

The variance between sites is Paule and Mandel's. The interval is Hartung and Knapp's, with Student's t on one less
than the number of sites, and is never narrower than the weights alone make it. Shares are pooled as arcsines, whose
variance depends on the number of cases and not on the share, so a site at 0 or 100 needs no correction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bedside.stats.intervals import Z, t_critical, wilson
from bedside.stats.units import Floats

Bounds = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The score of a typical site, and how far the sites lie apart."""

    value: float
    interval: Bounds
    prediction: Bounds
    """The 95% interval for the score that one more site like these would measure."""
    i_squared: float
    """The share of the variation between the sites that chance does not explain, from 0 to 1."""
    p: float
    """That of Cochran's test of whether the sites' true scores are all the same."""


def cases_behind(share: float, bound: float) -> float:
    """The number of independent cases for which Wilson's interval of a share has this bound. Both are from 0 to 1.

    It is infinite if the bound is the share itself, and so says nothing.
    """
    return math.inf if bound == share else Z**2 * bound * (1 - bound) / (share - bound) ** 2


def _weighted_mean(values: Floats, variances: Floats) -> float:
    return float(np.average(values, weights=1 / variances))


def _cochran_q(values: Floats, variances: Floats) -> float:
    return float(np.sum((values - _weighted_mean(values, variances)) ** 2 / variances))


def _variance_between(values: Floats, variances: Floats) -> float:
    """Paule and Mandel's estimate: the variance at which the weighted squares equal their degrees of freedom."""
    from scipy.optimize import brentq

    def excess(between: float) -> float:
        return _cochran_q(values, variances + between) - (len(values) - 1)

    if excess(0) <= 0:
        return 0.0
    most = 2 * float(np.var(values, ddof=1))
    return float(brentq(excess, 0, most, xtol=most * 1e-12))


def pool_means(means: Sequence[float], variances: Sequence[float]) -> Pooled:
    """Pool the means of two or more sites, given their sampling variances, which must be above 0."""
    from scipy.special import chdtrc

    values, within = np.array(means, dtype=np.float64), np.array(variances, dtype=np.float64)
    total = within + _variance_between(values, within)
    mean, variance, t = _weighted_mean(values, total), 1 / float(np.sum(1 / total)), t_critical(len(values))
    # With Paule and Mandel's variance, Hartung and Knapp's factor is at most 1, and so is left out.
    half, reach = t * math.sqrt(variance), t * math.sqrt(variance + float(np.mean(total)))
    q, freedom = _cochran_q(values, within), len(values) - 1
    return Pooled(
        value=mean,
        interval=(mean - half, mean + half),
        prediction=(mean - reach, mean + reach),
        i_squared=1 - freedom / q if q > freedom else 0.0,
        p=float(chdtrc(freedom, q)),
    )


def _as_share(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2


def _covering(angles: Bounds, least: Bounds) -> Bounds:
    return min(_as_share(angles[0]), least[0]), max(_as_share(angles[1]), least[1])


def pool_shares(shares: Sequence[float], cases: Sequence[float]) -> Pooled:
    """Pool the shares of two or more sites, from 0 to 1, given their effective numbers of cases."""
    angles = pool_means([math.asin(math.sqrt(share)) for share in shares], [1 / (4 * n) for n in cases])
    # With hardly a mistake, arcsines claim too much. No sites can say more than all their cases together would.
    together, usual = float(np.average(shares, weights=cases)), float(np.median(cases))
    interval = _covering(angles.interval, wilson(together * sum(cases), sum(cases)))
    low, high = _covering(angles.prediction, wilson(together * usual, usual))
    return Pooled(
        value=_as_share(angles.value),
        interval=interval,
        prediction=(min(low, interval[0]), max(high, interval[1])),
        i_squared=angles.i_squared,
        p=angles.p,
    )
