"""From what a provider returned to the answer and its outcome. Every model's replies pass through here."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from bedside.core.calls import Outcome, Reply, Request, TokenLogprob, ToolCall, Usage
from bedside.core.encoding import well_formed
from bedside.models.settings import ModelSettings

Finish = Literal["stop", "length", "refused", "too_long"]
Markers = tuple[tuple[str, str], ...]

THINKING_MARKERS: Markers = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("<unused94>", "<unused95>"),  # MedGemma
    ("<|channel>thought", "<channel|>"),  # Gemma 4
    ("<|channel|>analysis", "<|channel|>final<|message|>"),  # gpt-oss
)

CONSTRAINT_BROKEN = "the reply broke its constraint, which the server may have ignored"
ONLY_REASONING = "the reply held reasoning and no answer; if most do, the server's reasoning parser is the likely cause"

_CHOICE_KEY = "answer"
_TAG = re.compile(r"<\|channel>thought|<[^<>\s]{1,30}>|\[/?THINK\]")


@dataclass(kw_only=True)
class Completion:
    """What a provider returned, in one form for all providers, before the answer is cut out of it."""

    content: str = ""
    finish: Finish = "stop"
    # A finish reason without a known meaning. The `finish` is then "stop".
    unknown_ending: str = ""
    # What the provider itself set apart from the content.
    reasoning: str = ""
    # The provider shows that the model reasoned, perhaps without the text.
    hidden_reasoning: bool = False
    # The prompt ended inside a reasoning tag, or may have.
    began_thinking: bool = False
    # False where the content is known to be the continuation alone.
    may_repeat_prefill: bool = True
    tool_calls: tuple[ToolCall, ...] = ()
    # The model made a tool call that the server could not parse, and so did not pass on.
    has_unreadable_call: bool = False
    logprobs: tuple[TokenLogprob, ...] = ()
    usage: Usage | None = None
    detail: str = ""
    served_by: str = ""
    citations: tuple[Any, ...] = ()
    trace: Any = None
    session: str = ""
    # Where the prompt's format ends a turn.
    stops: Sequence[str] = ()
    deviations: list[str] = field(default_factory=list)


def markers_of(settings: ModelSettings) -> Markers:
    """The pairs of tags that may enclose this model's reasoning."""
    return (*THINKING_MARKERS, *settings.thinking_markers)


@lru_cache
def _any_marker(markers: Markers) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(tag) for pair in markers for tag in pair))


def split_reasoning(content: str, markers: Markers, *, inside: bool = False) -> tuple[str, str]:
    """The reasoning and the answer. With no closing tag, content that began `inside` is all reasoning."""
    if not inside and not _any_marker(markers).search(content):
        return "", content
    closings = [content.rindex(closing) + len(closing) for _, closing in markers if closing in content]
    if inside and not closings:
        return content, ""
    start = max(closings, default=0)
    end = min(
        (place for opening, _ in markers if (place := content.find(opening, start)) >= 0),
        default=len(content),
    )
    return content[:start] + content[end:], content[start:end]


def opens_thinking_itself(content: str, markers: Markers) -> bool:
    """Whether the content closes a reasoning tag that it never opened, which the chat template must then have done."""
    return any(closing in content and opening not in content for opening, closing in markers)


def has_reasoned(reasoning: str) -> bool:
    """Whether there is more to it than the empty tags that some models write when they do not reason."""
    return bool(_TAG.sub("", reasoning).strip())


def raw_text(reply: Reply) -> str:
    """The reply with its reasoning, as the original code bases read it. Reasoning that no tag shows is given one."""
    if split_reasoning(reply.raw, THINKING_MARKERS)[1].strip() == reply.text:
        return reply.raw
    if not reply.reasoning or reply.outcome in (Outcome.REFUSED, Outcome.TOO_LONG):
        return reply.text
    return f"<think>{reply.reasoning}</think>{reply.text}" if reply.text else f"<think>{reply.raw}"


def listed_reply(output: Sequence[str]) -> Reply:
    """A ranked list that a function or a file gave as such."""
    items = tuple(map(well_formed, output))
    return Reply(text=", ".join(items), raw=", ".join(items), items=items)


