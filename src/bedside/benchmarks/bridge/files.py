"""BRIDGE's files, loose or in zips, and their rows."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.json_stream import stream_objects
from bedside.files.tables import as_id, as_text, column_key
from bedside.files.text import open_text, require_file

DATA_ENDING, EXAMPLES_ENDING, RESULT_ENDING = ".SFT.json", ".example.json", ".result.json"

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError)


@dataclass(frozen=True, slots=True)
class Row:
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
        """Later versions of BRIDGE save the whole conversation here."""
        value = self.cells.get("input")
        if isinstance(value, list) and value and all(isinstance(turn, dict) for turn in value):
            return next((as_text(turn.get("content")) for turn in reversed(value) if turn.get("role") == "user"), "")
        return as_text(value)


@dataclass(frozen=True, order=True)
class File:
    """A file, or with `member` one inside a zip."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def parts(self) -> tuple[str, ...]:
        outer = self.path.resolve()
        return (*outer.with_suffix("").parts, *PurePosixPath(self.member).parts) if self.member else outer.parts

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name

    def stem(self, ending: str) -> str | None:
        """The name without this ending; None if it has another."""
        return self.name[: -len(ending)] if self.name.casefold().endswith(ending.casefold()) else None

    def objects(self) -> Iterator[dict[str, Any]]:
        if not self.member:
            with open_text(self.path) as file:
                yield from stream_objects(file, str(self))
            return
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as raw:
                yield from stream_objects(io.TextIOWrapper(raw, "utf-8-sig"), str(self))
        except UnicodeError:
            raise BedsideError(f"{self} is not UTF-8. Unpack the zip, and give its folder.") from None
        except _ZIP_FAULTS as error:
            raise _bad_zip(self.path, error) from None

    def rows(self) -> Iterator[Row]:
        for number, cells in enumerate(self.objects(), 1):
            yield Row(self, number, {column_key(name): value for name, value in cells.items()})

    def test_rows(self) -> Iterator[Row]:
        return (row for row in self.rows() if row.split == "test")


def _bad_zip(path: Path, error: Exception) -> BedsideError:
    return BedsideError(f"{path} cannot be read as a zip ({error}). Download it again, or unpack it.")


def _zipped(path: Path) -> Iterator[File]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield from (File(path, member) for member in sorted(archive.namelist()))
    except _ZIP_FAULTS as error:
        raise _bad_zip(path, error) from None


def files_in(path: Path) -> list[File]:
    """The JSON files in a folder, in its zips or in a zip, without hidden ones. Loose files come first."""
    if not path.is_dir():
        require_file(path)
        if path.suffix.lower() != ".zip":
            return [File(path)]
    paths = sorted(_walk(path)) if path.is_dir() else [path]
    zipped = (file for each in paths if each.suffix.lower() == ".zip" for file in _zipped(each))
    return [file for file in (*map(File, paths), *zipped) if file.stem(".json") and not file.name.startswith(".")]


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, of which a download cache is made."""
    try:
        entries = [] if folder.resolve() in above else list(folder.iterdir())
    except OSError as error:
        raise BedsideError(f"{folder} cannot be read: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if not entry.name.startswith("."):
            yield from _walk(entry, above | {folder.resolve()}) if entry.is_dir() else [entry]
