"""A model behind a server: its address, its key, and the life of its connection."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yarl import URL

from bedside.core.calls import Reply, Request, Slot
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError
from bedside.models.chat_format import format_identity
from bedside.models.model import Destination, Model
from bedside.models.remote.dialects import dialect_for
from bedside.models.remote.endpoint import Endpoint, header_variables, parse_address, shown
from bedside.models.remote.exchange import Exchange
from bedside.models.remote.retry import Retrier
from bedside.models.remote.secrets import header_identity, without_keys
from bedside.models.remote.server import ManagedServer, free_port
from bedside.models.remote.tokenizer import ServerTokenizer
from bedside.models.remote.transport import Transport
from bedside.models.settings import ModelSettings
from bedside.models.tokens import load_tokenizer


class RemoteModel(Model):
    """A model that is asked over HTTP. The connection, and any server of its own, start with the first call."""

    exchange_type = Exchange

    def __init__(self, name: str, provider: str, served_name: str, settings: ModelSettings, folder: Path) -> None:
        super().__init__(name, settings)
        self._provider = provider
        self.tokenizer = load_tokenizer(settings.tokenizer) if settings.tokenizer else None
        self._dialect = dialect_for(provider, served_name, settings, self.tokenizer)
        dialect = self._dialect
        self._endpoint = Endpoint.of(self._address(), settings, dialect.key_variables, folder, dialect.login())
        self._server = ManagedServer(name, settings.serve, folder, self._endpoint) if settings.serve else None
        self._server_tokenizer: ServerTokenizer | None = None
        self._may_tokenize = self._dialect.may_be_self_hosted and not self._is_vendors
        self.takes_token_limit = "max_tokens" in dialect.wire_names
        self._restricted = True
        self._log: Path | None = None
        self._transport: Transport | None = None
        self._starting: asyncio.Task[Retrier] | None = None

    def _address(self) -> URL:
        dialect, settings = self._dialect, self.settings
        if settings.base_url:
            return dialect.base(parse_address(settings.base_url, "--base-url"))
        if settings.serve:
            if not any("{port}" in part for part in settings.serve):
                raise BedsideError(f"{self.name}: write {{port}} in its `serve` command, or give its base_url.")
            return dialect.base(URL(f"http://127.0.0.1:{free_port()}"))
        for variable in dialect.address_variables:
            if address := os.environ.get(variable):
                return dialect.base(parse_address(dialect.address_from(address), variable))
        if not dialect.default_address:
            variable = dialect.address_variables[0]
            raise BedsideError(f"{self.name} needs an address. Give --base-url, or set {variable}.")
        return URL(dialect.default_address)

    @property
    def _is_vendors(self) -> bool:
        return self._dialect.is_vendors(self._endpoint.url)

    def identity(self) -> dict[str, Any]:
        chosen = self.settings.changed("revision", "extra_body", "prefill", *self._dialect.identifying)
        if "extra_body" in chosen:
            chosen["extra_body"] = without_keys(chosen["extra_body"])
        return {
            "provider": self._provider,
            "name": self._dialect.model,
            **chosen,
            **header_identity(self.settings),
            **format_identity(self.settings),
        }

    def destinations(self) -> Sequence[Destination]:
        return [*self._endpoint.destinations(), *self._dialect.relays()]

    @property
    def server_has_ended(self) -> bool:
        return self._server is not None and self._server.has_ended

    def variables(self) -> Sequence[str]:
        own, dialect = self.settings.api_key_env, self._dialect
        keys = [own] if own else dialect.key_variables
        return [*dialect.address_variables, *keys, *dialect.more_variables, *header_variables(self.settings)]

    def runtime_info(self) -> dict[str, Any]:
        if not self.settings.serve:
            return {"address": shown(self._endpoint.url)}
        # Another command may load other weights. It is hashed, since it can hold a key.
        return {"address": f"the server of `serve` command {digest(self.settings.serve, 8)}"}

    def prepare(self, *, log: Path | None, restricted: bool) -> None:
        self._log, self._restricted = log, restricted

    def _check_key(self) -> None:
        key, variable = self._endpoint.key, self._endpoint.key_variable
        if self._endpoint.login:
            return
        if not key and (self._is_vendors or self.settings.api_key_env):
            raise BedsideError(f"{self.name} needs a key, and {variable} is not set. Set it and run the command again.")
        if not (key.isascii() and key.isprintable()):
            raise BedsideError(f"The key in {variable} holds a character that no key has. Copy it again.")

    async def _start(self) -> Retrier:
        self._check_key()
        self._transport = Transport(self.name, self._endpoint, self._dialect.headers)
        if self._server and self._log:
            await self._server.start(self._transport, self._log, self.settings.serve_timeout)
        self._server_tokenizer = ServerTokenizer(self.name, self._dialect.model, self._endpoint, self._transport)
        exchange = self._exchange(self._transport)
        return Retrier(self.name, self.settings, exchange, self._endpoint, restricted=self._restricted)

    def _exchange(self, transport: Transport) -> Exchange:
        return self.exchange_type(
            self.name, self._dialect, self._endpoint, transport, self.count_offline, self.relay_guards
        )

    async def _started(self) -> Retrier:
        self._starting = self._starting or asyncio.create_task(self._start())
        return self._starting.result() if self._starting.done() else await asyncio.shield(self._starting)

    async def complete(self, request: Request, slot: Slot) -> Reply:
        return await (await self._started()).complete(request, slot)

    async def _own_tokenizer(self) -> ServerTokenizer | None:
        if not self._may_tokenize:
            return None
        await self._started()
        return self._server_tokenizer

    async def count_tokens(self, text: str) -> int | None:
        if self.tokenizer or not (server := await self._own_tokenizer()):
            return self.count_offline(text)
        return None if (tokens := await server.encode(text)) is None else len(tokens)

    async def tokenize(self, text: str) -> list[int]:
        server = None if self.tokenizer else await self._own_tokenizer()
        tokens = await server.encode(text) if server else None
        return await super().tokenize(text) if tokens is None else tokens

    async def detokenize(self, tokens: list[int]) -> str:
        server = None if self.tokenizer else await self._own_tokenizer()
        text = await server.decode(tokens) if server else None
        return await super().detokenize(tokens) if text is None else text

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._transport:
            await self._transport.close()
        if self._server:
            await self._server.stop()
        self._starting = self._transport = None
