"""The names of tests, specimens and regions and how they relate, read from data/vocabulary/."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from bedside.benchmarks.cdm.resources import facts
from bedside.core.encoding import digest

Kind = Literal[
    "test", "place", "variant", "filler", "panel_word", "link", "reason", "purpose", "refusal", "separator", "unknown"
]
Group = Literal["blood", "any_specimen", "targets", "sampled", "scans", "other"]

BLOOD, ANY_SCAN = "blood", "imaging"
AND, COMMA, STOP, COLON, OPEN, CLOSE = "and", ",", ".", ":", "(", ")"

_FILES = ("tests", "places", "words")
_GROUPS: tuple[Group, ...] = ("blood", "any_specimen", "targets", "sampled", "scans", "other")
_LISTED: tuple[Kind, ...] = ("filler", "panel_word", "link", "reason", "purpose", "refusal")
# In "Na+" the plus is a charge, and in "CBC+CRP" or "CBC + CRP" it joins two tests.
_TOKEN = re.compile(
    r"w/o\b|w/|(?:[^\W_]|[\u0300-\u036f])+(?:['’]s\b)?|\+(?=\s?[^\W_])(?<!cd4\+)|[&/,;.:()\[\]\n•]|(?<!\S)[-–—](?!\S)",
    re.I,
)
_PLAIN = {
    **dict.fromkeys(["&", "/", "+", "or", "plus"], AND),
    **dict.fromkeys([";", "\n", "•", "then"], COMMA),
    **dict.fromkeys("-–—", COLON),
    "[": OPEN,
    "]": CLOSE,
    "w/": "with",
    "w/o": "without",
}
_SEPARATORS = frozenset({AND, COMMA, STOP, COLON, OPEN, CLOSE})
_APART = {AND: "&", "a": " a ", STOP: ""}
_ENDINGS = (
    (re.compile(r"(?<=...)ies$"), "y"),
    (re.compile(r"(?<=..[^isu])s$"), ""),
    (re.compile(r"graph(?:y|ic)?$"), "gram"),
    (re.compile(r"scop(?:e|ic)$"), "scopy"),
    (re.compile(r"[ao]e(?=..)"), "e"),
)
# Shorter words that differ by a letter are often other tests, as lactase and lactate are.
_SHORTEST_MISSPELLING = 8


class Term(NamedTuple):
    """A word or a phrase of a text, under the vocabulary's own name for it."""

    kind: Kind
    value: str
    start: int
    end: int


class _Token(NamedTuple):
    stem: str
    start: int
    end: int


@lru_cache(maxsize=20_000)
def _stem(token: str) -> str:
    word = re.sub(r"['’]s$", "", token.lower()).replace("β", "beta").replace("α", "alpha").replace("γ", "gamma")
    word = "".join(char for char in unicodedata.normalize("NFKD", word) if not unicodedata.combining(char))
    for ending, plain in _ENDINGS:
        word = ending.sub(plain, word)
    return _PLAIN.get(word, word)


def _tokens(text: str) -> list[_Token]:
    return [_Token(_stem(found[0]), *found.span()) for found in _TOKEN.finditer(text)]


def _key(stems: Iterable[str]) -> str:
    """Without gaps, so that "X-ray" is "xray" and "CA 125" is "CA125". But "CT A/P" does not begin with "CTA"."""
    return "".join(_APART.get(stem, stem) for stem in stems)


