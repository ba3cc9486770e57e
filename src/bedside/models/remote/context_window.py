"""Faults of the context window: a prompt that overflows it, and one that the server cut without saying so."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from bedside.core.calls import Message, Outcome, Reply, Request, replace_fields
from bedside.core.deviations import ENDED_BY_CONTEXT
from bedside.core.errors import BedsideError

_FITS = "the prompt fits, but not with the reply's token limit; lower --max-tokens"
_MAY_FIT = "the prompt may fit, but not with the reply's token limit; lower --max-tokens"

_SHORTEST_PROMPT = 16

# As OpenAI, vLLM, SGLang, TGI, OpenRouter and Anthropic word these token counts.
_WINDOW = re.compile(r"context length (?:is|of) (?:only )?(\d+)|must be <= (\d+)|\d \+ \d+ > (\d+)")
_REPLY = re.compile(
    r"(\d+) (?:tokens )?(?:in|for) the (?:completion|output)|is too large: (\d+)"
    r"|(\d+) (?:output tokens|`max_new_tokens`)|\d \+ (\d+) >"
)
_PROMPT = re.compile(
    r"(\d+) (?:in the messages|in your prompt|of text input|tokens from the input|(?:input|`inputs`) tokens)"
    r"|(\d+) \+ \d+ >"
)


def _count(pattern: re.Pattern[str], message: str) -> int | None:
    found = pattern.search(message)
    return int("".join(found.groups(""))) if found else None


def overflow_advice(name: str, message: str, estimated_prompt: int) -> list[str]:
    """What to record with a server's overflow error, which may be due to the reply's limit and not to the prompt.

    Raises BedsideError if the limit would leave every case unanswered.
    """
    window, reply, prompt = (_count(pattern, message) for pattern in (_WINDOW, _REPLY, _PROMPT))
    if not (window and reply):
        return [_MAY_FIT] if re.search("max_(?:completion_)?tokens", message) else []
    if window - reply < _SHORTEST_PROMPT:
        raise BedsideError(
            f"No prompt fits: {name} has {window} tokens for prompt and reply, and the reply's limit takes {reply}. "
            "Lower --max-tokens."
        )
    # Recent vLLM stops counting at the first token too many.
    counted = prompt if prompt and prompt + reply > window + 1 else None
    if (counted or estimated_prompt) >= window:
        return []
    return [_FITS if counted else _MAY_FIT]


_LEAST_ROOM = 256
# As Anthropic and Gemini say that the prompt overflows by itself.
_PROMPT_ALONE = re.compile("prompt is too long|input token count", re.I)


def smaller_room(request: Request, message: str) -> int:
    """The room for reasoning to try next, after the server has rejected the request's token limit in these words."""
    window, reply, prompt = (_count(pattern, message) for pattern in (_WINDOW, _REPLY, _PROMPT))
    if window and reply and prompt and prompt + reply > window + 1:
        return max(request.thinking_room - (prompt + reply - window), 0)
    if _PROMPT_ALONE.search(message):
        return 0
    half = request.thinking_room // 2
    return half if half >= _LEAST_ROOM else 0


# Servers differ by a token or two in where they stop.
_SLACK = 4
_FAIR_REPLY = 128
_USUAL_WINDOW = 16_384


def open_ended(request: Request, window: int | None) -> Request:
    """The request with a limit that stands for none. Most of it is room, which shrinks if the server rejects it."""
    limited = replace_fields(request, decoding={**request.decoding, "max_tokens": _FAIR_REPLY}, thinking_room=0)
    return limited.with_thinking_room(max((window or _USUAL_WINDOW) - _FAIR_REPLY, 0))


def fills_window(reply_tokens: int, prompt_tokens: int, window: int | None) -> bool:
    return window is not None and prompt_tokens + reply_tokens >= window - _SLACK


def judged_by_window(reply: Reply, request: Request, window: int | None) -> Reply:
    """The reply, marked if the context ended it before its limit, as on servers that shorten a limit in silence.

    If that left it only a few tokens or no answer, the prompt was too long, as it is for a server that refuses it.
    """
    usage, limit = reply.usage, request.decoding.get("max_tokens", window)
    if reply.outcome is not Outcome.CUT_OFF or usage.estimated:
        return reply
    if not fills_window(usage.output_tokens, usage.input_tokens, window) or usage.output_tokens >= limit:
        return reply
    reply = replace_fields(reply, deviations=(*reply.deviations, ENDED_BY_CONTEXT))
    had_a_chance = usage.output_tokens >= min(_FAIR_REPLY, (limit - request.thinking_room) // 2)
    return reply if reply.text and had_a_chance else replace_fields(reply, outcome=Outcome.TOO_LONG, text="")


MAYBE_CUT = (
    "the server counted implausibly few prompt tokens, so it may have cut the prompt; "
    "for Ollama, raise OLLAMA_CONTEXT_LENGTH or set context_length="
)

_MOST_CHARACTERS_PER_TOKEN = 8
_SHORTEST_JUDGED = 1000


class TruncationWatch:
    """Notices a server that cuts prompts in silence, by the token counts that it reports."""

    def __init__(self) -> None:
        self._shortest_by_count: dict[int, int] = {}

    def suspects(self, request: Request, counted: int) -> bool:
        """Whether the count is too low for the prompt, or equals that of a prompt half as long."""
        # Runs of white space make few tokens.
        length = sum(len(message.content) - 2 * message.content.count("  ") for message in request.messages)
        if not counted or length < _SHORTEST_JUDGED:
            return False
        shortest = self._shortest_by_count[counted] = min(self._shortest_by_count.get(counted, length), length)
        return counted < length / _MOST_CHARACTERS_PER_TOKEN or length > 2 * shortest


WAS_CUT = "the server cut the prompt without saying so; for Ollama, raise OLLAMA_CONTEXT_LENGTH"

_SMALLEST_WINDOW = 500
_USUAL_WINDOWS = frozenset(2**power + off for power in range(11, 18) for off in range(-2, 3))
_PADDING = " Thank you." * 20


class TruncationCheck:
    """Settles whether a prompt was cut. If it was, the server counts no more tokens for a longer one."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._windows: set[int] = set()
        # The most tokens that the server has been shown to take.
        self._fits = _SMALLEST_WINDOW
        self._counts_truly = True

    async def was_cut(self, request: Request, reply: Reply, send: Callable[[Request], Awaitable[Reply]]) -> bool:
        """Whether the server cut this request's prompt. A suspect count is tested once, through `send`."""
        counted = reply.usage.input_tokens
        is_suspect = MAYBE_CUT in reply.deviations or counted in _USUAL_WINDOWS
        if is_suspect and not (request.tokens or reply.usage.estimated):
            async with self._lock:
                if self._counts_truly and counted > self._fits and counted not in self._windows:
                    await self._test(request, counted, send)
        return counted in self._windows

    async def _test(self, request: Request, counted: int, send: Callable[[Request], Awaitable[Reply]]) -> None:
        async def count(*messages: Message) -> int:
            decoding = {**request.decoding, "max_tokens": 16}
            brief = replace(request, messages=messages, decoding=decoding, thinking_room=0)
            return (await send(brief)).usage.input_tokens

        if await count(Message("user", _PADDING)) >= counted:  # Some gateways report a fixed number.
            self._counts_truly = False
            return
        *earlier, last = request.messages
        longer = await count(*earlier, replace(last, content=last.content + _PADDING))
        if longer == counted:
            self._windows.add(counted)
        else:
            self._fits = max(counted, longer)
