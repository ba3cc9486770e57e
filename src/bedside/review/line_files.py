"""The files of a review to which lines of JSON are only ever added: its ratings and its raters."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.store.manifest import now

_LOCK_SECONDS = 30


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number. A file that is not there yet has none."""
    try:
        lines = path.read_bytes().split(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        lines = []
    except OSError as error:
        raise BedsideError(f"{path} cannot be read: {error.strerror}. Restore it from a copy.") from None
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


@contextmanager
def _appending(path: Path) -> Iterator[int]:
    """The file, open to be added to.

    Under a lock, since appends from two machines can overwrite one another on a network file system.
    """
    from filelock import FileLock

    if not path.parent.is_dir():  # The lock would make it again, and the line would lie apart from its review.
        raise FileNotFoundError(0, "its folder is gone")
    with FileLock(path.parent / ".lock", timeout=_LOCK_SECONDS, mode=0o600):
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o600)
        try:
            yield file
        finally:
            os.close(file)


def add_lines(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """Add each record with the time. All of them are on the disk when this returns, and none if it raises."""
    data = b"".join(to_json({**record, "time": now()}) + b"\n" for record in records)
    try:
        with _appending(path) as file:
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
        raise BedsideError(f"{path} cannot be written: {reason}. Mend that, and try again.") from None
