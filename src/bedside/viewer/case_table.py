"""What filters and scores need of every case, in arrays. No text of a case is kept but its id and groups."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bedside.analysis.answers import answer_key
from bedside.core.metrics import CASES, Tally
from bedside.stats.units import Floats
from bedside.store.rows import TallyRow

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]

_REMARKS = ("error", "deviations", "unread", "unjudged", "why_unreadable")
_MOST_REMEMBERED = 500
# What calibration reads of a row, where that is not its confidence.
_OF_CONFIDENCE: dict[str | None, tuple[str, ...]] = {None: (), "agreement": ("answer",)}


class Categories:
    """One of a few values for each unit, or None."""

    def __init__(self, size: int) -> None:
        self.codes = np.zeros(size, np.int32)
        self.values: list[Any] = [None]
        self._codes: dict[Hashable, int] = {None: 0}

    def code(self, value: Hashable) -> int:
        if value not in self._codes:
            self._codes[value] = len(self.values)
            self.values.append(value)
        return self._codes[value]

    def __setitem__(self, unit: int, value: Hashable) -> None:
        self.codes[unit] = self.code(value)

    def __getitem__(self, unit: int) -> Any:
        return self.values[self.codes[unit]]

    def where(self, value: Hashable) -> Mask:
        return np.asarray(self.codes == self._codes.get(value, -1))

    def counts(self) -> dict[Any, int]:
        counts = zip(self.values, np.bincount(self.codes).tolist(), strict=False)
        return {value: count for value, count in counts if count and value is not None}


class _Tallies:
    """A sparse matrix with a row for each tally, and one row for those that keep coming. Row 0 is empty."""

    def __init__(self) -> None:
        self._names = Categories(0)
        self._starts, self._columns, self._values = array("q", [0, 0]), array("i"), array("d")
        self._known: dict[tuple[tuple[str, float], ...], int] = {}

    def add(self, tally: Tally) -> int:
        if (row := self._known.get(items := tuple(tally.items()))) is None:
            row = len(self._starts) - 1
            self._values.extend(tally.values())
            self._columns.extend(map(self._names.code, tally))
            self._starts.append(len(self._values))
            if len(self._known) < _MOST_REMEMBERED:
                self._known[items] = row
        return row

    def __getitem__(self, row: int) -> dict[str, float]:
        cells, names = slice(self._starts[row], self._starts[row + 1]), self._names.values
        return {names[column]: value for column, value in zip(self._columns[cells], self._values[cells], strict=True)}

    def _owners(self) -> Integers:
        return np.repeat(np.arange(len(self._starts) - 1), np.diff(self._starts))

    def row_sums(self, weights: Mapping[str, float]) -> Floats:
        vector = np.array([weights.get(name, 0.0) for name in self._names.values])
        cells = vector[np.asarray(self._columns)] * np.asarray(self._values)
        return np.bincount(self._owners(), cells, len(self._starts) - 1).astype(np.float64)

    def column_sums(self, rows: NDArray[Any]) -> dict[str, float]:
        cells = np.bincount(rows, minlength=len(self._starts) - 1)[self._owners()] * np.asarray(self._values)
        sums = np.bincount(np.asarray(self._columns), cells).tolist()
        return dict(zip(self._names.values[1:], sums[1:], strict=False))


class CaseTable:
    """A part's cases as arrays. A unit, which is one repeat of a case, has the same place in each."""

    def __init__(self, size: int, repeats: int, confidence: str | None) -> None:
        """`confidence` is the way in which the run measures that, if it does."""
        self.size, self.repeats = size, repeats
        self._of_confidence = _OF_CONFIDENCE.get(confidence, ("confidence", "claims"))
        self._confidences: dict[int, tuple[tuple[str, Any], ...]] = {}
        self.ids = [""] * size
        self.outcomes, self._remarks = Categories(size), Categories(size)
        self.groups = defaultdict[str, Categories](lambda: Categories(size))
        self.unreadable, self.waiting = np.zeros(size, bool), np.zeros(size, bool)
        self.read_by_reader = np.zeros(size, bool)
        # Hashes, which serve only to tell the same from another.
        self.patients, self.digests = np.zeros(size, np.int64), np.zeros(size, np.int64)
        # When each unit last changed, counted in changes; 0 if it has no record yet.
        self.versions, self.version = np.zeros(size, np.int64), 0
        self._tallies, self._tally_of = _Tallies(), np.zeros(size, np.int32)

    def put(self, row: TallyRow) -> int:
        """Take in a row of the tallies, and return its unit. It is `waiting` if only the run itself can score it."""
        unit = row["index"] * self.repeats + row["repeat"]
        self.ids[unit], self.outcomes[unit] = row["case"], row["outcome"]
        self._remarks[unit] = tuple((key, _hashable(row.get(key))) for key in _REMARKS if key in row)
        if self.versions[unit]:  # An earlier record may have had other groups.
            for groups in self.groups.values():
                groups[unit] = None
        for field, value in row.get("groups", {}).items():
            self.groups[field][unit] = None if value is None else str(value)
        self.unreadable[unit], self.waiting[unit] = "unreadable" in row, "waiting" in row
        self.read_by_reader[unit] = "read_by_reader" in row
        self.patients[unit], self.digests[unit] = hash(row.get("patient") or ""), hash(row["digest"])
        self._tally_of[unit] = self._tallies.add(row["tally"]) if "tally" in row else 0
        if self._of_confidence:
            values: Mapping[str, Any] = {**row, "answer": answer_key(row.get("answer"))}
            self._confidences[unit] = tuple((key, values[key]) for key in self._of_confidence if key in values)
        self.version += 1
        self.versions[unit] = self.version
        return unit

    @property
    def present(self) -> Mask:
        return self.versions > 0

    @property
    def scored(self) -> Mask:
        return self._tally_of > 0

    def tally(self, unit: int) -> dict[str, float]:
        return self._tallies[self._tally_of[unit]]

    def sums(self, weights: Mapping[str, float]) -> Floats:
        """Each unit's weighted sum of its columns."""
        return self._tallies.row_sums(weights)[self._tally_of] + weights.get(CASES, 0.0) * self.scored

    def totals(self, among: Mask) -> dict[str, float]:
        return self._tallies.column_sums(self._tally_of[among])

    def rows(self) -> Iterator[TallyRow]:
        """The rows of the tallies, without details. An answer is there as a hash, if calibration needs it."""
        for unit in map(int, np.flatnonzero(self.present & ~self.waiting)):
            remarks: Any = dict((*self._remarks[unit], *self._confidences.get(unit, ())))
            row: TallyRow = {
                "case": self.ids[unit],
                "index": unit // self.repeats,
                "repeat": unit % self.repeats,
                "outcome": self.outcomes[unit],
                "groups": {field: values[unit] for field, values in self.groups.items()},
            }
            row.update(remarks)
            if patient := int(self.patients[unit]):
                row["patient"] = str(patient)
            if self._tally_of[unit]:
                row["tally"] = self.tally(unit)
            if self.unreadable[unit]:
                row["unreadable"] = True
            if self.read_by_reader[unit]:
                row["read_by_reader"] = True
            yield row


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
