"""Excel workbooks, read as they are displayed."""

import re
import warnings
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from bedside.core.errors import BedsideError
from bedside.files.grid import HEADER_SEARCH_ROWS, HeaderScore, find_header, is_blank, named_rows

# Excel stores a control character, such as a carriage return, as _x000D_.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.S)
# Fractions, powers of ten, scaling by thousands and conditions: the number itself says more.
_LEFT_AS_STORED = re.compile(r"general|[/@]|e[+-]|[0#?],(?![0#?])|\[[<>=]", re.I)
_PLACES = ("0", "#", "?")
_SHEET_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


def _literal(token: str) -> str:
    """What a piece of a number format prints. Thousands marks are left out: they read as decimal commas."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return {'"': token[1:-1], "\\": token[1:], "[": "", "_": "", "*": "", ",": ""}.get(token[0], token)


def _filled(tokens: list[str], digits: str) -> list[str]:
    """The format's places take the digits in order, and the last place takes all that are left."""
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    pieces = [_literal(token) for token in tokens]
    for order, index in enumerate(places):
        taken = digits[order:] if index == places[-1] else digits[order : order + 1]
        pieces[index] = taken or ("0" if tokens[index] == "0" else "")
    return pieces


def _formatted(number: float, number_format: str) -> str | float:
    """A code such as 038.9 may be the number 38.9 in the format "000.0", and 92% is stored as 0.92."""
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    # The other sections show a negative number in red or in brackets, and zero as a dash.
    tokens = sections[0]
    unquoted = "".join(token for token in tokens if len(token) == 1 or token[:2] in ("[<", "[>", "[="))
    if _LEFT_AS_STORED.search(unquoted) or not set(_PLACES) & set(tokens) or not abs(number) < 1e15:
        return number
    point = tokens.index(".") if "." in tokens else len(tokens)
    decimals = min(sum(token in _PLACES for token in tokens[point:]), 10)
    # Excel keeps 15 digits, and rounds a half away from zero.
    scaled = Decimal(f"{number:.15g}") * (100 if "%" in tokens else 1)
    rounded = scaled.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP)
    whole, _, fraction = f"{abs(rounded):f}".partition(".")
    before = tokens[:point] if set(_PLACES) & set(tokens[:point]) else [*tokens[:point], "#"]
    backwards = _filled(before[::-1], whole.lstrip("0")[::-1])
    left = "".join(
        piece[::-1] if token in _PLACES else piece for token, piece in zip(before, backwards[::-1], strict=True)
    )
    right = "".join(_filled(tokens[point + 1 :], fraction.rstrip("0")))
    shown = f"{left}{'.' * right[:1].isdigit()}{right}".strip()
    return f"{'-' * (rounded < 0)}{shown}" if re.search(r"\d", shown) else number


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value).replace("\r\n", "\n")
    if type(value) in (int, float) and cell.number_format not in (None, "General"):
        return _formatted(value, cell.number_format)
    return value


def _grid(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    return ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _survey(sheet: Any) -> tuple[list[str], list[str]]:
    """The merged ranges and the formulas without a result, neither of which openpyxl reports as it streams."""
    merged, uncalculated = [], []
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.removeprefix(_SHEET_XML)
            if tag == "mergeCell":
                merged.append(element.attrib["ref"])
            elif tag == "c" and element.find(f"{_SHEET_XML}f") is not None:
                result = element.findtext(f"{_SHEET_XML}v")
                # A formula may well have given empty text.
                if not result and not (result == "" and element.get("t") == "str"):
                    uncalculated.append(element.attrib["r"])
            elif tag == "row":
                element.clear()
    return merged, uncalculated


def _completed_grid(path: Path, sheet: Any, header_row: int) -> Iterator[list[Any]]:
    """The grid with each merged cell below the header repeated in every row that it spans."""
    from openpyxl.utils.cell import coordinate_to_tuple
    from openpyxl.worksheet.cell_range import CellRange

    merged, uncalculated = _survey(sheet)
    for address in uncalculated:
        if (row := coordinate_to_tuple(address)[0]) >= header_row:
            raise BedsideError(
                f"{path}, row {row}: the cell {address} holds a formula that was never calculated.\n"
                "Open the workbook in Excel or LibreOffice and save it, or put the value in place of the formula."
            )
    starting: dict[int, list[CellRange]] = {}
    for span in map(CellRange, merged):
        if span.min_row > header_row:
            starting.setdefault(span.min_row, []).append(span)
    spanning: dict[int, tuple[int, Any]] = {}
    for number, cells in enumerate(_grid(sheet), 1):
        spanning = {column: held for column, held in spanning.items() if held[0] >= number}
        # A row with nothing of its own is the lower part of a tall row, not another case.
        if not all(map(is_blank, cells)):
            for column, (_, value) in spanning.items():
                cells.extend([None] * (column - len(cells)))
                cells[column - 1] = value
        for span in starting.get(number, ()):
            spanning[span.min_col] = span.max_row, cells[span.min_col - 1] if span.min_col <= len(cells) else None
        yield cells


def read(path: Path, known_names: HeaderScore) -> Iterator[tuple[int, dict[str, Any]]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, header_index = _sheet_with_cases(path, book, known_names)
            yield from named_rows(path, _completed_grid(path, sheet, header_index + 1), header_index, ragged=True)
    except BedsideError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise BedsideError(
            f"{path} cannot be read as an Excel workbook ({type(error).__name__}).\n"
            "Open it and save it again as .xlsx, without a password."
        ) from None


def _sheet_with_cases(path: Path, book: Any, known_names: HeaderScore) -> tuple[Any, int]:
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    headers = [find_header(list(islice(_grid(sheet), HEADER_SEARCH_ROWS)), known_names) for sheet in sheets]
    most = max(known for known, _ in headers)
    best = [(sheet, index) for sheet, (known, index) in zip(sheets, headers, strict=True) if known == most]
    if most and len(best) > 1:
        raise BedsideError(
            f"{path}: the sheets {', '.join(sheet.title for sheet, _ in best)} all have the expected columns.\n"
            "Keep the rows on one sheet, or hide the sheets that are not meant."
        )
    return best[0]
