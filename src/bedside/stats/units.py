"""Per-case tallies in the form that statistics need: the distinct ones, and how often each occurs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bedside.core.metrics import CASES, LABEL_MARK, Tally

Floats = NDArray[np.float64]
FrozenTally = tuple[tuple[str, float], ...]

FIRST, SECOND = "a", "b"  # Prefixes of two systems' columns in one table.

_DENSE_CELLS = 4_000_000
_WIDE = 100
_NAME, _VALUE = itemgetter(0), itemgetter(1)


def freeze(tally: Tally) -> FrozenTally:
    """A tally in a form that can be counted and sorted, without its zeros."""
    return tuple(sorted(filter(_VALUE, tally.items()), key=_NAME))


class Columns(dict[str, int]):
    """The place of each column of a table, by its name."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__((name, place) for place, name in enumerate(names))
        self._of_labels: dict[tuple[str, tuple[str, ...]], NDArray[np.int64]] = {}

    def places(self, names: Iterable[str]) -> NDArray[np.int64]:
        """The places of these columns, with -1 for one that the table lacks."""
        return np.fromiter(map(self.get, names, repeat(-1)), dtype=np.int64)

    def of_labels(self, name: str, labels: tuple[str, ...]) -> NDArray[np.int64]:
        """The places of the column `NAME:LABEL` for each label. They are remembered, as there may be thousands."""
        if (name, labels) not in self._of_labels:
            self._of_labels[name, labels] = self.places(map((name + LABEL_MARK).__add__, labels))
        return self._of_labels[name, labels]


@dataclass(frozen=True)
class Units:
    """The independent units of a sample, cases or patients: `matrix` has a row for each distinct one."""

    columns: Columns
    matrix: Any  # Dense, or SciPy's sparse array when there are many labels.
    counts: NDArray[np.int64]
    clustered: bool

    @classmethod
    def of(
        cls, tallies: Iterable[tuple[Hashable | None, FrozenTally]], alone: Mapping[FrozenTally, int] | None = None
    ) -> "Units":
        """The units of (cluster, tally) pairs. A case without a cluster is a unit of its own.

        `alone` has more such cases, counted by their tally.
        """
        distinct: Counter[FrozenTally] = Counter(alone)
        clusters: dict[Hashable, list[FrozenTally]] = {}
        for cluster, tally in tallies:
            if cluster is None:
                distinct[tally] += 1
            else:
                clusters.setdefault(cluster, []).append(tally)
        distinct.update(_added(members) for members in clusters.values())
        # Sorted by content, so that neither the order of arrival nor sharding moves an interval.
        counted = sorted(distinct.items(), key=itemgetter(0))
        rows = [row for row, _ in counted]
        columns = Columns(sorted(set(map(_NAME, chain.from_iterable(rows)))))
        return cls(
            columns=columns,
            matrix=_matrix(rows, columns),
            counts=np.array([count for _, count in counted], dtype=np.int64),
            clustered=any(len(members) > 1 for members in clusters.values()),
        )

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def sums(self, weights: NDArray[Any]) -> Floats:
        """Column sums for each row of weights."""
        return np.asarray(weights.astype(np.float64) @ self.matrix)

    def totals(self) -> Floats:
        """The column sums over all units, as one row."""
        return self.sums(self.counts[np.newaxis])

    def total(self, weights: Mapping[str, float]) -> float:
        """A weighted sum of columns, over all units."""
        return float(self.counts @ self.per_unit(weights))

    def per_unit(self, weights: Mapping[str, float]) -> Floats:
        """A weighted sum of columns, for each distinct unit."""
        if len(self.columns) > _WIDE * len(weights) > 0 and isinstance(self.matrix, np.ndarray):
            # A record has as many metrics as columns, so each must not pass over them all.
            places = self.columns.places(weights)
            return np.asarray(self.matrix[:, places] @ np.where(places >= 0, list(weights.values()), 0.0))
        vector = np.zeros(len(self.columns))
        for name, weight in weights.items():
            if name in self.columns:
                vector[self.columns[name]] = weight
        return np.asarray(self.matrix @ vector)

    def per_unit_and_label(self, weights: Mapping[str, float], labels: Sequence[str]) -> Any:
        """A weighted sum of columns, for each distinct unit and each label. It is sparse if `matrix` is."""

        def weighted(name: str, weight: float) -> Any:
            return self.picked(self.columns.of_labels(name, tuple(labels)), weight)

        parts = [weighted(name, weight) for name, weight in weights.items()]
        total = sum(parts[1:], start=parts[0])
        return total if isinstance(total, np.ndarray) else total.tocsr()

    def picked(self, places: NDArray[np.int64], weight: float = 1.0) -> Any:
        """These columns of the `matrix`, times a weight. The place -1 gives zeros."""
        if not self.columns:
            return np.zeros((len(self.counts), len(places)))
        return self.matrix[:, places] * np.where(places >= 0, weight, 0.0)


def with_case_count(tally: Tally) -> FrozenTally:
    """A case's frozen tally, with the column that counts cases."""
    return freeze({**tally, CASES: 1})


def _added(tallies: list[FrozenTally]) -> FrozenTally:
    if len(tallies) == 1:
        return tallies[0]
    total: dict[str, float] = {}
    for tally in sorted(tallies):
        for column, value in tally:
            total[column] = total.get(column, 0) + value
    return freeze(total)


def _matrix(rows: list[FrozenTally], columns: Columns) -> Any:
    shape = (len(rows), len(columns))
    values = np.fromiter(map(_VALUE, chain.from_iterable(rows)), dtype=np.float64)
    places = columns.places(map(_NAME, chain.from_iterable(rows)))
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    if shape[0] * shape[1] <= _DENSE_CELLS:
        dense = np.zeros(shape)
        dense[owners, places] = values
        return dense

    from scipy.sparse import csr_array

    return csr_array((values, (owners, places)), shape=shape)
