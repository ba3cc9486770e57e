"""Printing to a terminal. Nothing from a run is read as markup or as an escape sequence."""

import sys
from collections.abc import Iterable, Sequence

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bedside.core.encoding import UNPRINTABLE
from bedside.core.metrics import Estimate
from bedside.output.document import Cell, Column, Table, cell_text
from bedside.output.formatting import interval, score

_WIDTH_IN_LOGS = 120
_GAP = 3


def _text(text: object, style: str = "") -> Text:
    return Text(UNPRINTABLE.sub("\ufffd", str(text)), style=style)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _WIDTH_IN_LOGS, force_jupyter=False)


def say(text: str = "", style: str = "") -> None:
    _console().print(_text(text, style), soft_wrap=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", "yellow")


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Sequence[int] = (),
    bold_first: bool = False,
) -> None:
    """Print rows of text under their headings. `right` has the places of the columns that align to the right."""
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(_text(heading), justify="right" if index in right else "left", overflow="fold")
    for place, row in enumerate(rows):
        table.add_row(*map(_text, row), style="bold" if bold_first and not place else "")
    say()
    _console().print(table)
    say()


def _values_and_intervals(cells: Sequence[Cell], column: Column) -> tuple[list[str], list[str]]:
    values, intervals = [], []
    for cell in cells:
        if isinstance(cell, Estimate):
            values.append(score(cell, column.sign))
            intervals.append(interval(cell.low, cell.high, column.sign))
        else:
            values.append(cell_text(cell, column))
            intervals.append("")
    return values, intervals


def _in_brackets(values: Sequence[str], intervals: Sequence[str]) -> list[str]:
    """Each value before its interval, with the decimal points in line."""
    width = max(map(len, values))
    pairs = zip(values, intervals, strict=True)
    return [f"{value:>{width}} ({bounds})" if bounds else f"{value:>{width}}" for value, bounds in pairs]


def _printed_columns(table: Table) -> list[tuple[str, list[str], bool]]:
    """Each column that is not empty: its heading, its cells, and whether they align to the right.

    The intervals of a single column get a column of their own. Those of several stand in brackets, to save room.
    """
    columns = [column for column in table.columns if any(cell_text(row.get(column), column) for row in table.rows)]
    is_single = sum(column.has_intervals for column in columns) == 1
    printed: list[tuple[str, list[str], bool]] = []
    for column in columns:
        values, intervals = _values_and_intervals([row.get(column) for row in table.rows], column)
        if not column.has_intervals:
            printed.append((column.heading, values, column.is_numeric))
        elif is_single:
            printed += [(column.heading, values, True), ("95% interval", intervals, False)]
        else:
            printed.append((column.heading, _in_brackets(values, intervals), False))
    return printed


def fits(table: Table) -> bool:
    """Whether the table can be printed with no cell wrapped."""
    widths = [max(map(cell_len, [heading, *cells])) for heading, cells, _ in _printed_columns(table)]
    return sum(widths) + _GAP * (len(widths) - 1) <= _console().width


def render(table: Table, *, bold_first: bool = False) -> None:
    """Print a table of results without its empty columns. One without rows is not printed."""
    if printed := _printed_columns(table):
        headings, cells, to_the_right = zip(*printed, strict=True)
        right = [place for place, is_right in enumerate(to_the_right) if is_right]
        print_table(headings, zip(*cells, strict=True), right=right, bold_first=bold_first)
