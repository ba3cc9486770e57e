"""One entry of a list of facts or claims, as a person or a judge writes it."""

from collections.abc import Iterable
from typing import Any

import regex

from bedside.core.facts import CRITICAL
from bedside.core.items import Item
from bedside.scoring.patterns import deferred
from bedside.scoring.text.markup import name_key

_TEXT_KEYS = ("fact", "claim", "text", "statement")
_YES = ("yes", "y", "true", "1", "1.0", "x", "!", "✓", "✔", "c", "critical")
_NO = ("no", "n", "false", "0", "0.0", "", "-", "none", "nc", "non-critical", "non critical", "not critical")
_MARKED_CRITICAL = deferred(r"^[!！]++(?: ?[-*•] )?|[(\[]critical(?:: (?:true|yes))?[)\]]\.?$", regex.I)
_MARKED_OTHERWISE = deferred(r"[(\[](?:(?:not |non-?)critical|critical: (?:false|no))[)\]]\.?$", regex.I)


def is_critical(mark: object) -> bool | None:
    """What a cell or a field called "critical" says. None if it is neither yes nor no."""
    word = str(mark).strip().casefold().rstrip(".")
    return word in _YES if word in (*_YES, *_NO) else None


def item_of(text: str, *, critical: bool = False) -> Item:
    """A fact from its text, which may itself be marked as critical by a leading "!"."""
    one_line = " ".join(text.replace("\0", "").split())
    text, marks = _MARKED_CRITICAL.subn("", _MARKED_OTHERWISE.sub("", one_line))
    return Item(text.strip(), tags=(CRITICAL,) if critical or marks else ())


def item_from(entry: Any) -> Item | None:
    """An entry of a JSON list: a text, or an object with its text and `critical`. None for anything else."""
    if isinstance(entry, str):
        return item_of(entry)
    if not isinstance(entry, dict):
        return None
    fields = {name_key(str(key)): value for key, value in entry.items()}
    text = next((fields[key] for key in _TEXT_KEYS if isinstance(fields.get(key), str)), None)
    critical = is_critical(fields.get("critical", fields.get("is critical")))
    return None if text is None or critical is None else item_of(text, critical=critical)


def each_once(items: Iterable[Item]) -> list[Item]:
    """The items without blanks and repetitions, which would count twice. Of two alike, the critical one stays."""
    kept: dict[str, Item] = {}
    for item in items:
        key = item.text.casefold().rstrip(".")
        if key and (key not in kept or CRITICAL in item.tags):
            kept[key] = item
    return list(kept.values())
