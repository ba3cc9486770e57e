"""Taking a call to one of the six outcomes, or stopping the run for a fault that every call would meet."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import NoReturn

from bedside.core.calls import Outcome, Reply, Request, Slot, Usage
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError
from bedside.models.remote.endpoint import Endpoint, shown
from bedside.models.remote.exchange import Exchange
from bedside.models.remote.faults import FaultError, Kind
from bedside.models.remote.pacing import Pacer, backoff
from bedside.models.settings import ModelSettings

_EMPTY_ATTEMPTS = 5
# Fewer than for a transport fault, since each is billed.
_UNUSABLE_ATTEMPTS = 3
_RATE_LIMITS_PER_ATTEMPT = 3
_ATTEMPTS_AT_FIRST_CONTACT = 3
_LONGEST_WAIT = 3600


@dataclass(slots=True)
class _Attempts:
    """Counted apart, so that one kind of trouble does not use up the patience for another."""

    total: int = 0
    faults: int = 0
    rate_limits: int = 0
    empty: int = 0
    unusable: int = 0
    usage: Usage = field(default_factory=Usage)


class Retrier:
    def __init__(
        self, name: str, settings: ModelSettings, exchange: Exchange, endpoint: Endpoint, *, restricted: bool
    ) -> None:
        self._name = name
        self._settings = settings
        self._exchange = exchange
        self._endpoint = endpoint
        self._restricted = restricted
        self._pacer = Pacer(name, settings.requests_per_minute)
        self._alone = asyncio.Lock()
        self._tried = self._reached = self._has_answered = False
        self._fatal: Exception | None = None

    async def complete(self, request: Request, slot: Slot) -> Reply:
        # The first call goes alone: a wrong key or setting is then met once, not by every worker.
        if not self._tried:
            async with self._alone:
                if not self._tried:
                    try:
                        return await self._until_settled(request, slot)
                    finally:
                        self._tried = True
        return await self._until_settled(request, slot)

    async def _until_settled(self, request: Request, slot: Slot) -> Reply:
        attempts = _Attempts()
        while not self._fatal:
            try:
                if reply := await self._attempt(request, slot, attempts):
                    return reply
            except (BedsideError, RunStoppedError) as error:
                self._fatal = error
        raise self._fatal

    async def _attempt(self, request: Request, slot: Slot, attempts: _Attempts) -> Reply | None:
        try:
            async with self._pacer:
                if self._fatal:
                    return None
                known, sent_at = self._exchange.adapter.lessons, time.monotonic()
                attempts.total += 1
                reply = await self._exchange.attempt(request, slot)
        except FaultError as fault:
            attempts.usage += fault.usage
            if not self._exchange.adapter.cure(fault, known, self._reason(fault)):
                await self._wait_out(fault, attempts, sent_at)
            return None
        self._reached = self._has_answered = True
        self._pacer.answered()
        attempts.usage += reply.usage
        attempts.empty += reply.outcome is Outcome.EMPTY
        if reply.outcome is Outcome.EMPTY and attempts.empty < _EMPTY_ATTEMPTS:
            return None
        if request.logprobs and reply.text and not reply.logprobs:
            raise BedsideError(f"The task needs log probabilities, and {self._name} gave none. Use a server that does.")
        return replace(reply, usage=attempts.usage, attempts=attempts.total, seconds=time.monotonic() - sent_at)

    async def _wait_out(self, fault: FaultError, attempts: _Attempts, sent_at: float) -> None:
        self._reached |= fault.kind is not Kind.UNREACHABLE
        if fault.kind is Kind.RATE_LIMIT:
            attempts.rate_limits += 1
            wait = max(fault.retry_after or 0.0, backoff(attempts.rate_limits))
            self._pacer.limited(sent_at, wait)
            used_up = attempts.rate_limits >= _RATE_LIMITS_PER_ATTEMPT * self._settings.attempts
            if used_up:
                raise RunStoppedError(
                    f"{self._name} has turned one request away {attempts.rate_limits} times ({self._reason(fault)}). "
                    "Set requests_per_minute, or try later."
                )
        elif fault.kind is Kind.UNUSABLE:
            attempts.unusable += 1
            wait = max(fault.retry_after or 0.0, backoff(attempts.unusable))
            if attempts.unusable >= min(_UNUSABLE_ATTEMPTS, self._settings.attempts):
                self._fail(fault, attempts)
        elif fault.kind in (Kind.PASSING, Kind.UNREACHABLE):
            attempts.faults += 1
            wait = max(fault.retry_after or 0.0, backoff(attempts.faults))
            # A connection that timed out has already taken its seconds.
            if not self._reached and (attempts.faults >= _ATTEMPTS_AT_FIRST_CONTACT or time.monotonic() - sent_at > 2):
                self._give_up(fault)
            if attempts.faults >= self._settings.attempts:
                self._fail(fault, attempts)
        else:
            # A firewall may forbid one note's wording; the key cannot be wrong if it has just worked.
            if not (self._has_answered and fault.kind is Kind.BAD_KEY and fault.summary == "HTTP 403"):
                self._give_up(fault)
            self._fail(fault, attempts)
        if wait > _LONGEST_WAIT:
            raise RunStoppedError(f"{self._name} asks for a wait of {wait / 3600:.1f} hours ({self._reason(fault)}).")
        await self._pacer.wait(wait, fault.summary)

    def _reason(self, fault: FaultError) -> str:
        """The server's own words may quote the case, so a restricted run does not print them."""
        words = "" if self._restricted else " ".join(fault.message.split())[:300]
        return f"{fault.summary}: {words}" if words else fault.summary

    def _fail(self, fault: FaultError, attempts: _Attempts) -> NoReturn:
        tried = f", after {attempts.total} attempts" if attempts.total > 1 else ""
        raise CallFailedError(self._reason(fault) + tried, detail=fault.message, usage=attempts.usage)

    def _give_up(self, fault: FaultError) -> None:
        """Raises for a fault that every call would meet."""
        server, reason = f"{self._name} at {shown(self._endpoint.url)}", self._reason(fault)
        match fault.kind:
            case Kind.UNREACHABLE:
                raise RunStoppedError(
                    f"{server} cannot be reached ({reason}). Start the server, or correct --base-url."
                )
            case Kind.NO_CREDIT:
                raise RunStoppedError(
                    f"The quota or credit for {self._name} is used up ({reason}). Add to it, or wait."
                )
            case Kind.BAD_KEY:
                what = "does not accept the key" if self._endpoint.key else "wants a key"
                raise BedsideError(
                    f"{server} {what} ({fault.summary}). Put a valid one in {self._endpoint.key_variable}."
                )
            case Kind.NOT_FOUND:
                raise BedsideError(
                    f"{server} was not found ({reason}). Check the model's name, and the path of --base-url."
                )
            case Kind.CERTIFICATE:
                raise BedsideError(
                    f"The certificate of {server} is not trusted ({reason}). Give your CA's as ca_bundle=FILE."
                )
            case Kind.PROXY_LOGIN:
                raise BedsideError(
                    f"The proxy wants a login ({fault.summary}). Write it as http://USER:PASSWORD@HOST:PORT."
                )
            case Kind.REDIRECT:
                raise BedsideError(
                    f"{server} redirects to {fault.message}, and Bedside follows no redirect, so that case text stays "
                    "with hosts that were checked. If that is the right server, give it as --base-url."
                )
