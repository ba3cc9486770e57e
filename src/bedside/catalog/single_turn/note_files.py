"""A column whose text lies in one file for each row, as with a sheet of cases beside a folder of notes."""

import io
import re
from collections import Counter
from pathlib import Path

from bedside.catalog.single_turn.columns import NOTHING_SENT, cell_in
from bedside.catalog.single_turn.template import Template, TemplateFailedError
from bedside.core.errors import BedsideError
from bedside.files.encodings import detect_encoding, is_guess
from bedside.files.limits import NOTE_BYTES, size_text
from bedside.files.paths import Version, expand_path, require_file, unreadable, version_of
from bedside.files.tables import Row, as_id, column_key

_TEMPLATE_START = re.compile(r"\{[{%#]")
# A longer name is more likely case text from the wrong column, which an error must not quote.
_LONGEST_NAME = 200
_MOST_WORDS_QUOTED = 5


class NoteFiles:
    """The files of one entry of `files`. Their `folder` is the part of the pattern that no row changes."""

    def __init__(self, name: str, pattern: str, task_file: Path) -> None:
        self.name = name
        self._origin = str(task_file)
        self._where = f"`files.{name}` in {task_file}"
        start = _TEMPLATE_START.search(pattern)
        fixed = pattern[: start.start() if start else 0]
        if "\\" in fixed:
            raise BedsideError(f"{self._where} has a backslash. Write the path with / between its folders.")
        folder = fixed[: fixed.rfind("/") + 1]
        self.folder = task_file.parent / expand_path(folder)
        self._template = Template(pattern.removeprefix(folder), self._where, ())
        if not self._template.reads_the_case:
            raise BedsideError(
                f"{self._where} uses no column, so every case would get the same file.\n"
                'Write a column in double braces, as in "notes/{{ accession }}.txt".'
            )
        if not self.folder.is_dir():
            raise BedsideError(f"{self._where}: there is no folder {self.folder}. Paths are relative to the task file.")
        self._real_folder = self.folder.resolve()
        self.columns = [*self._template.columns, *self._template.columns_in_row]
        # Telling an encoding other than UTF-8 is slow, and a run reads its files several times.
        self._encodings: dict[Version, str] = {}

    @property
    def guessed_encodings(self) -> Counter[str]:
        """The number of files read so far in each encoding that had to be guessed."""
        return Counter(self._encodings.values())

    def _name_in(self, row: Row) -> str:
        # As ids, so that 1001.0 from a spreadsheet finds 1001.txt.
        cells = {key: as_id(cell) for key, cell in row.cells.items()} if self._template.uses_whole_row else {}
        for column in self._template.columns:
            cell_in(row, column, f"files.{self.name}", self._origin)
            cells[column_key(column)] = row.id(column)
        for column in self.columns:
            if cells.get(column_key(column)) == "":
                raise self._refusal(row, f'"{column}" is blank, so the row names no file.')
        try:
            name = self._template.render(cells)
        except TemplateFailedError as error:
            raise self._refusal(row, f"the name of its file cannot be filled in ({error}).") from None
        if len(name) > _LONGEST_NAME or not name.isprintable():
            raise self._refusal(row, "the name of its file is too long, or has a line end or a control character.")
        return name

    def _is_inside(self, path: Path) -> bool:
        try:
            return path.resolve().is_relative_to(self._real_folder)
        except (OSError, RuntimeError):  # Links that lead to one another.
            return False

    def has_file(self, row: Row) -> bool:
        try:
            path = self.folder / self._name_in(row)
            return self._is_inside(path) and path.is_file()
        except (BedsideError, OSError):
            return False

    def _path(self, row: Row) -> Path:
        name = self._name_in(row)
        path = self.folder / name
        if not self._is_inside(path):
            raise self._refusal(row, f"the path of its file, or a link on that path, leads out of {self.folder}.")
        try:
            require_file(path)
        except BedsideError as error:
            quotable = len(name.split()) <= _MOST_WORDS_QUOTED
            raise self._refusal(row, str(error) if quotable else f"its file is not in {self.folder}.") from None
        return path

    def text(self, row: Row) -> str:
        """The text of the row's file, which must lie within the folder."""
        path = self._path(row)
        try:
            return self._read(path)
        except OSError as error:
            raise BedsideError(f"{row.place}: {unreadable(path, error)} {NOTHING_SENT}") from None
        except BedsideError as error:
            raise BedsideError(f"{row.place}: {error} {NOTHING_SENT}") from None

    def _read(self, path: Path) -> str:
        version = version_of(path)
        if version[2] > NOTE_BYTES:
            raise BedsideError(f"{path} is larger than the limit of {size_text(NOTE_BYTES)} for a note.\nCheck it.")
        content = path.read_bytes()
        encoding = self._encodings.get(version) or detect_encoding(str(path), lambda: io.BytesIO(content))
        if is_guess(encoding):
            self._encodings[version] = encoding
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()

    def _refusal(self, row: Row, problem: str) -> BedsideError:
        return BedsideError(f"{row.place}: {problem}\nCorrect the row, or {self._where}. {NOTHING_SENT}")
