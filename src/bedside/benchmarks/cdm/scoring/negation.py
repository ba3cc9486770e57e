"""The paper's negation, without its entity model: NegEx over phrases, and a word that begins with "no"."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from bedside.benchmarks.cdm.facts import facts, stop_words

_TOKEN = re.compile(r"[a-z0-9]+(?:[-'/][a-z0-9]+)*|\S")
_KINDS = ("pseudo_negations", "preceding_negations", "following_negations", "termination")


@cache
def _phrases() -> dict[str, list[tuple[str, list[str]]]]:
    by_first_word: dict[str, list[tuple[str, list[str]]]] = {}
    for kind in _KINDS:
        for words in map(_TOKEN.findall, facts("reading")[kind]):
            by_first_word.setdefault(words[0], []).append((kind, words))
    return by_first_word


def _found(words: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    for start, word in enumerate(words):
        for kind, phrase in _phrases().get(word, ()):
            if words[start : start + len(phrase)] == phrase:
                yield kind, start, start + len(phrase)


class _Text:
    def __init__(self, text: str) -> None:
        self.text = text.lower()
        self.tokens = list(_TOKEN.finditer(self.text))
        self.words = [token[0] for token in self.tokens]
        found = list(_found(self.words))
        shielded = {place for kind, start, end in found if kind == _KINDS[0] for place in range(start, end + 1)}
        self.starts = {kind: [s for k, s, _ in found if k == kind and s not in shielded] for kind in _KINDS}
        self.in_phrase = {place for _, start, end in found for place in range(start, end)}
        stops = (place + 1 for place, word in enumerate(self.words) if word in ".!?")
        self.scopes = {0, len(self.words), *stops, *self.starts["termination"]}

    def _negated(self, place: int) -> bool:
        start, end = max(s for s in self.scopes if s <= place), min(s for s in self.scopes if s > place)
        return any(start <= each < place for each in self.starts["preceding_negations"]) or any(
            place < each < end for each in self.starts["following_negations"]
        )

    def _entity_start(self, place: int) -> int:
        while place:
            word, gap = self.words[place - 1], self.text[self.tokens[place - 1].end() : self.tokens[place].start()]
            if "\n" in gap or word in stop_words() or place - 1 in self.in_phrase or not any(map(str.isalpha, word)):
                break
            place -= 1
        return place

    def affirms(self, keyword: str) -> bool:
        start = self.text.index(keyword)
        place = next((n for n, token in enumerate(self.tokens) if token.end() > start), len(self.tokens) - 1)
        return not (self._negated(place) or self.words[self._entity_start(place)].startswith("no"))


_analysed = lru_cache(maxsize=32)(_Text)


def positive(text: str, keyword: str) -> bool:
    """Whether the keyword's first occurrence, if it has one, is not negated."""
    keyword = keyword.lower()
    return bool(keyword.strip()) and keyword in text.lower() and _analysed(text).affirms(keyword)
