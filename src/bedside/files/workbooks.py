"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.grid import HEADER_SEARCH_ROWS, HeaderScore, find_header, named_rows

# Excel stores a control character, such as a carriage return, as _x000D_.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value).replace("\r\n", "\n")
    # A code such as 0389 may be the number 389 in the format "0000".
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return value


def _grid(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    return ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def read(path: Path, known_names: HeaderScore) -> Iterator[tuple[int, dict[str, Any]]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, header_index = _sheet_with_cases(path, book, known_names)
            yield from named_rows(path, _grid(sheet), header_index, ragged=True)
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
