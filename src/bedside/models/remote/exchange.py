"""One attempt at a call: written in the server's dialect, sent, and read back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from yarl import URL

from bedside.core.calls import Message, Reply, Request, Slot, ToolCall, Usage, replace_fields
from bedside.core.deviations import CONSTRAINT_IN_WORDS, REASONED_ANYWAY
from bedside.core.encoding import to_json
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion, has_reasoned, ignores_constraint, markers_of, to_reply
from bedside.models.conversation import UNREADABLE_CALL, extract_tool_calls, without_signatures
from bedside.models.model import Destination, RelayGuard
from bedside.models.remote.adapter import NO_STORE, NO_TOOLS, OPENS_THINKING, THINKS, Adapted, Adapter
from bedside.models.remote.context_window import (
    MAYBE_CUT,
    TruncationWatch,
    fills_window,
    judged_by_window,
    overflow_advice,
    smaller_room,
)
from bedside.models.remote.dialects.dialect import BrokenOffError, Dialect
from bedside.models.remote.dialects.gemini import ignored_sampling
from bedside.models.remote.discovery import Discovery, relay_in
from bedside.models.remote.endpoint import Endpoint, overlaid
from bedside.models.remote.faults import FaultError, Kind, classify
from bedside.models.remote.transport import Response, Transport
from bedside.models.tokens import estimate_tokens, prompt_tokens

HARMLESS_PROMPT = "Reply with the word OK."

STORE_REJECTED = "the server does not take store=false, so its own settings decide whether requests are kept"
REASONING_NOT_REPLAYED = "the reasoning of earlier turns was left out, since the server did not take it back"

_AS_OUTCOMES = (Kind.REFUSED, Kind.TOO_LONG, Kind.LIMIT_REACHED, Kind.BROKEN_TOOL_CALL)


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
        self._count = count
        self._guards = guards
        self._is_vendors = dialect.is_vendors(endpoint.url)
        self._urls: dict[Dialect, URL] = {}
        self._markers = markers_of(dialect.settings)
        self._discovery = Discovery(dialect, endpoint, transport)
        self._truncation = TruncationWatch()
        self._relay: Destination | None = None
        self._knows_relay = False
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
    def _window(self) -> int | None:
        return self._discovery.facts.context_length or self._dialect.settings.context_length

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
        request, deviations = self._within_limits(request), []
        while True:
            quirks, adapted = self.adapter.quirks, self.adapter.adapt(request)
            adapted.deviations += deviations
            try:
                completion, prompt = await self._send(adapted, slot, omit_store=omit_store)
            except FaultError as fault:
                # These rejections are not billed, and concern only what Bedside added to this one request.
                if request.thinking_room and self._blames_limit(fault, request, quirks):
                    request = request.with_thinking_room(smaller_room(request, fault.message))
                    if fault.kind is Kind.SETTING:
                        self._highest_limit = request.decoding["max_tokens"]
                    continue
                if fault.kind in (Kind.STALE_REASONING, Kind.TOO_LONG) and _has_signatures(request):
                    request = replace_fields(request, messages=without_signatures(request.messages))
                    deviations = [REASONING_NOT_REPLAYED]
                    continue
                if fault.kind not in _AS_OUTCOMES:
                    raise
                completion, prompt = self._outcome_of(fault, adapted.request, slot), None
            return self._reply(completion, prompt, request, adapted, slot)

    async def _get_to_know_server(self, request: Request, slot: Slot) -> None:
        """Servers ignore each other's constraints and defaults in silence, and Ollama may be a way to its cloud."""
        await self._discovery.learn_facts(insist=bool(request.choices or request.prefill))
        facts = self._discovery.facts
        self._dialect.server = facts.software
        if not (facts.takes_tools or NO_TOOLS in self.adapter.quirks):
            self.adapter.learn(NO_TOOLS)
        if self._guards and facts.may_be_ollama and not self._knows_relay:
            if (description := await self._discovery.described_by_ollama()) is not None:
                self._relay = relay_in(description)
            elif facts.software == "ollama":  # A proxy may hide that route, but Ollama's replies name the host too.
                await self._send(self.adapter.adapt(harmless_like(request)), slot, is_harmless=True)
            self._knows_relay = True
        self._check_relay(has_sent_case=False)

    def _check_relay(self, *, has_sent_case: bool) -> None:
        if self._relay:
            for guard in self._guards:
                guard(self._relay, has_sent_case)

    def _within_limits(self, request: Request) -> Request:
        """The request with no more room for reasoning than the server is known to have."""
        if not request.thinking_room:
            return request
        highest = min(filter(None, (self._highest_limit, self._window, request.decoding["max_tokens"])))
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
        response = await self._post(body, request, slot)
        if relay := relay_in(response.body):
            self._relay = relay
            self._check_relay(has_sent_case=not is_harmless)
        try:
            completion = self._read(response, request, dialect, with_store=with_store)
        except FaultError as fault:
            fault.summary, fault.message = self._secrets.hide(fault.summary), self._secrets.hide(fault.message)
            raise
        completion.may_repeat_prefill = not request.prefill or dialect.repeats_prefill(response.body)
        return completion, prompt

    async def _post(self, body: dict[str, Any], request: Request, slot: Slot) -> Response:
        response = await self._transport.send(self._url, to_json(overlaid(body, self._dialect.settings.extra_body)))
        return self._dialect.in_common_terms(response) if response.status >= 400 else response

    def _read(self, response: Response, request: Request, dialect: Dialect, *, with_store: bool) -> Completion:
        body = response.body
        billed = dialect.usage(body) if isinstance(body, dict) else None
        is_error = isinstance(body, dict) and (body.get("error") or body.get("object") == "error")
        if response.status < 300 and not is_error:
            try:
                return dialect.read(body)
            except BrokenOffError as error:
                raise FaultError(kind=Kind.UNUSABLE, summary=str(error), usage=billed or Usage()) from None
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
                # Not classified by its words: they may be half an answer.
                if not isinstance(body, list):
                    summary = f"HTTP {response.status} that is not a completion"
                    kind = Kind.UNUSABLE if billed else Kind.NO_COMPLETION
                    raise FaultError(kind=kind, summary=summary, usage=billed or Usage()) from None
        prompts = [message.content for message in request.messages]
        sent = dialect.sent_names(request) | ({"store": "store"} if with_store else {})
        possible = {
            Kind.NO_PREFILL: request.prefill,
            Kind.BROKEN_TOOL_CALL: request.tools,
            Kind.STALE_REASONING: _has_signatures(request),
            Kind.WANTS_RESPONSES: dialect.has_responses_api,
        }
        ruled_out = [kind for kind, is_possible in possible.items() if not is_possible]
        fault = classify(response.status, response.headers, body, sent, prompts, ruled_out=ruled_out)
        if fault.kind is Kind.REDIRECT:
            fault.message = _target(self._url, response.headers.get("location", ""))
        if billed:
            fault.kind, fault.usage = Kind.UNUSABLE if fault.kind is Kind.TRANSIENT else fault.kind, billed
        raise fault

    def _outcome_of(self, fault: FaultError, request: Request, slot: Slot) -> Completion:
        """An error that says what became of the call, as a completion."""
        completion = Completion(detail=f"{fault.summary}: {fault.message}", usage=fault.usage)
        input_tokens = prompt_tokens(request, estimate_tokens)
        if fault.kind is Kind.REFUSED:
            completion.finish = "refused"
        elif fault.kind is Kind.TOO_LONG:
            completion.finish = "too_long"
            completion.deviations = overflow_advice(self._name, fault.message, input_tokens)
        elif fault.kind is Kind.LIMIT_REACHED:
            # The error has no counts, but the tokens were generated, and so may be billed.
            completion.finish, completion.hidden_reasoning = "length", True
            written = request.decoding.get("max_tokens", 0)
            completion.usage = Usage(input_tokens=input_tokens, output_tokens=written, estimated=True)
        else:
            completion.tool_calls = (ToolCall(id=f"call{slot.turn:05}", name=UNREADABLE_CALL, arguments="{}"),)
            completion.usage = None
        return completion

    def _reply(
        self, completion: Completion, prompt: Prompt | None, request: Request, adapted: Adapted, slot: Slot
    ) -> Reply:
        """The reply in a completion. Raises FaultError if it lacks what was asked for, or is in doubt."""
        sent = adapted.request
        self._hide_secrets(completion)
        self._find_cut(completion, adapted)
        completion.deviations = [*adapted.deviations, *completion.deviations, *(prompt.deviations if prompt else ())]
        completion.deviations += self._deviations_in(completion, adapted)
        completion.began_thinking = bool(prompt and prompt.began_thinking) or self._may_begin_thinking(adapted)
        if prompt:
            completion.stops, completion.may_repeat_prefill = prompt.stops, False
        if not request.tools:  # A server may find a malformed call where no tool was offered.
            completion.tool_calls = tuple(call for call in completion.tool_calls if call.name != UNREADABLE_CALL)
        elif prompt or not sent.tools:
            extract_tool_calls(completion, self._markers, slot.turn)
        completion.usage = completion.usage or self._own_count(sent, completion)
        reply = to_reply(completion, replace_fields(request, schema=sent.schema), self._markers)
        if reply.reasoning:
            self.adapter.learn(THINKS)
        if sent.forbids_reasoning and (reply.hidden_reasoning or has_reasoned(reply.reasoning)):
            reply = replace_fields(reply, deviations=(*reply.deviations, REASONED_ANYWAY))
        if request.logprobs and reply.text and not reply.logprobs:
            raise FaultError(kind=Kind.NO_LOGPROBS, summary="a reply without log probabilities", usage=reply.usage)
        if not request.session:  # An agent that keeps state cannot be asked again.
            self._check_form(reply, completion.unknown_ending, request, adapted)
        return judged_by_window(reply, sent, self._window)

    def _check_form(self, reply: Reply, unknown_ending: str, request: Request, adapted: Adapted) -> None:
        if unknown_ending and f"ends with {unknown_ending}" not in self.adapter.quirks:
            quotes_case = any(unknown_ending in message.content for message in request.messages)
            named = "" if quotes_case else f" ({self._secrets.hide(unknown_ending)})"
            summary = f"the reply ended for an unknown reason{named}"
            raise FaultError(
                kind=Kind.UNKNOWN_ENDING, summary=summary, setting=unknown_ending, usage=reply.usage, reply=reply
            )
        can_ask_otherwise = not request.schema_if_possible and CONSTRAINT_IN_WORDS not in adapted.deviations
        if can_ask_otherwise and ignores_constraint(reply, request):
            setting = "choices" if adapted.dialect.bare_choices(request, adapted.fallbacks) else "schema"
            summary = "a reply that ignores its constraint"
            raise FaultError(kind=Kind.CONSTRAINT_IGNORED, summary=summary, setting=setting, usage=reply.usage)

    def _may_begin_thinking(self, adapted: Adapted) -> bool:
        """Whether the server's chat template may have opened the reasoning tag, so that the reply lacks it."""
        request, dialect = adapted.request, adapted.dialect
        is_seen_to = OPENS_THINKING in self.adapter.quirks and not (request.forbids_reasoning or request.prefill)
        is_told_to = dialect.settings.thinking or bool(request.decoding.get("enable_thinking"))
        return dialect.thinks_in_content and (is_seen_to or is_told_to)

    def _find_cut(self, completion: Completion, adapted: Adapted) -> None:
        """Tell from the counts what the server does not say: that the limit ended the reply, or reasoning used it."""
        usage, limit = completion.usage, adapted.request.decoding.get("max_tokens")
        if usage and completion.finish == "stop" and not adapted.dialect.reports_cut_replies:
            is_full = fills_window(usage.output_tokens, usage.input_tokens, self._window)
            if is_full or (limit and usage.output_tokens >= limit):
                completion.finish = "length"
        shows_nothing = not (completion.content or completion.tool_calls)
        if completion.finish == "length" and shows_nothing and usage and limit and 2 * usage.output_tokens > limit:
            completion.hidden_reasoning = True

    def _deviations_in(self, completion: Completion, adapted: Adapted) -> list[str]:
        request, dialect = adapted.request, adapted.dialect
        deviations = dialect.deviations(request) + ignored_sampling(request, completion.served_by, dialect.model)
        if self._relay:  # Only the vendor's host is named, since this goes into reports.
            host = "ollama.com" if self._relay.host == "ollama.com" else "another host"
            deviations.append(f"the server passed the request on to {host}")
        if NO_STORE in self.adapter.quirks:
            deviations.append(STORE_REJECTED)
        counted = completion.usage.input_tokens if completion.usage and not completion.usage.estimated else 0
        was_read = dialect.counts_prompt and completion.finish in ("stop", "length")
        if was_read and self._truncation.suspects(request, counted):
            deviations.append(MAYBE_CUT)
        return deviations

    def _hide_secrets(self, completion: Completion) -> None:
        hide = self._secrets.hide_in_answer
        if completion.logprobs and hide(spoken := "".join(entry.token for entry in completion.logprobs)) != spoken:
            completion.logprobs = tuple(replace(entry, token="", alternatives={}) for entry in completion.logprobs)
        completion.content, completion.reasoning = hide(completion.content), hide(completion.reasoning)
        completion.detail, completion.served_by = self._secrets.hide(completion.detail), hide(completion.served_by)
        completion.tool_calls = tuple(
            ToolCall(
                id=hide(call.id),
                name=hide(call.name),
                arguments=hide(call.arguments),
                signature=call.signature and hide(call.signature),
            )
            for call in completion.tool_calls
        )

    def _own_count(self, request: Request, completion: Completion) -> Usage:
        def count(text: str) -> int:
            return self._count(text) or estimate_tokens(text)

        return Usage(
            input_tokens=prompt_tokens(request, count),
            output_tokens=count(completion.reasoning + completion.content),
            estimated=self._count("") is None,
        )


def _target(url: URL, location: str) -> str:
    try:
        target = url.join(URL(location))
        return f"{target.scheme}://{target.host_port_subcomponent}"
    except ValueError:
        return "another address"
