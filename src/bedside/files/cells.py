"""A column's name and a cell's value, however they were typed or stored."""

import datetime
import json
import math
import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from bedside.core.errors import BedsideError

# Zero-width characters, a byte-order mark inside a file, and the padding and end mark of old exports.
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff\0\x1a"
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE
# The second is a byte-order mark that was opened as Windows-1252, and saved again.
_NOT_IN_NAMES = re.compile(f"[{_INVISIBLE}]|ï»¿")
# Not 2,000 or 2.000, which may be two thousand.
_WHOLE_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2}[.,]000$)-?\d++(?=[.,]0++$)")
_POWER_OF_TEN = re.compile(r"([1-9])(?:[.,]([0-9]++))?[eE]\+([0-9]{1,3})")
_DIGITS_OF_A_FLOAT = 15
# As a Chinese or Japanese keyboard types them.
_FULL_WIDTH = {ord(char) + 0xFEE0: char for char in string.digits + string.ascii_letters}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The name by which a column is found: "Chief Complaint " and "chief_complaint" are the same."""
    return re.sub(r"[\s_\-]+", "_", unicodedata.normalize("NFKC", _NOT_IN_NAMES.sub("", name)).strip()).casefold()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip(_SPACES))


def as_text(value: Any) -> str:
    """A cell as the person who typed it saw it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() if value != value:
            return ""
        case float() | Decimal() if abs(float(value)) < 1e16 and value == int(value):
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
        case bytes():  # Some programs store all text so in Parquet.
            return value.decode("utf-8", "backslashreplace")
    return str(value)


def is_set(flag: Any) -> bool:
    """Whether a column such as `error` holds something. Programs write "nothing" in many ways."""
    return bool(flag) and as_text(flag).strip().casefold() not in ("", "0", "false", "na", "nan", "none", "null")


def as_id(value: Any) -> str:
    """An id as text, without the ".0" or the "E+03" that a spreadsheet gives a whole number."""
    text = as_text(value).strip(_SPACES)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_FULL_WIDTH)
    if text.isalnum():
        return text
    if power := _POWER_OF_TEN.fullmatch(text):
        digits, length = power[1] + (power[2] or ""), int(power[3]) + 1
        if length <= min(len(digits), _DIGITS_OF_A_FLOAT) and not digits[length:].strip("0"):
            return digits[:length]
    return whole[0] if (whole := _WHOLE_NUMBER.match(text)) else text


class Spellings:
    """One spelling for values that differ only in letter case or spaces: a known one, or else the first seen."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._by_key: dict[str, str] = {}
        for text in known:
            self.of(text)

    def of(self, cell: Any) -> str:
        text = as_id(cell)
        return self._by_key.setdefault(" ".join(text.casefold().split()), text)


def lost_digits(case_id: str) -> bool:
    """Whether an id from `as_id` is a long number that a spreadsheet rounded, as in 1.23457E+15."""
    return "+" in case_id and bool(_POWER_OF_TEN.fullmatch(case_id))


# How people and programs say that a number is missing.
_MISSING = frozenset({"", "-", "na", "n/a", "nan", "none", "null"})
_PLAIN = re.compile(r"[-+]?+(?:\d++[.,]?+\d*+|[.,]\d++)(?:e[-+]?\d++)?")
_GROUPED = re.compile(r"[-+]?+[1-9]\d{0,2}(?P<mark>[., '’])\d{3}(?:(?P=mark)\d{3})*+(?:(?!(?P=mark))[.,]\d++)?")
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d++,\d++")


def _plain(cell: Any) -> str:
    if not (text := as_text(cell)).isascii():
        # NFKC would also turn 10³ into 103.
        text = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
    return text.replace("−", "-").strip().casefold()


def is_missing(cell: Any) -> bool:
    """Whether a cell says that a number is missing, as a blank or NA does."""
    return _plain(cell) in _MISSING


def shows_decimal_commas(cells: Iterable[Any]) -> bool:
    """Whether a column has a number whose comma can only be a decimal one."""
    return any(_DECIMAL_COMMA.fullmatch(text) and not _TWO_READINGS.fullmatch(text) for text in map(_plain, cells))


def number_in(cell: Any, subject: str, has_decimal_commas: Callable[[], bool] = bool) -> float | None:
    """The number in a cell, or None if it holds no finite one.

    A number with two readings is refused, in a message that begins with `subject`. So 1,250 is read only beside other
    decimal commas, and 1.250 only where there are none.
    """
    text = _plain(cell)
    if isinstance(cell, str) and (either := _TWO_READINGS.fullmatch(text)):
        if (either[1] == ",") != has_decimal_commas():
            raise BedsideError(
                f"{subject} may have a decimal {'comma' if either[1] == ',' else 'point'} or a thousands mark.\n"
                "Write the numbers with a decimal point, and without thousands marks."
            )
    elif isinstance(cell, str) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped["mark"], "")
    number = float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else math.nan
    return number if math.isfinite(number) else None


# What a formula leaves when it fails, in Excel's English, German, French and Spanish.
ERROR_VALUES = frozenset(
    {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#N/A", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
    | {"#WERT!", "#BEZUG!", "#NV", "#ZAHL!", "#NOM?", "#VALEUR!", "#NOMBRE!"}
    | {"#¿NOMBRE?", "#¡VALOR!", "#¡REF!", "#¡DIV/0!", "#N/D", "#¡NUM!"}
)

_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?")
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula or an error."""
    bare = text.lstrip("'")
    risky = bare.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(bare)
    return f"'{text}" if risky or (bare.startswith("#") and bare in ERROR_VALUES) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def unwrap_text_formula(cell: str) -> str:
    """The text in a cell such as ="0389", which hospital systems export so that a spreadsheet keeps the zero."""
    return kept[1] if (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell


_CONTINUATION = re.compile(r"(.+)_\(continued_\d+\)")


def continuation_name(column: str, number: int) -> str:
    """The heading of a workbook's column in which a text goes on that is too long for one cell."""
    return f"{column} (continued {number})"


def continued_columns(keys: Iterable[str]) -> dict[str, str]:
    """By the `column_key` of each such column, that of the column whose text it continues."""
    return {key: found[1] for key in keys if (found := _CONTINUATION.fullmatch(key))}
