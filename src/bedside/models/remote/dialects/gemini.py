"""Google's Gemini API, generateContent."""

import re
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from yarl import URL

from bedside.core.calls import Message, Request, TokenLogprob, Usage
from bedside.core.deviations import LEAST_REASONING, ignored
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import arguments_of, system_apart, tool_names
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, BrokenOffError, Dialect, Ending, count_of, ending_of, text_of

# Endings that their words do not show to be such.
_ENDINGS = {"LANGUAGE": Ending("refused"), "ESCALATION": Ending("refused"), "CONTINUATION": Ending("length")}
# The model's own slips, which leave a reply without content.
_SLIPS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24576}
_OUR_ID = re.compile(r"call\d{5}")
_VERSION = re.compile(r"gemini-(\d+)(?:\.(\d+))?(?:-|$)", re.I)
_SAMPLING = ("temperature", "top_p", "top_k")
# Google's stand-in for the signature of a call that the model did not make in that conversation.
_UNSIGNED = "skip_thought_signature_validator"


def _version(name: str) -> tuple[int, int]:
    """The version in a Gemini model's name, or (0, 0) for an alias or another model."""
    found = _VERSION.search(name)
    return (int(found[1][:3]), int((found[2] or "0")[:3])) if found else (0, 0)


def ignored_sampling(request: Request, *names: str) -> list[str]:
    """The deviations of a model by any of these names that takes sampling settings and ignores them.

    Google says so of Gemini 3.5 Flash-Lite, and of all models from 3.6 on. No reply shows it.
    """
    if any(_version(name) >= (3, 6) or "gemini-3.5-flash-lite" in name.casefold() for name in names):
        return [ignored(setting) for setting in _SAMPLING if setting in request.decoding]
    return []


def _its_id(call_id: str | None) -> Body:
    """The `id` field for a tool call. It is sent back only if the API gave it."""
    return {"id": call_id} if call_id and not _OUR_ID.fullmatch(call_id) else {}


def _parts(message: Message, tool_name: str, *, must_sign: bool) -> list[Body]:
    if message.role == "tool":
        result = {"name": tool_name, "response": {"output": message.content}, **_its_id(message.tool_call_id)}
        return [{"functionResponse": result}]
    calls: list[Body] = [
        {"functionCall": {"name": call.name, "args": arguments_of(call), **_its_id(call.id)}}
        | ({"thoughtSignature": call.signature} if call.signature else {})
        for call in message.tool_calls
    ]
    if calls and must_sign:  # Of several calls in a turn, only the first is signed.
        calls[0].setdefault("thoughtSignature", _UNSIGNED)
    return [{"text": message.content}, *calls] if message.content else calls


def _contents(messages: list[Message], *, must_sign: bool) -> list[Body]:
    contents: list[Body] = []
    for message, tool_name in zip(messages, tool_names(messages), strict=True):
        role = "model" if message.role == "assistant" else "user"
        parts = _parts(message, tool_name, must_sign=must_sign)
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": role, "parts": parts})
    return contents


def _thinking(request: Request, fallbacks: Collection[str], *, always_thinks: bool) -> Body:
    enabled, effort = request.decoding.get("enable_thinking"), request.decoding.get("reasoning_effort")
    if request.forbids_reasoning:
        # Not every model has the minimal level.
        least = "LOW" if "minimal" in fallbacks else "MINIMAL"
        return {"thinkingLevel": least} if always_thinks else {"thinkingBudget": 0}
    if effort in _BUDGETS and "reasoning_effort" in fallbacks:
        return {"includeThoughts": True, "thinkingBudget": _BUDGETS[effort]}
    if effort:
        return {"includeThoughts": True, "thinkingLevel": effort.upper()}
    return {"includeThoughts": True, "thinkingBudget": -1} if enabled else {}


def _logprobs(result: Any) -> tuple[TokenLogprob, ...]:
    chosen = result.get("chosenCandidates") or []
    tops = result.get("topCandidates") or [{}] * len(chosen)

    def pair(candidate: Any) -> tuple[str, float]:
        return candidate.get("token", ""), candidate.get("logProbability", 0.0)  # The API leaves out zeros.

    return tuple(
        dialect.token_logprob(*pair(token), map(pair, top.get("candidates") or ()))
        for token, top in zip(chosen, tops, strict=False)
    )


