"""A table as a file: Markdown, LaTeX or CSV."""

import csv
import io
import re

from bedside.core.metrics import Estimate, if_right_of
from bedside.files.cells import escape_formula
from bedside.output.document import Cell, Column, Table, cell_text

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
}  # fmt: skip
_LINE_CHARACTERS = 105  # In small type, on a line of 16 cm.
_PADDING = 2
_BREAKS = re.compile(r"\s|(?<=[/_=])")


def with_headings(table: Table) -> list[list[str]]:
    return [[column.full_heading for column in table.columns], *table.texts()]


def escaped_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)


def as_markdown(table: Table) -> str:
    headings, *rows = ([escaped_markdown(text) for text in row] for row in with_headings(table))
    rule = ["---:" if column.is_numeric else "---" for column in table.columns]
    lines = [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
    return "\n".join([escaped_markdown(table.caption), "", *lines, ""])


def shares_of_the_line(columns: list[tuple[str, ...]]) -> list[float]:
    """The width of each column. Each gets at least its longest word, so that no figure is cut."""
    least, wanted = [], []
    for heading, *cells in columns:
        longest_word = max(len(word) for text in (heading, *cells) for word in _BREAKS.split(text)) + _PADDING
        longest_word += 1  # A short word with a capital, such as "Empty", is wider than its count of letters.
        unbroken = min(max(map(len, cells), default=0) + _PADDING, _LINE_CHARACTERS // 2)
        least.append(longest_word)
        wanted.append(max(unbroken - longest_word, 0))
    spare = max(_LINE_CHARACTERS - sum(least), 0)
    granted = min(spare / max(sum(wanted), 1), 1)
    widths = [floor + granted * more for floor, more in zip(least, wanted, strict=True)]
    return [width / sum(widths) for width in widths]


def _latex_layout(table: Table, texts: list[list[str]]) -> str:
    """The specification of the columns. They wrap only if the table would outgrow the line."""
    columns = list(zip(*texts, strict=True))
    if sum(max(map(len, cells)) + _PADDING for cells in columns) <= _LINE_CHARACTERS:
        return "".join("r" if column.is_numeric else "l" for column in table.columns)
    layout = ""
    for column, share in zip(table.columns, shares_of_the_line(columns), strict=True):
        ragged = r"\raggedleft" if column.is_numeric else r"\raggedright"
        layout += rf">{{{ragged}\arraybackslash}}p{{\dimexpr{share:.4f}\linewidth-2\tabcolsep}}"
    return layout


def as_latex(table: Table) -> str:
    """The table as a longtable, since one over many tasks outgrows a page."""
    texts = with_headings(table)
    layout, signs = _latex_layout(table, texts), dict(_LATEX)
    if "p{" in layout:
        signs |= {sign: _LATEX.get(sign, sign) + r"\allowbreak{}" for sign in "/_="}
    escapes = str.maketrans(signs)
    headings, *rows = (" & ".join(text.translate(escapes) for text in row) + r" \\" for row in texts)
    head = [r"\toprule", headings, r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{layout}}}",
        rf"\caption{{{table.caption.translate(escapes)}}}\label{{tab:{table.name}}} \\",
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}}",
    ]
    return "\n".join(lines) + "\n"


def _csv_headings(column: Column) -> list[str]:
    endings = [""]
    if column.has_intervals:
        endings += [" low", " high"]
    elif column.kind == "metric":
        endings.append(" title")
    return [escape_formula(column.heading + ending) for ending in endings]


def _csv_fields(cell: Cell, column: Column) -> list[object]:
    if isinstance(cell, Estimate):
        return [cell.value, cell.low, cell.high]
    field = escape_formula(cell) if isinstance(cell, str) else cell
    if column.kind == "metric":
        return [field, escape_formula(cell_text(cell, column))]
    return [field, None, None] if column.has_intervals else [field]


def _if_right(cell: Cell) -> float | None:
    return if_right_of(cell) if isinstance(cell, Estimate) else None


def as_csv(table: Table) -> str:
    """The table unrounded, with a column for each end of an interval."""
    text, columns = io.StringIO(), table.columns
    writer = csv.writer(text, lineterminator="\n")
    with_range = [column for column in columns if any(_if_right(row.get(column)) is not None for row in table.rows)]
    headings = [heading for column in columns for heading in _csv_headings(column)]
    writer.writerow([*headings, *(escape_formula(f"{column.heading} if undecided are right") for column in with_range)])
    for row in table.rows:
        fields = [field for column in columns for field in _csv_fields(row.get(column), column)]
        writer.writerow([*fields, *(_if_right(row.get(column)) for column in with_range)])
    return "\ufeff" + text.getvalue()  # Without a byte-order mark, Excel garbles other scripts than Latin.


# By the file's ending.
FORMATS = {"md": as_markdown, "tex": as_latex, "csv": as_csv}
