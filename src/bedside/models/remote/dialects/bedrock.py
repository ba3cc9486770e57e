"""Amazon Bedrock's Converse API, for any model that Bedrock serves.

Converse is the Messages API under other names. So a request is written for Anthropic and then renamed, and a reply is
renamed and then read. That way, thinking blocks and cache points follow the same rules on both.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from yarl import URL

from bedside.core.calls import Request, Usage, replace_fields
from bedside.core.errors import BedsideError
from bedside.models import conversation
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.remote.credentials.aws import AwsLogin, region_of_profile
from bedside.models.remote.credentials.login import Login
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.anthropic import Anthropic
from bedside.models.remote.dialects.bedrock_errors import in_common_terms
from bedside.models.remote.dialects.cloud import from_environment, required
from bedside.models.remote.dialects.dialect import Body, BrokenOffError, Dialect, count_of
from bedside.models.remote.transport import Response
from bedside.models.settings import ModelSettings

OPENED_FOR_USER = "Bedrock wants the user to speak first, so a turn was put before the assistant's"
CALLS_AS_TEXT = "Bedrock takes tool calls only where tools are offered, so the earlier ones were written as text"

_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
_REGION_IN_ARN = re.compile(r"^arn:aws[\w-]*:\w+:([\w-]+):")
_REGION_IN_HOST = re.compile(r"\bbedrock-runtime(?:-fips)?\.([a-z]+-[a-z-]+-\d+)\.")
# The ARN of an application's profile or of provisioned throughput does not say which model it is.
_UNNAMED = re.compile(r"^arn:.*:(application-inference-profile|provisioned-model)/")
_CACHE_POINT = {"cachePoint": {"type": "default"}}
_INFERENCE = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop_sequences": "stopSequences",
}


def _found(pattern: re.Pattern[str], text: str | None) -> str | None:
    return found[1] if (found := pattern.search(text or "")) else None


def _as_converse(blocks: list[Body]) -> Iterator[Body]:
    """Anthropic's content blocks as those of Converse."""
    for block in blocks:
        match block["type"]:
            case "text":
                yield {"text": block["text"]}
            case "tool_use":
                # A model may make up a name that Bedrock would not take back.
                name = re.sub(r"[^\w-]", "_", block["name"], flags=re.ASCII)[:64] or "_"
                yield {"toolUse": {"toolUseId": block["id"], "name": name, "input": block["input"]}}
            case "tool_result":
                content = [{"text": block["content"]}] if block["content"].strip() else []
                yield {"toolResult": {"toolUseId": block["tool_use_id"], "content": content}}
            case "thinking" if block.get("signature"):  # Models that sign none reject their own reasoning.
                signed = {"text": block["thinking"], "signature": block["signature"]}
                yield {"reasoningContent": {"reasoningText": signed}}
            case "redacted_thinking":
                yield {"reasoningContent": {"redactedContent": block["data"]}}
        if "cache_control" in block:
            yield _CACHE_POINT


def _as_anthropic(blocks: list[Body]) -> Iterator[Body]:
    """The content blocks of Converse as Anthropic's."""
    for block in blocks:
        match block:
            case {"text": text}:
                yield {"type": "text", "text": text}
            case {"citationsContent": {"content": parts}}:
                yield from _as_anthropic(parts)
            case {"toolUse": call} if call.get("type") != "server_tool_use":
                yield {"type": "tool_use", "id": call["toolUseId"], "name": call["name"], "input": call["input"]}
            case {"reasoningContent": {"reasoningText": thought}}:
                yield {"type": "thinking", "thinking": thought.get("text"), "signature": thought.get("signature")}
            case {"reasoningContent": {"redactedContent": data}}:
                yield {"type": "redacted_thinking", "data": data}


def _tool_spec(tool: Body) -> Body:
    described = {"description": tool["description"]} if tool["description"] else {}
    return {"toolSpec": {"name": tool["name"], **described, "inputSchema": {"json": tool["input_schema"]}}}