class Gemini(Dialect):
    default_address = "https://generativelanguage.googleapis.com/v1beta"
    address_variables: Sequence[str] = ("GOOGLE_GEMINI_BASE_URL",)
    key_variables: Sequence[str] = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    wire_names: ClassVar = {
        "max_tokens": ("maxOutputTokens", "max_output_tokens"),
        "enable_thinking": ("thinkingBudget", "thinking_budget", "Budget", "thinking"),
        "reasoning_effort": ("thinkingLevel", "thinking_level", "Thinking level"),
        "temperature": ("temperature",),
        "top_p": ("topP", "top_p"),
        "top_k": ("topK", "top_k"),
        "seed": ("seed",),
        "stop": ("stopSequences", "stop_sequences"),
    }
    feature_names: ClassVar = {
        "schema": ("responseJsonSchema", "response_json_schema", "JSON mode"),
        "tools": ("Function calling", "function_declarations"),
        "logprobs": ("Logprobs", "logprobs"),
    }
    fallbacks: ClassVar = {
        "reasoning_effort": "the model has no thinking levels, so the effort was sent as a token budget",
        "minimal": "",
    }
    takes_prefill = False
    takes_store = True

    @property
    def _always_thinks(self) -> bool:
        """From Gemini 3 on, a budget of 0 is rejected or ignored, and every turn with calls must be signed."""
        return _version(self.model) >= (3, 0)

    def deviations(self, request: Request) -> list[str]:
        return [LEAST_REASONING] if request.forbids_reasoning and self._always_thinks else []

    def sent_names(self, request: Request) -> dict[str, str]:
        names = super().sent_names(request)
        if self.deviations(request):
            names |= dict.fromkeys((*self.wire_names["reasoning_effort"], "MINIMAL"), "minimal")
        return names

    def base(self, url: URL) -> URL:
        return dialect.with_path(url, without=("/models",), default="/v1beta")

    def route(self, base: URL) -> str:
        return f"/models/{self.model.removeprefix('models/')}:generateContent"

    def headers(self, key: str) -> dict[str, str]:
        # Google's OAuth tokens, unlike its API keys, begin so.
        return super().headers(key) if not key or key.startswith("ya29.") else {"x-goog-api-key": key}

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        system, messages = system_apart(request.messages)
        config = self.plain_settings(request, "enable_thinking", "reasoning_effort")
        if thinking := _thinking(request, fallbacks, always_thinks=self._always_thinks):
            config["thinkingConfig"] = thinking
        if schema := dialect.schema_of(request):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        if request.logprobs:
            config |= {"responseLogprobs": True, "logprobs": dialect.ALTERNATIVES}
        body: Body = {"contents": _contents(messages, must_sign=self._always_thinks), "generationConfig": config}
        if system:
            body["systemInstruction"] = {"parts": [{"text": system}]}
        if request.tools:
            declared = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
                for t in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
        return body, None

    def usage(self, body: Body) -> Usage | None:
        counts = body.get("usageMetadata")
        written = count_of(counts, "candidatesTokenCount", "thoughtsTokenCount")
        return dialect.usage_of(
            count_of(counts, "promptTokenCount"), written, count_of(counts, "cachedContentTokenCount")
        )

    def read(self, body: Any) -> Completion:
        usage = self.usage(body)
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            return Completion(finish="refused", detail=str(blocked), usage=usage)
        candidate = body["candidates"][0]
        reason = candidate.get("finishReason", "STOP")
        finish, unknown = _ENDINGS.get(reason) or ending_of(reason)
        # This API has one word for a normal stop, and keeps adding words for faults.
        if unknown and reason not in _SLIPS:
            raise BrokenOffError(reason)
        parts = (candidate.get("content") or {}).get("parts") or []
        calls = [(part["functionCall"], part.get("thoughtSignature")) for part in parts if "functionCall" in part]
        harms = [
            str(rating.get("category")) for rating in candidate.get("safetyRatings") or () if rating.get("blocked")
        ]
        tool_calls = tuple(
            dialect.tool_call(index, call.get("id"), call["name"], call.get("args"), text_of(signature) or None)
            for index, (call, signature) in enumerate(calls)
        )
        return Completion(
            content="".join(text_of(part.get("text")) for part in parts if not part.get("thought")),
            finish=finish,
            reasoning="".join(text_of(part.get("text")) for part in parts if part.get("thought")),
            hidden_reasoning=bool(count_of(body.get("usageMetadata"), "thoughtsTokenCount")),
            tool_calls=tool_calls,
            has_unreadable_call=reason == "MALFORMED_FUNCTION_CALL" and not tool_calls,
            logprobs=_logprobs(candidate.get("logprobsResult") or {}),
            usage=usage,
            detail=", ".join([reason, *harms]) if finish == "refused" or reason in _SLIPS else "",
            served_by=str(body.get("modelVersion") or "")[:200],
        )
