"""Excel workbooks: read as they are displayed but without rounding, and written without a temporary file."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.drawing.spreadsheet_drawing import SpreadsheetDrawing
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.writer.excel import ExcelWriter

from bedside.core.errors import BedsideError, pluralize
from bedside.files.archives import check_zip
from bedside.files.cells import is_blank
from bedside.files.grid import Grid, Header, find_header
from bedside.files.limits import COLUMNS, ROW_CHARACTERS, WHOLE_FILE_BYTES, row_too_long, too_many_columns
from bedside.files.paths import Version, unreadable, version_of, warn_about

_LAST_ROW = 1_048_576
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.S)
# Fractions, powers of ten, scaling by thousands and conditions: the number itself says more.
_LEFT_AS_STORED = re.compile(r"general|[/@]|e[+-]|[0#?],(?![0#?])|\[[<>=]", re.I)
_PLACES = ("0", "#", "?")


def _literal(token: str) -> str:
    """What a piece of a number format prints. Thousands marks are left out: they read as decimal commas."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return {'"': token[1:-1], "\\": token[1:], "[": "", "_": "", "*": "", ",": ""}.get(token[0], token)


def _filled(tokens: list[str], digits: str) -> list[str]:
    """Put digits into a format. Its places take the digits in order, and the last place takes all that are left."""
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    pieces = [_literal(token) for token in tokens]
    for order, index in enumerate(places):
        taken = digits[order:] if index == places[-1] else digits[order : order + 1]
        pieces[index] = taken or ("0" if tokens[index] == "0" else "")
    return pieces


def _words_in(section: list[str]) -> set[str]:
    """The text that a section of a format prints beside the digits."""
    return {_literal(token).strip() for token in section if token not in (*_PLACES, ".", "%")} - {""}


def _without_noise(number: float) -> float:
    """A stored number without the error of binary arithmetic.

    Excel stores 17 digits of 0.1 + 0.2, of which 15 count. A difference such as 5.3 - 5.2 is wrong in those too: its
    true digits are followed by a long run of nines or zeros.
    """
    if isinstance(number, int):
        return number
    short = float(f"{number:.8g}")
    return short if abs(number) < 1e6 and short == float(f"{number:.12g}") else float(f"{number:.15g}")


def formatted(number: float, number_format: str) -> str | float:
    """A number with the zeros and the text that its format adds, and with all its own digits.

    A code such as 038.9 may be the number 38.9 in the format "000.0", and 92% is stored as 0.92. But a troponin of
    0.04 is not 0.0, whatever the format shows.
    """
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    # The other sections mostly show a negative number in red or in brackets, and zero as a dash.
    tokens = sections[0]
    own_section = 1 if number < 0 else 2
    if number <= 0 and own_section < len(sections) and not _words_in(tokens) <= _words_in(sections[own_section]):
        return number  # The first section's text, such as "+", is for positive numbers alone.
    unquoted = "".join(token for token in tokens if len(token) == 1 or token[:2] in ("[<", "[>", "[="))
    if _LEFT_AS_STORED.search(unquoted) or not set(_PLACES) & set(tokens) or not abs(number) < 1e15:
        return number
    scaled = Decimal(str(number)).scaleb(2 if "%" in tokens else 0)
    whole, _, fraction = f"{abs(scaled):f}".partition(".")
    if "." not in tokens:
        tokens.insert(max(index for index, token in enumerate(tokens) if token in _PLACES) + 1, ".")
    point = tokens.index(".")
    if not set(_PLACES) & set(tokens[point:]):
        tokens.insert(point + 1, "#")
    before = tokens[:point] if set(_PLACES) & set(tokens[:point]) else [*tokens[:point], "#"]
    backwards = _filled(before[::-1], whole.lstrip("0")[::-1])
    left = "".join(
        piece[::-1] if token in _PLACES else piece for token, piece in zip(before, backwards[::-1], strict=True)
    )
    right = "".join(_filled(tokens[point + 1 :], fraction.rstrip("0")))
    shown = (f"{left}.{right}" if right[:1].isdigit() else left + right).strip()
    if not re.search(r"\d", shown):
        return number
    return f"-{shown}" if scaled < 0 else shown


# Excel stores a control character, such as a carriage return, as _x000D_, and the underscore of that text as _x005F_.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value).replace("\r\n", "\n")
    if type(value) not in (int, float):
        return value
    number = _without_noise(value)
    return number if cell.number_format in (None, "General") else formatted(number, cell.number_format)


@dataclass
class _SheetInfo:
    """What a worksheet says beside its values."""

    merged: list[CellRange] = field(default_factory=list)
    # The row and the address of each formula without a result.
    uncalculated: list[tuple[int, str]] = field(default_factory=list)
    hidden_rows: int = 0
    # Formatting alone can stretch a sheet to its millionth row.
    last_filled_row: int = 0


class _InfoParser(WorkSheetParser):
    """openpyxl's parser, for what its read-only mode parses and then drops.

    Its normal mode keeps all that, but makes an object for every cell, even the empty ones of a merged range.
    """

    def read_info(self, path: Path) -> _SheetInfo:
        self._info, previous = _SheetInfo(), 0
        for number, cells in self.parse():
            # The read-only mode would pass over a row that is out of order.
            if not previous < number <= _LAST_ROW:
                raise BedsideError(
                    f"{path}, row {previous}: the next row's number is out of order, or past Excel's last row.\n"
                    "Open the workbook in Excel or LibreOffice, and save it again."
                )
            if len(cells) > COLUMNS:
                raise too_many_columns(f"{path}, row {number}")
            previous, attributes = number, self.row_dimensions.pop(str(number), {})
            if any(cell["value"] is not None for cell in cells):
                self._info.last_filled_row = number
                if attributes.get("hidden") in ("1", "true"):
                    self._info.hidden_rows += 1
        if self.merged_cells:
            self._info.merged = list(self.merged_cells.mergeCell)
        return self._info

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if cell["value"] is None and element.find(FORMULA_TAG) is not None:
            gave_empty_text = cell["data_type"] == "str" and element.find(VALUE_TAG) is not None
            if not gave_empty_text:
                self._info.uncalculated.append((cell["row"], element.get("r", "")))
        return cell


