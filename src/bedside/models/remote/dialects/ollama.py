"""Ollama's own chat API. Unlike its OpenAI-style one, it takes a context length and can be told not to cut."""

import json
from collections.abc import Collection
from typing import Any, ClassVar

from yarl import URL

from bedside.core.calls import Request, Usage
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import as_chat_message, as_function, tool_names
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, Dialect, count_of, ending_of, text_of
from bedside.models.settings import ModelSettings

_PORT = 11434


class Ollama(Dialect):
    default_address = f"http://127.0.0.1:{_PORT}"
    address_variables = ("OLLAMA_HOST",)
    key_variables = ("OLLAMA_API_KEY",)
    wire_names: ClassVar = {
        "max_tokens": ("num_predict",),
        "enable_thinking": ("thinking",),
        "reasoning_effort": ("think", "thinking"),
        "temperature": ("temperature",),
        "top_p": ("top_p",),
        "top_k": ("top_k",),
        "repetition_penalty": ("repeat_penalty",),
        "seed": ("seed",),
        "stop": ("stop",),
    }
    feature_names: ClassVar = {"schema": ("format",), "tools": ("tools",), "logprobs": ("logprobs",)}
    identifying = ("context_length",)
    spoken_by_ollama = True

    def __init__(self, model: str, settings: ModelSettings) -> None:
        super().__init__(model, settings)
        self.server = "ollama"

    def address_from(self, variable: str) -> str:
        """The address in OLLAMA_HOST, which may be a bare host, or host:port."""
        if "://" in variable:
            return variable
        host = variable if ":" in variable.rpartition("]")[2] else f"{variable}:{_PORT}"
        return f"http://127.0.0.1{host}" if host.startswith(":") else f"http://{host}"

    def base(self, url: URL) -> URL:
        return dialect.with_path(url, without=("/chat", "/api", "/v1"))

    def route(self, base: URL) -> str:
        return "/api/chat"

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        messages = [
            as_chat_message(message, parse_arguments=True)
            | ({"tool_name": name} if name else {})
            | dialect.replayed(message.tool_calls[:1], dict)
            for message, name in zip(request.messages, tool_names(request.messages), strict=True)
        ]
        if request.prefill:
            messages.append({"role": "assistant", "content": request.prefill})
        options = self.neutral_settings(request) | self.plain_settings(request, "enable_thinking", "reasoning_effort")
        if self.settings.context_length:
            options["num_ctx"] = self.settings.context_length
        body: Body = {"model": self.model, "messages": messages, "options": options}
        body |= {"stream": False, "truncate": False, "shift": False}
        enabled, effort = request.decoding.get("enable_thinking"), request.decoding.get("reasoning_effort")
        if enabled is not None or effort:
            body["think"] = False if enabled is False or effort == "none" else effort or True
        if schema := dialect.schema_of(request):
            body["format"] = schema
        if request.tools:
            body["tools"] = [as_function(tool) for tool in request.tools]
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": dialect.ALTERNATIVES}
        return body, None

    def usage(self, body: Body) -> Usage | None:
        return dialect.usage_of(count_of(body, "prompt_eval_count"), count_of(body, "eval_count"))

    def read(self, body: Any) -> Completion:
        message = body["message"]
        if not body["done"]:
            raise ValueError("not finished")
        finish, unknown = ending_of(body.get("done_reason"))
        thinking = text_of(message.get("thinking"))
        signed = json.dumps({"thinking": thinking}) if thinking else None
        return Completion(
            content=text_of(message.get("content")),
            finish=finish,
            unknown_ending=unknown,
            reasoning=thinking,
            tool_calls=tuple(
                dialect.function_call(index, call, None if index else signed)
                for index, call in enumerate(message.get("tool_calls") or ())
            ),
            logprobs=dialect.listed_logprobs(body.get("logprobs")),
            usage=self.usage(body),
            served_by=str(body.get("model") or "")[:200],
        )
