"""One HTTP exchange. Whatever goes wrong on the way comes out as a FaultError."""

import asyncio
import json
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import aiohttp
import pydantic_core
from yarl import URL

from bedside.core.version import __version__
from bedside.files.limits import MEBI, NESTING, REPLY_BYTES, size_text
from bedside.models.remote.credentials.login import Credentials, Token
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.faults import FaultError, Kind

# Parsed, a value takes up to 80 bytes, however short it is written. Replies with log probabilities come nearest.
MOST_VALUES = REPLY_BYTES // 8

_LARGE_BYTES, _LARGE_AT_ONCE = 4 * MEBI, 2
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'"[]{},'))
_AS_STEPS = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")


class BodyReader:
    """Reads the bodies of responses, within the limit on a reply's size."""

    def __init__(self) -> None:
        # Large replies take turns, or a faulty server would fill the memory with one for each request in flight.
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def read(self, response: aiohttp.ClientResponse, parse: Callable[[bytearray], Any]) -> Any:
        """The parsed body. aiohttp unpacks a compressed body only as fast as it is read."""
        content = bytearray()
        if (response.content_length or 0) <= REPLY_BYTES:
            if await _fill(content, response.content, min(_LARGE_BYTES, REPLY_BYTES)):
                return parse(content)
            try:
                async with self._large:
                    if await _fill(content, response.content, REPLY_BYTES):
                        return parse(content)
            finally:
                content.clear()  # An exception keeps this frame alive.
        raise FaultError(kind=Kind.REJECTED, summary=f"a reply of over {size_text(REPLY_BYTES)}")


async def _fill(content: bytearray, stream: aiohttp.StreamReader, most: int) -> bool:
    """Read the stream into `content`. False if the body is longer than `most` bytes."""
    while len(content) <= most and (chunk := await stream.readany()):
        content += chunk
    return len(content) <= most


def _excess(content: bytearray) -> str | None:
    """How JSON exceeds a limit, told from its punctuation outside strings."""
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _ALL_BUT_MARKS)
    in_string = depth = values = 0
    for start in range(0, len(marks), MEBI):
        stretches = marks[start : start + MEBI].split(b'"')
        steps = b"".join(stretches[in_string::2]).translate(_AS_STEPS)
        in_string = (in_string + len(stretches) - 1) % 2
        if max(accumulate(memoryview(steps).cast("b"), initial=depth)) > NESTING:
            return f"nested more than {NESTING} deep"
        depth += steps.count(1) - steps.count(0xFF)
        if (values := values + len(steps) - steps.count(0xFF)) > MOST_VALUES:
            return f"with over {MOST_VALUES:,} values"
    return None


def _decoded(content: bytearray) -> str:
    return content.decode("utf-8-sig", "replace")


