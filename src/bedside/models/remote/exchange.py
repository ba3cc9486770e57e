"""One attempt at a call: written in the server's dialect, sent, and read back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from yarl import URL

from bedside.core.calls import Message, Reply, Request, Slot, Usage, replace_fields
from bedside.core.encoding import to_json
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import without_signatures
from bedside.models.model import RelayGuard
from bedside.models.remote.adapter import NO_STORE, NO_TOOLS, Adapted, Adapter
from bedside.models.remote.context_window import open_ended, smaller_room
from bedside.models.remote.dialects.dialect import BrokenOffError, Dialect, count_of
from bedside.models.remote.dialects.responses import Responses
from bedside.models.remote.discovery import Discovery, relay_in
from bedside.models.remote.endpoint import Endpoint, overlaid
from bedside.models.remote.faults import FaultError, Kind, classify
from bedside.models.remote.reading import OUTCOMES, ReplyReader
from bedside.models.remote.transport import Response, Transport

HARMLESS_PROMPT = "Reply with the word OK."

REASONING_NOT_REPLAYED = "the reasoning of earlier turns was left out, since the server did not take it back"

_FEWEST_TOKENS_A_SECOND = 10


def harmless_like(request: Request) -> Request:
    """A request with the same settings and nothing of the case, by which to test the server."""
    messages = (Message("user", HARMLESS_PROMPT),)
    return Request(
        messages=messages, decoding=request.decoding, logprobs=request.logprobs, thinking_room=request.thinking_room
    )


def _has_signatures(request: Request) -> bool:
    return any(call.signature for message in request.messages for call in message.tool_calls)


class Exchange:
    """Makes single attempts at calls to one server. While there are any `guards`, the cases are restricted."""

    def __init__(
        self,
        name: str,
        dialect: Dialect,
        endpoint: Endpoint,
        transport: Transport,
        count: Callable[[str], int | None],
        guards: Sequence[RelayGuard],
    ) -> None:
        self.adapter = Adapter(name, dialect)
        self._name = name
        self._endpoint = endpoint
        self._secrets = endpoint.secrets
        self._transport = transport
        self._guards = guards
        self._is_vendors = dialect.is_vendors(endpoint.url)
        self._urls: dict[Dialect, URL] = {}
        self._server = Discovery(dialect, endpoint, transport)
        self._reader = ReplyReader(name, self.adapter, self._server, endpoint.secrets, count)
        # The highest token limit that the server may take, once it has rejected a higher one.
        self._highest_limit: int | None = None

    @property
    def _dialect(self) -> Dialect:
        return self.adapter.dialect

    @property
    def _url(self) -> URL:
        if (dialect := self._dialect) not in self._urls:
            self._urls[dialect] = self._endpoint.at(dialect.route(self._endpoint.url), **dialect.query())
        return self._urls[dialect]

    @property
    def sends_store(self) -> bool:
        """Whether requests say `store: false`. A gateway may pass them on to a vendor, so restricted ones do too."""
        dialect = self._dialect
        if not dialect.takes_store or dialect.is_self_hosted or NO_STORE in self.adapter.quirks:
            return False
        is_vertex = "aiplatform" in (self._url.host or "") or "/publishers/" in self._url.path  # It has no such field.
        return (self._is_vendors or bool(self._guards)) and not is_vertex

    async def attempt(self, request: Request, slot: Slot, *, omit_store: bool = False) -> Reply:
        """Send a request and read its reply.

        Raises FaultError for anything but a completion, a refusal or an overflow.
        """
        await self._get_to_know_server(request, slot)
        if self._dialect.needs_token_limit and "max_tokens" not in request.decoding:
            request = await self._up_to_the_context(request)
        request = whole = self._within_limits(request)
        overflow: FaultError | None = None
        while True:
            quirks, adapted = self.adapter.quirks, self.adapter.adapt(request)
            if request.messages is not whole.messages:
                adapted.deviations.append(REASONING_NOT_REPLAYED)
            try:
                completion, prompt = await self._send(adapted, slot, omit_store=omit_store)
            except FaultError as fault:
                if lighter := self._lighter(request, whole, fault, quirks):
                    request, overflow = lighter, fault if fault.kind is Kind.TOO_LONG else None
                    continue
                # The context may have left less room than the least budget for thinking.
                cause = overflow if overflow and fault.setting == "enable_thinking" else fault
                if cause.kind not in OUTCOMES:
                    raise
                completion, prompt = self._reader.outcome_of(cause, adapted.request), None
            self._server.has_served = True
            return self._reader.reply(completion, prompt, request, adapted, slot)

    def _lighter(self, request: Request, whole: Request, fault: FaultError, quirks: frozenset[str]) -> Request | None:
        """The request with less of what Bedside added to it, if that may cure the rejection. Those are not billed."""
        if request.thinking_room and self._blames_limit(fault, request, quirks):
            request = request.with_thinking_room(smaller_room(request, fault.message))
            if fault.kind is Kind.SETTING:
                self._highest_limit = request.decoding["max_tokens"]
            return request
        if fault.kind in (Kind.STALE_REASONING, Kind.TOO_LONG) and _has_signatures(request):
            return replace_fields(whole, messages=without_signatures(request.messages))
        return None

    async def _get_to_know_server(self, request: Request, slot: Slot) -> None:
        """Servers ignore each other's constraints and defaults in silence, and Ollama may be a way to its cloud."""
        server = self._server
        if self._dialect.may_be_self_hosted or self._guards or request.tools:
            await server.learn_facts(insist=bool(request.choices or request.prefill))
        self._dialect.server = server.facts.software
        if not (server.facts.takes_tools or NO_TOOLS in self.adapter.quirks):
            self.adapter.learn(NO_TOOLS)
        if self._guards and not await server.learn_relay() and server.facts.software == "ollama":
            # A proxy may hide those routes, but the replies of Ollama's own API name the host too.
            await self._send(self.adapter.adapt(harmless_like(request)), slot, is_harmless=True)
            server.has_served = True
        self._check_relay(has_sent_case=False)

    def _check_relay(self, *, has_sent_case: bool) -> None:
        if relay := self._server.relay:
            for guard in self._guards:
                guard(relay, has_sent_case)

    async def _up_to_the_context(self, request: Request) -> Request:
        """The request with a limit of all the room that its prompt leaves. Only vLLM says how much that is."""
        if self._dialect.server == "vllm":
            adapted = self.adapter.adapt(request)
            body, _ = adapted.dialect.write(adapted.request, adapted.fallbacks)
            question = to_json({"model": body["model"], "prompt": body["prompt"]})
            with suppress(FaultError):  # A gateway may not pass the route on.
                counted = (await self._transport.send(self._endpoint.at_root("/tokenize"), question)).body
                if window := count_of(counted, "max_model_len"):
                    room = max(window - count_of(counted, "count"), 1)
                    return replace_fields(request, decoding={**request.decoding, "max_tokens": room})
        return open_ended(request, self._server.context_length)

    def _within_limits(self, request: Request) -> Request:
        """The request with no more room for reasoning than the server is known to have."""
        if not request.thinking_room:
            return request
        highest = min(filter(None, (self._highest_limit, self._server.context_length, request.decoding["max_tokens"])))
        return request.with_thinking_room(max(request.thinking_room - (request.decoding["max_tokens"] - highest), 0))

    def _blames_limit(self, fault: FaultError, request: Request, quirks: frozenset[str]) -> bool:
        if fault.kind is Kind.SETTING:
            return fault.setting == "max_tokens" and not self.adapter.has_fallback(fault, request, quirks)
        return fault.kind in (Kind.TOO_LONG, Kind.OVER_ALLOWANCE)

    async def _send(
        self, adapted: Adapted, slot: Slot, *, omit_store: bool = False, is_harmless: bool = False
    ) -> tuple[Completion, Prompt | None]:
        request, dialect = adapted.request, adapted.dialect
        body, prompt = dialect.write(request, adapted.fallbacks)
        if with_store := self.sends_store and not omit_store:
            body["store"] = False
        try:
            response = await self._post(body, request, slot)
        finally:
            dialect.after_call(request)
        if relay := relay_in(response.body):
            self._server.relay = relay
            self._check_relay(has_sent_case=not is_harmless)
        try:
            completion = self._read(response, request, dialect, with_store=with_store)
        except FaultError as fault:
            fault.summary, fault.message = self._secrets.hide(fault.summary), self._secrets.hide(fault.message)
            raise
        completion.may_repeat_prefill = not request.prefill or dialect.repeats_prefill(response.body)
        return completion, prompt

    def _timeout_for(self, request: Request) -> float:
        """Room for reasoning needs time too, or a slow model's call would be given up and paid for again."""
        settings = self._endpoint.settings
        added = 0 if "timeout" in settings.model_fields_set else request.thinking_room // _FEWEST_TOKENS_A_SECOND
        return settings.timeout + added

    async def _post(self, body: dict[str, Any], request: Request, slot: Slot) -> Response:
        whole = to_json(overlaid(body, self._dialect.settings.extra_body))
        response = await self._transport.send(self._url, whole, seconds=self._timeout_for(request))
        return self._dialect.in_common_terms(response) if response.status >= 400 else response

    def _read(self, response: Response, request: Request, dialect: Dialect, *, with_store: bool) -> Completion:
        body = response.body

        def usage() -> Usage | None:
            return dialect.usage(body) if isinstance(body, dict) else None

        is_error = isinstance(body, dict) and (body.get("error") or body.get("object") == "error")
        if response.status < 300 and not is_error:
            try:
                return dialect.read(body)
            except BrokenOffError as error:
                raise FaultError(kind=Kind.UNUSABLE, summary=str(error), usage=usage() or Usage()) from None
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
                # Not classified by its words: they may be half an answer.
                if not isinstance(body, list):
                    summary = f"HTTP {response.status} that is not a completion"
                    kind = Kind.UNUSABLE if (billed := usage()) else Kind.NO_COMPLETION
                    raise FaultError(kind=kind, summary=summary, usage=billed or Usage()) from None
        prompts = [message.content for message in request.messages]
        sent = dialect.sent_names(request) | ({"store": "store"} if with_store else {})
        possible = {
            Kind.NO_PREFILL: request.prefill,
            Kind.BROKEN_TOOL_CALL: request.tools,
            Kind.STALE_REASONING: _has_signatures(request),
            Kind.WANTS_RESPONSES: dialect.has_responses_api or isinstance(dialect, Responses),
        }
        ruled_out = [kind for kind, is_possible in possible.items() if not is_possible]
        fault = classify(response.status, response.headers, body, sent, prompts, ruled_out=ruled_out)
        if fault.kind is Kind.REDIRECT:
            fault.message = _target(self._url, response.headers.get("location", ""))
        if billed := usage():
            fault.kind, fault.usage = Kind.UNUSABLE if fault.kind is Kind.TRANSIENT else fault.kind, billed
        raise fault


def _target(url: URL, location: str) -> str:
    try:
        target = url.join(URL(location))
        return f"{target.scheme}://{target.host_port_subcomponent}"
    except ValueError:
        return "another address"
