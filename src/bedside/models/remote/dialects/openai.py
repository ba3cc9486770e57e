"""OpenAI's chat and plain completions, which vLLM, SGLang, llama-server and Azure speak too."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from yarl import URL

from bedside.core.calls import Message, Request, TokenLogprob, ToolCall, Usage
from bedside.models.chat_format import ChatFormat, Prompt
from bedside.models.completion import Completion, Finish
from bedside.models.conversation import as_chat_message, as_function
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, BrokenOffError, Dialect, count_of, ending_of, text_of
from bedside.models.remote.faults import filter_detail
from bedside.models.settings import ModelSettings

# What servers want back with a turn's tool calls: the reasoning of open models, and Gemini's or Claude's signatures.
_OF_A_TURN = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
_OF_A_CALL = ("extra_content", "provider_specific_fields")
# An agreement on retention is with one organisation or project, and a key may belong to several.
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
NOT_NEUTRAL = "the server rejects neutral penalties and samplers, so its own defaults applied"
_LIMIT_TOO_HIGH = re.compile(r"too (large|high)|greater than|at most|less than|exceed|maximum|range|<=", re.I)


def _is_closed(schema: Any) -> bool:
    """Whether every object lists all its keys as required and admits no other. OpenAI enforces no other schema."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, Mapping):
        return True
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(
        schema.get("properties", ())
    )
    return (closed or schema.get("type") != "object") and all(map(_is_closed, schema.values()))


def described_schema(schema: Mapping[str, Any]) -> Body:
    return {"name": "answer", "schema": schema, "strict": _is_closed(schema)}


def _tool_calls(message: Any) -> tuple[ToolCall, ...]:
    """A message's tool calls, each with the fields in its signature that are to go back with it."""
    calls = []
    for index, call in enumerate(message.get("tool_calls") or ()):
        of_turn = {} if index else {key: message[key] for key in _OF_A_TURN if message.get(key)}
        of_call = {key: call[key] for key in _OF_A_CALL if call.get(key)}
        signature = json.dumps({"turn": of_turn, "call": of_call}) if of_turn or of_call else None
        calls.append(dialect.function_call(index, call, signature))
    return tuple(calls)


def _written(message: Message) -> Body:
    written = as_chat_message(message, parse_arguments=False)
    for call, written_call in zip(message.tool_calls, written.get("tool_calls", ()), strict=True):
        kept = dialect.replayed([call], dict)
        written |= dialect.table_in(kept, "turn")
        written_call |= dialect.table_in(kept, "call")
    return written


def _cache_counts(usage: Any) -> tuple[int, int]:
    """The tokens that were read from the cache, and written to it. Gateways to Claude may use its names."""
    details = dialect.table_in(usage, "prompt_tokens_details")
    return (
        count_of(details, "cached_tokens") or count_of(usage, "cache_read_input_tokens"),
        count_of(details, "cache_write_tokens") or count_of(usage, "cache_creation_input_tokens"),
    )


def _unlisted_tokens(usage: Any) -> tuple[int, int]:
    """The tokens of prompt and of reasoning that are in the total alone.

    Gemini and xAI count reasoning so, and some gateways the cached part of a prompt.
    """
    unlisted = count_of(usage, "total_tokens") - count_of(usage, "prompt_tokens", "completion_tokens")
    if unlisted <= 0 or not count_of(usage, "prompt_tokens"):
        return 0, 0
    return (unlisted, 0) if unlisted == sum(_cache_counts(usage)) else (0, unlisted)


def _logprobs(logprobs: Any) -> tuple[TokenLogprob, ...]:
    try:
        if "token_logprobs" not in logprobs:
            return dialect.listed_logprobs(logprobs["content"])
        alternatives = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
        entries = zip(logprobs["tokens"], logprobs["token_logprobs"], alternatives, strict=True)
        return tuple(dialect.token_logprob(token, value, (others or {}).items()) for token, value, others in entries)
    except (LookupError, TypeError, ValueError, AttributeError):
        return ()


def _content(content: Any) -> tuple[str, str]:
    """The answer and the reasoning, from text or from a list of parts."""
    if not isinstance(content, list):
        return text_of(content), ""
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    thoughts = [
        part.get("thinking") or part.get("text") for part in parts if part.get("type") in ("thinking", "reasoning")
    ]
    answers = [part["text"] for part in parts if part.get("type", "text") in ("text", "output_text")]
    return "".join(map(text_of, answers)), "".join(_content(thought)[0] for thought in thoughts)


