"""The blocks that output is made of: tables, figures and text, in no particular format.

A table keeps its numbers unrounded, and each column says what kind of number it holds. `cell_text` is the one place
where a cell becomes text, for the terminal, HTML, Markdown, LaTeX and Word alike.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

from bedside.core.encoding import UNPRINTABLE
from bedside.core.metrics import Description, Estimate
from bedside.output.formatting import money, number, p_value, with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table. It is known by its identity, since a user's field may have the heading of one of ours."""

    heading: str
    kind: Literal["text", "status", "metric", "count", "number", "money", "p", "score", "difference"] = "text"
    """A `score` and a `difference` are Estimates, and the second is written with its sign."""
    optional: bool = False
    """Whether it is left out of a table in which no row has a value for it."""

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("text", "status", "metric")

    @property
    def has_intervals(self) -> bool:
        return self.kind in ("score", "difference")

    @property
    def sign(self) -> str:
        return "+" if self.kind == "difference" else ""

    @property
    def full_heading(self) -> str:
        """Its heading where an interval stands in the same cell as its value."""
        return f"{self.heading} (95% interval)" if self.has_intervals else self.heading


class MetricName(str):
    """A cell that names a metric. A reader sees its title and unit, and a program its name."""

    description: Description

    def __new__(cls, name: str, descriptions: Mapping[str, Description]) -> Self:
        cell = super().__new__(cls, name)
        cell.description = descriptions.get(name) or Description(title=name)
        return cell


Cell = str | float | Estimate | None
Row = Mapping[Column, Cell]


@dataclass(frozen=True)
class Table:
    """Rows of cells, each by its column. The columns come in the order in which the rows first name them."""

    name: str
    """The name of its files, without their endings."""
    caption: str
    rows: Sequence[Row]
    folded: bool = False
    """Whether a page shows it closed at first."""

    @property
    def columns(self) -> list[Column]:
        named = dict.fromkeys(column for row in self.rows for column in row)
        filled = {column for row in self.rows for column, cell in row.items() if cell not in (None, "")}
        return [column for column in named if column in filled or not column.optional]

    def texts(self) -> list[list[str]]:
        """Each row's cells as text, in the order of the columns."""
        columns = self.columns
        return [[cell_text(row.get(column), column) for column in columns] for row in self.rows]

    def _with_rows(self, rows: Iterable[Row]) -> Self:
        return replace(self, rows=list(rows))

    def only(self, *columns: Column) -> Self:
        """The table with these columns alone, in this order."""
        return self._with_rows({column: row.get(column) for column in columns} for row in self.rows)

    def without(self, *columns: Column) -> Self:
        return self.only(*(column for column in self.columns if column not in columns))

    def where(self, column: Column, *values: Cell) -> Self:
        """The table with those rows that have one of these values in the column."""
        return self._with_rows(row for row in self.rows if row[column] in values)

    def with_headings(self, headings: Mapping[Column, str]) -> Self:
        renamed = {column: replace(column, heading=heading) for column, heading in headings.items()}
        return self._with_rows({renamed.get(column, column): cell for column, cell in row.items()} for row in self.rows)

    def pivot(self, names: Column, values: Column) -> Self:
        """The table with a column of `values` for each of the `names`. Rows that agree in all else are joined."""
        columns = self.columns
        others = [column for column in columns if column not in (names, values)]
        by_name = {row[names]: replace(values, heading=cell_text(row[names], names)) for row in self.rows}
        joined: dict[tuple[Cell, ...], dict[Column, Cell]] = {}
        for row in self.rows:
            rest = {column: row.get(column) for column in others}
            joined.setdefault(tuple(rest.values()), rest)[by_name[row[names]]] = row[values]
        place = [column for column in columns if column is not names].index(values)
        return self._with_rows(joined.values()).only(*others[:place], *by_name.values(), *others[place:])


# Gives the text to draw in the place of a name.
Lettering = Callable[[str], str]


@dataclass(frozen=True)
class Drawing:
    """A plot that is yet to be drawn. Its `names` are users' words, in any script, for which a font must be found."""

    names: Sequence[str]
    draw: Callable[[Lettering], "Plot"]
    stamp: str = ""
    """A warning to write above it."""


@dataclass(frozen=True)
class Figure:
    """A drawing with its caption. `name` is that of its files."""

    name: str
    caption: str
    drawing: Drawing


@dataclass(frozen=True)
class Text:
    """A paragraph, a notice that stands out, a piece of code, the heading of a subsection, or a main conclusion."""

    text: str
    style: Literal["plain", "notice", "code", "heading", "headline"] = "plain"


@dataclass(frozen=True)
class Point:
    """A few sentences. They begin with the `lead`, which stands out, and go on with the `text`."""

    text: str
    lead: str = ""

    def __str__(self) -> str:
        return self.lead + self.text


@dataclass(frozen=True)
class Topics:
    """Points by their topic, or explanations by their term."""

    points: Mapping[str, Sequence[Point]]


Block = Table | Figure | Text | Topics


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def of(cls, title: str, blocks: Iterable[Block]) -> Self:
        """A section of these blocks, without any table that has no rows."""
        return cls(title, [block for block in blocks if not isinstance(block, Table) or block.rows])


@dataclass(frozen=True, kw_only=True)
class Document:
    """All that a report says. The page and the Word file are each rendered from it."""

    title: str
    byline: str
    warning: str
    """What stands above all else in a restricted one."""
    sections: Sequence[Section]


def one_line(text: str) -> str:
    """A text without line breaks or control characters."""
    return UNPRINTABLE.sub("\ufffd", " ".join(text.split()))


def cell_text(cell: Cell, column: Column) -> str:
    """A cell as a reader sees it: rounded, on one line, and without control characters."""
    if isinstance(cell, MetricName):
        cell = cell.description.label
    if isinstance(cell, str):
        return one_line(cell)
    if isinstance(cell, Estimate):
        return with_interval(cell, column.sign)
    match column.kind:
        case "number":
            return number(cell)
        case "p":
            return p_value(cell)
        case "money":
            return money(cell)
    return "" if cell is None else f"{cell:,.0f}"


def file_name(*words: str) -> str:
    """A name for the files of a table or a figure, made of Latin letters, digits and hyphens."""
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).casefold()).strip("-")[:80]
