"""Where a server is, how to reach it, and which parts of that are secret."""

import os
import re
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from bedside.core.encoding import text_digest
from bedside.core.errors import BedsideError
from bedside.models.guard import is_loopback
from bedside.models.model import Destination
from bedside.models.remote.credentials.command import KeyCommand
from bedside.models.remote.credentials.login import Login
from bedside.models.settings import ModelSettings

_CREDENTIAL = re.compile(
    r"((api|access|subscription)[_-]?key|(api|access|auth|bearer|session|hf)[_-]?token"
    r"|secret|password|authorization|credentials?|connection[_-]?string)$",
    re.I,
)
_DOUBTFUL_NAME = re.compile("key|token|auth|secret|pass", re.I)
_LIKE_A_KEY = re.compile(r"[\w+/=.~-]{16}", re.ASCII)


def overlaid(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """A request's body with `extra_body` merged into it, table by table."""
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
    """`extra_body` as it may be stored.

    A credential is hidden, and may change within a run. What only looks like one may decide the replies, so its hash
    stays.
    """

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


_HIDDEN = "[secret]"
# A shorter "secret", such as the key "x" for a local server, may well be part of an answer.
_SHORTEST_IN_ANSWERS = 12
_SHORTEST_IN_ERRORS = 4


def parse_address(address: str, what: str) -> URL:
    """An http or https address. `what` names the setting in the error."""
    try:
        url = URL(address.strip())
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError:
        pass
    raise BedsideError(f"{what} is not a web address. Write it like http://127.0.0.1:8000/v1.")


def shown(url: URL) -> str:
    """The address without its password and query."""
    return str(url.with_user(None).with_query(None))


def _proxy_for(url: URL, settings: ModelSettings) -> URL | None:
    address = settings.proxy
    if address is None and not is_loopback(url.raw_host or "") and not proxy_bypass(f"{url.raw_host}:{url.port}"):
        proxies = getproxies()
        address = proxies.get(url.scheme) or proxies.get("all")
    if not address or address.casefold() == "none":
        return None
    return parse_address(address if "://" in address else f"http://{address}", "The proxy (proxy=, or HTTPS_PROXY)")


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


def _is_variable(name: str) -> bool:
    """False for what may be a key itself, pasted in the place of its variable's name."""
    return name in os.environ or bool(re.fullmatch(r"[A-Z]{1,12}\d{0,2}(_[A-Z]{0,12}\d{0,2})+", name))


_VARIABLE = re.compile(r"\$\{(\w+)\}")


def header_variables(settings: ModelSettings) -> list[str]:
    """The environment variables that `extra_headers` names."""
    return [name for value in settings.extra_headers.values() for name in _VARIABLE.findall(value)]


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
        variables = {name: os.environ.get(name, "").strip() for name in _VARIABLE.findall(template)}
        for name, value in {header: template, **variables}.items():
            is_random = _LIKE_A_KEY.search(value) and re.search(r"\d", value) and name != header
            if is_random or _is_credential_header(f"{header} {name}"):
                certain += [value, value.rpartition(" ")[2]]  # Also without "Bearer" or "Basic".
            elif name != header or _LIKE_A_KEY.search(value):
                possible.append(value)
    return certain, possible


@dataclass(frozen=True, kw_only=True, repr=False)
class Endpoint:
    """A server's address, with the proxy, key and certificates that reach it."""

    url: URL
    proxy: URL | None
    key: str
    # The variable that the key is, or should be, in. Safe to print.
    key_variable: str
    # Where tokens come from, in the place of a key.
    login: Login | None
    secrets: Secrets
    settings: ModelSettings

    @classmethod
    def of(
        cls,
        url: URL,
        settings: ModelSettings,
        key_variables: Sequence[str],
        folder: Path = Path(),
        cloud_login: Login | None = None,
    ) -> "Endpoint":
        """`folder` is where an `api_key_command` runs. The `cloud_login` is used if there is no other key."""
        variables = [settings.api_key_env] if settings.api_key_env else list(key_variables)
        variable = next((name for name in variables if os.environ.get(name, "").strip()), next(iter(variables), ""))
        key = (settings.api_key.get_secret_value() if settings.api_key else os.environ.get(variable, "")).strip()
        login = None if key or settings.api_key_env else cloud_login
        if settings.api_key_command:
            key, login = "", KeyCommand(settings.api_key_command, folder)
        proxy = _proxy_for(url, settings)
        credentials, possible_keys = keys_in(overlaid(settings.body or {}, settings.extra_body))
        in_headers, possible_in_headers = _header_secrets(settings)
        secrets = [key, *credentials, *in_headers, *_secrets_in(url), *_secrets_in(proxy)]
        return cls(
            url=url,
            proxy=proxy,
            key=key,
            key_variable=variable if _is_variable(variable) else "the variable that api_key_env names",
            login=login,
            secrets=Secrets(secrets, [*possible_keys, *possible_in_headers]),
            settings=settings,
        )

    def extra_headers(self) -> dict[str, str]:
        """The user's headers, with their variables filled in. Raises BedsideError for one that cannot be sent."""
        headers = {}
        for name, template in self.settings.extra_headers.items():
            if unset := [each for each in _VARIABLE.findall(template) if not os.environ.get(each, "").strip()]:
                variable = unset[0] if _is_variable(unset[0]) else "a variable"
                raise BedsideError(f"The header {name} in extra_headers needs {variable}, which is not set. Set it.")
            value = headers[name] = _VARIABLE.sub(lambda found: os.environ[found[1]].strip(), template).strip()
            if not (value.isascii() and value.isprintable()):
                raise BedsideError(f"The header {name} in extra_headers has a line break or is not ASCII. Correct it.")
        return headers

    def refusal_of_key(self, summary: str) -> str:
        """What follows the server's name in the error for a refused key."""
        if self.login:
            return f"does not accept the credentials ({summary}). {self.login.advice}"
        what = "does not accept the key" if self.key else "wants a key"
        return f"{what} ({summary}). Put a valid one in {self.key_variable}."

    def destinations(self) -> list[Destination]:
        hops = {"server": self.url, "proxy": self.proxy}
        return [
            Destination(host=url.raw_host or "", port=url.port or 0, kind=kind) for kind, url in hops.items() if url
        ]

    def at(self, path: str, **query: str) -> URL:
        """A route below the address, whose own query is kept. What is percent-encoded in `path` stays so."""
        whole = self.url.raw_path.rstrip("/") + quote(path, safe="/:@%") if path else self.url.raw_path
        return self.url.with_path(whole, encoded=True).with_query({**query, **self.url.query})

    def at_root(self, route: str) -> URL:
        """A route of the server's own, which lies beside /v1."""
        return self.url.with_path(self.url.path.rstrip("/").removesuffix("/v1") + route, keep_query=True)

    def tls(self) -> ssl.SSLContext | bool:
        """The system's certificates, and those of a bundle named here or in the usual variables."""
        if "https" not in (self.url.scheme, self.proxy and self.proxy.scheme):
            return True
        context = ssl.create_default_context()
        bundle = self.settings.ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        if bundle:
            try:
                context.load_verify_locations(bundle)
            except OSError:
                raise BedsideError(f"{bundle} cannot be read as certificates. Give a PEM file as ca_bundle.") from None
        return context
