"""Display blocks: the pieces from which a view explains a case. They hold plain text, which the viewer escapes."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, Literal, Self

# Each Chinese or Japanese character counts as a word.
_WORD = r"([\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+)"

Tone = Literal["good", "part", "absent", "bad", "plain"]
# A stretch of text, and whether the other side has it too.
Stretch = tuple[str, bool]


@dataclass(frozen=True)
class Mark:
    """A verdict in a few words. Its tone gives it a sign and a colour."""

    tone: Tone
    words: str


HIT, EXTRA, MISSED = Mark("good", "Hit"), Mark("bad", "Extra"), Mark("absent", "Missed")
UNDECIDED_MARK = Mark("part", "Undecided")


@dataclass(frozen=True)
class Table:
    """A table whose cells are texts or marks."""

    shape: ClassVar[str] = "table"
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Mark]]
    note: str = ""


@dataclass(frozen=True)
class SideBySide:
    """An answer beside its reference."""

    shape: ClassVar[str] = "beside"
    title: str
    answer: Sequence[Stretch]
    reference: Sequence[Stretch]
    note: str = ""
    mark: Mark | None = None

    @classmethod
    def values(cls, title: str, answer: Any, reference: Any, note: str = "", mark: Mark | None = None) -> Self:
        """Two values as they are."""
        return cls(title, [(as_line(answer), False)], [(as_line(reference), False)], note, mark)

    @classmethod
    def overlap(cls, title: str, answer: str | None, reference: str, note: str = "") -> Self:
        """Two texts, with the words that they share underlined."""
        given, wanted = re.split(_WORD, answer or ""), re.split(_WORD, reference)
        return cls(title, _stretches(given, wanted), _stretches(wanted, given), note)


@dataclass(frozen=True, kw_only=True)
class Step:
    """One step of an agent: what it said, what it was told, and a mark for each thing that it did."""

    title: str
    marks: Sequence[tuple[str, Mark]]
    said: str = ""
    observation: str = ""


@dataclass(frozen=True)
class Timeline:
    """An agent's steps in order."""

    shape: ClassVar[str] = "timeline"
    title: str
    steps: Sequence[Step]
    note: str = ""


Block = Table | SideBySide | Timeline


def _stretches(pieces: list[str], other_pieces: list[str]) -> list[Stretch]:
    """A split text in stretches. Words lie at the odd places, and a blank between two shared words joins them."""
    others = {word.casefold() for word in other_pieces[1::2]}
    shared = [place % 2 == 1 and piece.casefold() in others for place, piece in enumerate(pieces)]
    for place in range(2, len(pieces) - 1, 2):
        shared[place] = pieces[place] in ("", " ") and shared[place - 1] and shared[place + 1]
    return [
        ("".join(piece for piece, _ in run), marked)
        for marked, run in groupby(zip(pieces, shared, strict=True), key=itemgetter(1))
    ]


def as_line(value: Any) -> str:
    """A stored value as a short text."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return "; ".join(value) or "none"
    return json.dumps(value, ensure_ascii=False)


def right_or_wrong(right: object, words: tuple[str, str] = ("Right", "Wrong")) -> Mark:
    return Mark("good", words[0]) if right else Mark("bad", words[1])


def matched(given: Iterable[Any], wanted: Sequence[Any]) -> Iterator[tuple[Any, Mark]]:
    """The answer's items in its order, and then those that it missed, each with its mark."""
    given = dict.fromkeys(given)
    yield from ((item, HIT if item in wanted else EXTRA) for item in given)
    yield from ((item, MISSED) for item in dict.fromkeys(wanted) if item not in given)


def item_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str | Mark]], note: str = "") -> Table:
    """A table of `matched` items, with their counts under it."""
    hits, extra, missed = (sum(mark in row for row in rows) for mark in (HIT, EXTRA, MISSED))
    counts = f"Hits: {hits}. Extra, and not in the reference: {extra}. Missed: {missed}."
    return Table(title, headings, rows, f"{counts} {note}".strip())
