"""What goes to a model and what comes back, before any adapting to a provider."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

# The `detail` of a reply that a dry run made up.
PLACEHOLDER = "a placeholder"


class Outcome(StrEnum):
    """How a call ended, from best to worst."""

    OK = "ok"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    TOO_LONG = "too_long"
    EMPTY = "empty"
    FAILED = "failed"


_SEVERITY = {outcome: rank for rank, outcome in enumerate(Outcome)}


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=_SEVERITY.__getitem__, default=Outcome.OK)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """A function that the model may call; `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """A call that the model made. `arguments` is its JSON text, which may be malformed."""

    id: str
    name: str
    arguments: str
    # Some providers want their signed reasoning back with the call.
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = field(default=(), kw_only=True)
    tool_call_id: str | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.tool_calls:
            stored["tool_calls"] = self.tool_calls
        if self.tool_call_id is not None:
            stored["tool_call_id"] = self.tool_call_id
        return stored


class Decoding(TypedDict, total=False):
    """Decoding settings. One that is absent or None is left to the model."""

    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    repetition_penalty: float | None
    seed: int | None
    stop: list[str] | None
    enable_thinking: bool | None
    reasoning_effort: str | None


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a task asks of a model."""

    messages: tuple[Message, ...]
    decoding: Mapping[str, Any] = field(default_factory=dict)
    choices: tuple[str, ...] = ()
    schema: Mapping[str, Any] | None = None
    tools: tuple[Tool, ...] = ()
    prefill: str = ""
    logprobs: bool = False
    # Tokens to go on from, with no template. The one message spells them, as far as text can.
    tokens: tuple[int, ...] = ()
    # A server that takes no schema may be asked without. That is adapting, and no part of a stored key.
    schema_if_possible: bool = False
    # The session in which an agent that keeps state has heard all but the newest messages. It is no part of a key.
    session: str = ""
    # The part of the decoding's `max_tokens` that was added for reasoning. It is no part of a key either.
    thinking_room: int = 0

    @property
    def asks_for_reasoning(self) -> bool:
        return bool(self.decoding.get("enable_thinking", self.decoding.get("reasoning_effort", "none") != "none"))

    @property
    def forbids_reasoning(self) -> bool:
        return self.decoding.get("enable_thinking") is False or self.decoding.get("reasoning_effort") == "none"

    def with_thinking_room(self, tokens: int) -> "Request":
        """The request with this many tokens for reasoning on top of the task's limit."""
        limit = self.decoding["max_tokens"] - self.thinking_room + tokens
        return replace_fields(self, decoding={**self.decoding, "max_tokens": limit}, thinking_room=tokens)

    def extras(self) -> dict[str, Any]:
        """What is set besides messages and decoding, so that a field added later changes no stored key."""
        names = ("choices", "schema", "tools", "prefill", "logprobs", "tokens")
        return {name: value for name in names if (value := getattr(self, name))}


class Slot(NamedTuple):
    """Where in a run a call is made. `turn` counts a case's calls to one role, from 0."""

    case: str
    step: str
    repeat: int
    turn: int
    # The case's id today, if that is no longer the one in its keys.
    new_id: str = ""

    @property
    def case_id(self) -> str:
        return self.new_id or self.case


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """The tokens that a call took. Those read from or written to a cache are among the `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            estimated=self.estimated or other.estimated,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenLogprob:
    token: str
    logprob: float
    alternatives: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A model's reply. `text` is its answer: no reasoning, no prefill, and never an error's text."""

    text: str = ""
    outcome: Outcome = Outcome.OK
    raw: str = ""
    reasoning: str = ""
    # The model reasoned, but the provider withholds the text of that.
    hidden_reasoning: bool = False
    # A ranked list that was given as such, by a baseline or a predictions file.
    items: tuple[str, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: tuple[TokenLogprob, ...] = ()
    # The generated tokens, where the request gave tokens and the model can tell.
    tokens: tuple[int, ...] = ()
    usage: Usage = Usage()
    seconds: float = 0.0
    attempts: int = 1
    detail: str = ""
    deviations: tuple[str, ...] = ()
    served_by: str = ""
    # What an agent gives beside its answer, as JSON values. Neither is scored.
    citations: tuple[Any, ...] = ()
    trace: Any = None
    # The id of the conversation, from an agent that keeps state.
    session: str = ""

    @property
    def answered(self) -> bool:
        return self.outcome is Outcome.OK or bool(self.text)


_Part = TypeVar("_Part", Request, Reply)


def replace_fields(original: _Part, **fields: Any) -> _Part:
    """A copy with some fields replaced.

    `dataclasses.replace` in a fifth of its time. Every call is copied so several times on its way.
    """
    copy = object.__new__(type(original))
    copy.__dict__.update(original.__dict__, **fields)
    return copy
