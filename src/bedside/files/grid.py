"""From a grid of cells to named rows: what delimited files and worksheets have in common."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError, pluralize
from bedside.files.cells import ERROR_VALUES, as_text, column_key, continued_columns, is_blank
from bedside.files.limits import COLUMNS, too_many_columns
from bedside.files.paths import warn_about

_HEADER_SEARCH_ROWS, _BLANK_ROWS_SEARCHED = 25, 1000
_LONGEST_NAME = 200
_CASES_COMPARED = 5
# Excel cuts text off at the first, and at the second when it opens a CSV file.
_FULL_CELL = (32_767, 32_759)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe|gesamt(?:ergebnis)?", re.I)
_FIGURE = re.compile(r"[-+\d\s.,%]*")
_ID_OR_NUMBER = re.compile(r"[^\s\d]*+\d\S*+")


@dataclass(frozen=True)
class Header:
    """The likeliest header: how many of the expected names it holds, how many cells, and its row from 0."""

    known: int = 0
    width: int = 0
    index: int = 0


@dataclass(frozen=True)
class Grid:
    """A file's rows of cells, and its header.

    Unless it is `ragged`, as a worksheet is, a row of another length than the others was split wrongly.
    """

    path: Path
    header: Header
    rows: Iterator[Sequence[Any]]
    ragged: bool


def _keys(cells: Iterable[Any]) -> list[str]:
    return [column_key(as_text(cell)) for cell in cells]


def _filled(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell in cells if not is_blank(cell)]


def find_header(rows: Iterable[Sequence[Any]], expected: Set[str]) -> Header:
    """The row near the top that holds the most of the expected names."""
    top = ((index, cells) for index, cells in enumerate(islice(rows, _BLANK_ROWS_SEARCHED)) if _filled(cells))
    headers = (
        Header(len(expected & set(_keys(c for c in cells if len(as_text(c)) < _LONGEST_NAME))), len(cells), index)
        for index, cells in islice(top, _HEADER_SEARCH_ROWS)
    )
    return max(headers, key=lambda header: header.known, default=Header())


def check_names(place: str, keys: Sequence[str]) -> None:
    """Refuse too many columns, or two of one name."""
    if len(keys) > COLUMNS:
        raise too_many_columns(place)
    if twice := next((key for key, count in Counter(keys).items() if key and count > 1), None):
        raise BedsideError(f'{place}: two columns are both called "{twice[:40]}". Rename one.')


def _is_id_or_number(cell: Any) -> bool:
    return bool(_ID_OR_NUMBER.fullmatch(as_text(cell).strip()))


def _repeats_a_cell(cells: Sequence[Any], case: Sequence[Any]) -> bool:
    """Whether a row has one of a case's values in the same column, as it would a label."""
    return any(not is_blank(one) and as_text(one) == as_text(other) for one, other in zip(cells, case, strict=False))


def _may_be_case(cells: Sequence[Any], names: int, cases: Sequence[Sequence[Any]]) -> bool:
    """Whether a row above the header may be a case, judging by some `cases` below it. In doubt it may."""
    filled = _filled(cells)
    if not filled:
        return False
    if len(filled) >= names > 2:
        return True
    lead, column = filled[0], cells.index(filled[0])
    if as_text(lead).rstrip().endswith((":", "：")):
        return False
    if len(filled) > 1 and any(_repeats_a_cell(cells, case) for case in cases):
        return True
    below = _filled(case[column] for case in cases if column < len(case))
    if below and all(map(_is_id_or_number, below)):
        return _is_id_or_number(lead)
    return len(filled) > 1 or names == 1


def _check_title(path: Path, above: Sequence[Sequence[Any]], names: int, cases: Sequence[Sequence[Any]]) -> None:
    """Refuse a row above the header that may be a case. Sorting a sheet can move its header down among the cases."""
    for number, cells in enumerate(above, 1):
        is_full = len(_filled(cells)) >= names > 1
        if _may_be_case(cells, names, cases) or (is_full and number == len(above)):
            raise BedsideError(
                f"{path}, row {number}: the row is above the header, which is in row {len(above) + 1}, and may be a "
                "case.\nMove the header above every case. If the row is no case, remove it."
            )