def _has_calls_but_no_tools(request: Request) -> bool:
    return not request.tools and any(message.tool_calls for message in request.messages)


def _opens_with_assistant(request: Request) -> bool:
    spoken = (each for each in request.messages if each.role != "system" and (each.content.strip() or each.tool_calls))
    return next((message.role == "assistant" for message in spoken), False)


class Bedrock(Anthropic):
    """Converse, with the settings that it has for every model."""

    address_variables: Sequence[str] = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    more_variables = (
        *_REGION_VARIABLES,
        "AWS_PROFILE",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    )
    wire_names: ClassVar[Any] = {
        "max_tokens": ("maxTokens", "max_tokens", "max_gen_len", "max_new_tokens"),
        "reasoning_effort": ("effort", "reasoning_effort", "maxReasoningEffort"),
        "temperature": ("temperature",),
        "top_p": ("topP", "top_p"),
        "stop": ("stopSequences", "stop_sequences"),
    }
    feature_names: ClassVar[Any] = {
        "schema": ("outputConfig", "textFormat", "format", "schema"),
        "tools": ("tool use", "toolConfig", "tools"),
    }
    takes_prefill = False
    spoken_by_ollama = False
    # A model without a cache refuses a request that has a cache point.
    takes_cache_points: ClassVar[bool] = False

    def __init__(self, model: str, settings: ModelSettings) -> None:
        super().__init__(model, settings)
        address = settings.base_url or from_environment(self.address_variables)
        region = settings.region or _found(_REGION_IN_HOST, address) or _found(_REGION_IN_ARN, model)
        region = region or from_environment(_REGION_VARIABLES) or region_of_profile()
        self._region = required("region", region, model=f"bedrock/{model}", example="us-east-1", variable="AWS_REGION")
        domain = "amazonaws.eu" if self._region.startswith("eusc-") else "amazonaws.com"
        self.default_address = f"https://bedrock-runtime.{self._region}.{domain}"

    def base(self, url: URL) -> URL:
        return url.with_path(re.sub(r"/model/.+/converse$", "", url.path.rstrip("/")), keep_query=True)

    def route(self, base: URL) -> str:
        return f"/model/{quote(self.model, safe='')}/converse"

    def login(self) -> Login:
        return AwsLogin(self._region)

    def headers(self, key: str) -> dict[str, str]:
        return Dialect.headers(self, key)

    def in_common_terms(self, error: Response) -> Response:
        return in_common_terms(error)

    def deviations(self, request: Request) -> list[str]:
        changes = {OPENED_FOR_USER: _opens_with_assistant(request), CALLS_AS_TEXT: _has_calls_but_no_tools(request)}
        return [change for change, applies in changes.items() if applies]

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        if request.logprobs:
            raise BedsideError("The task needs log probabilities, which Bedrock does not give. Use another model.")
        if _has_calls_but_no_tools(request):
            request = replace_fields(request, messages=tuple(map(conversation.with_calls_as_text, request.messages)))
        # The settings keep Anthropic's names until they are renamed here.
        written, _ = super().write(request, fallbacks if self.takes_cache_points else {*fallbacks, "cache_control"})
        turns = [{"role": turn["role"], "content": list(_as_converse(turn["content"]))} for turn in written["messages"]]
        if _opens_with_assistant(request):
            turns.insert(0, {"role": "user", "content": [{"text": "(The conversation begins.)"}]})
        if "max_tokens" not in request.decoding and "enable_thinking" not in request.decoding:
            del written["max_tokens"]  # Anthropic needs one, and it may be more than this model takes.
        system = written.get("system") or []
        body: Body = {
            "messages": turns,
            "system": [{"text": system}] if isinstance(system, str) else list(_as_converse(system)),
            "inferenceConfig": {ours: written[theirs] for theirs, ours in _INFERENCE.items() if theirs in written},
            "toolConfig": {"tools": list(map(_tool_spec, written["tools"]))} if request.tools else {},
            "outputConfig": {},
            "additionalModelRequestFields": self._own_fields(request, written),
        }
        if form := written.get("output_config", {}).get("format"):
            schema = {"name": "answer", "schema": json.dumps(form["schema"], ensure_ascii=False)}
            body["outputConfig"]["textFormat"] = {"type": "json_schema", "structure": {"jsonSchema": schema}}
        if (effort := request.decoding.get("reasoning_effort")) and not self._own_effort(effort):
            body["outputConfig"]["effort"] = effort
        return {key: value for key, value in body.items() if value}, None

    def plain_settings(self, request: Request, *special: str) -> Body:
        return {key: value for key, value in request.decoding.items() if key not in special}

    def _own_effort(self, effort: str) -> Body:
        """The effort in the model's own field, for the families that do not take that of Converse."""
        if "openai.gpt-oss" in self.model:
            return {"reasoning_effort": effort}
        return {"reasoning": {"effort": effort}} if "openai.gpt-" in self.model else {}

    def _own_fields(self, request: Request, written: Body) -> Body:
        """The fields that Converse passes on to the model."""
        effort = request.decoding.get("reasoning_effort")
        return self._own_effort(effort) if effort else {}

    def usage(self, body: Body) -> Usage | None:
        usage = body.get("usage")
        cached, written = count_of(usage, "cacheReadInputTokens"), count_of(usage, "cacheWriteInputTokens")
        prompt = count_of(usage, "inputTokens") + cached + written
        return dialect.usage_of(prompt, count_of(usage, "outputTokens"), cached, written)

    def read(self, body: Any) -> Completion:
        reason = body["stopReason"]
        if reason == "malformed_model_output":
            raise BrokenOffError(reason)
        if reason == "malformed_tool_use":
            return Completion(has_unreadable_call=True, detail=reason, usage=self.usage(body))
        # A filter may leave no message at all.
        output = body.get("output") or {}
        message = output["message"] if reason == "end_turn" else output.get("message") or {"content": []}
        blocks = list(_as_anthropic(message["content"]))
        return super().read({"content": blocks, "stop_reason": reason, "usage": body.get("usage")})


