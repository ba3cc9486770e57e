"""Counting tokens with a server's own tokenizer."""

import asyncio
from typing import Any

from bedside.core.encoding import to_json
from bedside.core.errors import CallFailedError
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.exchange import HARMLESS_PROMPT
from bedside.models.remote.faults import FaultError, Kind
from bedside.models.remote.pacing import backoff
from bedside.models.remote.retry import stop_for
from bedside.models.remote.transport import Transport

_ATTEMPTS = 3


class ServerTokenizer:
    """The tokenizer behind a server's /tokenize and /detokenize.

    Each method gives None where the server has no such route.
    """

    def __init__(self, name: str, served_name: str, endpoint: Endpoint, transport: Transport) -> None:
        self._name, self._served_name, self._endpoint, self._transport = name, served_name, endpoint, transport
        self._lacking: set[str] = set()
        self._has_answered = False

    async def encode(self, text: str) -> list[int] | None:
        body = await self._ask("tokenize", _to_tokenize(text))
        if body and isinstance(tokens := body.get("tokens"), list):
            return tokens
        self._lacking.add("tokenize")
        return None

    async def decode(self, tokens: list[int]) -> str | None:
        body = await self._ask("detokenize", {"tokens": tokens})
        for field in ("content", "prompt", "text"):  # As llama-server, vLLM and SGLang name it.
            if body and isinstance(text := body.get(field), str):
                return text
        self._lacking.add("detokenize")
        return None

    async def _ask(self, route: str, fields: dict[str, Any]) -> dict[str, Any] | None:
        if route in self._lacking:
            return None
        try:
            return await self._post(route, fields)
        except FaultError:
            pass
        try:
            await self._post("tokenize", _to_tokenize(HARMLESS_PROMPT))
        except FaultError as fault:
            if fault.kind is Kind.NO_COMPLETION and not self._has_answered:  # A gateway may drop what it does not know.
                return None
            if fault.kind is not Kind.TRANSIENT:
                raise stop_for(fault, fault.summary, self._name, self._endpoint) from None
        raise CallFailedError("the server did not count the tokens")

    async def _post(self, route: str, fields: dict[str, Any]) -> dict[str, Any] | None:
        url = self._endpoint.at_root(f"/{route}")
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(backoff(attempt + 3) if attempt else 0)
            try:
                response = await self._transport.send(url, to_json({"model": self._served_name, **fields}))
            except FaultError as fault:
                last = fault
                continue
            if not response.is_busy:
                self._has_answered = True
                return response.body if isinstance(response.body, dict) else None
            last = FaultError(kind=Kind.TRANSIENT, summary=f"HTTP {response.status}")
        raise last


def _to_tokenize(text: str) -> dict[str, Any]:
    # llama-server reads "content", and vLLM "prompt".
    return {"content": text, "prompt": text, "add_special_tokens": False}
