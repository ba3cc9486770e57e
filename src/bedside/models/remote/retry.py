"""Taking a call to one of the six outcomes, or stopping the run for a fault that every call would meet."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from bedside.core.calls import Outcome, Reply, Request, Slot, Usage, replace_fields
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError, SessionLostError
from bedside.models.remote.adapter import NO_STORE, OPENS_THINKING
from bedside.models.remote.context_window import WAS_CUT, TruncationCheck
from bedside.models.remote.endpoint import Endpoint, shown
from bedside.models.remote.exchange import Exchange, harmless_like
from bedside.models.remote.faults import FaultError, Kind
from bedside.models.remote.pacing import Pacer, backoff
from bedside.models.remote.probes import Probes, may_be_about_store
from bedside.models.remote.reading import taken_as_complete
from bedside.models.settings import ModelSettings

_EMPTY_ATTEMPTS = 5
# Fewer than for a transport fault, since each is billed.
_UNUSABLE_ATTEMPTS = 3
_RATE_LIMITS_PER_ATTEMPT = 3
_ATTEMPTS_AT_FIRST_CONTACT = 3
_ATTEMPTS_BEFORE_PROBING = 5
_PROBE_ATTEMPTS = 3
_LONGEST_WAIT = 3600
_UNBILLED = Usage()

_RETRIED = (Kind.TRANSIENT, Kind.NO_COMPLETION, Kind.UNREACHABLE)
_BILLED = (Kind.UNUSABLE, Kind.NO_LOGPROBS, Kind.UNKNOWN_ENDING, Kind.CONSTRAINT_IGNORED)
# An agent that keeps state must not be told a turn twice. To it, "not found" is a session that has expired.
_MAY_HAVE_BEEN_HEARD = (Kind.TRANSIENT, Kind.NO_COMPLETION, Kind.UNUSABLE, Kind.NOT_FOUND)
_FAIL_AT_ONCE = {
    Kind.REJECTED: "",
    Kind.NO_SYSTEM_ROLE: "",
    Kind.NO_PREFILL: "",
    Kind.SETTING: "",
    Kind.FORBIDDEN: "; a firewall may object to this case's wording, so ask who runs the server",
    Kind.OVER_ALLOWANCE: "; the request is larger than the account's rate limit, so raise that or lower --max-tokens",
}


@dataclass(kw_only=True, slots=True)
class _Call:
    """One call's attempts so far."""

    request: Request
    slot: Slot
    attempts: int = 0
    sent_at: float = 0.0
    # The quirks that the adapter knew of by then.
    quirks: frozenset[str] = frozenset()
    # Counted apart, so that one kind of trouble does not use up the patience for another.
    faults: list[Kind] = field(default_factory=list)
    empty: int = 0
    usage: Usage = _UNBILLED

    def met(self, *kinds: Kind) -> int:
        return sum(map(self.faults.count, kinds))