def parsed(content: bytearray) -> Any:
    """A body as JSON, or else as text."""
    may_exceed = len(content) > MOST_VALUES or content.count(b"[") + content.count(b"{") > NESTING
    if may_exceed and (excess := _excess(content)):
        # A gateway's error page has brackets too, and its status says what to do.
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{")):
            raise FaultError(kind=Kind.UNUSABLE, summary=f"a reply {excess}")
        return _decoded(content)
    try:
        return pydantic_core.from_json(content, cache_strings="keys")
    except ValueError:
        text = _decoded(content)
    try:
        # Servers do send raw line breaks, halves of surrogate pairs and broken UTF-8 around a good answer.
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return text


_CONNECT_SECONDS = 8
# In seconds, but for the count. macOS calls the first TCP_KEEPALIVE.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 6}


def _socket_kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket that sends keep-alive probes. A firewall drops a connection that is silent while a model reasons."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        with suppress(AttributeError, OSError):  # Each system has some of them.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def _connector(endpoint: Endpoint) -> aiohttp.BaseConnector:
    # No limit here: the runner bounds what is in flight, so a request's clock starts when it is sent.
    if endpoint.socket:
        return aiohttp.UnixConnector(str(endpoint.socket), limit=0)
    return aiohttp.TCPConnector(limit=0, ssl=endpoint.tls(), socket_factory=_socket_kept_alive)


def _why_not_connected(error: OSError) -> str:
    # Windows gives EINVAL as the errno, whatever the cause.
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if getattr(error, "winerror", None):
        return str(error.strerror).rstrip(".").lower()
    return os.strerror(error.errno).lower() if error.errno else "no connection"


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    # The parsed JSON, or else the text.
    body: Any

    @property
    def is_busy(self) -> bool:
        """Whether asking again may help. 501 says that the server has no such route."""
        return self.status == 429 or (self.status >= 500 and self.status != 501)


class Transport:
    """The HTTP session with one server."""

    def __init__(self, name: str, endpoint: Endpoint, headers_for: Callable[[str], Mapping[str, str]]) -> None:
        """`headers_for` gives the provider's headers for a key, which may be empty."""
        self._proxy = endpoint.proxy
        self._timeout = endpoint.settings.timeout
        self._bodies = BodyReader()
        self._credentials = Credentials(name, endpoint.login or endpoint.key, endpoint.secrets.add)
        self._headers_for = headers_for
        self._key_header = endpoint.key_header
        # Nothing says whether a command prints a key or a Bearer token, until the server has taken one.
        self._may_be_bearer = bool(endpoint.settings.api_key_command) and not self._key_header
        self.extra_headers = endpoint.extra_headers()
        # Where the whole response is the answer. Read as JSON, the code 250.00 would become 250.0.
        self.keeps_plain_text = False
        self._session = aiohttp.ClientSession(
            connector=_connector(endpoint),
            headers={"Content-Type": "application/json", "User-Agent": f"bedside/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(
        self, url: URL, body: bytes | None, headers: Mapping[str, str] | None = None, *, seconds: float | None = None
    ) -> Response:
        """POST the body, or GET if there is none. If the token has expired, it is sent once more with a new one."""
        extra = self.extra_headers if headers is None else headers
        send = partial(self._send, url, body, extra, seconds or self._timeout)
        token = await self._credentials.current()
        response = await send(token, self._key_header)
        # AWS answers expired credentials with 403.
        is_refused = response.status == 401 or (response.status == 403 and "x-amzn-errortype" in response.headers)
        if is_refused and (renewed := await self._credentials.replacement(token)):
            token, response = renewed, await send(renewed, self._key_header)
        if body is not None and self._may_be_bearer:
            if response.status == 401 and "Authorization" not in self._headers_for(token.value):
                response = await send(token, "Authorization")
                if response.status < 300:
                    self._key_header = "Authorization"
            self._may_be_bearer &= response.status >= 300
        return response

    def _authorisation(
        self, method: str, url: URL, body: bytes | None, token: Token, key_header: str | None
    ) -> Mapping[str, str]:
        if token.signer:
            return {**self._headers_for(""), **token.signer(method, url, body)}
        if token.value and key_header:
            scheme = "Bearer " if key_header.casefold() == "authorization" else ""
            return {**self._headers_for(""), key_header: scheme + token.value}
        return self._headers_for(token.value)

    async def _send(
        self,
        url: URL,
        body: bytes | None,
        extra: Mapping[str, str],
        seconds: float,
        token: Token,
        key_header: str | None,
    ) -> Response:
        method = "GET" if body is None else "POST"
        given = (*self._authorisation(method, url, body, token, key_header).items(), *extra.items())
        headers = {name.casefold(): value for name, value in given}
        if url.user:  # A password in the address takes this header.
            headers.pop("authorization", None)
        limits = aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS)
        try:
            # A redirect would take the text to a host that the guard has not seen.
            async with self._session.request(
                method, url, data=body, headers=headers, proxy=self._proxy, timeout=limits, allow_redirects=False
            ) as reply:
                is_text = self.keeps_plain_text and reply.status < 300 and reply.content_type == "text/plain"
                parse = _decoded if is_text else parsed
                return Response(reply.status, reply.headers, await self._bodies.read(reply, parse))
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            raise self._fault(error, seconds) from None

    def _fault(self, error: Exception, seconds: float) -> FaultError:
        """A connection error as a fault. The error's own text is left out, since it holds the whole address."""
        match error:
            case aiohttp.ClientConnectorCertificateError():
                reason = getattr(error.certificate_error, "verify_message", "it cannot be verified")
                return FaultError(kind=Kind.CERTIFICATE, summary=reason)
            case aiohttp.ClientSSLError():
                return FaultError(kind=Kind.UNREACHABLE, summary="the TLS handshake failed")
            case aiohttp.ClientHttpProxyError():
                kind = Kind.PROXY_LOGIN if error.status == 407 else Kind.UNREACHABLE
                return FaultError(kind=kind, summary=f"HTTP {error.status} from the proxy")
            case aiohttp.ClientConnectorDNSError():
                return FaultError(kind=Kind.UNREACHABLE, summary="the host name is not known")
            case aiohttp.ClientConnectorError():
                reason = _why_not_connected(error.os_error)
                return FaultError(kind=Kind.UNREACHABLE, summary=f"{reason}{' at the proxy' if self._proxy else ''}")
            case aiohttp.ConnectionTimeoutError():
                return FaultError(kind=Kind.UNREACHABLE, summary="no connection", retry_after=_CONNECT_SECONDS / 4)
            case TimeoutError():
                return FaultError(kind=Kind.TRANSIENT, summary=f"no reply within timeout={seconds:g} seconds")
        return FaultError(kind=Kind.NO_COMPLETION, summary=f"the connection broke ({type(error).__name__})")

    async def close(self) -> None:
        await self._session.close()
