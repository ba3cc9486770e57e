"""Finding files, and saying why one cannot be found."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from bedside.core.errors import BedsideError, did_you_mean

_log = logging.getLogger("bedside")

PathLike = str | os.PathLike[str]
Version = tuple[str, int, int]


def expand_path(path: PathLike) -> Path:
    """A path with ~ as the home folder. Path.expanduser would raise for a name such as Excel's ~$notes.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def base_name(path: str) -> str:
    """The last part of a path, with either kind of slash."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def cache_folder(name: str) -> Path:
    """A sub-folder of BEDSIDE_CACHE, or of the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("BEDSIDE_CACHE") or user_cache_path("bedside")) / name


def unreadable(path: Path, error: OSError) -> BedsideError:
    return BedsideError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.")


def require_file(path: Path) -> None:
    """Refuse a path that is not a regular file, and say why."""
    try:
        if path.is_file():
            return
        if path.is_dir():
            raise BedsideError(f"{path} is a folder, and a file is needed here. Name the file.")
        if path.exists():
            raise BedsideError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
        raise BedsideError(f"{path}: there is no such file.{_why_missing(path)}")
    except OSError as error:
        raise unreadable(path, error) from None


def _why_missing(path: Path) -> str:
    if set(str(path)) & set("\b\f\n\r\t") or (os.sep == "/" and "\\" in str(path)):
        return " Write the path with / between its folders, and not with a backslash."
    if path.is_symlink():
        return " It is a link to a file that is gone."
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    if unicodedata.normalize("NFC", path.name) in (unicodedata.normalize("NFC", name) for name in neighbours):
        return " One has that name with its accents stored in another way. Copy its name, or rename it."
    return did_you_mean(path.name, neighbours) or " Check the path."


def version_of(path: Path) -> Version:
    """A key that changes when the file does, for caching what was learnt about it."""
    status = path.stat()
    return str(path.absolute()), status.st_mtime_ns, status.st_size


def warn_about(path: Path, message: str) -> None:
    """Warn about a file once, although a run reads its files several times."""
    _warn(version_of(path), message)


@lru_cache(maxsize=1024)
def _warn(_version: Version, message: str) -> None:
    _log.warning("%s", message)


def is_hidden(name: str) -> bool:
    """Whether a name is of a hidden file, or of what macOS puts beside a copied file and Office beside an open one."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def entries_in(folder: Path, ending: str = "") -> list[Path]:
    """A folder's entries in order, without hidden ones. The letter case of the ending does not matter."""
    try:
        return sorted(p for p in folder.iterdir() if not is_hidden(p.name) and p.name.lower().endswith(ending))
    except OSError as error:
        raise unreadable(folder, error) from None


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files at any depth. It follows links, of which a download cache is made."""
    if folder.resolve() in above:  # A link has led back to a folder above.
        return
    for entry in entries_in(folder):
        if entry.is_dir():
            yield from walk(entry, above | {folder.resolve()})
        else:
            yield entry