class Retrier:
    """The retry loop of one model, shared by all its calls."""

    def __init__(
        self, name: str, settings: ModelSettings, exchange: Exchange, endpoint: Endpoint, *, restricted: bool
    ) -> None:
        self._name = name
        self._patience = settings.attempts
        self._exchange = exchange
        self._endpoint = endpoint
        self._restricted = restricted
        self._pacer = Pacer(name, settings.requests_per_minute)
        self._truncation = TruncationCheck()
        self._alone = asyncio.Lock()
        self._tried = self._reached = self._has_answered = self._gives_logprobs = False
        self._fatal: Exception | None = None
        self._probes = Probes(name, exchange, lambda fault, faults: self._wait(fault, time.monotonic(), faults))

    async def complete(self, request: Request, slot: Slot) -> Reply:
        call = _Call(request=request, slot=slot)
        # The first call goes alone: a wrong key or setting is then met once, not by every worker.
        if not self._tried:
            async with self._alone:
                if not self._tried:
                    try:
                        return await self._until_settled(call)
                    finally:
                        self._tried = True
        return await self._until_settled(call)

    async def _until_settled(self, call: _Call) -> Reply:
        try:
            while not (reply := await self._attempt(call)):
                pass
        except (BedsideError, RunStoppedError) as error:
            is_own_refusal = self._fatal is None and isinstance(error, BedsideError)
            self._fatal = self._fatal or error
            self._pacer.abandon()
            if is_own_refusal or call.usage == _UNBILLED:
                raise self._fatal from None
            # Only a failed call brings its tokens to the journal. The next call stops the run.
            raise CallFailedError(str(self._fatal).rstrip("."), usage=call.usage) from None
        return reply

    async def _send(self, request: Request, call: _Call, *, omit_store: bool = False) -> Reply:
        async with self._pacer:
            if self._fatal:
                raise self._fatal
            call.quirks, call.sent_at = self._exchange.adapter.quirks, time.monotonic()
            call.attempts += 1
            try:
                reply = await self._exchange.attempt(request, call.slot, omit_store=omit_store)
            except FaultError as fault:
                call.usage += fault.usage
                self._reached |= fault.kind is not Kind.UNREACHABLE
                self._has_answered |= fault.kind in _BILLED
                raise
        call.usage = reply.usage if call.usage is _UNBILLED else call.usage + reply.usage
        self._reached = self._has_answered = True
        self._gives_logprobs |= bool(reply.logprobs)
        self._pacer.answered()
        return reply

    async def _attempt(self, call: _Call) -> Reply | None:
        """Send the call once. None if it is to be sent again."""
        try:
            reply: Reply | None = await self._send(call.request, call)
            seconds = time.monotonic() - call.sent_at
        except FaultError as fault:
            seconds = time.monotonic() - call.sent_at
            reply = await self._after_fault(fault, call)
        if reply is None:
            return None
        send = partial(self._send, call=call)
        if OPENS_THINKING not in call.quirks and await self._probes.was_cut_in_reasoning(reply, call.request, send):
            return None
        # If the test fails, the reply stands with the note that its prompt may have been cut.
        with suppress(FaultError):
            can_tell = self._exchange.adapter.dialect.counts_prompt
            if can_tell and await self._truncation.was_cut(call.request, reply, send):
                reply = Reply(outcome=Outcome.TOO_LONG, deviations=(WAS_CUT,))
        if reply.outcome is Outcome.EMPTY:
            call.empty += 1
            if call.empty < _EMPTY_ATTEMPTS and not call.request.session:
                return None
        return replace_fields(reply, usage=call.usage, attempts=call.attempts, seconds=seconds)

    async def _after_fault(self, fault: FaultError, call: _Call) -> Reply | None:
        """Learn from a fault, or else deal with it. A reply that was only in doubt may stand after all."""
        if fault.reply:
            return await self._with_unknown_ending(fault, fault.reply, call)
        if self._exchange.adapter.learn_from(fault, call.request, call.quirks, self._reason(fault)):
            return None
        is_suspect = may_be_about_store(fault) and NO_STORE not in call.quirks
        send = partial(self._send, call=call)
        if not (is_suspect and await self._probes.rejects_store(call.request, send, has_answered=self._has_answered)):
            await self._deal_with(fault, call)
        return None

    async def _with_unknown_ending(self, fault: FaultError, reply: Reply, call: _Call) -> Reply | None:
        """A reply is complete if a harmless one ends for the same reason. Otherwise it is asked for once more."""
        if await self._probes.ends_normally_with(fault.setting, call.request, partial(self._send, call=call)):
            return taken_as_complete(reply, fault.summary)
        call.faults.append(fault.kind)
        if call.met(fault.kind) == 1:
            return None
        deviations = (*reply.deviations, f"{fault.summary}, and was taken as cut off")
        return replace_fields(reply, outcome=Outcome.CUT_OFF, deviations=deviations)

    async def _deal_with(self, fault: FaultError, call: _Call) -> None:
        """Fail the call, stop the run, or wait until it is time to ask again."""
        call.faults.append(fault.kind)
        if call.request.session and fault.kind in _MAY_HAVE_BEEN_HEARD:
            await self._wait(fault, call.sent_at, 1)
            raise SessionLostError(self._reason(fault), detail=fault.message, usage=call.usage)
        if fault.kind in _FAIL_AT_ONCE:
            alike, allowed = 1, 1
        elif fault.kind in _RETRIED:
            alike, allowed = call.met(*_RETRIED), self._patience
        elif fault.kind in _BILLED:
            alike, allowed = call.met(*_BILLED), min(_UNUSABLE_ATTEMPTS, self._patience)
        elif fault.kind is Kind.RATE_LIMIT:
            alike, allowed = call.met(Kind.RATE_LIMIT), _RATE_LIMITS_PER_ATTEMPT * self._patience
        else:
            self._stop(fault)
        # A connection that timed out has already taken its seconds.
        if not self._reached and (alike >= _ATTEMPTS_AT_FIRST_CONTACT or time.monotonic() - call.sent_at > 2):
            self._stop(fault)
        if self._may_meet_all(fault.kind, call, used_up=alike >= allowed):
            if fault.retry_after:
                await self._wait(fault, call.sent_at, alike)
            if await self._harmless_request_meets(fault.kind, call):
                self._stop(fault)
        if alike >= allowed:
            tried = f", after {call.attempts} attempts" if call.attempts > 1 else ""
            message = self._reason(fault) + tried + _FAIL_AT_ONCE.get(fault.kind, "")
            raise CallFailedError(message, detail=fault.message, usage=call.usage)
        await self._wait(fault, call.sent_at, alike)

    def _may_meet_all(self, kind: Kind, call: _Call, *, used_up: bool) -> bool:
        """Whether nothing so far shows if the fault lies with the case or with the server."""
        match kind:
            case Kind.FORBIDDEN:
                return not self._has_answered
            case Kind.NO_LOGPROBS:
                return not self._gives_logprobs and call.met(kind) == 1
            case Kind.NO_COMPLETION:
                nothing_else = call.met(kind) == call.attempts
                return (
                    not self._has_answered and nothing_else and (used_up or call.attempts >= _ATTEMPTS_BEFORE_PROBING)
                )
        return kind is Kind.RATE_LIMIT and used_up

    async def _harmless_request_meets(self, kind: Kind, call: _Call) -> bool:
        """Whether a harmless request meets the same fault, which is then the server's.

        Other cases cannot tell, since on a resume only those that fail are left.
        """
        harmless = harmless_like(call.request)
        met: list[Kind] = []
        while len(met) < _PROBE_ATTEMPTS:
            try:
                await self._send(harmless, call)
            except FaultError as fault:
                if fault.kind not in (*_RETRIED, Kind.RATE_LIMIT):
                    return fault.kind is kind
                met.append(fault.kind)
                if len(met) < _PROBE_ATTEMPTS or set(met) != {kind}:
                    await self._wait(fault, call.sent_at, len(met))
            else:
                return False
        return set(met) == {kind}

    async def _wait(self, fault: FaultError, sent_at: float, faults: int) -> None:
        wait = max(fault.retry_after or 0.0, backoff(faults))
        if wait > _LONGEST_WAIT:
            raise RunStoppedError(f"{self._name} asks for a wait of {wait / 3600:.1f} hours ({self._reason(fault)}).")
        if fault.kind is Kind.RATE_LIMIT:
            self._pacer.limited(sent_at, wait)
        await self._pacer.wait(wait, fault.summary)

    def _reason(self, fault: FaultError) -> str:
        """The fault as text to print.

        The server's own words may quote the case, so a restricted run does not print them.
        """
        words = "" if self._restricted else " ".join(fault.message.split())[:300]
        return f"{fault.summary}: {words}" if words else fault.summary

    def _stop(self, fault: FaultError) -> NoReturn:
        raise stop_for(fault, self._reason(fault), self._name, self._endpoint)