class OpenAI(Dialect):
    """The chat completions API."""

    default_address = "https://api.openai.com/v1"
    address_variables = ("OPENAI_BASE_URL",)
    key_variables: Sequence[str] = ("OPENAI_API_KEY",)
    more_variables: Sequence[str] = tuple(_ACCOUNT_HEADERS.values())
    wire_names: ClassVar = {
        "max_tokens": ("max_tokens", "max_completion_tokens", "max_new_tokens"),
        "reasoning_effort": ("reasoning_effort",),
        "enable_thinking": ("chat_template_kwargs", "enable_thinking"),
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "top_k": ("top_k",),
        "repetition_penalty": ("repetition_penalty", "repeat_penalty"),
        "seed": ("seed",),
        "stop": ("stop",),
    }
    feature_names: ClassVar[Mapping[str, Sequence[str]]] = {
        "schema": ("response_format", "json_schema"),
        "tools": ("tools", "tool choice"),
        "logprobs": ("logprobs", "top_logprobs"),
    }
    fallbacks: ClassVar = {
        "max_tokens": "the token limit was sent as max_completion_tokens",
        "neutral": NOT_NEUTRAL,
        "choices": "",
    }
    thinks_in_content = True
    may_be_self_hosted = True
    spoken_by_ollama = True
    models_route = "/models"
    takes_store = True
    has_responses_api = True

    def base(self, url: URL) -> URL:
        return dialect.with_path(url, without=("/chat/completions", "/completions", "/responses"), default="/v1")

    def route(self, base: URL) -> str:
        return "/chat/completions"

    @cached_property
    def _account_headers(self) -> dict[str, str]:
        account = {name: os.environ.get(variable, "").strip() for name, variable in _ACCOUNT_HEADERS.items()}
        return {name: value for name, value in account.items() if value}

    def headers(self, key: str) -> dict[str, str]:
        return super().headers(key) | self._account_headers

    def repeats_prefill(self, body: Any) -> bool:
        return self.server not in ("vllm", "sglang") or bool(self.settings.extra_body.get("echo"))

    def is_vendors(self, url: URL) -> bool:
        # OpenAI has a host for each region of data residency.
        return super().is_vendors(url) or (url.scheme == "https" and (url.host or "").endswith(".api.openai.com"))

    def has_fallback(self, setting: str, message: str, request: Request) -> bool:
        return setting in self.fallbacks and not (setting == "max_tokens" and _LIMIT_TOO_HIGH.search(message))

    def sent_names(self, request: Request) -> dict[str, str]:
        return super().sent_names(request) | dict.fromkeys(self.neutral_settings(request), "neutral")

    def bare_choices(self, request: Request, fallbacks: Collection[str] = ()) -> Body:
        if not request.choices or "choices" in fallbacks:
            return {}
        grammar = f"root ::= {' | '.join(json.dumps(choice, ensure_ascii=False) for choice in request.choices)}"
        by_server: dict[str, Body] = {
            "llamacpp": {"grammar": grammar},
            "sglang": {"ebnf": grammar},
            # Older versions read the first field, and newer ones the second.
            "vllm": {"guided_choice": request.choices, "structured_outputs": {"choice": request.choices}},
        }
        return by_server.get(self.server, {})

    def _settings(self, request: Request, fallbacks: Collection[str]) -> Body:
        body = {"model": self.model, **self.plain_settings(request, "enable_thinking")}
        if "max_tokens" in fallbacks and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if "repetition_penalty" in body:
            body["repeat_penalty"] = body["repetition_penalty"]  # llama-server's name; it ignores vLLM's.
        body |= self.neutral_settings(request, fallbacks)
        if bare := self.bare_choices(request, fallbacks):
            body |= bare
        elif schema := dialect.schema_of(request):
            body["response_format"] = {"type": "json_schema", "json_schema": described_schema(schema)}
        return body

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        body = self._settings(request, fallbacks)
        body["messages"] = [_written(message) for message in request.messages]
        if "enable_thinking" in request.decoding:
            body["chat_template_kwargs"] = {"enable_thinking": request.decoding["enable_thinking"]}
        if request.prefill:
            body["messages"].append({"role": "assistant", "content": request.prefill})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.tools:
            body["tools"] = [as_function(tool) for tool in request.tools]
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": dialect.ALTERNATIVES}
        return body, None

    def _message(self, choice: Any, finish: Finish) -> Any:
        return choice["message"] if finish == "stop" else choice.get("message") or {}

    def usage(self, body: Body) -> Usage | None:
        usage = body.get("usage")
        prompt, reasoning = _unlisted_tokens(usage)
        read, written = count_of(usage, "prompt_tokens") + prompt, count_of(usage, "completion_tokens") + reasoning
        return dialect.usage_of(read, written, *_cache_counts(usage))

    def read(self, body: Any) -> Completion:
        choice = body["choices"][0]
        reason = choice.get("finish_reason")
        ending = ending_of(reason)
        if choice.get("error"):
            raise BrokenOffError("error")
        message = self._message(choice, ending.finish)
        content, thoughts = _content(message.get("content"))
        reasoning = message.get("reasoning") or message.get("reasoning_content")
        refusal = message.get("refusal") if not content.strip() else None
        finish = "refused" if refusal else ending.finish
        written = dialect.table_in(body.get("usage"), "completion_tokens_details")
        return Completion(
            content=content,
            finish=finish,
            unknown_ending=ending.unknown,
            reasoning=reasoning if isinstance(reasoning, str) else thoughts,
            hidden_reasoning=bool(count_of(written, "reasoning_tokens") or _unlisted_tokens(body.get("usage"))[1]),
            tool_calls=_tool_calls(message),
            logprobs=_logprobs(choice.get("logprobs")),
            usage=self.usage(body),
            detail=str(refusal or filter_detail(choice) or reason) if finish == "refused" else "",
            served_by=str(body.get("model") or "")[:200],
        )


