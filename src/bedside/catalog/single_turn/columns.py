"""A row's cells as a task file names them, and as its templates have them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.literals import literal
from bedside.files.tables import Row, as_text, column_key

Cells = dict[str, Any]

NOTHING_SENT = "No request was sent."

_STRUCTURED = (list, dict, bool)
_OPENS_AS_JSON = re.compile(r"""\{\s*+["'“]|\[\s*+[{"'“\]]""")


def shown_to_template(cell: Any) -> Any:
    """A cell as a template has it.

    Text wherever a CSV file would have text, so that the file's format does not change a prompt.
    """
    if type(cell) is str:
        return cell.strip()
    return cell if isinstance(cell, _STRUCTURED) else as_text(cell).strip()


def cell_in(row: Row, column: str, key: str, origin: str) -> Any:
    """The cell in a column that the task file `origin` names under `key`."""
    try:
        return row.cells[column_key(column)]
    except KeyError:
        remedy = f"Add the column, or correct `{key}` in {origin}. {NOTHING_SENT}"
        if key == "prompt" and not all(name.isidentifier() for name in row.cells):
            remedy += '\nIn a prompt, write a name that has punctuation as {{ row["Age (years)"] }}.'
        raise row.lacks(column, remedy) from None


def unfit_rows_after(
    first: Row, rows: Iterator[Row], read: Callable[[Row], object], unfit: type[Exception]
) -> list[int]:
    """The numbers of the later rows for which `read` raises `unfit` too, so that all can be mended at once."""
    numbers = []
    with suppress(BedsideError):
        for row in (each for each in rows if each.number > first.number):
            try:
                read(row)
            except unfit:
                numbers.append(row.number)
    return numbers


class BadCellError(ValueError):
    """A cell that does not fit. Its words quote nothing of the cell."""

    def __init__(self, problem: str, remedy: str) -> None:
        self.problem, self.remedy = problem, remedy


def structure_in(cell: Any) -> list[Any] | dict[Any, Any] | None:
    """The list or object that a cell is or spells. None if it is plain text. Raises BadCellError for broken JSON."""
    if isinstance(cell, list | dict):
        return cell
    text = as_text(cell).strip()
    if not _OPENS_AS_JSON.match(text):
        return None
    value: list[Any] | dict[Any, Any] | None = literal(text)
    if value is None:
        raise BadCellError(
            "it begins as JSON, but is not whole JSON",
            "Check its brackets, and that its quotation marks are straight. Excel cuts a cell at 32,767 characters.",
        )
    return value
