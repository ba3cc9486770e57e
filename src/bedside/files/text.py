"""Opening text files, whichever way they were saved."""

import codecs
import logging
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import regex

from bedside.core.errors import BedsideError, did_you_mean

_log = logging.getLogger("bedside")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK = 1 << 20
_LOOK_ALIKES = ["cp1250", "mac_roman"]
# How much messier than a look-alike charset-normalizer may find good Western text, on its scale of 0 to 1.
_MESS_MARGIN = 0.15
# It often scores the look-alikes the same. These spellings occur only when one of them is read as Windows-1252.
_NOT_WESTERN = regex.compile(
    r"[ŠšŽžŸÐðÝýÞþ‡ˆ˜ƒ¤¦¨¯¸]"
    r"|(?<=\p{L})[¹³£¥¼¾¢§¶©¬†‰‚„‹›](?=\p{L})|(?<=\p{L}{3})(?<!mm|cm)[¹³¾](?!\w)|(?<!\w)[³¹£¥¼¾ºª](?=\p{Ll}{2}|i\b)"
    r"|(?<=\p{Ll})[ºª](?=\p{Ll})|(?<=[\p{L}\d])[¡¿]|¡(?=[CF]\b)"
    r"|(?<=\p{Ll})[À-ÖØ-Þ]|(?<=\d)[ÊÑÒÓÕ]|(?<!\S)[ÑÕ](?!\S)"
    r"|õ(?!e)|[ìù](?=\p{L})|œ(?![udsitlnb])|(?<=[aeoáéí])è|è(?=[aiouáí])|(?<=[áíú]\p{L}{0,9})[øæ]|[øæ](?=[áíúai])"
)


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

    guess = _guess(path, head)
    if guess is None:
        raise BedsideError(
            f"{path}: the text is not UTF-8 throughout, and its encoding cannot be told.\n"
            'Save the file again as UTF-8 (in Excel: "CSV UTF-8").'
        )
    _log.warning("%s is not UTF-8; it was read as %s. If accents look wrong, save it as UTF-8.", path, guess)
    return guess


def _guess(path: Path, head: bytes) -> str | None:
    """Only what can be told from other encodings is guessed: a wrong guess would garble the cases."""
    from charset_normalizer import from_bytes

    if b"\0" in head:
        wide = from_bytes(head, cp_isolation=["utf_16_le", "utf_16_be"]).best()
        return wide.encoding if wide and _decodes(path, wide.encoding) else None
    # Plain ASCII says nothing about the encoding, and may fill the whole head.
    accented = bytearray()
    with path.open("rb") as file:
        for line in file:
            accented += b"" if line.isascii() else line
            if len(accented) > _CHUNK:
                break
    sample = bytes(accented)
    if _holds_utf8(sample) or not _decodes(path, "cp1252") or _NOT_WESTERN.search(sample.decode("cp1252")):
        return None
    readings = from_bytes(sample, cp_isolation=["cp1252", *_LOOK_ALIKES])
    tolerated = min((reading.chaos for reading in readings), default=0) + _MESS_MARGIN
    fits = any("cp1252" in reading.could_be_from_charset and reading.chaos <= tolerated for reading in readings)
    return "cp1252" if fits else None


def _holds_utf8(data: bytes) -> bool:
    """True for a damaged or mixed UTF-8 file, which a one-byte encoding would read as rubbish."""
    accented = sum(byte > 127 for byte in data)
    return 4 * sum(ord(char) > 127 for char in data.decode("utf-8", "ignore")) > accented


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
