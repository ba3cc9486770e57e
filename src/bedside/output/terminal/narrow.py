"""Printing within 80 columns, in a terminal and in a log alike: wrapped text, and tables in sections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bedside.core.metrics import Estimate
from bedside.output.document import Cell, Column, Row, Table, cell_text
from bedside.output.formatting import interval, score
from bedside.output.tables.studies import SECTION, MarkedScore, sections_of

WIDTH = 80
_GAP = 2
_NARROWEST_LABEL, _WIDEST_HEADING = 12, 24


def _console() -> Console:
    return Console(width=WIDTH, force_jupyter=False)


def say_wrapped(text: str, style: str = "") -> None:
    console = _console()
    for line in Text(cell_text(text, SECTION), style=style).wrap(console, WIDTH):
        line.rstrip()
        console.print(line)


def _score_texts(cells: Sequence[Cell], column: Column, *, intervals: bool) -> list[str]:
    """A column's scores with their decimal points in line, each before its interval and its mark."""
    values = [score(cell, column.sign) if isinstance(cell, Estimate) else "" for cell in cells]
    width, texts = max(map(len, values)), []
    for cell, value in zip(cells, values, strict=True):
        words = [value.rjust(width)]
        if intervals and isinstance(cell, Estimate) and cell.low != cell.high:
            words.append(f"({interval(cell.low, cell.high, column.sign)})")
        if isinstance(cell, MarkedScore):
            words.append(cell.mark)
        texts.append(" ".join(words).rstrip())
    return texts


@dataclass
class _Printed:
    """A column as it is printed. A label wraps if it must, and a figure never does."""

    column: Column
    heading: str
    texts: list[str]
    width: int

    @classmethod
    def of(cls, column: Column, rows: Sequence[Row], *, intervals: bool) -> "_Printed":
        cells, heading = [row.get(column) for row in rows], cell_text(column.heading, SECTION)
        if column.has_intervals:
            texts = _score_texts(cells, column, intervals=intervals)
        else:
            texts = [cell_text(cell, column) for cell in cells]
        longest_word = min(max(map(cell_len, heading.split()), default=0), _WIDEST_HEADING)
        return cls(column, heading, texts, max(longest_word, *map(cell_len, texts)))

    @property
    def least_width(self) -> int:
        return self.width if self.column.is_numeric else min(self.width, _NARROWEST_LABEL)


def _columns(table: Table, *, intervals: bool) -> list[_Printed]:
    rows = [row for own in sections_of(table).values() for row in own]
    return [_Printed.of(column, rows, intervals=intervals) for column in table.columns if column is not SECTION]


def width_of(table: Table, *, intervals: bool) -> int:
    """The width that a table needs if no label is wrapped."""
    return sum(_GAP + each.width for each in _columns(table, intervals=intervals))


def _blocks(columns: Sequence[_Printed]) -> Iterator[list[_Printed]]:
    """The columns in blocks that each fit the width, and that each begin with all the labels."""
    labels = [each for each in columns if not each.column.is_numeric]
    block = list(labels)
    for figure in (each for each in columns if each.column.is_numeric):
        if len(block) > len(labels) and sum(_GAP + each.least_width for each in (*block, figure)) > WIDTH:
            yield block
            block = list(labels)
        block.append(figure)
    yield block


def _widths(block: Sequence[_Printed]) -> list[int]:
    """The block's widths. Until it fits, its headings are wrapped, and then its widest labels."""
    widths = [min(each.width, WIDTH) for each in block]
    labels = [place for place, each in enumerate(block) if not each.column.is_numeric]
    whole_headings = [max(width, cell_len(each.heading)) for width, each in zip(widths, block, strict=True)]
    if sum(_GAP + width for width in whole_headings) <= WIDTH:
        return whole_headings
    for _ in range(sum(_GAP + width for width in widths) - WIDTH if labels else 0):
        widths[max(labels, key=widths.__getitem__)] -= 1
    return [max(width, 1) for width in widths]


def _print_rows(block: Sequence[_Printed], rows: Sequence[Sequence[str]], style: str = "") -> None:
    grid = rich.table.Table.grid()
    for each, width in zip(block, _widths(block), strict=True):
        grid.add_column(width=_GAP)
        grid.add_column(
            width=width,
            justify="right" if each.column.is_numeric and not each.column.has_intervals else "left",
            vertical="bottom" if style else "top",
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(cell for text in row for cell in ("", Text(text))))
    console = _console()
    for line in console.render_lines(grid):
        console.print(Text("".join(segment.text for segment in line).rstrip(), style=style))


def print_sections(table: Table, *, intervals: bool = True) -> None:
    """Print a table under its caption, with a title above each section. Columns that do not fit go on below."""
    if not table.rows:
        return
    _console().print()
    say_wrapped(table.caption, "bold")
    for block in _blocks(_columns(table, intervals=intervals)):
        _console().print()
        _print_rows(block, [[each.heading for each in block]], "bold")
        rule = "-" if _console().options.ascii_only else "─"
        _console().print(rule * min(sum(_GAP + width for width in _widths(block)), WIDTH))
        start = 0
        for title, own in sections_of(table).items():
            rows = [[each.texts[place] for each in block] for place in range(start, start + len(own))]
            start += len(own)
            figures = [place for place, each in enumerate(block) if each.column.is_numeric]
            if rows := [row for row in rows if any(row[place] for place in figures)]:
                if title:
                    say_wrapped(title, "cyan")
                _print_rows(block, rows)
