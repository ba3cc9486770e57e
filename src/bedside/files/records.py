"""Files whose rows name their own fields: JSON, JSON Lines and Parquet."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.text import open_text, read_text

_Rows = Iterator[tuple[int, dict[str, Any]]]
_SPACE = re.compile(r"\s*")


def read_json(path: Path, _known_names: object) -> _Rows:
    """One object a line, or a list of objects, whichever ending the file has."""
    try:
        for number, row in _lines(path) if _has_a_row_a_line(path) else _documents(path):
            if not isinstance(row, dict):
                raise BedsideError(
                    f"{path}, row {number}: expected an object with named fields.\n"
                    'Write each row like {"id": 1, "note": "..."}.'
                )
            yield number, row
    except RecursionError:
        raise BedsideError(f"{path}: the JSON is nested too deeply. Flatten it to one object a row.") from None


def _has_a_row_a_line(path: Path) -> bool:
    with open_text(path) as file:
        lines = (line.strip() for line in file if line.strip())
        first = next(lines, "")
        alone = next(lines, None) is None
    return first.startswith("{") and first.endswith("}") and not (alone and path.suffix.lower() == ".json")


def _invalid(place: str, error: ValueError) -> BedsideError:
    reason = f"{error.msg}, at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    return BedsideError(f"{place}: this is not valid JSON ({reason}).\nCorrect it, or export the file again.")


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    yield number, json.loads(line.lstrip("\ufeff"))
                except ValueError as error:
                    raise _invalid(f"{path}, row {number}", error) from None


def _documents(path: Path) -> Iterator[tuple[int, Any]]:
    text, documents, position = read_text(path), [], 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, position = json.JSONDecoder().raw_decode(text, position)
        except ValueError as error:
            raise _invalid(f"{path}, line {getattr(error, 'lineno', 1)}", error) from None
        documents.append(document)
    return enumerate(_rows_of(documents[0]) if len(documents) == 1 else documents, 1)


def _rows_of(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    # A wrapper such as {"data": [...]}.
    values = document.values() if isinstance(document, dict) and "id" not in document else ()
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else [document]


def connect_duckdb() -> Any:
    import duckdb

    # Neither a download of extensions nor a spill of case text to a folder that nobody named.
    settings = {"autoinstall_known_extensions": False, "temp_directory": ""}
    connection = duckdb.connect(config=settings)  # type: ignore[arg-type]
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal_path(path: Path) -> str:
    """DuckDB reads brackets and stars in a path as a pattern."""
    return glob.escape(str(path.resolve()))


def read_parquet(path: Path, _known_names: object) -> _Rows:
    import duckdb

    try:
        with connect_duckdb() as connection:
            table, file = "read_parquet(?, hive_partitioning = false)", [literal_path(path)]
            names, kinds, *_ = zip(*connection.execute(f"DESCRIBE FROM {table}", file).fetchall(), strict=True)
            # Times with a zone would need pytz; as text they need nothing.
            columns = [f"#{place}{'::VARCHAR' * ('TIME ZONE' in kind)}" for place, kind in enumerate(kinds, 1)]
            rows = connection.execute(f"SELECT {', '.join(columns)} FROM {table}", file)
            for number, row in enumerate(iter(rows.fetchone, None), 1):
                yield number, dict(zip(names, row, strict=True))
    except duckdb.Error as error:
        raise BedsideError(
            f"{path} cannot be read as Parquet ({type(error).__name__}). Export the file again."
        ) from None
