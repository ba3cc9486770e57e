"""The mentions in a field's value. A drug of the reference is still that drug with its dose or a remark."""

from collections.abc import Iterable, Iterator
from typing import Any

import regex

from bedside.files.literals import literal
from bedside.scoring.answers.entities import Entities
from bedside.scoring.answers.kind import Output
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text.markup import without_bullet
from bedside.scoring.text.reading import Reading

_DOSE = deferred(
    r"(?<![\d.,/-])\d[\d.,/-]{0,12} ?(?:(?:[mμµ]?g|mcg|m[le]q?|mmol|units?|iu|u|tab(?:let)?s?|puffs?|drops?)\b|%)",
    regex.I,
)
_ASIDE = deferred(r" \([^()]{0,200}(?:\)|$)")
_AND = deferred(r",? (?:and|plus|then) | ?\+ ?|(?<=\d ?\p{L}{1,5})/(?=\p{L}{5})")
# One digit is too often part of a name, as in "omega 3" and "vitamin D 3".
_STRENGTH = deferred(r"(?<!\S)\d[\d.,/-]{1,12}(?!\S)")
_UNQUOTED_LIST = deferred(r"\[([^\[\]{}\"]++)\]")
_LONGEST_MENTION = 300


def _is_regimen(text: str) -> bool:
    """Whether a text says only how much of a drug is taken, how and when."""
    rest = any_of("regimen").sub("", _STRENGTH.sub("", _DOSE.sub("", text)))
    return not any(map(str.isalnum, rest))


def _name_in(mention: str, wanted: frozenset[str]) -> str | None:
    """The longest name of the reference that the mention gives with nothing but its regimen or a remark."""
    text = _ASIDE.sub("", mention)
    dose = _DOSE.search(text)
    for name in sorted((name for name in wanted if name in text), key=len, reverse=True):
        before, _, after = text.partition(name)
        if before[-1:].isalnum() or (after[:1].isalnum() and not _DOSE.match(after)):
            continue
        # Whatever follows a dose is a remark on it. "Oral" before a name may be part of it, unless there is a dose.
        opens_well = not before or (_is_regimen(before) and (dose or "dose" in before))
        if opens_well and _is_regimen(_DOSE.split(after, maxsplit=1)[0]):
            return name
    return None


def _drugs_in(mention: str, wanted: frozenset[str]) -> list[str]:
    """The mention itself, or each drug of one such as "aspirin 81 mg and warfarin", so that none hides in a remark."""
    first, *others = _AND.split(_ASIDE.sub("", mention))
    name = _name_in(first, wanted) if others and _DOSE.search(first) else None
    # In "aspirin 81 mg for pain and fever", it is the remark that goes on.
    if name is None or not _is_regimen(first.replace(name, "")):
        return [_name_in(mention, wanted) or mention]
    return [name, *(_name_in(each, wanted) or each for each in others if not _is_regimen(each))]


def _names(mentions: Iterable[str], wanted: frozenset[str]) -> Iterator[str]:
    has_dose = False
    for mention in mentions:
        if mention in wanted or len(mention) > _LONGEST_MENTION:
            yield mention
            continue
        # A line is split at its commas, which may also stand in "aspirin 81 mg, daily" and "aspirin, 81 mg".
        has_dose = has_dose or bool(_DOSE.search(mention))
        if not (has_dose and _is_regimen(mention)):
            yield from _drugs_in(mention, wanted)


def _listing(value: str) -> Output:
    """The part of a value that lists the mentions."""
    written_out = literal(value)
    if isinstance(written_out, dict) and all(_DOSE.match(str(dose)) for dose in written_out.values()):
        return list(written_out)
    if written_out is None and (unquoted := _UNQUOTED_LIST.fullmatch(value.strip())):
        return unquoted[1]
    groups = [without_bullet(line).partition(":")[::2] for line in value.splitlines() if line.strip()]
    current = [items.strip() for title, items in groups if any_of("current").fullmatch(title)]
    former = [title for title, _ in groups if any_of("former").fullmatch(title)]
    return current[0] if len(current) == 1 and current[0] and len(former) == len(groups) - 1 else value


def mentions_in(kind: Entities, output: Output, reference: list[Any]) -> Reading[list[Any]]:
    wanted = kind.mentions_in(reference)
    reading = kind.reading(_listing(output) if isinstance(output, str) else output, whole=wanted)
    if not reading.answer or kind.spec.labels:
        return reading
    return Reading(list(dict.fromkeys(_names(reading.answer, wanted))) or reading.answer)
