"""The deviations that qualify a run's settings, and the settings as they were really applied.

Stored runs hold these sentences, and are recognised by them. Rewording one would make those runs' reports untrue.
In any deviation, what follows a semicolon is advice to the user, which a report leaves out.
"""

from collections.abc import Collection, Mapping
from typing import Any

from bedside.core.calls import Decoding

THINKING_ROOM = 16_384
"""The tokens that a reasoning model gets on top of a task's own limit."""

ROOM_GIVEN = f"the model reasons, so up to {THINKING_ROOM:,} tokens were added to the task's token limit"
ENDED_BY_CONTEXT = "the model's context was full before the reply's token limit was reached; give it a longer context"

REASONED_ANYWAY = "the model reasoned although it was told not to"
LEAST_REASONING = "the model cannot switch its reasoning off, so it was asked for the least"

NO_SCHEMA = "the server takes no JSON schema, so the reply was not constrained"
CONSTRAINT_IN_WORDS = "the server ignores constraints, so the form of the reply was asked for in words"


def left_out(setting: str) -> str:
    return f"the server takes no {setting} here, so it was left out"


def ignored(setting: str) -> str:
    return f"the model is one that ignores {setting}, and samples as its vendor chooses"


def as_applied(options: Mapping[str, Any], deviations: Collection[str], *, is_function: bool = False) -> dict[str, Any]:
    """A run's options, corrected by the deviations of its calls. A setting that had no effect is absent."""
    # A function is told no decoding settings, though its reply is cut at a stop.
    untold = Decoding.__optional_keys__ - {"stop"} if is_function else ()
    applied = {
        key: value
        for key, value in options.items()
        if key not in untold and left_out(key) not in deviations and ignored(key) not in deviations
    }
    if REASONED_ANYWAY in deviations or LEAST_REASONING in deviations:
        for key, off in (("enable_thinking", False), ("reasoning_effort", "none")):
            if applied.get(key) == off:
                del applied[key]
    if applied.get("constrain") and (is_function or NO_SCHEMA in deviations or CONSTRAINT_IN_WORDS in deviations):
        applied["constrain"] = False
    if ROOM_GIVEN in deviations:
        applied["thinking_room"] = THINKING_ROOM
    return applied
