"""The APIs that Bedside speaks."""

from collections.abc import Callable
from typing import Any

from bedside.core.errors import BedsideError
from bedside.models.remote.dialects.anthropic import Anthropic
from bedside.models.remote.dialects.bedrock import on_bedrock
from bedside.models.remote.dialects.dialect import Dialect
from bedside.models.remote.dialects.gemini import Gemini
from bedside.models.remote.dialects.ollama import Ollama
from bedside.models.remote.dialects.openai import Azure, OpenAI, RawCompletions
from bedside.models.remote.dialects.responses import responses_api_of
from bedside.models.remote.dialects.vertex import on_vertex
from bedside.models.settings import ModelSettings


def _declared(model: str, settings: ModelSettings) -> Dialect:
    from bedside.models.remote.declared.dialect import Declared

    return Declared(model, settings)


_DIALECTS: dict[str, Callable[[str, ModelSettings], Dialect]] = {
    "openai": OpenAI,
    "azure": Azure,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "ollama": Ollama,
    "bedrock": on_bedrock,
    "vertex": on_vertex,
    "endpoint": _declared,
}


def dialect_for(provider: str, model: str, settings: ModelSettings, tokenizer: Any) -> Dialect:
    """The dialect that a provider's model speaks with these settings."""
    has_own_format = settings.chat_template or settings.role_tags
    if settings.api == "chat" and not has_own_format:
        return _DIALECTS[provider](model, settings)
    if settings.api == "responses":
        if has_own_format:
            raise BedsideError("chat_template and role_tags need plain completions. Leave out api=responses.")
        if responses := responses_api_of(_DIALECTS[provider](model, settings)):
            return responses
        raise BedsideError(f"api=responses is for openai/ and azure/, and not for {provider}/. Leave it out.")
    if provider != "openai":
        raise BedsideError(
            f"api=completions, chat_template and role_tags need plain completions, which {provider}/ does not offer.\n"
            "Use openai/NAME with a compatible server, or hf/."
        )
    return RawCompletions(model, settings, tokenizer)
