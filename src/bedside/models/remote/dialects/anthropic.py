"""Anthropic's Messages API."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from yarl import URL

from bedside.core.calls import Message, Request, Usage
from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import arguments_of, system_apart
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, Dialect, count_of, ending_of, text_of
from bedside.models.remote.prompt_cache import CachePlanner, OpeningPlanner
from bedside.models.settings import ModelSettings

_THOUGHTS = ("thinking", "redacted_thinking")
_CACHED = {"cache_control": {"type": "ephemeral"}}
# No model caches a prefix of under 512 tokens.
_FEWEST_CACHED_BYTES = 1024
_API_VERSION = "2023-06-01"
_DEFAULT_MAX_TOKENS = 4096
_SMALLEST_THINKING_BUDGET = 1024
# The API rejects a schema with these. Replies are still checked against the whole schema.
_UNSUPPORTED_KEYWORDS = ("maxItems", "minItems", "minLength", "maxLength", "minimum", "maximum", "multipleOf")


def _supported(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_supported(item) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    return {
        k: _supported(v) for k, v in schema.items() if not (k in _UNSUPPORTED_KEYWORDS and isinstance(v, int | float))
    }


def _text_in(blocks: list[Body]) -> str:
    return "".join(text_of(block["text"]) for block in blocks if block["type"] == "text")


def _blocks(message: Message) -> list[Body]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}]
    # A turn with thinking must go back block for block, as it came. Older runs stored its thinking blocks alone.
    signed = dialect.replayed(message.tool_calls[:1], list)
    ids = [block["id"] for block in signed if block["type"] == "tool_use"]
    if ids and dialect.is_unchanged(message, _text_in(signed), ids):
        return [block for block in signed if block["type"] != "text" or block["text"].strip()]
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_of(c)} for c in message.tool_calls]
    return [*(block for block in signed if block["type"] in _THOUGHTS), *text, *calls]


def _turns(messages: list[Message]) -> list[Body]:
    """The messages as the API's turns. It takes no empty turn, and wants all results of one round of calls in one."""
    turns: list[Body] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": role, "content": blocks})
    return turns


