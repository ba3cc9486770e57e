"""Where an item's texts go on its page, so that the answer is in view beside what it is checked against."""

from collections.abc import Collection
from dataclasses import dataclass

from bedside.review.form import Item
from bedside.review.sentences import Sentence, pieces

# A text is long if it takes more lines than this, of about so many characters.
_LONG_LINES, _LINE_LENGTH = 8, 80
_BRIEF_CHARACTERS = 120


def _is_long(text: str) -> bool:
    return sum(1 + len(line) // _LINE_LENGTH for line in text.splitlines()) > _LONG_LINES


@dataclass(frozen=True, kw_only=True)
class ItemLayout:
    """The `case` stands above, the `answers` below it, and the other texts `beside` them."""

    case: str
    is_folded: bool
    answers: dict[str, list[tuple[str, Sentence | None]]]
    beside: dict[str, str]
    is_brief: bool
    """Whether the answers and the texts beside them fit side by side even on a phone."""


def layout_of(item: Item, marked: Collection[Sentence]) -> ItemLayout:
    beside = dict(item.context)
    # Without a reference, a long case is what a long answer is checked against. A short one is read first.
    is_beside = list(beside) == ["case"] and _is_long(beside["case"]) and any(map(_is_long, item.answers.values()))
    case = "" if is_beside else beside.pop("case", "")
    below = [*item.answers.values(), *beside.values()]
    return ItemLayout(
        case=case,
        # A short answer leaves room for the case, which then scrolls in its place.
        is_folded=_is_long(case) and any(map(_is_long, below)),
        answers={heading: list(pieces(item, heading, marked)) for heading in item.answers},
        beside=beside,
        is_brief=len(below) == 2 and all(len(text) <= _BRIEF_CHARACTERS for text in below),
    )
