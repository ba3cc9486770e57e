"""How systems fare against each other, group by group: in how many departments one is best, or at which rank."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from bedside.core.metrics import CASES, LABEL_MARK, Estimate, Metric, Tally
from bedside.stats.intervals import SEED, around
from bedside.stats.metrics import Formula
from bedside.stats.units import Columns, Floats

_TIE = 1e-9
_DRAWS = 2000

# From the scores, with a row for each group and a column for each system, to what each system gets there.
_Award = Callable[[Floats], Floats]


def _shares_of_win(scores: Floats) -> Floats:
    best = scores >= scores.max(axis=1, keepdims=True) - _TIE
    return np.asarray(100 * best / best.sum(axis=1, keepdims=True))


def _points_for_rank(scores: Floats) -> Floats:
    return np.asarray((scores[:, :, np.newaxis] >= scores[:, np.newaxis, :] - _TIE).sum(axis=2), dtype=np.float64)


def _mean_awards(
    scores_for: Callable[[Floats], Floats], award: _Award, groups: Sequence[str], clusters: Sequence[Hashable]
) -> list[Estimate]:
    """Each system's mean over the groups, with a bootstrap interval over the clusters.

    `scores_for` takes the weight of each case in each group.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    _, cluster_of = np.unique(list(map(str, clusters)), return_inverse=True)
    members = np.eye(group_of.max() + 1)[group_of].T  # A row for each group, with a 1 for each of its cases.
    size = cluster_of.max() + 1

    def means(weights: Floats) -> Floats:
        return np.asarray(award(scores_for((members * weights)[members @ weights > 0])).mean(axis=0))

    random = np.random.default_rng(SEED)
    picks = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_DRAWS))
    draws = np.array([means(picked[cluster_of].astype(np.float64)) for picked in picks])
    lows, highs = np.percentile(draws, [2.5, 97.5], axis=0)
    return [around(*map(float, each)) for each in zip(means(np.ones(len(groups))), lows, highs, strict=True)]


def win_rates(scores: Floats, groups: Sequence[str], clusters: Sequence[Hashable]) -> list[Estimate]:
    """Each system's share of the groups in which it is the best. The best of a group share its point equally.

    `scores` has a row for each case and a column for each system.
    """
    return _mean_awards(
        lambda weights: weights @ scores / weights.sum(axis=1, keepdims=True), _shares_of_win, groups, clusters
    )


def rank_points(
    metric: Metric, tallies: Sequence[Sequence[Tally]], groups: Sequence[str], clusters: Sequence[Hashable]
) -> list[Estimate]:
    """Each system's mean points for its rank in a group: 1 for the last, and the number of systems for the first.

    `tallies` has a list of cases for each system. Systems that tie all get the higher number, so points stay whole.
    """
    read = {*metric.top, *metric.bottom, *(metric.times or ())}
    given = {name for own in tallies for tally in own for name in tally}
    names = sorted({CASES, *(name for name in given if name.partition(LABEL_MARK)[0] in read)})
    tables = [np.array([[tally.get(name, name == CASES) for name in names] for tally in own], float) for own in tallies]
    # With nothing observed, a label that a group lacks is left out of that group's mean.
    formula = Formula(metric, Columns(names), np.zeros((1, len(names))))

    def scores_for(weights: Floats) -> Floats:
        return np.nan_to_num(np.column_stack([formula(weights @ table) for table in tables]))

    return _mean_awards(scores_for, _points_for_rank, groups, clusters)
