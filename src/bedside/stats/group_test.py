"""A test of whether one group of cases scores worse than all the others.

It needs only the group's score and its gap to the rest, with their intervals. So it tells a reader of a table of those
nothing new about any patient.
"""

import math

from bedside.core.metrics import Better, Estimate, if_right_of
from bedside.stats.intervals import Z

_ROUNDING = 1e-6


def _effective_cases(share: float, end: float) -> int:
    """The number of right-or-wrong cases for which Wilson's interval of a share would have this end."""
    return math.floor(Z**2 * end * (1 - end) / (share - end) ** 2 + _ROUNDING) if share != end else 0


def _fisher(share: float, cases: int, others_share: float, others: int) -> float:
    """Fisher's exact one-sided p-value that the first share is the lower one. Counts are rounded against that."""
    from scipy.stats import hypergeom

    right, others_right = math.ceil(share * cases - _ROUNDING), math.floor(others_share * others + _ROUNDING)
    return float(hypergeom.cdf(right, cases + others, right + others_right, cases)) if cases and others else 1.0


def p_of_doing_worse(
    score: Estimate, gap: Estimate, better: Better, *, cases: int, patients: int, is_share: bool
) -> float | None:
    """The two-sided p-value of a group's `gap` to the rest, which is 1 if the group does better. None if undefined.

    Undecided cases count in the group's favour. The test is Fisher's on the effective numbers of cases, or Student's
    where the scores vary less than right-or-wrong ones would.
    """
    if score.value is None or score.low is None or score.high is None or score.low == score.high:
        return None
    if gap.value is None or gap.low is None or gap.high is None:
        return None
    # From here on, higher is better.
    sign = 1 if better == "higher" else -1
    value = max(sign * end for end in (score.value, if_right_of(score)) if end is not None)
    high = max(sign * score.low, sign * score.high)
    others = sign * (score.value - gap.value)
    reach = max(sign * gap.low, sign * gap.high) - (value - others)
    if value >= others or reach <= 0:
        return 1.0
    if is_share:
        # The gap's interval reaches as far as the group's and the others' do, added in squares.
        others_low = others - math.sqrt(max(reach**2 - (high - value) ** 2, 0))
        shares = [each / 100 + (sign < 0) for each in (value, high, others, others_low)]
        effective = _effective_cases(shares[0], shares[1])
        if all(-_ROUNDING <= each <= 1 + _ROUNDING for each in shares) and effective <= cases:
            return min(1.0, 2 * _fisher(shares[0], effective, shares[2], _effective_cases(shares[2], shares[3])))
    from scipy.special import stdtr

    return 2 * float(stdtr(patients - 1, (value - others) * Z / reach)) if patients > 1 else 1.0