def _thinking(request: Request, limit: int, fallbacks: Collection[str]) -> Body:
    if not request.decoding["enable_thinking"]:
        return {"type": "disabled"}
    thinking: Body = {"type": "adaptive"}
    if "enable_thinking" in fallbacks:
        budget = max(_SMALLEST_THINKING_BUDGET, request.thinking_room or limit * 3 // 4)
        thinking = {"type": "enabled", "budget_tokens": budget}
    # Some models withhold the text of their thinking unless it is asked for.
    return thinking if "display" in fallbacks else thinking | {"display": "summarized"}


class Anthropic(Dialect):
    default_address = "https://api.anthropic.com"
    address_variables: Sequence[str] = ("ANTHROPIC_BASE_URL",)
    key_variables: Sequence[str] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    wire_names: ClassVar = {
        "max_tokens": ("max_tokens",),
        "enable_thinking": ("thinking",),
        "reasoning_effort": ("effort",),
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "top_k": ("top_k",),
        "stop": ("stop_sequences",),
    }
    feature_names: ClassVar = {"schema": ("format", "schema"), "tools": ("tools",)}
    fallbacks: ClassVar = {
        "enable_thinking": "the model has no adaptive thinking, so it was given a fixed budget",
        "display": "",
        "cache_control": "",
    }
    spoken_by_ollama = True
    models_route = "/v1/models"

    def __init__(self, model: str, settings: ModelSettings) -> None:
        super().__init__(model, settings)
        self._cache = CachePlanner()
        self._openings = OpeningPlanner()
        # It has thought unasked, and withheld the text.
        self._thinks_in_silence = False

    def base(self, url: URL) -> URL:
        return dialect.with_path(url, without=("/messages", "/v1"))

    def route(self, base: URL) -> str:
        return "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": self.settings.api_version or _API_VERSION} | ({"x-api-key": key} if key else {})

    def repeats_prefill(self, body: Any) -> bool:
        # llama-server speaks this API too, and gives itself away by its ids.
        return isinstance(body, dict) and str(body.get("id")).startswith("chatcmpl")

    def has_fallback(self, setting: str, message: str, request: Request) -> bool:
        if setting == "enable_thinking":
            return bool(request.decoding.get("enable_thinking"))
        return setting in self.fallbacks

    def sent_names(self, request: Request) -> dict[str, str]:
        asks_display = {"display": "display"} if request.decoding.get("enable_thinking") else {}
        if self._thinks_in_silence and "enable_thinking" not in request.decoding:
            asks_display = dict.fromkeys(("thinking", "adaptive", "display"), "display")
        return super().sent_names(request) | asks_display | {"cache_control": "cache_control"}

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        if request.logprobs:
            raise BedsideError(
                "The task needs log probabilities, which Anthropic's API does not give. Use another model."
            )
        system, messages = system_apart(request.messages)
        body: Body = {"model": self.model, "max_tokens": _DEFAULT_MAX_TOKENS}
        body |= self.plain_settings(request, "enable_thinking", "reasoning_effort", "stop")
        # Neither a prefill that ends in white space nor a stop made of it is accepted.
        body["messages"] = _turns([*messages, Message("assistant", request.prefill.rstrip())])
        if stops := [stop for stop in request.decoding.get("stop", ()) if stop.strip()]:
            body["stop_sequences"] = stops
        if system:
            body["system"] = system
        if "enable_thinking" in request.decoding:
            body["thinking"] = _thinking(request, body["max_tokens"], fallbacks)
        elif self._thinks_in_silence and "display" not in fallbacks:  # It is what the model does anyway.
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort := request.decoding.get("reasoning_effort"):
            body["output_config"] = {"effort": effort}
        if schema := dialect.schema_of(request):
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": _supported(schema),
            }
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
            ]
        if "cache_control" not in fallbacks:
            self._mark_for_cache(body, request)
        return body, None

    def _mark_for_cache(self, body: Body, request: Request) -> None:
        """Ask for the prefixes to be cached that later requests are likely to share."""
        turns = body["messages"][:-1] if request.prefill.strip() else body["messages"]
        opening = [body.get("tools"), body.get("system")]
        for place in self._cache.breakpoints([opening, *turns], goes_on=bool(request.tools)):
            if place:
                last_block = turns[place - 1]["content"][-1]
                if last_block["type"] not in _THOUGHTS:
                    last_block.update(_CACHED)
            elif "system" in body and len(to_json(opening)) >= _FEWEST_CACHED_BYTES:
                body["system"] = [{"type": "text", "text": body["system"], **_CACHED}]
        # Thinking blocks are bound to the messages before them, so with tools those must keep their form.
        if turns and not request.tools:
            self._mark_opening(turns[0]["content"], opening)

    def _mark_opening(self, blocks: list[Body], before: Any) -> None:
        """Give the first message's shared opening a block of its own, since only whole blocks are cached."""
        text = blocks[0].get("text", "")
        if length := self._openings.length_to_cache(before, text):
            blocks[:1] = [{"type": "text", "text": text[:length], **_CACHED}, blocks[0] | {"text": text[length:]}]

    def after_call(self, request: Request) -> None:
        for message in request.messages:
            self._openings.after_call(message.content)

    def usage(self, body: Body) -> Usage | None:
        usage = body.get("usage")
        cached, written = count_of(usage, "cache_read_input_tokens"), count_of(usage, "cache_creation_input_tokens")
        prompt = count_of(usage, "input_tokens") + cached + written
        return dialect.usage_of(prompt, count_of(usage, "output_tokens"), cached, written)

    def read(self, body: Any) -> Completion:
        blocks, reason = body["content"], body.get("stop_reason")
        finish, unknown = ending_of(reason)
        if not isinstance(blocks, list):
            raise TypeError("not a message")
        thoughts = [block for block in blocks if block["type"] in _THOUGHTS]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        signed = json.dumps(blocks) if thoughts else None
        self._thinks_in_silence |= any(block.get("signature") and not block.get("thinking") for block in thoughts)
        return Completion(
            content=_text_in(blocks),
            finish=finish,
            unknown_ending=unknown,
            reasoning="".join(text_of(block.get("thinking")) for block in thoughts),
            hidden_reasoning=bool(thoughts),
            tool_calls=tuple(
                dialect.tool_call(index, call["id"], call["name"], call["input"], None if index else signed)
                for index, call in enumerate(calls)
            ),
            usage=self.usage(body),
            detail=str((body.get("stop_details") or {}).get("category") or reason) if finish == "refused" else "",
            served_by=str(body.get("model") or "")[:200],
        )
