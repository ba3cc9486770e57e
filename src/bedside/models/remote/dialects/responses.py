"""OpenAI's Responses API, used without any state at the vendor: each request holds the whole conversation."""

import json
from collections.abc import Collection
from typing import Any, ClassVar

from yarl import URL

from bedside.core.calls import Message, Request, Usage
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import valid_arguments
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, BrokenOffError, Ending, count_of, ending_of, text_of
from bedside.models.remote.dialects.openai import NOT_NEUTRAL, Azure, OpenAI, described_schema

# OpenAI rejects a lower limit.
_LEAST_TOKENS = 16
_LIMITS_REACHED = ("max_messages", "reasoning_deadline_exceeded")


def _of_type(items: Any, kind: str) -> list[Body]:
    return [item for item in items or () if item["type"] == kind]


def _text_in(parts: Any) -> str:
    return "".join(text_of(part["text"]) for part in parts)


def _text_parts(messages: list[Body]) -> list[Body]:
    return [part for message in messages for part in _of_type(message["content"], "output_text")]


def _answer_and_remarks(output: Any) -> tuple[list[Body], list[Body]]:
    """A response's messages. Its commentary is set apart, unless that is all that it says."""
    messages = _of_type(output, "message")
    remarks = [message for message in messages if message.get("phase") == "commentary"]
    answers = [message for message in messages if message.get("phase") != "commentary"]
    return (answers, remarks) if answers else (remarks, [])


def _to_replay(output: Any) -> str | None:
    """The output items, if they hold reasoning. An item that is only an id is of no use, since nothing is stored."""
    thoughts = _of_type(output, "reasoning")
    is_whole = all(thought.get("encrypted_content") or thought.get("content") for thought in thoughts)
    return json.dumps(output) if thoughts and is_whole else None


