"""Finding the encoding of a text file, or that the file is not text at all."""

import io
import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO

from bedside.core.errors import BedsideError
from bedside.files.limits import MEBI

_log = logging.getLogger("bedside")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_SAVE_AS_TEXT = "Open it, and save it as plain text: a table as CSV, or as XLSX with that ending."
_NOT_TEXT = {
    b"PK\x03\x04": ("a zip, a workbook or a Word file", _SAVE_AS_TEXT),
    b"\xd0\xcf\x11\xe0": ("an old Office file, or one with a password", _SAVE_AS_TEXT),
    b"{\\rtf": ("rich text", "Save it as plain text (in TextEdit: Format, Make Plain Text)."),
    b"%PDF-": ("a PDF", "Export the data from where it came from, as CSV."),
    b"version https://git-lfs": ("a Git LFS pointer", "Run `git lfs pull` in its folder to get the data."),
}

_WITH_MARK = ("utf-16", "utf-32")
# What Windows and Excel save text as. chardet's other candidates, such as EBCDIC, only add wrong guesses.
_CANDIDATES = (
    *("ascii", "utf-8-sig", *_WITH_MARK, "utf-16-le", "utf-16-be", "mac-roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "gb18030", "cp932", "cp949", "big5hkscs"),
)
# Latin letters in UTF-16 or UTF-32 would pass for UTF-8, with a NUL after each.
_WIDE_LETTERS = re.compile(rb"(?:[^\0]\0{1,3}){2}")


def encoding_of(name: str, opened: Opener) -> str:
    """The codec that reads a file, with a warning if it is a guess."""
    encoding = detect_encoding(name, opened)
    if is_guess(encoding):
        _log.warning("%s is not UTF-8; it was read as %s. If letters look wrong, save it as UTF-8.", name, encoding)
    return encoding


def is_guess(encoding: str) -> bool:
    """Whether a detected encoding could be the wrong one, as neither UTF-8 nor one with a byte-order mark can."""
    return encoding not in ("utf-8-sig", *_WITH_MARK)


def detect_encoding(name: str, opened: Opener) -> str:
    """The codec that reads a file: UTF-8 if the file is valid UTF-8, and otherwise the one that chardet names."""
    with opened() as file:
        head = file.read(MEBI)
    for mark, (kind, remedy) in _NOT_TEXT.items():
        if head.startswith(mark):
            raise BedsideError(f"{name} is {kind}, whatever its name says.\n{remedy}")
    if not _WIDE_LETTERS.search(head[:64]) and _decodes(opened, "utf-8"):
        return "utf-8-sig"

    import chardet

    encoding = chardet.detect(head, include_encodings=_CANDIDATES, prefer_superset=True, compat_names=False)["encoding"]
    if encoding is None or not _decodes(opened, encoding):
        raise BedsideError(
            f"{name}: the text is not UTF-8 throughout, and its encoding cannot be told.\n"
            'Save the file again as UTF-8 (in Excel: "CSV UTF-8").'
        )
    return encoding


def _decodes(opened: Opener, encoding: str) -> bool:
    """Whether the whole file can be decoded, so that no run stops halfway through it."""
    try:
        with opened() as file, io.TextIOWrapper(file, encoding) as text:
            while text.read(MEBI):
                pass
    except UnicodeError:
        return False
    return True
