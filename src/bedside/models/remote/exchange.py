"""One attempt at a call: written in the server's dialect, sent, and read back."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from yarl import URL

from bedside.core.calls import Reply, Request, Slot, Usage, replace_fields
from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.models import conversation
from bedside.models.completion import Completion, markers_of, to_reply
from bedside.models.conversation import extract_tool_calls
from bedside.models.remote.context_window import MAYBE_CUT, TruncationWatch, overflow_advice
from bedside.models.remote.dialects.dialect import BrokenOffError, Dialect
from bedside.models.remote.endpoint import Endpoint, overlaid
from bedside.models.remote.faults import FaultError, Kind, classify
from bedside.models.remote.transport import Response, Transport
from bedside.models.tokens import estimate_tokens, prompt_tokens

_log = logging.getLogger("bedside")


# Quirks besides the names of dropped settings.
_NO_SYSTEM_ROLE, _NO_PREFILL, THINKS = "no system role", "no prefill", "thinks"
NO_SCHEMA = "the server takes no JSON schema, so the reply was not constrained"
_NEVER_DROPPED = {
    "max_tokens": "Give another --max-tokens.",
    "schema": "Run it without constrain=true, or use a server that takes JSON schemas.",
    "tools": "Use a model and a server that take tool calls.",
    "logprobs": "Use a model and a server that give log probabilities.",
}


class Adapter:
    """Rewrites requests for one server, by the quirks that its rejections have shown."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self._name = name
        self._dialect = dialect
        self._chosen: Collection[str] = dialect.settings.decoding()
        self.quirks: frozenset[str] = frozenset()
        if dialect.settings.thinking:
            self.learn(THINKS)
        if dialect.settings.prefill == "instruct" or not dialect.takes_prefill:
            self.learn(_NO_PREFILL)

    def _may_think(self, request: Request) -> bool:
        """Whether the reply may hold reasoning, which a stop could cut short.

        This only withholds stops. What other replies have shown must not decide how this one is read.
        """
        asked = request.decoding.get("enable_thinking")
        if asked is not None:
            return bool(asked) or THINKS in self.quirks
        return THINKS in self.quirks or request.decoding.get("reasoning_effort", "none") != "none"

    def adapt(self, request: Request) -> tuple[Request, list[str]]:
        """The request as this server takes it, and how that deviates."""
        messages, prefill, deviations = request.messages, request.prefill, []
        decoding = dict(request.decoding)
        for setting in [key for key in decoding if key in self.quirks or key not in self._dialect.wire_names]:
            if setting in self._chosen and setting not in self._dialect.wire_names:
                raise BedsideError(f"The API of {self._name} has no {setting} setting. Leave it out.")
            del decoding[setting]
            if setting != "stop":  # Stops are applied to the reply anyway.
                deviations.append(f"the server takes no {setting} here, so it was left out")
        if request.schema and request.schema_if_possible and "schema" in self.quirks:
            request = replace_fields(request, schema=None)
            deviations.append(NO_SCHEMA)
        if self._may_think(request):
            decoding.pop("stop", None)
        # A schema applies from the reply's first token, so it cannot follow a prefill.
        if prefill and (_NO_PREFILL in self.quirks or request.schema or request.choices):
            messages, prefill = conversation.asking_for_opening(messages, prefill), ""
            deviations.append(conversation.PREFILL_ASKED)
        if _NO_SYSTEM_ROLE in self.quirks and (folded := conversation.without_system_role(messages)) != messages:
            messages = folded
            deviations.append(conversation.SYSTEM_FOLDED)
        deviations += [
            said for setting, said in self._dialect.fallbacks.items() if f"fallback {setting}" in self.quirks
        ]
        return replace_fields(request, messages=messages, prefill=prefill, decoding=decoding), deviations

    def fallbacks(self) -> frozenset[str]:
        return frozenset(setting for setting in self._dialect.fallbacks if f"fallback {setting}" in self.quirks)

    def learn(self, quirk: str) -> None:
        self.quirks |= {quirk}

    def learn_from(self, fault: FaultError, request: Request, known: frozenset[str], reason: str) -> bool:
        """Learn from a rejection of what was sent with the `known` quirks. True if asking again can help."""
        spare = fault.setting == "schema" and request.schema_if_possible
        if fault.kind is Kind.NO_SYSTEM_ROLE:
            quirk = _NO_SYSTEM_ROLE
        elif fault.kind is Kind.NO_PREFILL:
            quirk = _NO_PREFILL
        elif fault.kind is not Kind.SETTING:
            return False
        elif self._dialect.has_fallback(fault.setting, fault.message) and f"fallback {fault.setting}" not in known:
            quirk = f"fallback {fault.setting}"
        elif (fault.setting in _NEVER_DROPPED and not spare) or (
            fault.setting in self._chosen and fault.setting != "stop"
        ):
            remedy = _NEVER_DROPPED.get(fault.setting, f"Leave it out, or give {fault.setting}=none.")
            raise BedsideError(f"{self._name} rejects the {fault.setting} setting ({reason}). {remedy}")
        else:
            quirk = fault.setting
            if quirk not in self.quirks:
                _log.warning("%s rejects the task's %s setting; going on without it.", self._name, quirk)
        self.learn(quirk)
        return quirk not in known


