"""CSV and its relatives."""

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.grid import HEADER_SEARCH_ROWS, HeaderScore, find_header, named_rows
from bedside.files.text import open_text

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**31 - 1


def _top_rows(head: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        rows.extend(islice(reader, HEADER_SEARCH_ROWS))
    return rows


def _layout(head: str, known_names: HeaderScore) -> tuple[str, int]:
    """The separator and header row that give the most expected names, or else the most columns."""

    def fit(separator: str) -> tuple[int, int, int]:
        top = _top_rows(head, separator)
        known, index = find_header(top, known_names)
        return known, len(top[index]) if top else 0, index

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=lambda separator: fits[separator][:2])
    return best, fits[best][2]


def _records(file: Iterable[str], separator: str, header_index: int, *, spaced: bool) -> Iterator[list[str]]:
    lines: list[str] = []

    def noted() -> Iterator[str]:
        for line in file:
            lines.append(line)
            yield line

    tabs = 0
    for index, cells in enumerate(csv.reader(noted(), delimiter=separator, strict=True, skipinitialspace=spaced)):
        if index == header_index and separator == "\t":
            tabs = len(cells) - 1
        # Many programs write TSV without quoting, so two stray quotes can pair up across whole rows.
        if tabs and len(lines) > 1 and all(line.count("\t") == tabs for line in lines if line.strip()):
            raise csv.Error
        lines.clear()
        yield cells


def read(path: Path, known_names: HeaderScore) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(_LONGEST_CELL)
    with open_text(path) as file:
        head = file.read(1 << 16)
        separator, header_index = _layout(head, known_names)
        # A header typed as `id, note` announces rows typed as `1, "a note"`.
        spaced = f"{separator} " in "".join(head.split("\n")[header_index : header_index + 1])
        file.seek(0)
        reader = _records(file, separator, header_index, spaced=spaced)
        number = header_index + 1
        try:
            for number, cells in named_rows(path, reader, header_index, ragged=False):
                yield number, cells
        except csv.Error:
            raise BedsideError(
                f"{path}, row {number + 1}: a double quote is out of place or never closed.\n"
                'Put the whole cell in quotes and write each quote inside it twice: "she said ""no""".'
            ) from None
