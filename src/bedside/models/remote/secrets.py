"""Which of a model's settings are secret, and hiding them in what is stored or comes from a server."""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from yarl import URL

from bedside.core.encoding import text_digest
from bedside.models.settings import ModelSettings

_CREDENTIAL = re.compile(
    r"((api|access|subscription)[_-]?key|(api|access|auth|bearer|session|hf)[_-]?token"
    r"|secret|password|authorization|credentials?|connection[_-]?string)$",
    re.I,
)
_DOUBTFUL_NAME = re.compile("key|token|auth|secret|pass", re.I)
_LIKE_A_KEY = re.compile(r"[\w+/=.~-]{16}", re.ASCII)
_HIDDEN = "[secret]"
# A shorter "secret", such as the key "x" for a local server, may well be part of an answer.
_SHORTEST_IN_ANSWERS = 12
_SHORTEST_IN_ERRORS = 4
HEADER_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _with_texts(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    if isinstance(value, Mapping):
        return {key: _with_texts(item, change, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(item, change, name) for item in value]
    return change(name, value) if isinstance(value, str) else value


def _may_be_key(name: str, text: str) -> bool:
    return bool(_DOUBTFUL_NAME.search(name) or _LIKE_A_KEY.search(text))


def without_keys(extra: Mapping[str, Any]) -> Any:
    """`extra_body` as it may be stored.

    A credential is hidden, and may change within a run. What only looks like one may decide the replies, so its hash
    stays.
    """

    def stored(name: str, text: str) -> str:
        if _CREDENTIAL.search(name):
            return _HIDDEN
        return f"text {text_digest(text)}" if _may_be_key(name, text) else text

    return _with_texts(extra, stored)


def _keys_in(extra: Mapping[str, Any]) -> tuple[list[str], list[str]]:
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


def _secrets_in(url: URL | None) -> Iterable[str]:
    if url is None:
        return ()
    credentials = b64encode(f"{url.user}:{url.password or ''}".encode()).decode() if url.user else ""
    # As it is on the wire too, which is how a server would repeat it.
    encoded = [pair.partition("=")[2] for pair in url.with_query(url.query).raw_query_string.split("&")]
    return [*url.query.values(), *encoded, url.password or url.user or "", credentials]


def _spellings(values: Iterable[str], shortest: int) -> list[str]:
    forms = {form for value in values for form in (value, quote(value, safe=""), quote_plus(value))}
    return sorted((form for form in forms if len(form) >= shortest), key=len, reverse=True)


def _hidden(text: str, values: Iterable[str]) -> str:
    for value in values:
        text = text.replace(value, _HIDDEN)
    return text


class Secrets:
    """Keys and passwords, to be hidden in all text that comes from a server.

    What is only `possible` as a secret is left in answers, where it may be the answer.
    """

    def __init__(self, values: Sequence[str], possible: Sequence[str] = ()) -> None:
        self._values: set[str] = set()
        self._possible = possible
        self.add(*values)

    def add(self, *values: str) -> None:
        """Hide these too, such as a token that has just been renewed."""
        self._values.update(values)
        self._in_errors = _spellings([*self._values, *self._possible], _SHORTEST_IN_ERRORS)
        self._in_answers = _spellings(self._values, _SHORTEST_IN_ANSWERS)

    def hide(self, text: str) -> str:
        return _hidden(text, self._in_errors)

    def hide_in_answer(self, text: str) -> str:
        return _hidden(text, self._in_answers)


def _is_credential_header(name: str) -> bool:
    return bool(_DOUBTFUL_NAME.search(name) or re.search("cookie|signature|credential", name, re.I))


def header_identity(settings: ModelSettings) -> dict[str, Any]:
    """What a model's identity holds of its `extra_headers`, which can choose a model or switch a feature on.

    A credential may change within a run. Any other value is hashed, since it may be one after all.
    """
    stored = {
        name.casefold(): _HIDDEN if _is_credential_header(name) else f"text {text_digest(value)}"
        for name, value in settings.extra_headers.items()
    }
    return {"extra_headers": stored} if stored else {}


def _header_secrets(settings: ModelSettings) -> tuple[list[str], list[str]]:
    """The credentials in `extra_headers`, and the values that may be such. A department's name may be an answer too."""
    certain, possible = [], []
    for header, template in settings.extra_headers.items():
        variables = {name: os.environ.get(name, "").strip() for name in HEADER_VARIABLE.findall(template)}
        for name, value in {header: template, **variables}.items():
            is_random = _LIKE_A_KEY.search(value) and re.search(r"\d", value) and name != header
            if is_random or _is_credential_header(f"{header} {name}"):
                certain += [value, value.rpartition(" ")[2]]  # Also without "Bearer" or "Basic".
            elif name != header or _LIKE_A_KEY.search(value):
                possible.append(value)
    return certain, possible


def secrets_of(settings: ModelSettings, key: str, *addresses: URL | None) -> Secrets:
    """All that is secret in a model's settings, its key and its addresses."""
    in_body, possible_in_body = _keys_in({"body": settings.body, "extra_body": settings.extra_body})
    in_headers, possible_in_headers = _header_secrets(settings)
    in_addresses = [secret for address in addresses for secret in _secrets_in(address)]
    return Secrets([key, *in_body, *in_headers, *in_addresses], [*possible_in_body, *possible_in_headers])
