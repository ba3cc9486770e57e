"""From a grid of cells to named rows: what delimited files and worksheets have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError

HEADER_SEARCH_ROWS = 25

HeaderScore = Callable[[Sequence[str]], int]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _names(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def find_header(top: Sequence[Sequence[Any]], known_names: HeaderScore) -> tuple[int, int]:
    """How many expected names the likeliest header holds, and its index among the top rows."""
    filled = [index for index, cells in enumerate(top) if not all(map(is_blank, cells))]
    best = max(filled, key=lambda index: known_names(_names(top[index])), default=0)
    return (known_names(_names(top[best])) if filled else 0), best


def named_rows(
    path: Path, grid: Iterable[Sequence[Any]], header_index: int, *, ragged: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Rows below the header. Unless the grid may be `ragged`, a row that does not fit it is an error."""
    header: list[str] = []
    named = 0
    for number, cells in enumerate(grid, 1):
        if number == header_index + 1:
            header = _names(cells)
            named = max((index + 1 for index, name in enumerate(header) if name), default=0)
            if twice := next((name for name in header if name and header.count(name) > 1), None):
                raise BedsideError(f'{path}, row {number}: two columns are both called "{twice[:40]}". Rename one.')
        if number <= header_index + 1 or all(map(is_blank, cells)):
            continue
        if not ragged and (len(cells) < named or not all(map(is_blank, cells[len(header) :]))):
            raise BedsideError(
                f"{path}, row {number}: the row has {len(cells)} cells, and the header has {named}.\n"
                "Put double quotes around a cell that holds the separator or a line break, "
                "and remove any row that is not a case."
            )
        padded = [*cells, *[None] * (len(header) - len(cells))]
        yield number, {name: cell for name, cell in zip(header, padded, strict=False) if name}
