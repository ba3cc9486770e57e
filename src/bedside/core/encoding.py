"""JSON as Bedside stores and hashes it."""

import dataclasses
import datetime
import hashlib
import json
import re
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePath
from typing import Any

import orjson
import pydantic_core

# What a terminal would obey, or could not encode.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath | datetime.date | datetime.time):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__} cannot be stored as JSON")


_STORED = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
_CANONICAL = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain, sort_keys=True)
_REFUSE_UNUSUAL = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_SUBCLASS
_SIMPLE = frozenset({str, int, bool, type(None)})


def _is_ordinary(value: Any) -> bool:
    """Whether orjson, which is ten times as fast, spells it as the standard library does, if it takes it at all."""
    kind = type(value)
    if kind is dict or kind is list or kind is tuple:
        for item in value.values() if kind is dict else value:
            if type(item) not in _SIMPLE and not _is_ordinary(item):
                return False
        return True
    # They differ on exponents, infinity and NaN.
    return kind in _SIMPLE or (kind is float and (value == 0 or 1e-4 <= abs(value) < 1e15))


def to_json(value: Any) -> bytes:
    """What the standard library writes, but for the spelling of exponents. So hash with `digest`, and not this."""
    try:
        # orjson refuses what is unusual, except that it writes NaN and infinity as null.
        if b"null" not in (written := orjson.dumps(value, option=_REFUSE_UNUSUAL)) or _is_ordinary(value):
            return written
    except TypeError:
        pass
    # Half a surrogate pair has no UTF-8 form; "backslashreplace" writes it as the JSON escape.
    return _STORED.encode(value).encode("utf-8", "backslashreplace")


def from_json(text: bytes | str) -> Any:
    """What `json.loads` gives or raises, sooner. orjson is no use here: it rounds long whole numbers."""
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except (ValueError, TypeError):
        return json.loads(text)


def as_stored(value: Any) -> Any:
    """The value as it will be when it is read back."""
    return from_json(to_json(value))


def text_digest(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:length]


def _canonical(value: Any) -> bytes:
    try:
        written = orjson.dumps(value, option=_REFUSE_UNUSUAL | orjson.OPT_SORT_KEYS)
        if _is_ordinary(value):
            return written
    except TypeError:
        pass
    return _CANONICAL.encode(value).encode("utf-8", "surrogatepass")


def digest(value: Any, length: int = 16) -> str:
    """A hash that stored runs rely on: changing it would orphan their replies."""
    return hashlib.sha256(_canonical(value)).hexdigest()[:length]


def list_digest(items: Iterable[Any]) -> str:
    """The `digest` of their list, which need not fit in memory."""
    hashed = hashlib.sha256(b"[")
    for number, item in enumerate(items):
        if number:
            hashed.update(b",")
        hashed.update(_canonical(item))
    hashed.update(b"]")
    return hashed.hexdigest()[:16]


class ListDigest:
    """The unfinished `digest` of a list whose first item is a list too, which can still grow."""

    def __init__(self) -> None:
        self._hashed, self._separator = hashlib.sha256(b"[["), b""

    def extended(self, items: Iterable[Any]) -> "ListDigest":
        """A copy whose inner list has these items too."""
        longer = ListDigest()
        longer._hashed, longer._separator = self._hashed.copy(), self._separator
        for item in items:
            longer._hashed.update(longer._separator + _canonical(item))
            longer._separator = b","
        return longer

    def as_first_of(self, others: Iterable[Any], length: int) -> str:
        """The digest of the outer list, in which these follow the inner one."""
        hashed = self._hashed.copy()
        hashed.update(b"]" + b"".join(b"," + _canonical(other) for other in others) + b"]")
        return hashed.hexdigest()[:length]


def well_formed(text: str) -> str:
    """The text with halves of surrogate pairs, which no file format takes, replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
