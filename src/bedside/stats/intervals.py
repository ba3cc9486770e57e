"""95% intervals: Wilson's on the effective number of cases for a share, and Student's for anything else."""

import math
from collections.abc import Mapping, Sequence

from bedside.core.metrics import Estimate, Metric, Range, if_right_of
from bedside.core.undecided import UNDECIDED, if_right, is_open
from bedside.stats.metrics import Formula
from bedside.stats.units import Floats, Units
from bedside.stats.variance import Variability, variability_of

# Fixed, so that what is drawn at random depends on the tallies alone.
SEED = 0
Z = 1.959963984540054
# From this many units on, a mean lies between the lowest and the highest of them in over 95% of samples.
_ENOUGH_FOR_RANGE = 6

UNDEFINED = Estimate(None, None, None)


def t_critical(units: float) -> float:
    """The 97.5th percentile of Student's t, for a mean of this many units."""
    freedom = max(units - 1, 1)
    if freedom > 100:  # Fisher's expansion is exact to 8 digits here, and spares most runs the import of SciPy.
        terms = (Z**3 + Z) / 4, (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96, (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384
        return Z + sum(term / freedom**power for power, term in enumerate(terms, 1))
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion, from 0 to 1."""
    share = min(max(successes / trials, 0), 1)
    centre = (share + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    half = Z * math.sqrt(share * (1 - share) / trials + Z**2 / (4 * trials**2)) / (1 + Z**2 / trials)
    return (0.0 if share == 0 else centre - half), (1.0 if share == 1 else centre + half)


def unseen_share(units: float) -> float:
    """The largest share of a population that a sample of this many units could well miss altogether."""
    return wilson(0, units)[1]


def _effective_cases(variability: Variability, share: float) -> float:
    """How many right-or-wrong cases would give the same precision (Korn and Graubard, 1998)."""
    # Where all units agree, their variance of 0 would claim a certainty that is not there.
    if variability.is_binomial or not variability.variance or not 0 < share < 1:
        return variability.units
    return max(share * (1 - share) / variability.variance * (Z / t_critical(variability.units)) ** 2, 1)


def interval(variability: Variability) -> tuple[float, float]:
    """The ends of the interval, before the metric's scale is applied."""
    centre = variability.value + variability.bias
    if variability.is_share:
        cases = _effective_cases(variability, centre)
        low, high = wilson(centre * cases, cases)
        # A few mistakes say little of how mistakes cluster, so no score may claim more than a perfect one would.
        unseen = unseen_share(variability.units)
        low, high = min(low, 1 - unseen), max(high, unseen)
    elif not variability.variance:
        half = unseen_share(variability.units) * variability.surprise
        low, high = centre - half, centre + half
        if variability.lowest >= 0:
            low = max(low, 0)
    else:
        half = t_critical(variability.units) * math.sqrt(variability.variance)
        low, high = centre - half, centre + half
        if variability.units > _ENOUGH_FOR_RANGE - 0.5:
            low, high = max(low, variability.lowest), min(high, variability.highest)
        elif variability.lowest >= 0:
            low = max(low, 0)
    # A label that no case has is scored as 0, but its true score may be as high as the others'.
    return min(low, low * variability.seen), max(high, high * variability.seen)


def around(value: float, low: float, high: float) -> Estimate:
    """An estimate whose interval is widened, if need be, to hold its value."""
    return Estimate(value, min(low, high, value), max(low, high, value))


def _estimate(metric: Metric, units: Units, totals: Floats) -> Estimate:
    found = _unclipped_estimate(metric, units, totals)
    if not metric.clipped or found.value is None or found.low is None or found.high is None:
        return found
    return Estimate(*(min(max(each, 0.0), metric.scale) for each in (found.value, found.low, found.high)))


def _unclipped_estimate(metric: Metric, units: Units, totals: Floats) -> Estimate:
    value = Formula(metric, units.columns, totals).value
    if math.isnan(value):
        return UNDEFINED
    if metric.is_exact:
        return Estimate(value, value, value)
    if variability := variability_of(metric, units):
        return around(value, *(metric.scale * end for end in interval(variability)))
    return around(value, 0.0, metric.scale)  # Its value is a convention.


def spanning(estimate: Estimate, *others: Estimate) -> Estimate:
    """The estimate, with an interval that covers the others' too."""
    lows = [each.low for each in (estimate, *others) if each.low is not None]
    highs = [each.high for each in (estimate, *others) if each.high is not None]
    return estimate if estimate.value is None else Estimate(estimate.value, min(lows), max(highs))


def estimate(metrics: Mapping[str, Metric], units: Units) -> dict[str, Estimate]:
    """Each metric's value over these units, with its interval. A count is exact, so both its ends are the count.

    A metric that undecided cases can move gets a `Range`.
    """
    if not units.size:
        return dict.fromkeys(metrics, UNDEFINED)
    totals = units.totals()
    estimates = {name: _estimate(metric, units, totals) for name, metric in metrics.items()}
    if UNDECIDED in units.columns:
        for name in (name for name, metric in metrics.items() if is_open(metric, units.columns)):
            other = _estimate(if_right(metrics[name]), units, totals)
            both = spanning(estimates[name], other)
            if both.value is not None and other.value is not None:
                estimates[name] = Range(both.value, both.low, both.high, other.value)
    return estimates


def weighted_sum(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """A weighted sum of independent estimates.

    Their distances to each end of the interval add in squares (Newcombe, 1998; Zou and Donner, 2008).
    """
    total = below = above = 0.0
    for each, weight in zip(estimates, weights, strict=True):
        if each.value is None or each.low is None or each.high is None:
            return UNDEFINED
        down, up = sorted((weight * (each.low - each.value), weight * (each.high - each.value)))
        total, below, above = total + weight * each.value, below + down**2, above + up**2
    return Estimate(total, total - math.sqrt(below), total + math.sqrt(above)) if estimates else UNDEFINED


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates."""
    total = weighted_sum(estimates, [1.0] * len(estimates))
    if total.value is None or total.low is None or total.high is None:
        return UNDEFINED
    return Estimate(*(each / len(estimates) for each in (total.value, total.low, total.high)))


def gap(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, where they rest on different cases. Its interval covers any range of either."""

    def ends(score: Estimate) -> list[Estimate]:
        other = if_right_of(score)
        return [score] if other is None else [score, Estimate(other, score.low, score.high)]

    return spanning(*(weighted_sum([one, other], [1.0, -1.0]) for one in ends(first) for other in ends(second)))