def choice_schema(choices: Sequence[str]) -> dict[str, Any]:
    """Choices as a JSON schema, the one kind of constraint that servers have in common."""
    return {
        "type": "object",
        "properties": {_CHOICE_KEY: {"type": "string", "enum": list(choices)}},
        "required": [_CHOICE_KEY],
        "additionalProperties": False,
    }


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return ...


def _unwrapped_choice(text: str) -> str:
    value = _json(text)
    choice = value.get(_CHOICE_KEY) if isinstance(value, dict) else None
    return well_formed(choice) if isinstance(choice, str) else text


def _meets_constraint(text: str, request: Request) -> bool:
    if request.choices:
        return text in request.choices
    if request.schema is None:
        return True

    from jsonschema import Draft202012Validator
    from referencing import Registry

    value = _json(text)
    # An empty registry, since the default one would fetch a schema's references from the network.
    return value is not ... and Draft202012Validator(request.schema, registry=Registry()).is_valid(value)


def ignores_constraint(reply: Reply, request: Request) -> bool:
    """Whether the reply is one that no enforced constraint lets through: not a choice, or not even JSON."""
    is_whole = not (request.prefill or request.decoding.get("stop"))
    return is_whole and CONSTRAINT_BROKEN in reply.deviations and bool(request.choices or _json(reply.text) is ...)


def _answer_in(completion: Completion, request: Request, markers: Markers) -> tuple[str, str]:
    """The reasoning and the answer in a completion's content, without a repeated prefill or text after a stop."""
    inside = completion.began_thinking and completion.finish == "length" and not completion.reasoning
    thoughts, text = split_reasoning(well_formed(completion.content), markers, inside=inside)
    opening = request.prefill.strip()
    if opening and completion.may_repeat_prefill and text.lstrip().startswith(opening):
        text = text.lstrip().removeprefix(opening)
    text = text if request.prefill else text.lstrip()
    if stops := [*request.decoding.get("stop", ()), *completion.stops]:
        text, *rest = re.split("|".join(map(re.escape, stops)), text, maxsplit=1)
        if rest and completion.finish == "length":
            completion.finish = "stop"
    return thoughts, _unwrapped_choice(text.strip()) if request.choices else text.rstrip()


def to_reply(completion: Completion, request: Request, markers: Markers) -> Reply:
    """Turn a completion into a reply: set its reasoning apart, apply the stops, and decide its outcome."""
    if request.tokens and completion.finish in ("stop", "length"):
        # A continuation is whole at its limit, and white space or nothing at all is one too.
        text, usage = well_formed(completion.content), completion.usage or Usage()
        return Reply(text=text, raw=text, usage=usage, deviations=tuple(completion.deviations))
    thoughts, text = _answer_in(completion, request, markers)
    reasoning = well_formed(completion.reasoning) + thoughts
    if completion.finish in ("refused", "too_long"):
        outcome, text = Outcome(completion.finish), ""
    elif completion.finish == "length":
        outcome = Outcome.CUT_OFF
    else:
        outcome = Outcome.OK if text or completion.tool_calls else Outcome.EMPTY
    deviations = list(completion.deviations)
    if outcome is Outcome.EMPTY and reasoning.strip():
        deviations.append(ONLY_REASONING)
    if outcome is Outcome.OK and text and not _meets_constraint(request.prefill + text, request):
        deviations.append(CONSTRAINT_BROKEN)
    return Reply(
        text=text,
        outcome=outcome,
        raw=well_formed(completion.content),
        reasoning=reasoning,
        hidden_reasoning=completion.hidden_reasoning and not reasoning.strip(),
        tool_calls=completion.tool_calls if outcome is Outcome.OK else (),
        logprobs=completion.logprobs,
        usage=completion.usage or Usage(),
        detail=well_formed(completion.detail),
        deviations=tuple(dict.fromkeys(deviations)),
        served_by=well_formed(completion.served_by),
        citations=completion.citations,
        trace=completion.trace,
        session=completion.session,
    )
