"""A sheet of corrections as a person saved it: typed afresh, a list of doubtful labels, or an edited export."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from bedside.core.errors import BedsideError
from bedside.files.cells import is_blank, unescape_formula
from bedside.files.tables import Row, as_id, as_text, format_of, read_rows
from bedside.store.journal import CaseRecord
from bedside.store.manifest import Column
from bedside.store.manual_corrections import as_run

COLUMNS: tuple[Column, ...] = get_args(Column)
# What a cell says to take a reference or an answer away, since a blank cell changes nothing.
NOTHING = "(blank)"
# A hash of the case, by which a sheet that Bedside wrote notices that the data has been edited since.
CHECK = "case_hash"
# Only a sheet of doubtful labels has this column.
MODELS_SAY = "models_say"
NOTHING_CHANGED = "Nothing was changed."

_YES = {"yes", "y", "true", "t", "1", "right", "correct", "ja", "wahr", "oui", "vrai", "sí", "si", "verdadero"}
_NO = {"no", "n", "false", "f", "0", "wrong", "incorrect", "nein", "falsch", "non", "faux", "falso"}
_LIKELY_A_SLIP = 0.85


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One filled cell of `reference`, `answer` or `right`."""

    column: Column
    field: str | None
    value: Any

    @property
    def heading(self) -> str:
        return f"{self.column}.{self.field}" if self.field else self.column

    @property
    def is_nothing(self) -> bool:
        return as_text(self.value).strip().casefold() == NOTHING

    def as_verdict(self) -> bool | None:
        word = as_id(self.value).casefold().rstrip(".")
        return word in _YES if word in _YES | _NO else None


def is_exported(row: Row) -> bool:
    """Whether a row has the columns by which Bedside knows its own exports."""
    return row.has("outcome") and row.has("task")


@dataclass(frozen=True, kw_only=True)
class Exported:
    """How the run stood when a row was exported. Most of the row's cells only repeat that, and are no one's word."""

    revision: int
    """How often its data had been edited."""
    corrected: str
    """The columns that had been corrected in this case."""

    @classmethod
    def of(cls, row: Row) -> "Exported | None":
        if not is_exported(row):
            return None
        revision = as_id(row.get("data_revision"))[:9]
        return cls(revision=int(revision) if revision.isdecimal() else 0, corrected=as_text(row.get("corrected")))


@dataclass(frozen=True, kw_only=True)
class SheetRow:
    """A row of the sheet. A text is empty where the sheet does not give it."""

    number: int
    id: str
    run: str
    task: str
    repeat: str
    field: str
    cells: list[Cell]
    why: str
    by: str
    check: str
    is_doubtful: bool
    """Whether the sheet is one of doubtful labels."""
    output: str
    """The reply that the person had before them."""
    exported: Exported | None


def check_of(case: CaseRecord) -> str:
    """A case's `CHECK`. The letter keeps a spreadsheet from taking it for a number."""
    return f"h{as_run(case)['digest']}"


def _check_columns(row: Row, *, needs_values: bool) -> None:
    row.require(
        "id", f"A sheet of corrections has `id`, and any of `reference`, `answer` and `right`. {NOTHING_CHANGED}"
    )
    names = {name.partition(".")[0] for name in row.cells}
    for column in (*COLUMNS, "repeat", "field"):
        if column not in names and (slips := get_close_matches(column, names, n=1, cutoff=_LIKELY_A_SLIP)):
            raise BedsideError(
                f'{row.path}: the column "{slips[0]}" is not read. Did you mean "{column}"?\n'
                f"Rename it, or remove it. {NOTHING_CHANGED}"
            )
    if needs_values and names.isdisjoint(COLUMNS):
        raise row.lacks("reference", f"Name a column `reference`, `answer` or `right`. {NOTHING_CHANGED}")


def cells_in(row: Row, field: str = "") -> Iterator[Cell]:
    """The filled cells of a row. `field` is what those are about whose column names none."""
    for name, value in row.cells.items():
        column, _, own_field = name.partition(".")
        # A data frame writes a blank as NaN.
        if column in COLUMNS and not is_blank(value) and value == value:
            yield Cell(column=column, field=own_field or field or None, value=value)


def read_sheet(path: Path, *, needs_values: bool) -> Iterator[SheetRow]:
    """The sheet's rows. With `needs_values`, it must have a column of them, and rows without any are passed by."""
    is_escaped = format_of(path) == "delimited"
    names: list[str] = []
    # An export of records has none of `COLUMNS` in its header, and may have "reference" and "right" in a row.
    for row in read_rows(path, ["id", *COLUMNS, "why", "task", "repeat", "output"]):
        if list(row.cells) != names:
            names = list(row.cells)
            _check_columns(row, needs_values=needs_values)
        if is_escaped:
            row.cells = {name: unescape_formula(as_text(cell)) for name, cell in row.cells.items()}
        field = as_text(row.get("field")).strip()
        if (cells := list(cells_in(row, field))) or not needs_values:
            yield SheetRow(
                number=row.number,
                id=row.id("id"),
                run=as_text(row.get("run")).strip(),
                task=as_text(row.get("task")).strip(),
                repeat=as_id(row.get("repeat")),
                field=field,
                cells=cells,
                why=as_text(row.get("why")).strip(),
                by=as_text(row.get("by")).strip(),
                check=as_text(row.get(CHECK)).strip(),
                is_doubtful=row.has(MODELS_SAY),
                exported=Exported.of(row),
                output=as_text(row.get("output")),
            )
    if not names:
        raise BedsideError(f"{path} has no rows. Add one for each case to correct. {NOTHING_CHANGED}")
