"""ratings.jsonl: a line for each change that a rater made. Lines are only ever added, and a later one counts."""

import json
import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.review.folder import RATINGS
from bedside.review.form import Form, Value
from bedside.store.manifest import now

_LONGEST_NAME = 60
_LOCK_SECONDS = 30


def rater_name(given: object) -> str:
    name = " ".join(unicodedata.normalize("NFC", given).split()) if isinstance(given, str) else ""
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise BedsideError(f"A rater's name is 1 to {_LONGEST_NAME} printable characters. Use one such as rater-1.")
    return name


@dataclass(frozen=True)
class Change:
    """What a rater changed of one item. None takes a rating or the comment back."""

    rater: str
    item: str
    marks: Mapping[str, Value | None]


@dataclass
class Ratings:
    """The ratings by rater and item. Names that differ only in their capitals are one rater's."""

    by_rater: dict[str, dict[str, dict[str, Value]]] = field(default_factory=dict)
    damaged_lines: list[int] = field(default_factory=list)

    def _known_as(self, rater: str) -> str:
        return next((name for name in self.by_rater if name.casefold() == rater.casefold()), rater)

    def of(self, rater: str) -> Mapping[str, Mapping[str, Value]]:
        return self.by_rater.get(self._known_as(rater), {})

    def apply(self, change: Change) -> None:
        items = self.by_rater.setdefault(self._known_as(change.rater), {})
        marks = {**items.get(change.item, {}), **change.marks}
        items[change.item] = {name: value for name, value in marks.items() if value is not None}

    def numbers(self, item: str, criterion: str) -> list[int]:
        values = (items.get(item, {}).get(criterion) for items in self.by_rater.values())
        return [value for value in values if isinstance(value, int)]


def stored_changes(folder: Path) -> Iterator[tuple[int, Change | None]]:
    """Each line's number and its change; None for one that is damaged."""
    try:
        lines = (folder / RATINGS).read_bytes().split(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise BedsideError(f"{folder / RATINGS} cannot be read: {error.strerror}. Restore it from a copy.") from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                stored = json.loads(line)
                yield number, Change(rater_name(stored["rater"]), str(stored["item"]), dict(stored["marks"]))
        except (ValueError, LookupError, TypeError, RecursionError, BedsideError):
            yield number, None


def read_ratings(folder: Path, form: Form) -> Ratings:
    ratings = Ratings()
    for number, change in stored_changes(folder):
        if (
            change
            and (item := form.by_code.get(change.item))
            and all(value is None or form.accepts(item, name, value) for name, value in change.marks.items())
        ):
            ratings.apply(change)
        else:
            ratings.damaged_lines.append(number)
    return ratings


@contextmanager
def _appending(folder: Path) -> Iterator[int]:
    """The file of ratings, open to be added to.

    Under a lock, since appends from two machines can overwrite one another on a network file system.
    """
    from filelock import FileLock

    if not folder.is_dir():  # The lock would make it again, and the rating would lie apart from its review.
        raise FileNotFoundError(0, "its folder is gone")
    with FileLock(folder / ".lock", timeout=_LOCK_SECONDS, mode=0o600):
        file = os.open(folder / RATINGS, os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o600)
        try:
            yield file
        finally:
            os.close(file)


def add_ratings(folder: Path, changes: Sequence[Change]) -> None:
    """Store the changes. All of them are on the disk when this returns, and none if it raises."""
    data = b"".join(to_json({**vars(change), "time": now()}) + b"\n" for change in changes)
    try:
        with _appending(folder) as file:
            if size := os.fstat(file).st_size:
                os.lseek(file, size - 1, os.SEEK_SET)
                # Half a line, left by a crash, would spoil the next one.
                data = data if os.read(file, 1) == b"\n" else b"\n" + data
            try:
                while data:
                    data = data[os.write(file, data) :]
                os.fsync(file)
            except OSError:
                os.ftruncate(file, size)
                raise
    except OSError as error:
        reason = error.strerror or "another process holds its lock"
        raise BedsideError(f"{folder / RATINGS} cannot be written: {reason}. Mend that, and try again.") from None
