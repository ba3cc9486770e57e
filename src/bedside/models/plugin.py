"""A model from another package's Provider, with the guard, the retries and the outcomes of any other."""

import asyncio
import inspect
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bedside.core.calls import Reply, Request, Slot, Usage, replace_fields
from bedside.core.errors import BedsideError, CallFailedError, describe_bug
from bedside.core.provider import Provider
from bedside.files.plugins import Plugin
from bedside.models import conversation
from bedside.models.completion import Completion, markers_of, to_reply
from bedside.models.given_reply import completion_from
from bedside.models.model import Destination, Model, ends_run
from bedside.models.remote.credentials.command import KeyCommand
from bedside.models.remote.credentials.login import Credentials
from bedside.models.remote.endpoint import Endpoint, parse_address, shown
from bedside.models.remote.pacing import Pacer, backoff
from bedside.models.remote.secrets import Secrets, without_keys
from bedside.models.settings import ModelSettings
from bedside.models.tokens import estimate_tokens, load_tokenizer, prompt_tokens

_log = logging.getLogger("bedside")

NOT_CONSTRAINED = "the provider takes no constraint of this kind, so the reply was not constrained"


_FEATURES = ("choices", "schema", "tools", "prefill")


def _provider_in(plugin: Plugin) -> type[Provider]:
    """The plugin's Provider class, checked for what Bedside relies on."""
    kind = plugin.load()
    if not (isinstance(kind, type) and issubclass(kind, Provider)):
        raise plugin.broken("it is not a subclass of bedside.Provider")
    if kind.complete is Provider.complete or not all(map(inspect.iscoroutinefunction, (kind.complete, kind.close))):
        raise plugin.broken("it needs `async def complete`, and `close` must be `async def` too")
    if isinstance(kind.supports, str) or not set(kind.supports) <= set(_FEATURES):
        raise plugin.broken(f"`supports` is a list of some of: {', '.join(_FEATURES)}")
    if kind.in_process and kind.default_base_url:
        raise plugin.broken("it has a `default_base_url`, and so is not `in_process`")
    return kind


