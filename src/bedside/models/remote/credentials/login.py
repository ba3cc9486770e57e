"""Tokens, and their renewal during a run."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from yarl import URL

from bedside.core.errors import BedsideError, RunStoppedError
from bedside.models.model import in_daemon_thread

# From a request's method, address and body to the headers that authorise it.
Signer = Callable[[str, URL, bytes | None], Mapping[str, str]]

_SECONDS_BEFORE_EXPIRY = 300
# A source that keeps a cache may give the same token until shortly before it expires.
_SHORTEST_USE = 10
_SECONDS_AFTER_A_FAILURE = 30


@dataclass(frozen=True, kw_only=True, repr=False)
class Token:
    """A key or a token. Two are equal if their secrets are."""

    value: str
    # Where there is none, the value goes in the provider's header for keys.
    signer: Signer | None = field(default=None, compare=False)
    other_secrets: tuple[str, ...] = ()
    # In seconds since 1970.
    expires: float = field(default=math.inf, compare=False)


class Login(ABC):
    """A source of tokens that expire."""

    # What to do if the server refuses even a new token.
    advice: str
    # The longest that a token is used without asking the source again.
    longest_use: float = math.inf

    @abstractmethod
    def token(self, was_refused: bool) -> Token:
        """Get a token, and not from a cache if the last one `was_refused`.

        This blocks, and raises BedsideError with words that hold no secret.
        """


class Credentials:
    """The token of one model: a fixed key, or a login's latest token. All calls in flight share one renewal."""

    def __init__(self, name: str, source: str | Login, hide: Callable[..., None]) -> None:
        """`hide` is told each new secret before that is used."""
        self._name = name
        self._login = source if isinstance(source, Login) else None
        self._token = Token(value=source) if isinstance(source, str) else None
        self._hide = hide
        self._renew_at = math.inf
        self._renewing = asyncio.Lock()
        self._failure: BedsideError | RunStoppedError | None = None

    async def current(self) -> Token:
        """The token to send now. It is renewed shortly before it expires."""
        if self._token is None or time.time() >= self._renew_at:
            async with self._renewing:
                if self._token is None or time.time() >= self._renew_at:
                    return await self._renew(was_refused=False)
        return self._token

    async def replacement(self, refused: Token) -> Token | None:
        """Another token in the place of one that the server refused, or None if there is no other."""
        if self._login is None:
            return None
        async with self._renewing:
            token = await self._renew(was_refused=True) if self._token is refused else self._token
        return None if token == refused else token

    async def _renew(self, *, was_refused: bool) -> Token:
        assert self._login
        if self._failure:
            raise self._failure
        try:
            token = await in_daemon_thread(partial(self._login.token, was_refused))
        except BedsideError as error:
            if not was_refused and self._token and time.time() < self._token.expires:
                self._renew_at = min(time.time() + _SECONDS_AFTER_A_FAILURE, self._token.expires)
                return self._token
            if self._token:
                self._failure = RunStoppedError(f"The token for {self._name} could not be renewed. {error}")
            else:
                self._failure = BedsideError(f"{self._name} has no credentials. {error}")
            raise self._failure from None
        self._hide(token.value, *token.other_secrets)
        now = time.time()
        left = token.expires - now
        use = min(max(left - _SECONDS_BEFORE_EXPIRY, left / 2, _SHORTEST_USE), self._login.longest_use)
        self._token, self._renew_at = token, now + use
        return token
