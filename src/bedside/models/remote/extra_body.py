"""The user's own request fields: adding them to a body, and keeping keys among them out of files."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from bedside.core.encoding import text_digest

_CREDENTIAL = re.compile(
    r"((api|access|subscription)[_-]?key|(api|access|auth|bearer|session|hf)[_-]?token"
    r"|secret|password|authorization|credentials?|connection[_-]?string)$",
    re.I,
)
_DOUBTFUL_NAME = re.compile("key|token|auth|secret|pass", re.I)
_LIKE_A_KEY = re.compile(r"[\w+/=.~-]{16}", re.ASCII)


def overlaid(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for key, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = overlaid(body[key], value) if both_tables else value
    return merged


def _with_texts(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    if isinstance(value, Mapping):
        return {key: _with_texts(item, change, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(item, change, name) for item in value]
    return change(name, value) if isinstance(value, str) else value


def _may_be_key(name: str, text: str) -> bool:
    return bool(_DOUBTFUL_NAME.search(name) or _LIKE_A_KEY.search(text))


def without_keys(extra: Mapping[str, Any]) -> Any:
    """A credential may change within a run. What only looks like one may decide the replies, so its hash stays."""

    def stored(name: str, text: str) -> str:
        if _CREDENTIAL.search(name):
            return "[secret]"
        return f"text {text_digest(text)}" if _may_be_key(name, text) else text

    return _with_texts(extra, stored)


def keys_in(extra: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The credentials, and the texts that may be such."""
    certain: list[str] = []
    possible: list[str] = []

    def collect(name: str, text: str) -> str:
        if _CREDENTIAL.search(name):
            certain.extend([text, text.removeprefix("Bearer ")])
        elif _may_be_key(name, text):
            possible.append(text)
        return text

    _with_texts(extra, collect)
    return certain, possible