class _Columns:
    """The header, and the checks of a row against it."""

    def __init__(self, grid: Grid, keys: list[str], expected: Set[str]) -> None:
        self.keys, self._path, self._ragged = keys, grid.path, grid.ragged
        self.used = [index for index, key in enumerate(keys) if key in expected]
        self.named = max((index + 1 for index, key in enumerate(keys) if key), default=0)
        self._first: tuple[int, int] | None = None
        self._told: set[str] = set()

    def _warn(self, number: int, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            warn_about(self._path, f"{self._path}, row {number}: {problem}")

    def fitted(self, number: int, cells: Sequence[Any]) -> Sequence[Any]:
        """The row with as many cells as the header has. Refuses a row that was split wrongly."""
        size, width, unnamed = len(cells), len(self.keys), _filled(cells[self.named :])
        if not self._ragged:
            first, usual = self._first = self._first or (number, size)
            if size < self.named or (size > width and unnamed):
                raise self._misfit(number, size, f"the header has {self.named}")
            # Some programs end each row with a separator. If only some rows have one, a cell was split.
            if size != usual and max(size, usual) > width:
                raise self._misfit(number, size, f"row {first} has {usual}")
        if unnamed:
            self._warn(number, "a cell to the right of the last named column is not read. Name its column to use it.")
        return [*cells[:width], *[None] * (width - size)]

    def _misfit(self, number: int, size: int, other: str) -> BedsideError:
        return BedsideError(
            f"{self._path}, row {number}: the row has {pluralize(size, 'cell')}, and {other}.\n"
            "Put double quotes around a cell that holds the separator or a line break, keep the separators of "
            "empty cells, and remove any row that is not a case."
        )

    def check_text(self, number: int, index: int, text: str) -> None:
        if text in ERROR_VALUES:
            raise BedsideError(
                f'{self._path}, row {number}: the column "{self.keys[index]}" holds the spreadsheet error {text}.\n'
                "Put its value back, or blank it. A spreadsheet takes text that begins with =, + or - for a formula, "
                "unless its column is formatted as text."
            )
        if len(text) in _FULL_CELL:
            raise BedsideError(
                f'{self._path}, row {number}: the cell in "{self.keys[index]}" is exactly as long as Excel allows, so '
                "Excel has probably cut off its end.\n"
                "Export the data again as CSV or JSONL, and do not save it in Excel. If the text is whole, add or "
                "remove a space in it."
            )

    def are_repeated_in(self, cells: Sequence[Any]) -> bool:
        """Whether a row repeats the header, as where exports were joined or printed page by page."""
        return self.named > 0 and _keys(cells[: self.named]) == self.keys[: self.named]


def _check_last(place: str, cells: Sequence[Any]) -> None:
    label, *figures = [as_text(cell).strip() for cell in _filled(cells)] or [""]
    if _TOTAL.fullmatch(label) and figures and all(map(_FIGURE.fullmatch, figures)):
        raise BedsideError(f"{place}: the last row holds totals, and not a case.\nRemove it, or else move it up.")


def named_rows(grid: Grid, expected: Set[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows below the header, by `column_key`. Only the `expected` columns are searched for a sheet's damage."""
    path, start = grid.path, grid.header.index
    above = list(islice(grid.rows, start))
    keys = _keys(next(grid.rows, ()))
    check_names(f"{path}, row {start + 1}", keys)
    first_rows = list(islice(grid.rows, _CASES_COMPARED if above else 0))
    _check_title(path, above, len(_filled(keys)), [cells for cells in first_rows if _keys(cells) != keys])
    columns = _Columns(grid, keys, expected)
    # The plain case, in which every row is as long as a header that has no gap at its end, needs no fitting.
    plain, has_gaps = -1, "" in keys
    first_name = keys[0].rpartition("_")[2] if keys else ""
    continued = {key: first for key, first in continued_columns(keys).items() if first in keys}
    last: tuple[int, Sequence[Any]] = (0, ())
    for number, cells in enumerate(chain(first_rows, grid.rows), start + 2):
        if not cells or (is_blank(cells[0]) and all(map(is_blank, cells))):
            continue
        if len(cells) != plain:
            if len(cells) == columns.named == len(keys):
                plain = len(cells)
            cells = columns.fitted(number, cells)
        lead = (cells[0] or "") if cells else ""
        if isinstance(lead, str) and first_name in lead[:_LONGEST_NAME].lower() and columns.are_repeated_in(cells):
            continue
        for index in columns.used:
            if isinstance(cell := cells[index], str) and (cell[:1] == "#" or len(cell) > 32_000):
                columns.check_text(number, index, cell)
        row, last = dict(zip(keys, cells, strict=False)), (number, cells)
        if has_gaps:
            del row[""]
        for key, first in continued.items():
            if rest := as_text(row.pop(key)):
                row[first] = as_text(row[first]) + rest
        yield number, row
    _check_last(f"{path}, row {last[0]}", last[1])