_AZURE_ROUTE = re.compile(r"/openai(/v1|/deployments(/[^/]+)?)?(/chat/completions|/completions|/responses)?$")


class Azure(OpenAI):
    """Azure OpenAI. The model's name is the deployment's. Without an api-version, the undated v1 API is used."""

    default_address = ""
    address_variables = ("AZURE_OPENAI_ENDPOINT",)
    key_variables = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    takes_prefill = False
    thinks_in_content = False
    may_be_self_hosted = False
    spoken_by_ollama = False

    def base(self, url: URL) -> URL:
        # A gateway's own prefix may hold the word too, so only Azure's route is cut from the end.
        return url.with_path(_AZURE_ROUTE.sub("", url.path.rstrip("/")), keep_query=True)

    def query(self) -> dict[str, str]:
        return {"api-version": self.settings.api_version} if self.settings.api_version else {}

    def is_dated(self, base: URL) -> bool:
        return (self.settings.api_version or base.query.get("api-version", ""))[:4].isdigit()

    def route(self, base: URL) -> str:
        return (
            f"/openai/deployments/{self.model}/chat/completions"
            if self.is_dated(base)
            else "/openai/v1/chat/completions"
        )

    def headers(self, key: str) -> dict[str, str]:
        # A Microsoft Entra token, unlike a key, is a JWT.
        return Dialect.headers(self, key) if not key or key.startswith("eyJ") else {"api-key": key}


class RawCompletions(OpenAI):
    """The plain completions API, for base models and for a prompt format that the user gives."""

    identifying = ("tokenizer",)
    takes_store = False
    has_responses_api = False

    def __init__(self, model: str, settings: ModelSettings, tokenizer: Any) -> None:
        super().__init__(model, settings)
        self._format = ChatFormat(settings, tokenizer, use_tokenizer_template=False)

    def route(self, base: URL) -> str:
        return "/completions"

    @property
    def needs_token_limit(self) -> bool:
        # The API's default is 16 tokens, which OpenAI, vLLM and SGLang keep to.
        return self.server != "llamacpp" and "max_tokens" not in self.settings.extra_body

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        prompt = self._format.render(request)
        body = self._settings(request, fallbacks)
        body.pop("reasoning_effort", None)
        # The server adds the token that opens a sequence.
        body["prompt"] = prompt.text.removeprefix(self._format.bos)
        if prompt.stops and not (prompt.began_thinking or self.settings.thinking):
            body["stop"] = [*body.get("stop", ()), *prompt.stops]
        if request.logprobs:
            body["logprobs"] = dialect.ALTERNATIVES
        return body, prompt

    def _message(self, choice: Any, finish: Finish) -> Any:
        return {"content": choice["text"]}
