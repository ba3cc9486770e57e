"""Tables that make a permutation test of a mean over thousands of labels quick.

Most labels are rare, and the two systems differ on one in a handful of cases. However those are swapped, the label's
counts end in one of a few states. So its part of the gap is worked out once for each state, and looked up in each draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bedside.core.metrics import Metric
from bedside.stats.metrics import Formula
from bedside.stats.units import FIRST, SECOND, Columns, Floats, Units

_Integers = NDArray[np.int64]

_MOST_STATES = 2_000_000
# A label's own states are counted in 16 bits.
_MOST_STATES_OF_ONE = 30_000
_LABELS_IN_BLOCK = 1024
# What is looked up for so many labels stays in the processor's cache.
_LABELS_AT_ONCE = 32
# Means over repeats are fractions, whose sums are not exact.
_DECIMALS = 10


class _Kinds(NamedTuple):
    """The kinds of move that a swap can make in a label's counts, such as a miss in place of a hit, sorted by label."""

    label: _Integers
    move: Floats
    """What one swap adds to the first system's counts, and takes from the second's."""
    members: Any
    """A sparse matrix of kinds and distinct units: 1 for a unit that makes the move, and -1 for its opposite."""

    @classmethod
    def of(cls, columns: Sequence[str], labels: tuple[str, ...], units: Units) -> "_Kinds":
        from scipy.sparse import coo_array, csr_array

        gaps = [coo_array(units.per_unit_and_label({SECOND + name: 1, FIRST + name: -1}, labels)) for name in columns]
        size = len(units.counts)
        cells = [each.col.astype(np.int64) * size + each.row for each in gaps]
        distinct = np.unique(np.concatenate(cells))
        moves = np.zeros((len(distinct), len(columns)))
        for place, (own, each) in enumerate(zip(cells, gaps, strict=True)):
            moves[distinct.searchsorted(own), place] = each.data
        rounded = moves.round(_DECIMALS)
        sign = np.sign(rounded[np.arange(len(moves)), (rounded != 0).argmax(axis=1)])
        label, unit = np.divmod(distinct[sign != 0], size)
        moves, rounded, sign = moves[sign != 0], rounded[sign != 0], sign[sign != 0]
        # Adding 0 makes one of 0.0 and -0.0.
        described = np.column_stack([label, rounded * sign[:, np.newaxis] + 0.0])
        _, example, kind = np.unique(described, axis=0, return_index=True, return_inverse=True)
        members = csr_array((sign.astype(np.int64), (kind.ravel(), unit)), shape=(len(example), size))
        return cls(label[example], (moves * sign[:, np.newaxis])[example], members)


class _Block(NamedTuple):
    """The tables of some labels. A draw's rows of `gaps` are `unswapped + steps @ swapped`, one for each label."""

    steps: Any
    unswapped: _Integers
    gaps: Floats