def _items(message: Message) -> list[Body]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}]
    calls = {
        call.id: {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": valid_arguments(call)}
        for call in message.tool_calls
    }
    if output := dialect.replayed(message.tool_calls[:1], list):
        ids = [call["call_id"] for call in _of_type(output, "function_call")]
        if dialect.is_unchanged(message, _text_in(_text_parts(_answer_and_remarks(output)[0])), ids):
            return [item | calls.get(item.get("call_id"), {}) for item in output]
    said = {"type": "message", "role": message.role, "content": message.content}
    return [said, *calls.values()] if message.content or not calls else list(calls.values())


def _ending(body: Body) -> Ending:
    status = body.get("status") or "completed"
    reason = (body.get("incomplete_details") or {}).get("reason") or status
    ending = Ending("length") if reason in _LIMITS_REACHED else ending_of(reason)
    if status != "completed" and ending.finish == "stop":
        raise BrokenOffError(reason)
    return ending


class Responses(OpenAI):
    """The Responses API of OpenAI, which vLLM, SGLang, Ollama and llama-server offer too."""

    wire_names: ClassVar = {
        "max_tokens": ("max_output_tokens",),
        "enable_thinking": ("chat_template_kwargs", "reasoning.effort", "reasoning"),
        "reasoning_effort": ("reasoning.effort", "reasoning", "effort"),
        "temperature": ("temperature",),
        "top_p": ("top_p",),
    }
    feature_names: ClassVar = {
        "schema": ("text.format", "text.format.schema", "response_format", "json_schema"),
        "tools": ("tools", "tool choice"),
        "logprobs": ("logprobs", "top_logprobs"),
    }
    fallbacks: ClassVar = {"neutral": NOT_NEUTRAL, "choices": "", "include": ""}
    takes_prefill = False
    has_responses_api = False
    # It is sent whatever the server, since this API stores every response unless it is told not to.
    takes_store = False

    def route(self, base: URL) -> str:
        return "/responses"

    def sent_names(self, request: Request) -> dict[str, str]:
        asks_for_reasoning_items = request.tools and not request.logprobs
        return ({"include": "include"} if asks_for_reasoning_items else {}) | super().sent_names(request)

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        body: Body = {"model": self.model, "store": False, **self.neutral_settings(request, fallbacks)}
        body |= self.plain_settings(request, "enable_thinking", "reasoning_effort") | self._reasoning(request)
        body["input"] = [item for message in request.messages for item in _items(message)]
        if "max_output_tokens" in body and not self.is_self_hosted:
            body["max_output_tokens"] = max(body["max_output_tokens"], _LEAST_TOKENS)
        if bare := self.bare_choices(request, fallbacks):
            body |= bare
        elif schema := dialect.schema_of(request):
            body["text"] = {"format": {"type": "json_schema", **described_schema(schema)}}
            if self.server == "llamacpp":  # Older versions ignore `text`, but pass the chat API's fields on.
                body["response_format"] = {"type": "json_schema", "json_schema": described_schema(schema)}
        if request.tools:
            # Unless it is told otherwise, this API makes every optional parameter a required one.
            body["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
                | {"strict": False}
                for t in request.tools
            ]
            if "include" not in fallbacks:
                body["include"] = ["reasoning.encrypted_content"]
        if request.logprobs:
            body["top_logprobs"] = dialect.ALTERNATIVES
            body["include"] = ["message.output_text.logprobs"]
        return body, None

    def _reasoning(self, request: Request) -> Body:
        enabled, effort = request.decoding.get("enable_thinking"), request.decoding.get("reasoning_effort")
        fields: Body = {}
        if enabled is not None and self.is_self_hosted:
            fields["chat_template_kwargs"] = {"enable_thinking": enabled}
        elif enabled is not None:
            effort = (effort or "medium") if enabled else "none"
        return fields | ({"reasoning": {"effort": effort}} if effort else {})

    def bare_choices(self, request: Request, fallbacks: Collection[str] = ()) -> Body:
        return super().bare_choices(request, fallbacks) if self.server == "llamacpp" else {}

    @property
    def reports_cut_replies(self) -> bool:
        return self.server != "llamacpp"

    def usage(self, body: Body) -> Usage | None:
        usage = body.get("usage")
        details = dialect.table_in(usage, "input_tokens_details")
        return dialect.usage_of(
            count_of(usage, "input_tokens"),
            count_of(usage, "output_tokens"),
            count_of(details, "cached_tokens"),
            count_of(details, "cache_write_tokens"),
        )

    def read(self, body: Any) -> Completion:
        ending, output = _ending(body), body["output"]
        if not isinstance(output, list):
            raise TypeError("not a response")
        answers, remarks = _answer_and_remarks(output)
        parts, thoughts = _text_parts(answers), _of_type(output, "reasoning")
        content = _text_in(parts)
        refusals = [text_of(part["refusal"]) for answer in answers for part in _of_type(answer["content"], "refusal")]
        finish = "refused" if refusals and not content.strip() else ending.finish
        reasoning = [_text_in(thought.get("content") or thought.get("summary") or ()) for thought in thoughts]
        signed, written = _to_replay(output), dialect.table_in(body.get("usage"), "output_tokens_details")
        return Completion(
            content=content,
            finish=finish,
            reasoning="\n\n".join(filter(None, [*reasoning, _text_in(_text_parts(remarks))])),
            hidden_reasoning=bool(count_of(written, "reasoning_tokens")),
            tool_calls=tuple(
                dialect.tool_call(index, call["call_id"], call["name"], call["arguments"], None if index else signed)
                for index, call in enumerate(_of_type(output, "function_call"))
            ),
            logprobs=tuple(entry for part in parts for entry in dialect.listed_logprobs(part.get("logprobs"))),
            usage=self.usage(body),
            detail=(" ".join(refusals) or "content_filter") if finish == "refused" else "",
            served_by=str(body.get("model") or "")[:200],
        )


class AzureResponses(Responses, Azure):
    """The Responses API of Azure OpenAI. Its dated versions name the deployment in the body alone."""

    def route(self, base: URL) -> str:
        return "/openai/responses" if self.is_dated(base) else "/openai/v1/responses"


def responses_api_of(chat: dialect.Dialect) -> Responses | None:
    """The same model through the Responses API, if its provider has that."""
    if not chat.has_responses_api:
        return None
    responses = (AzureResponses if isinstance(chat, Azure) else Responses)(chat.model, chat.settings)
    responses.server = chat.server
    return responses
