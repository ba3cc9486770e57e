"""Writing a table of rows as CSV, XLSX, JSON Lines or Parquet, a row at a time."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bedside.core.encoding import to_json, well_formed
from bedside.core.errors import BedsideError
from bedside.files.cells import escape_formula
from bedside.files.limits import MEBI
from bedside.files.output import scratch_beside, whole_file, writing_to
from bedside.files.parquet import connect_duckdb, literal_path

_AS_TEXT = json.JSONEncoder(ensure_ascii=False)
_ROW_GROUP_BYTES = 32 * MEBI
_PARQUET_TYPES = {str: "VARCHAR", bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}


def as_cell(value: Any) -> Any:
    """A value as a flat table holds it. A list or an object becomes JSON text."""
    value = _AS_TEXT.encode(value) if isinstance(value, (list, tuple, dict)) else value
    return well_formed(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class Rows:
    """A table to be written. `rows` is gone through once, and a row may lack any of the `columns`.

    `types` gives a Parquet column `bool`, `int` or `float`. Any other column is text.
    """

    rows: Iterable[Mapping[str, Any]]
    columns: Sequence[str]
    types: Mapping[str, type] = field(default_factory=dict)

    def values(self) -> Iterable[list[Any]]:
        """Each row's values in the order of the columns."""
        known = set(self.columns)
        for row in self.rows:
            if not row.keys() <= known:
                raise ValueError(f"A row has columns that the table lacks: {sorted(row.keys() - known)}")
            yield [row.get(name) for name in self.columns]

    def cells(self) -> Iterable[list[Any]]:
        return (list(map(as_cell, values)) for values in self.values())


def write_json_lines(rows: Iterable[Any], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(to_json(row) + b"\n" for row in rows)


def _write_jsonl(table: Rows, path: Path) -> None:
    write_json_lines((dict(zip(table.columns, values, strict=True)) for values in table.values()), path)


def write_csv(table: Rows, path: Path, encoding: str = "utf-8-sig") -> None:
    """By default with a byte-order mark, without which Excel garbles accents."""
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(escape_formula(well_formed(name)) for name in table.columns)
        for cells in table.cells():
            writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in cells])


def write_xlsx(table: Rows, path: Path) -> None:
    from bedside.files.workbook_writer import write_workbook  # openpyxl is slow to import.

    write_workbook(table.columns, table.cells(), path)


def write_parquet(table: Rows, path: Path) -> None:
    import duckdb

    types = {name: _PARQUET_TYPES[table.types.get(name, str)] for name in table.columns}
    with scratch_beside(path, private=True) as lines, connect_duckdb() as connection:
        write_json_lines((dict(zip(table.columns, cells, strict=True)) for cells in table.cells()), lines)
        with lines.open("rb") as file:
            longest = max(map(len, file), default=1)
        # Each thread holds a whole group of rows in memory.
        connection.execute("SET threads = 1")
        try:
            relation = connection.read_json(
                literal_path(lines),
                columns=types,
                format="newline_delimited",
                maximum_object_size=max(2 * longest, 2**24),
                hive_partitioning=False,
            )
            # Straight into the file that was made for it, which has the right permissions.
            rows_a_group = max(_ROW_GROUP_BYTES // longest, 1)
            relation.write_parquet(str(path.resolve()), use_tmp_file=False, row_group_size=rows_a_group)
        except duckdb.IOException as error:
            raise OSError(0, str(error).rpartition(": ")[2]) from None


Writer = Callable[[Rows, Path], None]

# By the file's ending. A name without one, such as /dev/stdout, gets CSV.
WRITERS: dict[str, Writer] = {
    "": write_csv,
    ".csv": write_csv,
    ".xlsx": write_xlsx,
    ".jsonl": _write_jsonl,
    ".parquet": write_parquet,
}


def writer_for(path: Path) -> Writer:
    """The writer that the file's ending names. Call it before long work, so that a wrong name is refused at once."""
    if path.is_dir():
        raise BedsideError(f"{path} is a folder. Name a file in it.")
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise BedsideError(
            f'{path}: Bedside does not write a table as "{path.suffix}".\n'
            "End the name with .xlsx, .csv, .jsonl or .parquet."
        )
    return writer


def write_table(path: Path, table: Rows, *, private: bool) -> None:
    """Write the table in the format of the file's ending. A `private` file is for its owner alone."""
    write = writer_for(path)
    with writing_to(path), whole_file(path, private=private) as scratch:
        write(table, scratch)
