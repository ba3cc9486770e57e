"""From what a server sent to the reply: its outcome, its deviations, and whether it can stand as it is."""

from collections.abc import Callable
from dataclasses import replace

from bedside.core.calls import Reply, Request, Slot, ToolCall, Usage, replace_fields
from bedside.core.deviations import CONSTRAINT_IN_WORDS, REASONED_ANYWAY
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion, has_reasoned, ignores_constraint, markers_of, to_reply
from bedside.models.conversation import UNREADABLE_CALL, extract_tool_calls
from bedside.models.remote.adapter import NO_STORE, OPENS_THINKING, THINKS, Adapted, Adapter, ends_with
from bedside.models.remote.context_window import (
    MAYBE_CUT,
    TruncationWatch,
    fills_window,
    judged_by_window,
    overflow_advice,
)
from bedside.models.remote.dialects.gemini import ignored_sampling
from bedside.models.remote.discovery import Discovery
from bedside.models.remote.faults import FaultError, Kind
from bedside.models.remote.secrets import Secrets
from bedside.models.tokens import estimate_tokens, prompt_tokens

STORE_REJECTED = "the server does not take store=false, so its own settings decide whether requests are kept"

# The errors that say what became of a call, and are no fault of it.
OUTCOMES = (Kind.REFUSED, Kind.TOO_LONG, Kind.LIMIT_REACHED, Kind.BROKEN_TOOL_CALL)


def taken_as_complete(reply: Reply, ending: str) -> Reply:
    return replace_fields(reply, deviations=(*reply.deviations, f"{ending}, and was taken as complete"))


class ReplyReader:
    """Makes replies of one server's completions. `count` gives a text's tokens, or None without a tokenizer."""

    def __init__(
        self, name: str, adapter: Adapter, server: Discovery, secrets: Secrets, count: Callable[[str], int | None]
    ) -> None:
        self._name = name
        self._adapter = adapter
        self._server = server
        self._secrets = secrets
        self._count = count
        self._markers = markers_of(adapter.dialect.settings)
        self._truncation = TruncationWatch()

    def outcome_of(self, fault: FaultError, request: Request) -> Completion:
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
            completion.has_unreadable_call, completion.usage = True, None
        return completion

    def reply(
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
        # A server may find a malformed call where no tool was offered. Each needs an id of its own in a conversation.
        if request.tools and completion.has_unreadable_call:
            completion.tool_calls = (ToolCall(id=f"call{slot.turn:05}", name=UNREADABLE_CALL, arguments="{}"),)
        elif request.tools and (prompt or not sent.tools):
            extract_tool_calls(completion, self._markers, slot.turn)
        completion.usage = completion.usage or self._own_count(sent, completion)
        reply = to_reply(completion, replace_fields(request, schema=sent.schema), self._markers)
        if reply.reasoning:
            self._adapter.learn(THINKS)
        if sent.forbids_reasoning and (reply.hidden_reasoning or has_reasoned(reply.reasoning)):
            reply = replace_fields(reply, deviations=(*reply.deviations, REASONED_ANYWAY))
        if request.logprobs and reply.text and not reply.logprobs:
            raise FaultError(kind=Kind.NO_LOGPROBS, summary="a reply without log probabilities", usage=reply.usage)
        if completion.unknown_ending:
            reply = self._with_unknown_ending(reply, completion.unknown_ending, request)
        self._check_constraint(reply, request, adapted)
        return judged_by_window(reply, sent, self._server.context_length)

    def _with_unknown_ending(self, reply: Reply, reason: str, request: Request) -> Reply:
        quotes_case = any(reason in message.content for message in request.messages)
        summary = "the reply ended for an unknown reason" + ("" if quotes_case else f" ({self._secrets.hide(reason)})")
        # An agent that keeps state cannot be asked again.
        if request.session or ends_with(reason) in self._adapter.quirks:
            return taken_as_complete(reply, summary)
        raise FaultError(kind=Kind.UNKNOWN_ENDING, summary=summary, setting=reason, usage=reply.usage, reply=reply)

    def _check_constraint(self, reply: Reply, request: Request, adapted: Adapted) -> None:
        can_ask_otherwise = not (request.schema_if_possible or CONSTRAINT_IN_WORDS in adapted.deviations)
        if can_ask_otherwise and ignores_constraint(reply, request):
            setting = "choices" if adapted.dialect.bare_choices(request, adapted.fallbacks) else "schema"
            summary = "a reply that ignores its constraint"
            raise FaultError(kind=Kind.CONSTRAINT_IGNORED, summary=summary, setting=setting, usage=reply.usage)

    def _may_begin_thinking(self, adapted: Adapted) -> bool:
        """Whether the server's chat template may have opened the reasoning tag, so that the reply lacks it."""
        request, dialect = adapted.request, adapted.dialect
        is_seen_to = OPENS_THINKING in self._adapter.quirks and not (request.forbids_reasoning or request.prefill)
        is_told_to = dialect.settings.thinking or bool(request.decoding.get("enable_thinking"))
        return dialect.thinks_in_content and (is_seen_to or is_told_to)

    def _find_cut(self, completion: Completion, adapted: Adapted) -> None:
        """Tell from the counts what the server does not say: that the limit ended the reply, or reasoning used it."""
        usage, limit = completion.usage, adapted.request.decoding.get("max_tokens")
        if usage and completion.finish == "stop" and not adapted.dialect.reports_cut_replies:
            is_full = fills_window(usage.output_tokens, usage.input_tokens, self._server.context_length)
            if is_full or (limit and usage.output_tokens >= limit):
                completion.finish = "length"
        shows_nothing = not (completion.content or completion.tool_calls or completion.has_unreadable_call)
        has_used_limit = not (usage and limit) or 2 * usage.output_tokens > limit
        if completion.finish == "length" and shows_nothing and has_used_limit:
            completion.hidden_reasoning = True

    def _deviations_in(self, completion: Completion, adapted: Adapted) -> list[str]:
        request, dialect = adapted.request, adapted.dialect
        deviations = dialect.deviations(request) + ignored_sampling(request, completion.served_by, dialect.model)
        if self._server.relay:  # Only the vendor's host is named, since this goes into reports.
            host = "ollama.com" if self._server.relay.host == "ollama.com" else "another host"
            deviations.append(f"the server passed the request on to {host}")
        if NO_STORE in self._adapter.quirks:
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
