"""Harmless requests that settle what a doubtful reply or rejection means. Each question is put to a server once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from bedside.core.calls import Outcome, Reply, Request, replace_fields
from bedside.models.completion import markers_of, opens_thinking_itself
from bedside.models.remote.adapter import NO_STORE, OPENS_THINKING, ends_with
from bedside.models.remote.exchange import Exchange, harmless_like
from bedside.models.remote.faults import FaultError, Kind

_log = logging.getLogger("bedside")

# Enough for a reasoning model to think about the harmless prompt.
_TOKENS_TO_THINK = 1024
# Unless they are given a reasoning parser, these leave reasoning in the content.
_WITHOUT_PARSER = ("vllm", "sglang")


class Sender(Protocol):
    """Sends a request once, at the cost of the call that raised the question."""

    async def __call__(self, request: Request, *, omit_store: bool = False) -> Reply: ...


def may_be_about_store(fault: FaultError | None) -> bool:
    return fault is not None and (fault.kind is Kind.REJECTED or fault.setting == "store")


async def _fault_of_harmless(request: Request, send: Sender, *, omit_store: bool = False) -> FaultError | None:
    try:
        await send(harmless_like(request), omit_store=omit_store)
    except FaultError as fault:
        return fault
    return None


class Probes:
    """The questions about one server. What they show, its adapter learns."""

    def __init__(self, name: str, exchange: Exchange) -> None:
        self._name = name
        self._exchange = exchange
        self._asking = asyncio.Lock()
        self._asked: set[str] = set()

    async def _has(self, quirk: str, shows_it: Callable[[], Awaitable[bool]]) -> bool:
        async with self._asking:
            if quirk not in self._asked:
                self._asked.add(quirk)
                if await shows_it():
                    self._exchange.adapter.learn(quirk)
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
            with suppress(FaultError):
                harmless = await send(harmless_like(brief.with_thinking_room(_TOKENS_TO_THINK)))
                return opens_thinking_itself(harmless.raw, markers_of(dialect.settings))
            return False

        return await self._has(OPENS_THINKING, shows_it)
