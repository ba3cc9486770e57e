"""Opening text files, whichever way they were saved."""

import codecs
import logging
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from bedside.core.errors import BedsideError, did_you_mean

_log = logging.getLogger("bedside")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK = 1 << 20


def require_file(path: Path) -> None:
    if path.is_file():
        return
    if path.is_dir():
        raise BedsideError(f"{path} is a folder, and a file is needed here. Name the file.")
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise BedsideError(f"{path}: there is no such file.{did_you_mean(path.name, neighbours) or ' Check the path.'}")


def _decodes(path: Path, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    with path.open("rb") as file:
        try:
            while chunk := file.read(_CHUNK):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeError:
            return False
    return True


@lru_cache(maxsize=64)
def _encoding_of(path: Path, _version: tuple[int, int]) -> str:
    with path.open("rb") as file:
        head = file.read(_CHUNK)
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8-sig")
    if (marked != "utf-8-sig" or b"\0" not in head[:64]) and _decodes(path, marked):
        return marked

    from charset_normalizer import from_bytes

    # Only what can be told from other encodings is guessed: a wrong guess would garble the cases.
    guess = from_bytes(head, cp_isolation=["cp1252", "utf_16_le", "utf_16_be"]).best()
    if guess is None or _holds_utf8(head) or not _decodes(path, guess.encoding):
        raise BedsideError(
            f"{path}: the text is not UTF-8 throughout, and its encoding cannot be told.\n"
            'Save the file again as UTF-8 (in Excel: "CSV UTF-8").'
        )
    _log.warning("%s is not UTF-8; it was read as %s. If accents look wrong, save it as UTF-8.", path, guess.encoding)
    return guess.encoding


def _holds_utf8(data: bytes) -> bool:
    """True for a damaged or mixed UTF-8 file, which a one-byte encoding would read as rubbish."""
    accented = sum(byte > 127 for byte in data)
    return b"\0" not in data and 4 * sum(ord(char) > 127 for char in data.decode("utf-8", "ignore")) > accented


def open_text(path: Path) -> TextIO:
    """Open for reading, with every kind of line end turned into a newline."""
    require_file(path)
    try:
        status = path.stat()
        return path.open(encoding=_encoding_of(path, (status.st_mtime_ns, status.st_size)))
    except OSError as error:
        raise BedsideError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "Text goes in straight double quotes, and a path with backslashes in single ones."
        raise BedsideError(f"{path} is not valid TOML: {error}.\n{hint}") from None
