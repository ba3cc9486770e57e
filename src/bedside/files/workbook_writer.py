"""Writing a table as an Excel workbook, in which text stays text and nothing is cut off."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._writer import WorksheetWriter

from bedside.core.encoding import from_json, to_json, well_formed
from bedside.core.errors import BedsideError, some_of
from bedside.files.cells import continuation_name
from bedside.files.limits import COLUMNS
from bedside.files.output import scratch_beside

_log = logging.getLogger("bedside")

# A sheet has 1,048,576 rows, one of which is the heading.
ROWS_A_SHEET = 1_048_575
# A cell holds 32,767 UTF-16 units. Ours stay short of that, which a reader takes as a sign that Excel cut the text.
_UNITS_A_CELL = 32_000
_DIGITS_OF_A_NUMBER = 15
_NARROWEST, _WIDEST = 10, 60
_TEXT_FORMAT = "@"
# What XML cannot hold or would change, and an underscore that Excel would take for the start of such an escape.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _stored_length(text: str) -> int:
    return len(_escaped(text).encode("utf-16-le")) // 2


def _pieces(text: str) -> list[str]:
    """The text, escaped, in pieces that each fit a cell."""
    pieces, start = [], 0
    while start < len(text):
        piece = text[start : start + _UNITS_A_CELL]
        while (length := _stored_length(piece)) > _UNITS_A_CELL:
            piece = piece[: len(piece) * _UNITS_A_CELL // length]
        pieces.append(_escaped(piece))
        start += len(piece)
    return pieces


def _as_stored(cell: Any) -> Any:
    """A cell as its number, its truth value, None, or the pieces of its text. What Excel would round is text."""
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else [str(cell)]
    if cell is None or isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**_DIGITS_OF_A_NUMBER):
        return cell
    return _pieces(str(cell)) or None


@dataclass
class _Column:
    """A column of the table. One with a long text takes several `cells` of each row."""

    name: str
    cells: int = 1
    width: int = 0
    has_numbers: bool = False

    def measure(self, stored: Any) -> None:
        if isinstance(stored, list):
            self.cells, self.width = max(self.cells, len(stored)), max(self.width, len(stored[0]))
        elif stored is not None:
            self.has_numbers = True

    def headings(self) -> list[str]:
        return [self.name, *(continuation_name(self.name, number) for number in range(2, self.cells + 1))]


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, text)
    # Never a formula, an error or a number, also after a person has edited it.
    cell.data_type, cell.number_format = "s", _TEXT_FORMAT
    return cell


def _row(sheet: Any, columns: Sequence[_Column], stored: Sequence[Any]) -> Iterator[Any]:
    for column, value in zip(columns, stored, strict=True):
        cells = [_text_cell(sheet, piece) for piece in value] if isinstance(value, list) else [value]
        yield from cells
        yield from [None] * (column.cells - len(cells))


def _begin_sheet(book: Any, columns: Sequence[_Column], scratch: Path) -> Any:
    sheet = book.create_sheet(f"Rows {len(book.worksheets) + 1}" if book.worksheets else "Rows")
    sheet.freeze_panes = "A2"
    headings = []
    for column in columns:
        for name in column.headings():
            headings.append(_text_cell(sheet, _escaped(well_formed(name))))
            headings[-1].font = Font(bold=True)
            dimension = sheet.column_dimensions[get_column_letter(len(headings))]
            dimension.width = min(max(column.width, len(name), _NARROWEST), _WIDEST) + 2
            if not column.has_numbers:  # So that a code typed into a blank cell keeps its zeros.
                dimension.number_format = _TEXT_FORMAT
    # openpyxl would put the sheet in the system's temporary folder, where a kill leaves case text.
    sheet._writer = WorksheetWriter(sheet, str(scratch))
    sheet._writer.cleanup = lambda: None
    sheet._writer.write_top()
    sheet.append(headings)
    return sheet


def _warn_about_limits(columns: Sequence[_Column], sheets: int) -> None:
    if long := [column.name for column in columns if column.cells > 1]:
        _log.warning(
            'Some text in %s is longer than a cell of Excel, so it goes on in columns such as "%s".',
            some_of(long, 5),
            continuation_name(long[0], 2),
        )
    if sheets > 1:
        _log.warning("The rows are more than a sheet of Excel holds, so the workbook has %d sheets.", sheets)


def write_workbook(names: Sequence[str], rows: Iterable[Sequence[Any]], path: Path) -> None:
    """Write the rows under these headings. Long text goes on in further columns, and many rows on further sheets."""
    columns, count = [_Column(name) for name in names], 0
    with ExitStack() as stack:
        # The headings depend on the longest text, so the rows wait in a file.
        spool = stack.enter_context(stack.enter_context(scratch_beside(path, private=True)).open("w+b"))
        for cells in rows:
            stored = list(map(_as_stored, cells))
            for column, value in zip(columns, stored, strict=True):
                column.measure(value)
            spool.write(to_json(stored) + b"\n")
            count += 1
        if sum(column.cells for column in columns) > COLUMNS:
            raise BedsideError(
                f"The table needs more than Excel's {COLUMNS:,} columns. Write it as .csv, .jsonl or .parquet."
            )
        spool.seek(0)
        book = openpyxl.Workbook(write_only=True)
        book.properties.creator = "Bedside"
        for _ in range(max(math.ceil(count / ROWS_A_SHEET), 1)):
            sheet = _begin_sheet(book, columns, stack.enter_context(scratch_beside(path, private=True)))
            for line in islice(spool, ROWS_A_SHEET):
                sheet.append(_row(sheet, columns, from_json(line)))
            sheet.close()
        book.save(path)
    _warn_about_limits(columns, len(book.worksheets))
