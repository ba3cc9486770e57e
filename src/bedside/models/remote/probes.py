"""Harmless requests that settle what a doubtful reply or rejection means. A settled question is not put again."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Protocol

from bedside.core.calls import Outcome, Reply, Request, replace_fields
from bedside.models.completion import markers_of, opens_thinking_itself
from bedside.models.remote.adapter import NO_STORE, OPENS_THINKING, ends_with
from bedside.models.remote.exchange import Exchange, harmless_like
from bedside.models.remote.faults import FaultError, Kind

_log = logging.getLogger("bedside")

_MOST_ATTEMPTS = 3
_SAY_NOTHING = (Kind.TRANSIENT, Kind.RATE_LIMIT, Kind.NO_COMPLETION, Kind.UNREACHABLE, Kind.UNUSABLE)
# Enough for a reasoning model to think about the harmless prompt.
_TOKENS_TO_THINK = 1024
# Unless they are given a reasoning parser, these leave reasoning in the content.
_WITHOUT_PARSER = ("vllm", "sglang")


class Sender(Protocol):
    """Sends a request once, at the cost of the call that raised the question."""

    async def __call__(self, request: Request, *, omit_store: bool = False) -> Reply: ...


def may_be_about_store(fault: FaultError | None) -> bool:
    if fault is None or fault.status not in (400, 422):
        return False
    return fault.kind is Kind.REJECTED or fault.setting == "store"


async def _fault_of_harmless(request: Request, send: Sender, *, omit_store: bool = False) -> FaultError | None:
    """The fault that a harmless request meets, if any. One that may pass by itself is raised."""
    try:
        await send(harmless_like(request), omit_store=omit_store)
    except FaultError as fault:
        if fault.kind in _SAY_NOTHING:
            raise
        return fault
    return None


class Probes:
    """The questions about one server. What they show, its adapter learns. `wait` pauses after a fault."""

    def __init__(self, name: str, exchange: Exchange, wait: Callable[[FaultError, int], Awaitable[None]]) -> None:
        self._name = name
        self._exchange = exchange
        self._wait = wait
        self._asking = asyncio.Lock()
        self._attempts = Counter[str]()

    async def _has(self, quirk: str, shows_it: Callable[[], Awaitable[bool]]) -> bool:
        async with self._asking:
            while self._attempts[quirk] < _MOST_ATTEMPTS:
                self._attempts[quirk] += 1
                try:
                    if await shows_it():
                        self._exchange.adapter.learn(quirk)
                    self._attempts[quirk] = _MOST_ATTEMPTS
                except FaultError as fault:
                    await self._wait(fault, self._attempts[quirk])
        return quirk in self._exchange.adapter.quirks

    async def rejects_store(self, request: Request, send: Sender, *, has_answered: bool) -> bool:
        """Whether the server rejects requests for saying `store: false`. No case is sent without that to find out."""

        async def shows_it() -> bool:
            if has_answered or not self._exchange.sends_store:
                return False
            if not may_be_about_store(await _fault_of_harmless(request, send)):
                return False
            if may_be_about_store(await _fault_of_harmless(request, send, omit_store=True)):
                return False
            _log.warning("%s does not take store=false; going on without it.", self._name)
            return True

        return await self._has(NO_STORE, shows_it)

    async def ends_normally_with(self, reason: str, request: Request, send: Sender) -> bool:
        """Whether an unknown finish reason is this server's word for a normal ending."""

        async def shows_it() -> bool:
            fault = await _fault_of_harmless(request, send)
            return fault is not None and (fault.kind, fault.setting) == (Kind.UNKNOWN_ENDING, reason)

        return await self._has(ends_with(reason), shows_it)

    async def was_cut_in_reasoning(self, reply: Reply, request: Request, send: Sender) -> bool:
        """Whether what looks like a cut-off answer is reasoning, whose tag the chat template had opened."""
        dialect = self._exchange.adapter.dialect
        if reply.outcome is not Outcome.CUT_OFF or reply.reasoning or dialect.server not in _WITHOUT_PARSER:
            return False
        if request.forbids_reasoning or request.prefill:
            return False

        async def shows_it() -> bool:
            decoding = {key: value for key, value in request.decoding.items() if key != "stop"}
            decoding["max_tokens"] = min(decoding.get("max_tokens", 1), _TOKENS_TO_THINK)
            brief = replace_fields(request, decoding=decoding, thinking_room=0)
            harmless = await send(harmless_like(brief.with_thinking_room(_TOKENS_TO_THINK)))
            return opens_thinking_itself(harmless.raw, markers_of(dialect.settings))

        return await self._has(OPENS_THINKING, shows_it)
