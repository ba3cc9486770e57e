"""One part's cases under one set of rules: from its stored tallies, and scored here where the journal is ahead."""

import json
import time
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from bedside.core.calls import Outcome
from bedside.core.case_view import ScoredCase
from bedside.core.encoding import from_json, to_json
from bedside.core.errors import BedsideError
from bedside.core.metrics import Metric
from bedside.store.rows import TallyRow, scored_row, unscored_row
from bedside.store.scoring_updates import ScoringUpdate
from bedside.store.stored_case import scored_case
from bedside.store.tallies import Header, Scoring, scorer_header
from bedside.viewer.case_table import CaseTable, Categories, Integers, Mask
from bedside.viewer.parts import ServedPart

_MOST_DERIVED = 8
_NOT_STORED = -1


class PartIndex:
    """What the viewer keeps of a part between requests. It follows the journal as that grows."""

    def __init__(self, part: ServedPart) -> None:
        self.part, self.spec = part, part.spec
        self.journal = part.follow()
        self.table = CaseTable(part.size, part.spec.settings.repeats, part.spec.confidence)
        # Names for whatever a derived column needs to keep as a number.
        self.words = Categories(0)
        self._row_places = np.full(part.size, _NOT_STORED, np.int64)
        self._behind: set[int] = set()
        self._derived: dict[Hashable, tuple[Integers, Integers]] = {}
        if part.stored_header:
            self.journal.read_up_to(part.stored_header["journals"])
            self._read_tallies()

    def _read_tallies(self) -> None:
        with self.part.tallies.open("rb") as file:
            place = len(file.readline())
            for number, line in enumerate(file, 2):
                try:
                    self._row_places[self.table.put(json.loads(line))] = place
                except (ValueError, LookupError, TypeError):
                    raise BedsideError(
                        f"{self.part.tallies}, line {number} is damaged. Delete the file: it is made again."
                    ) from None
                place += len(line)

    def follows(self, part: ServedPart) -> bool:
        return part.origin == self.part.origin and part.reaches(self.journal.offsets)

    def catch_up(self, deadline: float) -> None:
        self._behind |= self.journal.catch_up()
        for unit in sorted(self._behind):
            self._row_places[self.table.put(self._scored_here(unit))] = _NOT_STORED
            self._behind.remove(unit)
            if time.monotonic() > deadline:
                break

    @property
    def behind(self) -> int:
        """The cases in the journal that there has not yet been time to score."""
        return len(self._behind)

    def _scored_here(self, unit: int) -> TallyRow:
        case = self.journal.unit(unit)
        if self.part.scorer is None:
            row = unscored_row(case)
            if case["outcome"] != Outcome.FAILED and case["reference"] is not None:
                row["waiting"] = True
            return row
        return scored_row(case, self.journal, self.part.scorer, self.spec, self.part.rules)

    def row(self, unit: int) -> TallyRow:
        """A unit's whole row, with its answer and details."""
        if self._row_places[unit] == _NOT_STORED:
            line = to_json(self._scored_here(unit))
        else:
            with self.part.tallies.open("rb") as file:
                file.seek(self._row_places[unit])
                line = file.readline()
        row: TallyRow = from_json(line)
        return row

    def case(self, unit: int) -> ScoredCase:
        """A unit as its benchmark's view takes it."""
        return scored_case(self.journal, self.journal.unit(unit), self.row(unit))

    @cached_property
    def header(self) -> Header:
        """The header of the tallies. It has no metrics while a Python task has yet to store its tallies."""
        if self.part.stored_header or self.part.scorer is None:
            return self.part.stored_header or {"rules": self.part.rules, "metrics": {}}
        return scorer_header(self.part.run.folder, self.spec, self.part.scorer, self.part.rules)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return Scoring(header=self.header, rows=iter(())).metrics

    def scoring(self) -> Scoring:
        roles = {role: meter.totals() for role, meter in self.journal.meters.items()}
        header = self.header | {"roles": roles, "damaged_lines": self.journal.damaged_lines}
        scoring = Scoring(header=header, rows=self.table.rows())
        return scoring if self.behind else scoring.with_update(self._update)

    @cached_property
    def _update(self) -> ScoringUpdate | None:
        """The viewer writes nothing, so it works this out from the cases that it has scored."""
        if not self.part.is_of_other_version:
            return None
        return self.part.stored_scoring().update_to(Scoring(header=self.header, rows=self.table.rows()))

    def derived(
        self, name: Hashable, read: Callable[[int], int], among: Mask, deadline: float = np.inf
    ) -> tuple[Integers, Mask]:
        """A number that takes reading each case, and the units for which there was time. It is kept for later."""
        size = self.table.size
        values, versions = self._derived.pop(name, (np.zeros(size, np.int64), np.zeros(size, np.int64)))
        self._derived = dict([*self._derived.items(), (name, (values, versions))][-_MOST_DERIVED:])
        for unit in map(int, np.flatnonzero(among & (versions != self.table.versions))):
            values[unit], versions[unit] = read(unit), self.table.versions[unit]
            if time.monotonic() > deadline:
                break
        return values, among & (versions == self.table.versions)