def _open_workbook(path: Path, file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        check_zip(path, archive, WHOLE_FILE_BYTES)
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)


@lru_cache(maxsize=8)
def _visible_sheets(path: Path, _version: Version) -> dict[str, _SheetInfo]:
    """The visible worksheets, by title. A run opens its workbook several times, and this is worked out once."""
    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in _open_workbook(path, file).worksheets:
            if sheet.sheet_state == "visible":
                with sheet._get_source() as xml:
                    sheets[sheet.title] = _InfoParser(xml, sheet._shared_strings, data_only=True).read_info(path)
    return sheets


def _rows(path: Path, sheet: Any, info: _SheetInfo) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    rows = sheet.iter_rows(max_row=info.last_filled_row)
    for number in range(1, info.last_filled_row + 1):
        with warnings.catch_warnings(action="ignore"):  # About drop-down lists and the like, which are not read.
            cells = next(rows, ())
        if sum(len(cell.value) for cell in cells if isinstance(cell.value, str)) > ROW_CHARACTERS:
            raise row_too_long(f"{path}, row {number}")
        yield list(map(_shown, cells))


def _completed_rows(path: Path, sheet: Any, info: _SheetInfo, header_row: int) -> Iterator[list[Any]]:
    """A sheet's rows, with each merged cell below the header repeated in every row that it spans."""
    for row, address in info.uncalculated:
        if row >= header_row:
            raise BedsideError(
                f"{path}, row {row}: the cell {address} holds a formula that was never calculated.\n"
                "Open the workbook in Excel or LibreOffice and save it, or put the value in place of the formula."
            )
    starting: dict[int, list[CellRange]] = {}
    for span in info.merged:
        if span.min_row > header_row:
            starting.setdefault(span.min_row, []).append(span)
    spanning: dict[int, tuple[int, Any]] = {}
    for number, cells in enumerate(_rows(path, sheet, info), 1):
        spanning = {column: held for column, held in spanning.items() if held[0] >= number}
        # A row with nothing of its own is the lower part of a tall row, not another case.
        if not all(map(is_blank, cells)):
            for column, (_, value) in spanning.items():
                cells.extend([None] * (column - len(cells)))
                cells[column - 1] = value
        for span in starting.get(number, ()):
            spanning[span.min_col] = span.max_row, cells[span.min_col - 1] if span.min_col <= len(cells) else None
        yield cells


def _sheet_with_cases(path: Path, book: Any, expected: Set[str]) -> tuple[Any, _SheetInfo, Header]:
    """The visible sheet that has the most of the expected columns."""
    found = [
        (book[title], info, find_header(_rows(path, book[title], info), expected))
        for title, info in _visible_sheets(path, version_of(path)).items()
    ]
    best = max(found, key=lambda each: (each[2].known, each[2].width > 0))
    alike = [sheet.title for sheet, _, header in found if header.known == best[2].known and header.width]
    if len(alike) > 1 and best[2].known:
        raise BedsideError(
            f"{path}: the sheets {', '.join(alike)} all have the expected columns.\n"
            "Keep the rows on one sheet, or hide the sheets that are not meant."
        )
    if len(alike) > 1:
        warn_about(path, f"{path}: no sheet has the expected columns, so the first was read: {alike[0]}.")
    return best


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The workbook. Whatever goes wrong while it is read becomes a message about the file."""
    try:
        with path.open("rb") as file:
            yield _open_workbook(path, file)
    except BedsideError:
        raise
    except PermissionError as error:
        raise unreadable(path, error) from None
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise BedsideError(
            f"{path} cannot be read as an Excel workbook ({type(error).__name__}).\n"
            'Open it and save it again as "Excel Workbook (.xlsx)", without a password.'
        ) from None


@contextmanager
def open_grid(path: Path, expected: Set[str]) -> Iterator[Grid]:
    """The cells of the sheet that holds the cases."""
    with _opened(path) as book:
        sheet, info, header = _sheet_with_cases(path, book, expected)
        if info.hidden_rows:
            hidden = pluralize(info.hidden_rows, "hidden or filtered row")
            warn_about(path, f"{path} has {hidden}. Every row is read, so delete those that are not meant.")
        yield Grid(path, header, _completed_rows(path, sheet, info, header.index + 1), ragged=True)


def first_sheet(path: Path) -> list[list[Any]]:
    """The cells of a small workbook's first sheet, for a layout in which columns share a heading."""
    with _opened(path) as book:
        sheet = book.worksheets[0]
        sheet.reset_dimensions()
        return [list(map(_shown, cells)) for cells in sheet.iter_rows()]


class _MemoryWriter(ExcelWriter):
    """openpyxl's writer. Its own puts each sheet in the system's temporary folder, where a kill leaves case text."""

    _archive: zipfile.ZipFile

    def write_worksheet(self, ws: Any) -> None:
        ws._drawing = SpreadsheetDrawing()
        writer: Any = WorksheetWriter(ws, io.BytesIO())
        writer.write()
        ws._rels = writer._rels
        self._archive.writestr(ws.path[1:], writer.read())
        self.manifest.append(ws)


def workbook_bytes(book: openpyxl.Workbook) -> bytes:
    """A workbook without charts or pictures as an .xlsx file."""
    content = io.BytesIO()
    _MemoryWriter(book, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED)).save()
    return content.getvalue()
