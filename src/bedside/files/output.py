"""Writing files whole, and for their owner alone where they hold restricted text."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def file_mode(private: bool) -> int:
    return 0o600 if private else 0o666


def make_folder(path: Path, *, private: bool) -> None:
    path.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    if private and path.stat().st_mode & 0o077:
        path.chmod(0o700)


@contextmanager
def scratch_beside(path: Path, *, private: bool) -> Iterator[Path]:
    """An empty file in the same folder, which is gone afterwards."""
    scratch = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    os.close(os.open(scratch, os.O_CREAT | os.O_EXCL | os.O_WRONLY, file_mode(private)))
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, *, private: bool) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    with scratch_beside(path, private=private) as scratch:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
