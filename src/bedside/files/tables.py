"""Rows from CSV, TSV, XLSX, JSON, JSONL and Parquet files, one at a time."""

import datetime
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError, did_you_mean
from bedside.files import brat, delimited, records, workbooks
from bedside.files.text import open_text, require_file

_WHOLE_NUMBER = re.compile(r"-?\d+(?=[.,]0+$)")

_Reader = Callable[[Path, Callable[[Sequence[str]], int]], Iterator[tuple[int, dict[str, Any]]]]
_READERS: dict[str, _Reader] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".xlsx": workbooks.read,
    ".xlsm": workbooks.read,
    ".json": records.read_json,
    ".jsonl": records.read_json,
    ".ndjson": records.read_json,
    ".parquet": records.read_parquet,
}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The name by which a column is found: "Chief Complaint " and "chief_complaint" are the same."""
    return re.sub(r"[\s_\-]+", "_", unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip()).casefold()


def as_text(value: Any) -> str:
    """A cell as the person who typed it saw it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() if value != value:
            return ""
        case float() | Decimal() if abs(float(value)) < 1e16 and value == int(value):
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_id(value: Any) -> str:
    """An id as text, without the ".0" that a spreadsheet adds to whole numbers."""
    text = as_text(value).strip()
    return whole[0] if (whole := _WHOLE_NUMBER.match(text)) else text


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells by `column_key`. `number` is its place as a spreadsheet or an editor shows it."""

    path: Path
    number: int
    cells: dict[str, Any]

    @property
    def place(self) -> str:
        return f"{self.path}, row {self.number}"

    def has(self, column: str) -> bool:
        return column_key(column) in self.cells

    def get(self, column: str) -> Any:
        return self.cells.get(column_key(column))

    def require(self, column: str, remedy: str) -> Any:
        try:
            return self.cells[column_key(column)]
        except KeyError:
            raise self.lacks(column, remedy) from None

    def lacks(self, column: str, remedy: str) -> BedsideError:
        # A file without a header has case text where the names should be.
        names = [name for name in self.cells if len(name) <= 40]
        return BedsideError(
            f'{self.place}: there is no column "{column}".{did_you_mean(column_key(column), names)}'
            f" The columns are: {', '.join(names) or 'unnamed'}.\n{remedy}"
        )


def _reader_for(path: Path) -> _Reader:
    if brat.holds_brat(path):
        return brat.read
    require_file(path)
    if path.suffix.lower() == ".txt":
        with open_text(path) as file:
            if file.read(2) == '{"':
                return records.read_json
    if reader := _READERS.get(path.suffix.lower()):
        return reader
    raise BedsideError(
        f'{path}: Bedside does not read "{path.suffix}" files.\n'
        "Save it as CSV, TSV, XLSX, JSON, JSONL or Parquet, with that ending."
    )


def read_rows(path: Path, expected: Sequence[str] = ()) -> Iterator[Row]:
    """The file's rows. The `expected` column names tell the header from a title, and the separator."""
    reader = _reader_for(path)
    wanted = {column_key(name) for name in expected}

    def known_names(header: Sequence[str]) -> int:
        return len(wanted.intersection(column_key(name) for name in header if len(name) < 200))

    for number, cells in reader(path, known_names):
        keyed = {column_key(name): value for name, value in cells.items()}
        if len(keyed) < len(cells):
            keys = [column_key(name) for name in cells]
            twice = next(key for key in keys if keys.count(key) > 1)
            raise BedsideError(f'{path}, row {number}: two columns are both called "{twice}". Rename one.')
        yield Row(path, number, keyed)
