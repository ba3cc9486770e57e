"""BRIDGE's files, loose or in zips, and their rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.archives import open_zip
from bedside.files.json_files import streamed_objects
from bedside.files.paths import Version, is_hidden, require_file, version_of, walk
from bedside.files.tables import as_id, as_text, keyed

DATA_ENDING, EXAMPLES_ENDING, RESULT_ENDING = ".SFT.json", ".example.json", ".result.json"

_OTHER_SPLITS = ("train", "dev", "val", "example")
_MOST_KEPT_CHARACTERS = 32_000_000
# What a row takes apart from its text.
_CHARACTERS_OF_A_ROW = 1000


@dataclass(slots=True)
class Row:
    """One row of a BRIDGE file."""

    file: "File"
    number: int
    cells: dict[str, Any]

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.number}"

    @property
    def id(self) -> str:
        return as_id(self.cells.get("id"))

    @property
    def split(self) -> str:
        return self.text("split").strip().casefold() or "test"

    def text(self, field: str) -> str:
        return as_text(self.cells.get(field))

    @property
    def input(self) -> str:
        """The case's text. Later versions of BRIDGE save the whole conversation here."""
        value = self.cells.get("input")
        if isinstance(value, list) and value and all(isinstance(turn, dict) for turn in value):
            return next((as_text(turn.get("content")) for turn in reversed(value) if turn.get("role") == "user"), "")
        return as_text(value)


@dataclass(frozen=True, order=True)
class File:
    """A file, or with `member` one inside a zip, where Windows may have written backslashes."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def parts(self) -> tuple[str, ...]:
        outer = self.path.resolve()
        return (*outer.with_suffix("").parts, *PureWindowsPath(self.member).parts) if self.member else outer.parts

    @property
    def name(self) -> str:
        return PureWindowsPath(self.member).name or self.path.name

    def stem(self, ending: str) -> str | None:
        """The name without this ending; None if it has another."""
        return self.name[: -len(ending)] if self.name.casefold().endswith(ending.casefold()) else None

    def objects(self) -> Iterator[dict[str, Any]]:
        return (fields for _, fields in streamed_objects(self.path, self.member))

    def rows(self) -> Iterator[Row]:
        return (Row(self, number, cells) for number, cells in keyed(self, streamed_objects(self.path, self.member)))

    def test_rows(self) -> Iterator[Row]:
        """The rows that are scored. Those of the latest file are kept, since one step after another needs them."""
        kept = _kept_test_rows(self, version_of(self.path))
        return self.streamed_test_rows() if kept is None else iter(kept)

    def streamed_test_rows(self) -> Iterator[Row]:
        for row in self.rows():
            if (split := row.split) == "test":
                yield row
            elif not split.startswith(_OTHER_SPLITS):
                raise BedsideError(
                    f'{row.place}: the split is "{split[:20]}", so the row would not be scored.\n'
                    'Write "test", or "train" for a row that is not to be scored.'
                )


@lru_cache(maxsize=1)
def _kept_test_rows(file: File, _version: Version) -> list[Row] | None:
    """A file's test rows, or None if they take too much memory to keep."""
    rows, characters = [], 0
    for row in file.streamed_test_rows():
        rows.append(row)
        characters += sum(len(cell if type(cell) is str else str(cell)) for cell in row.cells.values())
        if characters + _CHARACTERS_OF_A_ROW * len(rows) > _MOST_KEPT_CHARACTERS:
            return None
    return rows


def _zipped(path: Path) -> list[File]:
    with open_zip(path) as archive:
        return [File(path, member) for member in sorted(archive.namelist())]


def files_in(path: Path) -> list[File]:
    """The JSON files in a folder, in its zips or in a zip, without hidden ones. Loose files come first."""
    if not path.is_dir():
        require_file(path)
        if path.suffix.lower() != ".zip":
            return [File(path)]
    paths = sorted(walk(path)) if path.is_dir() else [path]
    zipped = (file for each in paths if each.suffix.lower() == ".zip" for file in _zipped(each))
    return [file for file in (*map(File, paths), *zipped) if file.stem(".json") and not is_hidden(file.name)]
