"""The sentences of an answer, which a rater can mark as wrong."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

from bedside.review.form import Item
from bedside.scoring.text.layout import sentence_spans

_NAME = re.compile(r"(.+):([0-9]{1,9})-([0-9]{1,9})")
# Chinese and Japanese put no space after a sentence.
_FULL_WIDTH_END = re.compile(r"[。！？]+[」』）”]*\s*")


class Sentence(NamedTuple):
    """A stretch of one of an item's answers. It goes by its characters, so a mark outlasts a new splitter."""

    heading: str
    start: int
    end: int

    @property
    def name(self) -> str:
        """What it is called in a form and in ratings.jsonl, as in "answer:120-184"."""
        return f"{self.heading}:{self.start}-{self.end}"

    @classmethod
    def named(cls, name: str, item: Item) -> Self | None:
        """The sentence of this name, if the item has such a stretch."""
        found = _NAME.fullmatch(name)
        if found is None:
            return None
        sentence = cls(found[1], int(found[2]), int(found[3]))
        return sentence if sentence.start < sentence.end <= len(item.answers.get(sentence.heading, "")) else None

    def text_in(self, item: Item) -> str:
        return item.answers[self.heading][self.start : self.end]

    def overlaps(self, other: Self) -> bool:
        return self.heading == other.heading and self.start < other.end and other.start < self.end


def _split(heading: str, text: str) -> Iterator[Sentence]:
    for span in sentence_spans(text):
        cuts = (stop.end() for stop in _FULL_WIDTH_END.finditer(text, span.start, span.end))
        for start, end in pairwise([span.start, *cuts, span.end]):
            piece = text[start:end]
            # The number of a list's item is no sentence.
            if piece.strip() and not re.fullmatch(r"\s*\(?\d{1,2}[.)]\s*", piece):
                yield Sentence(heading, end - len(piece.lstrip()), start + len(piece.rstrip()))


def pieces(item: Item, heading: str, marked: Collection[Sentence]) -> Iterator[tuple[str, Sentence | None]]:
    """An answer's whole text in order: each sentence, and with None what lies between them.

    An answer of a single sentence has none to mark, since its rating says as much.
    """
    text = item.answers[heading]
    own = [each for each in marked if each.heading == heading]
    found = list(_split(heading, text))
    unmarked = [each for each in found if not any(map(each.overlaps, own))] if len(found) > 1 else []
    reached = 0
    for sentence in sorted([*own, *unmarked]):
        if sentence.start >= reached:
            yield text[reached : sentence.start], None
            yield sentence.text_in(item), sentence
            reached = sentence.end
    yield text[reached:], None
