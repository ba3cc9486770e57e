"""Where a server is, and how to reach it."""

import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from bedside.core.errors import BedsideError
from bedside.models.guard import is_loopback
from bedside.models.model import Destination
from bedside.models.remote.credentials.command import KeyCommand
from bedside.models.remote.credentials.login import Login
from bedside.models.remote.secrets import HEADER_VARIABLE, Secrets, secrets_of
from bedside.models.settings import ModelSettings


def overlaid(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """A request's body with `extra_body` merged into it, table by table."""
    merged = dict(body)
    for key, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = overlaid(body[key], value) if both_tables else value
    return merged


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


def _is_variable(name: str) -> bool:
    """False for what may be a key itself, pasted in the place of its variable's name."""
    return name in os.environ or bool(re.fullmatch(r"[A-Z]{1,12}\d{0,2}(_[A-Z]{0,12}\d{0,2})+", name))


# The vendors' SDKs send these as Bearer tokens, and their other variables as keys.
_TOKEN_VARIABLES = ("AZURE_OPENAI_AD_TOKEN", "ANTHROPIC_AUTH_TOKEN")


def header_variables(settings: ModelSettings) -> list[str]:
    """The environment variables that `extra_headers` names."""
    return [name for value in settings.extra_headers.values() for name in HEADER_VARIABLE.findall(value)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Endpoint:
    """A server's address, with the proxy, key and certificates that reach it."""

    url: URL
    proxy: URL | None
    key: str
    # The variable that the key is, or should be, in. Safe to print.
    key_variable: str
    # The header for the key, if it is not the provider's own.
    key_header: str | None
    # Where tokens come from, in the place of a key.
    login: Login | None
    secrets: Secrets
    settings: ModelSettings
    # The Unix socket at which the server listens, in the place of the address's host and port.
    socket: Path | None = None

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
        is_token = variable in _TOKEN_VARIABLES and not (settings.api_key or settings.api_key_env or login)
        proxy = _proxy_for(url, settings)
        return cls(
            url=url,
            proxy=proxy,
            key=key,
            key_variable=variable if _is_variable(variable) else "the variable that api_key_env names",
            key_header=settings.api_key_header or ("Authorization" if is_token else None),
            login=login,
            secrets=secrets_of(settings, key, url, proxy),
            settings=settings,
        )

    def extra_headers(self) -> dict[str, str]:
        """The user's headers, with their variables filled in. Raises BedsideError for one that cannot be sent."""
        headers = {}
        for name, template in self.settings.extra_headers.items():
            if unset := [each for each in HEADER_VARIABLE.findall(template) if not os.environ.get(each, "").strip()]:
                variable = unset[0] if _is_variable(unset[0]) else "a variable"
                raise BedsideError(f"The header {name} in extra_headers needs {variable}, which is not set. Set it.")
            value = headers[name] = HEADER_VARIABLE.sub(lambda found: os.environ[found[1]].strip(), template).strip()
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