CHOICE_AS_JSON = "the choice was enforced as a JSON object, which can lower a small model's score"


class Exchange:
    """Makes single attempts at calls to one server."""

    def __init__(
        self,
        name: str,
        dialect: Dialect,
        endpoint: Endpoint,
        transport: Transport,
        count: Callable[[str], int | None],
    ) -> None:
        self.adapter = Adapter(name, dialect)
        self._dialect = dialect
        self._secrets = endpoint.secrets
        self._transport = transport
        self._count = count
        self._url = endpoint.at(dialect.route(endpoint.url), **dialect.query())
        self._models_url = endpoint.at("/models")
        self._markers = markers_of(dialect.settings)
        self._truncation = TruncationWatch()
        self._name = name

    async def attempt(self, request: Request, slot: Slot) -> Reply:
        """Send a request and read its reply.

        Raises FaultError for anything but a completion, a refusal or an overflow.
        """
        adapted, deviations = self.adapter.adapt(request)
        if request.choices or adapted.prefill:
            await self._ask_what_server()
        if request.choices and not self._dialect.bare_choices(request):
            deviations.append(CHOICE_AS_JSON)
        body, prompt = self._dialect.write(adapted, self.adapter.fallbacks())
        response = await self._post(body, adapted, slot)
        try:
            completion = self._read(response, adapted)
        except FaultError as fault:
            fault.summary, fault.message = (
                self._secrets.hide(fault.summary),
                self._secrets.hide(fault.message),
            )
            if fault.kind not in (Kind.REFUSED, Kind.TOO_LONG):
                raise
            finish = "refused" if fault.kind is Kind.REFUSED else "too_long"
            completion = Completion(finish=finish, detail=f"{fault.summary}: {fault.message}", usage=fault.usage)  # type: ignore[arg-type]
            if fault.kind is Kind.TOO_LONG:
                deviations += overflow_advice(self._name, fault.message, prompt_tokens(adapted, estimate_tokens))
        self._hide_secrets(completion)
        completion.deviations = [*deviations, *(prompt.deviations if prompt else ())]
        if completion.unknown_ending:
            completion.deviations.append(self._unknown_ending(completion.unknown_ending, request))
        told_to_think = self._dialect.settings.thinking or bool(adapted.decoding.get("enable_thinking"))
        completion.began_thinking = bool(prompt and prompt.began_thinking) or (
            self._dialect.thinks_in_content and told_to_think
        )
        completion.may_repeat_prefill = not adapted.prefill or self._dialect.repeats_prefill(response.body)
        if prompt:
            completion.stops, completion.may_repeat_prefill = prompt.stops, False
            if request.tools:
                extract_tool_calls(completion, self._markers, slot.turn)
        if completion.usage and self._truncation.suspects(request, completion.usage.input_tokens):
            completion.deviations.append(MAYBE_CUT)
        completion.usage = completion.usage or self._own_count(adapted, completion)
        reply = to_reply(completion, replace_fields(request, schema=adapted.schema), self._markers)
        if reply.reasoning:
            self.adapter.learn(THINKS)
        if request.logprobs and reply.text and not reply.logprobs:
            raise FaultError(kind=Kind.NO_LOGPROBS, summary="a reply without log probabilities", usage=reply.usage)
        return reply

    async def _post(self, body: dict[str, Any], request: Request, slot: Slot) -> Response:
        response = await self._transport.send(self._url, to_json(overlaid(body, self._dialect.settings.extra_body)))
        return self._dialect.in_common_terms(response) if response.status >= 400 else response

    async def _ask_what_server(self) -> None:
        """Find out, once, which program the server is.

        Servers ignore each other's constraints in silence, and differ in whether they repeat a prefill.
        """
        if self._dialect.may_be_self_hosted and self._dialect.server is None:
            response = await self._transport.send(self._models_url, None)
            if response.status in (429, 503):
                raise classify(response.status, response.headers, "", {}, ())
            try:
                self._dialect.server = str(response.body["data"][0]["owned_by"])
            except (LookupError, TypeError):
                self._dialect.server = ""

    def _read(self, response: Response, request: Request) -> Completion:
        body = response.body
        if response.status < 300 and not (
            isinstance(body, dict) and (body.get("error") or body.get("object") == "error")
        ):
            try:
                return self._dialect.read(body)
            except BrokenOffError as error:
                raise FaultError(kind=Kind.UNUSABLE, summary=str(error), usage=self._billed(body) or Usage()) from None
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
                # Not classified by its words: they may be half an answer.
                if not isinstance(body, list):
                    summary = f"HTTP {response.status} that is not a completion"
                    kind = Kind.UNUSABLE if (billed := self._billed(body)) else Kind.NO_COMPLETION
                    raise FaultError(kind=kind, summary=summary, usage=billed or Usage()) from None
        prompts = [message.content for message in request.messages]
        sent = self._dialect.sent_names(request)
        fault = classify(response.status, response.headers, body, sent, prompts, prefilled=bool(request.prefill))
        if fault.kind is Kind.REDIRECT:
            fault.message = _target(self._url, response.headers.get("location", ""))
        if billed := self._billed(body):
            fault.kind, fault.usage = Kind.UNUSABLE if fault.kind is Kind.TRANSIENT else fault.kind, billed
        raise fault

    def _billed(self, body: Any) -> Usage | None:
        return self._dialect.usage(body) if isinstance(body, dict) else None

    def _unknown_ending(self, reason: str, request: Request) -> str:
        quotes_case = any(reason in message.content for message in request.messages)
        named = "" if quotes_case else f" ({self._secrets.hide(reason)})"
        return f"the reply ended for an unknown reason{named}, and was taken as complete"

    def _hide_secrets(self, completion: Completion) -> None:
        hide = self._secrets.hide_in_answer
        if completion.logprobs and hide(spoken := "".join(entry.token for entry in completion.logprobs)) != spoken:
            completion.logprobs = tuple(replace(entry, token="", alternatives={}) for entry in completion.logprobs)
        completion.content, completion.reasoning = hide(completion.content), hide(completion.reasoning)
        completion.detail, completion.served_by = (
            self._secrets.hide(completion.detail),
            hide(completion.served_by),
        )
        completion.tool_calls = tuple(
            replace(call, id=hide(call.id), name=hide(call.name), arguments=hide(call.arguments))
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
