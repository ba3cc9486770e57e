"""A case's conversation, from a cell that holds it as JSON or as lines that begin with the speaker."""

from typing import Any, Literal

import regex

from bedside.catalog.single_turn.columns import BadCellError, structure_in
from bedside.core.calls import Message
from bedside.core.conversation import ASSISTANT, SYSTEM, USER
from bedside.files.tables import as_text

_TYPED = 'Begin each turn on a new line with "User:" or "Assistant:".'
_AS_JSON = 'Write each turn as {"role": "user", "content": "..."}, with the role user, assistant or system.'
# A cell uses one name for each side: the first of these that it has. Any other is part of what was said, as the line
# "Patient: 65, male" is in a clinician's request.
_NAMES: dict[Literal["user", "assistant", "system"], tuple[str, ...]] = {
    USER: ("user", "human", "patient"),
    ASSISTANT: ("assistant", "ai", "chatbot", "bot"),
    SYSTEM: ("system", "developer"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
# These may be the one who asks, or the one whose place the model takes.
_EITHER_SIDE = ("doctor", "dr", "clinician", "physician", "nurse", "pharmacist", "gp")
_SPEAKER = regex.compile(r"^[ \t]*\**(\p{L}{2,10})\**[ \t]*[:：]\**", regex.M)


def _typed(cell: str) -> list[Message]:
    text = "\n".join(cell.splitlines()).strip()
    found = [(match[1].casefold(), match) for match in _SPEAKER.finditer(text)]
    present = {name for name, _ in found}
    used = {next((name for name in names if name in present), None) for names in _NAMES.values()}
    starts = [(_ROLES[name], match) for name, match in found if name in used]
    # "System: cardiovascular" in a later turn is part of a note.
    starts = [(role, match) for role, match in starts if role != SYSTEM or match.start() == 0]
    if not starts or starts[0][1].start() > 0:
        raise BadCellError("it does not begin with a speaker", _TYPED)
    roles = [role for role, _ in starts]
    has_replies = "patient" in used or roles.count(USER) > 1
    if has_replies and ASSISTANT not in roles and not present.isdisjoint(_EITHER_SIDE):
        raise BadCellError("it is not clear whether the model is to take the clinician's part", _TYPED)
    ends = [*(match.start() for _, match in starts[1:]), len(text)]
    return [Message(role, text[match.end() : end].strip()) for (role, match), end in zip(starts, ends, strict=True)]


def _content(value: Any) -> str | None:
    """A message's text, which some APIs give as a list of parts."""
    if isinstance(value, list) and all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in value):
        return "\n".join(part["text"] for part in value)
    return value if isinstance(value, str) else None


def _listed(value: Any) -> list[Message]:
    entries = value.get("messages", [value]) if isinstance(value, dict) else value
    turns = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        role = _ROLES.get(as_text(entry.get("role")).strip().casefold()) if isinstance(entry, dict) else None
        if role is None:
            raise BadCellError(f"turn {number} has no role that is known", _AS_JSON)
        if (text := _content(entry.get("content"))) is None:
            raise BadCellError(f'turn {number} has no text under "content"', _AS_JSON)
        turns.append(Message(role, text))
    return turns


def conversation_in(cell: Any) -> list[Message]:
    """The turns in a cell, whoever has the last."""
    if (value := structure_in(cell)) is not None:
        return _listed(value)
    return _typed(as_text(cell)) if as_text(cell).strip() else []


def turns_in(cell: Any, *, has_prompt: bool) -> list[Message]:
    """The turns in a cell. With a prompt they come before it, and otherwise the last is the one to be answered."""
    turns = conversation_in(cell)
    ends_with_user = bool(turns) and turns[-1].role == USER
    if has_prompt and ends_with_user:
        raise BadCellError(
            "its last turn is the user's, and so is the prompt that follows it",
            "End it with the assistant's turn. If it holds the whole conversation, remove `prompt` from the task.",
        )
    if not has_prompt and not (ends_with_user and turns[-1].content.strip()):
        raise BadCellError(
            "it does not end with a turn of the user, so there is nothing to answer",
            "End it with the user's turn, or give the task a `prompt` that follows it.",
        )
    return turns