def stop_for(fault: FaultError, reason: str, name: str, endpoint: Endpoint) -> BedsideError | RunStoppedError:
    """The error that stops the run for a fault that every call would meet.

    `reason` is as much of the fault as may be printed.
    """
    server = f"{name} at {shown(endpoint.url)}"
    match fault.kind:
        case Kind.UNREACHABLE:
            return RunStoppedError(f"{server} cannot be reached ({reason}). Start the server, or correct --base-url.")
        case Kind.NO_CREDIT:
            return RunStoppedError(f"The quota or credit for {name} is used up ({reason}). Add to it, or wait.")
        case Kind.RATE_LIMIT:
            return RunStoppedError(
                f"{name} turns every request away ({reason}). Set requests_per_minute, or try later."
            )
        case Kind.BAD_KEY | Kind.FORBIDDEN:
            return BedsideError(f"{server} {endpoint.refusal_of_key(fault.summary)}")
        case Kind.NO_LOGPROBS:
            return BedsideError(f"The task needs log probabilities, and {name} gives none. Use a server that does.")
        case Kind.NOT_FOUND:
            return BedsideError(
                f"{server} was not found ({reason}). Check the model's name, and the path of --base-url."
            )
        case Kind.CERTIFICATE:
            return BedsideError(
                f"The certificate of {server} is not trusted ({reason}). Give your CA's as ca_bundle=FILE."
            )
        case Kind.PROXY_LOGIN:
            return BedsideError(
                f"The proxy wants a login ({fault.summary}). Write it as http://USER:PASSWORD@HOST:PORT."
            )
        case Kind.REDIRECT:
            return BedsideError(
                f"{server} redirects to {fault.message}, and Bedside follows no redirect, so that case text stays "
                "with hosts that were checked. If that is the right server, give it as --base-url."
            )
    return RunStoppedError(
        f"{server} gives no completion ({reason}). Check that --base-url is the model's API, that the server is "
        "ready, and that no sign-in page stands before it."
    )