class ClaudeOnBedrock(Bedrock):
    address_variables = (*Bedrock.address_variables, "ANTHROPIC_BEDROCK_BASE_URL")
    wire_names: ClassVar[Any] = {**Bedrock.wire_names, "enable_thinking": ("thinking",), "top_k": ("top_k",)}
    takes_prefill = True
    takes_cache_points = True

    def _own_fields(self, request: Request, written: Body) -> Body:
        return {key: written[key] for key in ("thinking", "top_k") if key in written}


class NovaOnBedrock(Bedrock):
    wire_names: ClassVar[Any] = {**Bedrock.wire_names, "enable_thinking": ("reasoningConfig",)}
    fallbacks: ClassVar = {"cache_control": ""}
    takes_cache_points = True

    def has_fallback(self, setting: str, message: str, request: Request) -> bool:
        return setting in self.fallbacks

    def _own_effort(self, effort: str) -> Body:
        config = {"type": "disabled"} if effort == "none" else {"type": "enabled", "maxReasoningEffort": effort}
        return {"reasoningConfig": config}

    def _own_fields(self, request: Request, written: Body) -> Body:
        if request.forbids_reasoning:
            return self._own_effort("none")
        return (
            self._own_effort(request.decoding.get("reasoning_effort", "medium")) if request.asks_for_reasoning else {}
        )


def on_bedrock(model: str, settings: ModelSettings) -> Dialect:
    """The dialect of a model's id or ARN. Where that names no model, Bedrock rejects what the model does not take."""
    if "anthropic.claude" in model or _UNNAMED.search(model):
        return ClaudeOnBedrock(model, settings)
    return (NovaOnBedrock if "amazon.nova" in model else Bedrock)(model, settings)
