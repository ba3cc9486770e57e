"""One system's score, pooled over hospitals. It is worked out from shared figures alone, and so reveals no more."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bedside.output.board.rows import Drawn
from bedside.output.board.summary import Aggregate, Figure
from bedside.stats.intervals import t_critical
from bedside.stats.pooling import Bounds, Pooled, cases_behind, pool_means, pool_shares

_SIGNIFICANT = 0.05


def _ends(figure: Figure) -> Bounds:
    """The lowest and the highest score that its undecided cases allow."""
    other = figure.value if figure.if_right is None else figure.if_right
    return min(figure.value, other), max(figure.value, other)


def _effective_cases(figure: Figure, n: int) -> float:
    """The number of independent cases that a share's interval stands for, going by its more cautious side."""
    lowest, highest = _ends(figure)
    cases = min(cases_behind(lowest / 100, figure.low / 100), cases_behind(highest / 100, figure.high / 100))
    return max(n if math.isinf(cases) else cases, 1)


def _variance(figure: Figure, n: int) -> float:
    """The variance behind a mean's interval. One of its sides may be clipped, so the longer one counts."""
    lowest, highest = _ends(figure)
    return (max(lowest - figure.low, figure.high - highest) / t_critical(n)) ** 2


def _scaled(pooled: Pooled, scale: float, floor: float) -> Pooled:
    def bounds(ends: Bounds) -> Bounds:
        return max(scale * ends[0], floor), scale * ends[1]

    return replace(
        pooled, value=scale * pooled.value, interval=bounds(pooled.interval), prediction=bounds(pooled.prediction)
    )


def _pool(values: Sequence[float], figures: Sequence[Figure], sizes: Sequence[int], *, is_error: bool) -> Pooled | None:
    if all(each.percent and all(0 <= end <= 100 for end in (each.low, *_ends(each), each.high)) for each in figures):
        cases = list(map(_effective_cases, figures, sizes))
        return _scaled(pool_shares([value / 100 for value in values], cases), 100, 0)
    variances = list(map(_variance, figures, sizes))
    if not all(variances):
        return None
    is_never_negative = is_error and all(each.low >= 0 for each in figures)
    return _scaled(pool_means(values, variances), 1, 0 if is_never_negative else -math.inf)


def pooled_figure(results: Sequence[Aggregate], name: str) -> Drawn | None:
    """The metric `name`, pooled over one result for each hospital. None for a single hospital, or a plain count."""
    figures = [result.metrics[name] for result in results]
    if len(results) < 2 or any(each.low == each.high for each in figures):
        return None
    sizes = [figure.n or result.n for figure, result in zip(figures, results, strict=True)]
    is_error = name == results[0].primary and results[0].direction == "lower"
    # Undecided cases give two pools, with them as wrong and as right. The intervals cover both.
    values = [[each.value for each in figures]]
    if any(each.if_right is not None for each in figures):
        values.append([each.value if each.if_right is None else each.if_right for each in figures])
    pools = [pool for each in values if (pool := _pool(each, figures, sizes, is_error=is_error))]
    if not pools:
        return None
    bounds = [end for pool in pools for end in pool.interval]
    predicted = [end for pool in pools for end in pool.prediction]
    observed = [value for each in values for value in each]
    return {
        "score": [pools[0].value, min(bounds), max(bounds), None, *(pool.value for pool in pools[1:])],
        "hospitals": len(results),
        "cases": sum(result.n for result in results),
        "range": [min(observed), max(observed)],
        "prediction": [min(predicted), max(predicted)],
        "iSquared": 100 * min(pool.i_squared for pool in pools),
        "differ": all(pool.p < _SIGNIFICANT for pool in pools),
    }