def _closure(table: Mapping[str, Sequence[str]], start: str) -> frozenset[str]:
    found, pending = {start}, [start]
    while pending:
        new = set(table.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return frozenset(found)


class Vocabulary:
    """The tables of data/vocabulary/, whose comments say what each means."""

    def __init__(self) -> None:
        tests, places, words = (facts(f"vocabulary/{name}") for name in _FILES)
        self.digest = digest([tests, places, words])
        self.group: dict[str, Group] = {test: group for group in _GROUPS for test in tests[group]}
        self.axis: dict[str, str] = {name: axis for axis, table in words["variants"].items() for name in table}
        self.specimens = frozenset(places["specimens"])
        self.rare_specimens = frozenset(places["rare_specimens"])
        self.not_scanned = frozenset(places["not_scanned"])
        self.panel_of: Mapping[str, str] = places["panel_of"]
        self.place_of: Mapping[str, str] = places["place_of"]
        self.unless_said: Mapping[str, Sequence[str]] = words["unless_said"]
        self.vague = frozenset(words["vague"])
        usual = words["measured_in"]
        self.measured_in: Mapping[str, Sequence[str]] = {"urine": usual["urine"]} | dict.fromkeys(
            self.rare_specimens, usual["rare_specimens"]
        )
        self.measured_in_organs = frozenset(usual["organs"])
        self.together = [(frozenset(pair.split(" + ")), test) for pair, test in tests["together"].items()]

        panels, kinds = tests["panels"], tests["kinds"] | {ANY_SCAN: list(tests["scans"])}
        self.panels = frozenset(panels)
        below = {test: [*panels.get(test, ()), *kinds.get(test, ())] for test in self.group}
        # All that an order for a test finds, and the single tests that it consists of.
        self.finds = {test: _closure(below, test) for test in self.group}
        self.members = {test: _closure(panels, test) - self.panels for test in self.group}
        # A place with all its parts.
        self.within = {place: _closure(places["parts"], place) for place in (*self.specimens, *places["regions"])}
        self.tissues, self.surfaces = (
            frozenset(part for place in places[name] for part in self.within[place]) for name in ("tissues", "surfaces")
        )

        self._phrases: dict[str, list[tuple[Kind, str]]] = {}
        self._words: set[str] = set()
        self._longest = 1
        for kind in _LISTED:
            self._learn(kind, dict.fromkeys(words[f"{kind}s"], ()))
        for table in words["variants"].values():
            self._learn("variant", table)
        self._learn("place", places["specimens"] | places["regions"])
        for group in _GROUPS:
            self._learn("test", tests[group])
        # Each order for a scan reads the patient's reports, whose words recur and are slow to look up.
        self._respelt = lru_cache(maxsize=20_000)(self._nearest_word)
        spelt_out = {short: self.terms(long) for short, long in words["abbreviations"].items()}
        for short, terms in spelt_out.items():
            self._add(short, [(term.kind, term.value) for term in terms])
        self._respelt.cache_clear()  # The abbreviations have added words.

    def _learn(self, kind: Kind, table: Mapping[str, Sequence[str]]) -> None:
        for name, others in table.items():
            for phrase in (name, *others):
                self._add(phrase, [(kind, name)])

    def _add(self, phrase: str, meaning: list[tuple[Kind, str]]) -> None:
        stems = [token.stem for token in _tokens(phrase)]
        if self._phrases.setdefault(_key(stems), meaning) != meaning:
            raise ValueError(f'The vocabulary gives "{phrase}" two meanings.')
        self._words.update(stems)
        self._longest = max(self._longest, len(stems))

    def _nearest_word(self, stem: str) -> str:
        if len(stem) < _SHORTEST_MISSPELLING or stem in self._words or stem in self._phrases:
            return stem
        close = process.extract(stem, self._words, scorer=OSA.distance, score_cutoff=1, limit=None)
        return min((word for word, *_ in close if word[0] == stem[0]), default=stem)

    def _phrase_at(self, stems: Sequence[str]) -> tuple[int, list[tuple[Kind, str]]]:
        """The length and the meaning of the longest phrase that these stems begin with."""
        if stems[0] in _SEPARATORS:
            return 1, [("separator", stems[0])]
        for length in range(len(stems), 0, -1):
            if stems[length - 1] != STOP and (meaning := self._phrases.get(_key(stems[:length]))):
                return length, meaning
        return 0, []

    def terms(self, text: str) -> list[Term]:
        tokens = _tokens(text)
        stems = [self._respelt(token.stem) for token in tokens]
        terms: list[Term] = []
        place, last_test = 0, stems[:0]
        while place < len(stems):
            stem, ahead = stems[place], stems[place : place + self._longest]
            length, meaning = self._phrase_at(ahead)
            # "Hepatitis B and C" and "factors VIII, IX" leave out the first word of the second name.
            if not meaning and len(last_test) > 1 and stems[place - 1] in (AND, COMMA):
                length, meaning = self._phrase_at([last_test[0], stem])
                length, meaning = (1, meaning) if length == 2 else (0, [])
            elif meaning and meaning[0][0] != "separator":
                last_test = stems[place : place + length] if meaning[0][0] == "test" else []
            start, end = tokens[place].start, tokens[place + max(length, 1) - 1].end
            terms += [Term(kind, value, start, end) for kind, value in meaning] or [Term("unknown", stem, start, end)]
            place += max(length, 1)
        return terms

    def is_sited(self, test: str | None) -> bool:
        """Whether the test means little without a place, as a biopsy or a CT does."""
        return self.group.get(test or "") in ("sampled", "scans")

    def is_substance(self, test: str | None) -> bool:
        """Whether it is one thing that is measured, so that a further word makes another: "platelet clumps"."""
        return self.group.get(test or "") == BLOOD and test not in self.panels

    def overlap(self, some: Iterable[str], others: Iterable[str]) -> bool:
        """Whether one of some places is one of the others, or a part of it, or contains it."""
        others = list(others)
        return any(one in self.within[other] or other in self.within[one] for one in some for other in others)


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()
