"""Counting tokens with a tokenizer, or estimating them without one."""

import json
from collections.abc import Callable
from typing import Any

from bedside.core.calls import Request
from bedside.core.errors import BedsideError, first_line_of
from bedside.models.extras import advice_on_own_code, import_transformers, missing_extra

ESTIMATED_COUNT = "token counts were estimated, since the model has no tokenizer here; name one with tokenizer="

_TOKENS_PER_MESSAGE = 4


def estimate_tokens(text: str) -> int:
    """A text's likely length in tokens.

    About four bytes make a token in English, and other scripts take more of both.
    """
    return -(-len(text.encode("utf-8", "replace")) // 4)


def prompt_tokens(request: Request, count: Callable[[str], int]) -> int:
    """The length of a request's prompt, by `count` and an allowance for each message."""
    texts = [request.prefill, *(message.content for message in request.messages)]
    texts += [call.arguments for message in request.messages for call in message.tool_calls]
    texts += [f"{tool.name} {tool.description} {json.dumps(tool.parameters)}" for tool in request.tools]
    return sum(count(text) for text in texts if text) + _TOKENS_PER_MESSAGE * len(request.messages)


def load_tokenizer(name: str, *, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    """A Hugging Face tokenizer, by its name or folder."""
    try:
        transformers = import_transformers()
    except ImportError:
        raise missing_extra("tokenizer=", "tokenizer") from None
    try:
        return transformers.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
    except Exception as error:  # The hub and the many tokenizer classes share no base error.
        remedy = advice_on_own_code(error) or "Give a Hugging Face name, or a folder that holds tokenizer.json."
        raise BedsideError(f"The tokenizer {name} cannot be loaded: {first_line_of(error)}\n{remedy}") from None