class PluginModel(Model):
    """The Model that wraps a plugin's Provider."""

    takes_token_limit = True

    def __init__(self, name: str, plugin: Plugin, own_name: str, settings: ModelSettings, folder: Path) -> None:
        super().__init__(name, settings)
        self._plugin, self._kind, self._own_name = plugin, _provider_in(plugin), own_name
        self.tokenizer = load_tokenizer(settings.tokenizer) if settings.tokenizer else None
        self._key_variable = settings.api_key_env or self._kind.key_variable
        given = settings.api_key.get_secret_value() if settings.api_key else os.environ.get(self._key_variable or "")
        self._key = (given or "").strip()
        self._endpoint = self._own_endpoint()
        self._secrets = self._endpoint.secrets if self._endpoint else Secrets([self._key])
        self._pacer = Pacer(name, settings.requests_per_minute)
        command = settings.api_key_command and KeyCommand(settings.api_key_command, folder)
        self._credentials = Credentials(name, command or self._key, self._secrets.add)
        # By its key. One whose key has been renewed may still have calls in flight.
        self._providers: dict[str, Provider] = {}
        self._restricted = True
        if self._kind.in_process:
            self.default_concurrency = 1

    def _own_endpoint(self) -> Endpoint | None:
        address = self.settings.base_url or self._kind.default_base_url
        if self._kind.in_process:
            if address:
                raise BedsideError(f"{self.name} runs in this process, and has no address. Leave out --base-url.")
            return None
        if not address:
            raise BedsideError(
                f"{self.name} needs an address, so that the privacy guard knows where the cases go. Give --base-url.\n"
                "A provider that sends nothing anywhere says so with in_process = True."
            )
        return Endpoint.of(parse_address(address, "--base-url"), self.settings, [self._key_variable or ""])

    def identity(self) -> dict[str, Any]:
        chosen = self.settings.changed("revision", "extra_body", "prefill", "thinking", "thinking_markers")
        if "extra_body" in chosen:
            chosen["extra_body"] = without_keys(chosen["extra_body"])
        return {"provider": self._plugin.entry.name, "name": self._own_name, "version": self._kind.version, **chosen}

    def destinations(self) -> Sequence[Destination]:
        return self._endpoint.destinations() if self._endpoint else ()

    def variables(self) -> Sequence[str]:
        return [self._key_variable] if self._key_variable else []

    def runtime_info(self) -> dict[str, Any]:
        return {"address": shown(self._endpoint.url)} if self._endpoint else {}

    def prepare(self, *, log: Path | None, restricted: bool) -> None:
        self._restricted = restricted

    def _provider_with(self, key: str) -> Provider:
        if key not in self._providers:
            if self._key_variable and not key:
                variable = "the variable that api_key_env names" if self.settings.api_key_env else self._key_variable
                raise BedsideError(f"{self.name} needs a key, and {variable} is not set. Set it and run again.")
            address = str(self._endpoint.url).rstrip("/") if self._endpoint else ""
            try:
                self._providers[key] = self._kind(
                    self._own_name, base_url=address, api_key=key, extra_body=self.settings.extra_body
                )
            except BedsideError as error:
                raise BedsideError(self._secrets.hide(str(error))) from None
            except (Exception, SystemExit) as error:
                bug = self._secrets.hide(describe_bug(error, quote=True))
                raise self._plugin.broken(f"{self._kind.__name__}() raised {bug}") from None
        return self._providers[key]

    def _adapted(self, request: Request) -> tuple[Request, list[str]]:
        supports, deviations = self._kind.supports, []
        if request.logprobs or (request.tools and "tools" not in supports):
            needed = "log probabilities" if request.logprobs else "tool calls"
            raise BedsideError(f"The task needs {needed}, which {self.name} does not give. Use another model.")
        if request.prefill and ("prefill" not in supports or self.settings.prefill == "instruct"):
            messages = conversation.asking_for_opening(request.messages, request.prefill)
            request, deviations = replace_fields(request, messages=messages, prefill=""), [conversation.PREFILL_ASKED]
        if (request.choices and "choices" not in supports) or (request.schema and "schema" not in supports):
            request, deviations = replace_fields(request, choices=(), schema=None), [*deviations, NOT_CONSTRAINED]
        return request, deviations

    async def complete(self, request: Request, slot: Slot) -> Reply:
        adapted, deviations = self._adapted(request)
        output, attempts = await self._ask(adapted)
        completion = self._completion(output)
        completion.deviations, completion.began_thinking = deviations, self.settings.thinking
        completion.usage = completion.usage or Usage(
            input_tokens=prompt_tokens(adapted, estimate_tokens),
            output_tokens=estimate_tokens(completion.reasoning + completion.content),
            estimated=True,
        )
        return replace_fields(to_reply(completion, request, markers_of(self.settings)), attempts=attempts)

    async def _ask(self, request: Request) -> tuple[object, int]:
        attempts, may_renew = 0, True
        features = {name: value for name in _FEATURES if (value := getattr(request, name))}
        while True:
            attempts += 1
            token = await self._credentials.current()
            provider = self._provider_with(token.value)
            try:
                async with self._pacer, asyncio.timeout(self.settings.timeout):
                    return await provider.complete(request.messages, **request.decoding, **features), attempts
            except BedsideError as error:
                # It is how a provider says that its key was refused.
                if may_renew and await self._credentials.replacement(token):
                    may_renew = False
                    continue
                raise BedsideError(self._secrets.hide(str(error))) from None
            except BaseException as error:
                if ends_run(error):
                    raise
                if not isinstance(error, ConnectionError | TimeoutError) or attempts >= self.settings.attempts:
                    bug = self._secrets.hide(describe_bug(error, quote=not self._restricted))
                    tried = f", after {attempts} attempts" if attempts > 1 else ""
                    detail = self._secrets.hide(str(error))[:2000]
                    raise CallFailedError(f"{self.name} raised {bug}{tried}", detail=detail) from None
                reason = type(error).__name__
            await self._pacer.wait(backoff(attempts), reason)

    def _completion(self, output: object) -> Completion:
        reply = Reply(text=output) if isinstance(output, str) else output
        if not isinstance(reply, Reply):
            raise CallFailedError(f"{self.name} returned {type(output).__name__}, and not text or a bedside.Reply")
        return completion_from(self.name, reply, self._secrets)

    async def close(self) -> None:
        while self._providers:
            try:
                await self._providers.popitem()[1].close()
            except Exception as error:  # The replies are in, and must still be scored.
                _log.warning("Closing %s raised %s.", self.name, describe_bug(error, quote=False))