class LabelTables:
    """The part that the rare labels have in the gaps of these `metrics`, which are all means over the `labels`."""

    def __init__(self, metrics: Mapping[str, Metric], labels: tuple[str, ...], units: Units, permutations: int) -> None:
        self.names = list(metrics)
        self._metrics, self._labels = list(metrics.values()), labels
        # NumPy looks up rows of 32 bytes twice as fast as those of 24.
        self._width = 4 if len(metrics) == 3 else len(metrics)
        self._columns = sorted({name for metric in self._metrics for name in (*metric.top, *metric.bottom)})
        self._kinds = kinds = _Kinds.of(self._columns, labels, units)
        # A label's state is the net number of moves of each kind, which lies between `lowest` and `lowest + size - 1`.
        self._lowest = kinds.members.minimum(0) @ units.counts
        self._sizes = abs(kinds.members) @ units.counts + 1
        self._totals = [self._totals_of(side, units) for side in (FIRST, SECOND)]
        bits = np.bincount(kinds.label, np.log2(self._sizes), minlength=len(labels))
        states = np.exp2(np.minimum(bits, 40)).round()
        rarest_first = np.argsort(states, kind="stable")
        fits = np.cumsum(states[rarest_first]) <= _MOST_STATES
        is_tabled = fits & (states[rarest_first] <= np.clip(permutations / 2, 1, _MOST_STATES_OF_ONE))
        self.other_labels = tuple(labels[place] for place in np.sort(rarest_first[~is_tabled]))
        # A label on which the systems never differ has one state, and adds nothing to a gap.
        tabled = np.sort(rarest_first[is_tabled & (states[rarest_first] > 1)])
        self._blocks = [
            self._block(tabled[start : start + _LABELS_IN_BLOCK]) for start in range(0, len(tabled), _LABELS_IN_BLOCK)
        ]

    def _totals_of(self, side: str, units: Units) -> Floats:
        """One system's counts, with a row for each label."""
        totals = np.append(units.totals(), 0.0)
        return np.column_stack([totals[units.columns.of_labels(side + name, self._labels)] for name in self._columns])

    def _block(self, labels: _Integers) -> _Block:
        """A state's row is a number whose digits are its net moves, after the rows of the earlier labels."""
        from scipy.sparse import csr_array

        kinds = self._kinds
        starts, ends = (kinds.label.searchsorted(labels, side) for side in ("left", "right"))
        strides, states = np.zeros(len(kinds.label), np.int64), np.ones(len(labels), np.int64)
        digits = [(starts + digit, starts + digit < ends) for digit in range((ends - starts).max())]
        for kind, has_it in digits:
            strides[kind[has_it]] = states[has_it]
            states[has_it] *= self._sizes[kind[has_it]]
        offsets, owner = np.cumsum(states) - states, np.repeat(np.arange(len(labels)), states)
        state, moved = np.arange(len(owner)) - offsets[owner], np.zeros((len(owner), len(self._columns)))
        for kind, has_it in digits:
            rows = np.flatnonzero(has_it[owner])
            own = kind[owner[rows]]
            net = state[rows] // strides[own] % self._sizes[own] + self._lowest[own]
            moved[rows] += net[:, np.newaxis] * kinds.move[own]
        first, second = (totals[labels[owner]] for totals in self._totals)
        used = np.flatnonzero(strides)
        weights = csr_array(
            (strides[used], (labels.searchsorted(kinds.label[used]), used)), shape=(len(labels), len(strides))
        )
        return _Block(
            steps=(weights @ kinds.members).astype(np.int16),
            unswapped=(offsets - weights @ self._lowest)[:, np.newaxis],
            gaps=(self._shares(second - moved) - self._shares(first + moved)) / len(self._labels),
        )

    def _shares(self, counts: Floats) -> Floats:
        """Each metric's value for a label with these counts, in a column of its own."""
        counts = np.where(counts.round(_DECIMALS), counts, 0.0)
        columns = Columns(self._columns)
        shares = np.zeros((len(counts), self._width))
        for place, metric in enumerate(self._metrics):
            values = Formula(replace(metric, labels=None), columns, np.zeros((1, len(columns))))(counts)
            shares[:, place] = np.nan_to_num(values, nan=metric.if_undefined or 0.0)
        return shares

    def gaps(self, swapped: NDArray[Any]) -> dict[str, Floats]:
        """The tabled labels' part of each metric's gap. `swapped` has a row for each unit, and a column a draw."""
        swapped, draws = swapped.astype(np.int16), swapped.shape[1]
        sums = np.zeros((draws, self._width))
        looked_up = np.empty((_LABELS_AT_ONCE, *sums.shape))
        for steps, unswapped, gaps in self._blocks:
            moved = steps @ swapped
            for start in range(0, len(moved), _LABELS_AT_ONCE):
                rows = moved[start : start + _LABELS_AT_ONCE] + unswapped[start : start + _LABELS_AT_ONCE]
                # No row is out of range. In its usual mode, `take` would go through a buffer.
                sums += gaps.take(rows, axis=0, out=looked_up[: len(rows)], mode="clip").sum(axis=0)
        return dict(zip(self.names, sums.T, strict=False))
