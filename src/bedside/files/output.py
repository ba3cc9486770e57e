"""Writing files whole, and for their owner alone where they hold restricted text."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bedside.core.errors import BedsideError
from bedside.files.permissions import keep_to_owner

# Bedside's scratch files. The earliest releases hid them.
_SCRATCH = re.compile(r".+\.[0-9a-f]{8}\.bedside-partial|\..+\.[0-9a-f]{8}\.partial", re.S)
_WAITS_FOR_READERS = 50 if os.name == "nt" else 0


def file_mode(private: bool) -> int:
    return 0o600 if private else 0o666


def make_folder(path: Path, *, private: bool) -> None:
    """Make a folder and its parents. A private one is for its owner alone, even if it was there before."""
    path.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    if private:
        keep_to_owner(path)


def keep_out_of_git(folder: Path) -> None:
    """Give the folder a .gitignore that ignores all of it."""
    ignore = folder / ".gitignore"
    if not (ignore.exists() and ignore.stat().st_size):
        ignore.touch(file_mode(private=True))
        ignore.write_text("# Made from restricted case text: never commit this folder.\n*\n")


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turns a full disk or a lack of permission into a message about the command's --out."""
    try:
        yield
    except OSError as error:
        remedy = (
            "Give another --out." if isinstance(error, PermissionError) else "Free some space, or give another --out."
        )
        raise BedsideError(f"{out} cannot be written: {error.strerror}. {remedy}") from None


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Hold a scratch file's lock, and delete both afterwards. Raises TimeoutError if its writer is still at work."""
    from filelock import FileLock

    lock = scratch.with_name(f".{scratch.name}.lock")
    with ExitStack() as afterwards, FileLock(lock, blocking=False, mode=file_mode(private=True)):
        # Windows cannot delete a lock that is held.
        afterwards.callback(lock.unlink, missing_ok=True)
        try:
            yield
        finally:
            scratch.unlink(missing_ok=True)


def _remove_abandoned_scratch(folder: Path) -> None:
    """Delete the scratch files of killed commands. The system has dropped their locks."""
    for scratch in folder.glob("*partial"):
        if _SCRATCH.fullmatch(scratch.name):
            with suppress(OSError), _claimed(scratch):  # It is in use, or another user's.
                pass


@contextmanager
def scratch_beside(path: Path, *, private: bool) -> Iterator[Path]:
    """An empty file in the same folder, which is gone afterwards.

    It may come to hold case text, and a kill would leave it. So it is not hidden, and the next one there removes it.
    """
    _remove_abandoned_scratch(path.parent)
    scratch = path.with_name(f"{path.name.lstrip('.')[:50]}.{secrets.token_hex(4)}.bedside-partial")
    with _claimed(scratch):
        os.close(os.open(scratch, os.O_CREAT | os.O_EXCL | os.O_WRONLY, file_mode(private)))
        if private:
            keep_to_owner(scratch)
        yield scratch


@contextmanager
def replacing(path: Path, *, private: bool) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    with scratch_beside(path, private=private) as scratch:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        _replace(scratch, path)


def _replace(scratch: Path, path: Path) -> None:
    """Windows refuses to replace a file that is open, as it is for a moment while the viewer reads it."""
    for _ in range(_WAITS_FOR_READERS):
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(0.1)
    scratch.replace(path)


@contextmanager
def whole_file(path: Path, *, private: bool) -> Iterator[Path]:
    """As `replacing`, for a file that the user names. Its folder is made, and a pipe or a device is written to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        yield path
    else:
        with replacing(path, private=private) as scratch:
            yield scratch
