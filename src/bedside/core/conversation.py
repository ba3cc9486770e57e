"""A conversation as one text, for a judge or a rater to read."""

from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import Final

from bedside.core.calls import Message

USER: Final = "user"
ASSISTANT: Final = "assistant"
SYSTEM: Final = "system"


def has_earlier_turns(turns: Iterable[Message]) -> bool:
    """Whether there is more than a system text and one prompt."""
    return sum(turn.role != SYSTEM for turn in turns) > 1


def as_case(turns: Sequence[Message]) -> str:
    """What a model was given: a transcript if it has earlier turns, and otherwise just its texts."""
    return transcript(turns) if has_earlier_turns(turns) else "\n\n".join(turn.content for turn in turns)


def transcript(turns: Iterable[Message]) -> str:
    """The turns, each under its speaker's name. What was said is indented, so that no turn can pass for several."""
    return "\n\n".join(f"{turn.role.capitalize()}:\n{indent(turn.content.strip(), '  ')}" for turn in turns)
