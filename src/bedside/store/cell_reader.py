"""What a cell of `reference` or `answer` says about a stored case."""

from dataclasses import replace
from typing import Any

from bedside.catalog.registry import corrector_of
from bedside.core.blocks import as_line
from bedside.core.calls import Outcome
from bedside.core.corrector import BadValueError, Corrector
from bedside.core.encoding import as_stored
from bedside.core.errors import did_you_mean, some_of
from bedside.files.literals import literal
from bedside.files.table_writer import as_cell
from bedside.files.tables import as_text, column_key
from bedside.store.correction_sheet import Cell
from bedside.store.journal import CaseRecord
from bedside.store.manual_corrections import part_of
from bedside.store.run import StoredPart
from bedside.store.tallies import stored_scorer

HAS_FAILED = "this case failed; repeat the run's command first"


def words_of(value: Any) -> list[str]:
    """A value's text without its spacing, which a spreadsheet may change."""
    return as_text(as_cell(value)).split()


def is_same(one: Any, other: Any) -> bool:
    return bool(one == other) or (isinstance(one, str) and isinstance(other, str) and one.split() == other.split())


class CellReader:
    """Reads cells as a part's scorer would have them. One that does not fit raises BadValueError."""

    def __init__(self, part: StoredPart) -> None:
        self._task = part.task
        self.scorer = stored_scorer(part.run.folder, part.spec, part.rules)
        self.corrector = corrector_of(part.spec.scorer_kind, self.scorer) if self.scorer else None
        self._fields = {column_key(name): name for name in (self.corrector.fields if self.corrector else ())}

    def needed_corrector(self) -> Corrector:
        if self.corrector is None:
            raise BadValueError(
                f"{self._task} is not scored on one reference and one answer that a cell could hold; "
                "to change a reference, edit the data and repeat the run's command, which reuses the replies"
            )
        return self.corrector

    def field(self, typed: str | None) -> str | None:
        """A field's name as the task spells it."""
        if typed is None:
            return None
        if not self._fields:
            raise BadValueError(f"the answers of {self._task} have no fields; leave the field out")
        if column_key(typed) not in self._fields:
            names, hint = some_of(self._fields.values(), 25), did_you_mean(typed, self._fields.values())
            raise BadValueError(f"the fields of {self._task} are: {names}.{hint}".rstrip("."))
        return self._fields[column_key(typed)]

    def by_field(self, cell: Cell) -> list[Cell]:
        """The cell with its field checked. A whole record is a cell for each field that it has."""
        names = list(self._fields.values())
        if cell.field or not names:
            return [replace(cell, field=self.field(cell.field))]
        if cell.is_nothing:
            return [replace(cell, field=name) for name in names]
        values = literal(cell.value) if isinstance(cell.value, str) else cell.value
        if not isinstance(values, dict):
            raise BadValueError(f"say which field it is of, in a column `field` or as in `{cell.column}.{names[0]}`")
        return [replace(cell, field=self.field(str(name)), value=value) for name, value in values.items()]

    def read(self, cell: Cell, case: CaseRecord, present: Any) -> Any:
        """What a cell says, as a `part_of` the reference or the answer, whose whole value is now `present`."""
        field, own = cell.field, part_of(present, cell.field)
        # An export that comes back has every case's values, and not all are of a form that could be typed.
        if own != part_of(None, field):
            value = own[field] if field else own
            if words_of(cell.value) in (words_of(value), words_of(as_line(value))):
                return own
        if cell.is_nothing:
            return part_of(None, field)
        corrector = self.needed_corrector()
        if case["outcome"] == Outcome.FAILED:
            raise BadValueError(HAS_FAILED)
        read = corrector.reference if cell.column == "reference" else corrector.answer
        value = as_stored(read(cell.value, case["result"], field))
        return {field: value} if field else value
