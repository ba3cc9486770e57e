"""Checking a `Reply` that a user's code made: a function's, or that of another package's provider."""

from collections.abc import Callable
from typing import Any

import pydantic_core

from bedside.core.calls import Outcome, Reply
from bedside.core.encoding import from_json, well_formed
from bedside.core.errors import CallFailedError
from bedside.files.limits import NESTING
from bedside.models.completion import Completion, Finish
from bedside.models.remote.dialects.dialect import count_of, text_of, tool_call, usage_of
from bedside.models.remote.secrets import Secrets

_FINISHES: dict[Outcome, Finish] = {
    Outcome.OK: "stop",
    Outcome.EMPTY: "stop",
    Outcome.CUT_OFF: "length",
    Outcome.REFUSED: "refused",
    Outcome.TOO_LONG: "too_long",
}
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_NO_SECRETS = Secrets([])
# A stored trace lies a few levels down in its record.
_DEEPEST = NESTING // 2


def storable(value: Any, hide: Callable[[str], str], depth: int = 0) -> Any:
    """Citations or a trace as JSON values, without secrets. An answer is never lost for what comes beside it."""
    if isinstance(value, str):
        return hide(well_formed(value))
    if value is None or isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 2**63):
        return value
    if depth >= _DEEPEST:
        return "[nested too deep]"
    if isinstance(value, dict):
        return {storable(str(key), hide): storable(item, hide, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, hide, depth + 1) for item in value]
    if isinstance(value, int | float):
        return str(value)
    try:
        return storable(from_json(pydantic_core.to_json(value, serialize_unknown=True)), hide, depth + 1)
    except ValueError:
        return f"[a {type(value).__name__} that cannot be stored]"


def citations_of(value: Any, hide: Callable[[str], str]) -> tuple[Any, ...]:
    """One citation or a list of them, as a reply holds them."""
    stored = storable(value, hide)
    if isinstance(stored, list):
        return tuple(stored)
    return (stored,) if stored else ()


def completion_from(name: str, reply: Reply, secrets: Secrets = _NO_SECRETS) -> Completion:
    """The reply of the model `name` as a completion. Raises CallFailedError if it is a failure or is malformed."""
    hide = secrets.hide_in_answer
    try:
        if reply.outcome == Outcome.FAILED:
            raise CallFailedError(f"{name} reported a failure", detail=secrets.hide(reply.detail))
        counts = {key: getattr(reply.usage, key) for key in _COUNTS}
        return Completion(
            content=hide(text_of(reply.text)),
            finish=_FINISHES[reply.outcome],
            reasoning=hide(text_of(reply.reasoning)),
            tool_calls=tuple(
                tool_call(index, call.id, call.name, call.arguments, call.signature)
                for index, call in enumerate(reply.tool_calls)
            ),
            usage=usage_of(*(count_of(counts, key) for key in counts)),
            detail=secrets.hide(text_of(reply.detail)),
            served_by=hide(text_of(reply.served_by)),
            citations=citations_of(reply.citations, hide),
            trace=storable(reply.trace, hide),
        )
    except (AttributeError, LookupError, TypeError):
        raise CallFailedError(f"{name} returned a bedside.Reply with a field of the wrong type") from None
