"""From the words of a diagnosis to its terms, which are the same however it is spelt, inflected or ordered.

"Renal calculi", "nephrolithiasis" and "肾结石" all have the terms of "kidney" and "stone". A term is a stem in small
letters, a number, or an abbreviation in capitals.
"""

import gzip
import math
import tomllib
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from bedside.core.encoding import digest
from bedside.scoring.patterns import deferred
from bedside.scoring.spelling import normalised

DATA = Path(__file__).with_name("data")
NOT, STAGE = "non:", "stage:"

# Not an ICD code, whose letter and numbers would be taken for a type.
_WORD = deferred(r"\b[A-Z]\d\d\.\d\w*+(*SKIP)(*FAIL)|\p{Han}++|[[\p{L}\p{N}]--\p{Han}]++(?:['’]s\b)?", regex.V1)
_UNSPOKEN = deferred(r"\p{M}|['’]s$")
_HAN = deferred(r"\p{Han}")
# "B12", "MEN2A" and "2a" are read as their parts, and "T2DM" as one word.
_NUMBERED = deferred(r"(\p{L}*+)(\d++)([a-eA-E]?)|()(I{1,3}|IV)([a-cA-C])")
_ROMAN = {
    "i": 1,
    "ii": 2,
    "iii": 3,
    "iv": 4,
    "v": 5,
    "vi": 6,
    "vii": 7,
    "viii": 8,
    "ix": 9,
    "xi": 11,
    "xii": 12,
    "xiii": 13,
}
_SPELLINGS = (
    ("ae$", "a"),
    ("[ao]e(?=..)", "e"),
    ("(?<=..)our", "or"),
    ("is(?=ation|ed$|ing$)", "iz"),
    ("sulph", "sulf"),
    ("leuc", "leuk"),
    ("tre$", "ter"),
)
_PLURALS = (("ies$", "y"), ("(?<=ss|sh|ch|x)es$", ""), ("oses$", "osis"), ("(?<=[^siu])s$", ""))
# An adjective becomes its noun, and then the ending that tells a noun from an adjective or a verb goes.
_NOUNS = (("itic$", "itis"), ("otic$", "osis"), ("plastic$", "plasia"), ("omatous$", "oma"), ("lytic$", "lysis"))
_ENDING = deferred(
    r"(?<=\w{3}[ts])(?:ion|ive)$|(?<=\w{4})(?:ing|ed)$|(?<=\w{3})(?:ical|ial|ium|ius|ous|ia|al|ar|ic|us|um|[aey])$"
)
_LONGEST_ABBREVIATION = 7
_LONGEST_PHRASE = 4
_LONGEST_CHINESE_WORD = 12
_COST_OF_UNKNOWN = 3


class Word(NamedTuple):
    """A word or a fixed phrase, as it is written and where, with its terms. A word such as "the" has none."""

    text: str
    start: int
    end: int
    terms: tuple[str, ...] = ()


def terms_in(words: Iterable[Word]) -> frozenset[str]:
    return frozenset(term for word in words for term in word.terms)


def is_chinese(text: str) -> bool:
    return not text.isascii() and _HAN.search(text) is not None


def is_abbreviation(text: str) -> bool:
    """As "COPD", "HFrEF" and "T2DM" are, by their form."""
    capitals = sum(map(str.isupper, text))
    return (
        capitals >= 2
        and len(text) <= _LONGEST_ABBREVIATION
        and (3 * capitals >= len(text))
        and not text.startswith("Mc")
    )


@cache
def _patterns(rules: tuple[tuple[str, str], ...]) -> list[tuple[regex.Pattern[str], str]]:
    return [(regex.compile(pattern), replacement) for pattern, replacement in rules]


@lru_cache(maxsize=1 << 16)
def base_form(text: str) -> str:
    """A word in small letters and American spelling, without accents or the ending of a possessive."""
    word = _UNSPOKEN.sub("", normalised(text.casefold(), "NFKD"))
    for pattern, replacement in _patterns(_SPELLINGS):
        word = pattern.sub(replacement, word)
    return word


def _by_first_rule(word: str, rules: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in _patterns(rules):
        if len(word) > 3 and pattern.search(word):
            return pattern.sub(replacement, word)
    return word


class Vocabulary:
    """The words of `data/en.toml` and `data/zh.toml`."""

    def __init__(self) -> None:
        self._file: dict[str, Any] = tomllib.loads((DATA / "en.toml").read_text("utf-8"))
        self._whole = frozenset(map(base_form, self._file["whole"]))
        self._prefixes = frozenset(self._file["prefixes"])
        self._phrases: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._roots: dict[str, tuple[str, ...]] = {}
        self._known_terms: dict[str, tuple[str, ...]] = {}
        for meaning, spellings in (self._file["sites"] | self._file["synonyms"]).items():
            terms = tuple(self._stem(self._singular(word)) for word in meaning.split())
            if meaning.startswith("non "):
                terms = (NOT + terms[1],)
            for spelling in spellings:
                if spelling.endswith("-"):
                    self._roots[spelling[:-1]] = terms
                else:
                    self._phrases[tuple(map(self._singular, spelling.split()))] = terms
        self._phrases |= {tuple(map(self._singular, each.split())): () for each in self._file["ignored"]}
        self._openings = frozenset(phrase[0] for phrase in self._phrases if len(phrase) > 1)
        self._stages = frozenset(term for word in self._file["stages"] for term in self.terms_of(word))
        self._units = self._terms(self._file["units"])
        self.prepositions = frozenset(self._file["prepositions"])
        self.generic = self._terms(self._file["generic"])
        self.sites = self._terms(self._file["sites"])
        self.classes = {name: self._terms(words) for name, words in self._file["classes"].items()}
        self.contrasts = [self._terms(row) for row in self._file["contrasts"]["rows"]]
        self.shorthand: dict[str, list[str]] = self._file["shorthand"]

    def _terms(self, words: Iterable[str]) -> frozenset[str]:
        return frozenset(term for word in words for term in self.terms_of(word))

    def _singular(self, text: str) -> str:
        word = base_form(text)
        return word if word in self._whole or not word.endswith("s") else _by_first_rule(word, _PLURALS)

    def _stem(self, word: str) -> str:
        return word if word in self._whole else _ENDING.sub("", _by_first_rule(word, _NOUNS))

    def terms_of(self, text: str) -> tuple[str, ...]:
        """The terms of one English word."""
        word = self._singular(text)
        if word not in self._known_terms:
            self._known_terms[word] = self._analysed(word)
        return self._known_terms[word]

    def _analysed(self, word: str) -> tuple[str, ...]:
        if (word,) in self._phrases:
            return self._phrases[word,]
        if word.startswith("non") and len(word) > 6:
            return tuple(NOT + term for term in self.terms_of(word[3:]))
        for ending, meaning in self._file["endings"].items():
            root = word.removesuffix(ending)
            if root != word and (site := self._roots.get(root) or self._roots.get(root.removesuffix("o"))):
                return (*site, self._stem(meaning))
        return (self._stem(word),)

    @property
    def fingerprint(self) -> str:
        """A hash of the words that decide a name's terms, and so the keys of the terminology's table."""
        return digest({key: words for key, words in self._file.items() if key not in ("contrasts", "shorthand")})

    def is_listed(self, text: str) -> bool:
        """Whether these files have an English word."""
        terms = set(self.terms_of(text))
        return (self._singular(text),) in self._phrases or any(terms <= each for each in self.classes.values())

    @cached_property
    def own_chinese(self) -> dict[str, str]:
        """The English of each Chinese word of `data/zh.toml`."""
        tables = tomllib.loads((DATA / "zh.toml").read_text("utf-8")).values()
        return {word: english for table in tables for english, words in table.items() for word in words.split()}

    @cached_property
    def _chinese(self) -> dict[str, str]:
        with gzip.open(DATA / "cc-cedict.tsv.gz", "rt", encoding="utf-8") as file:
            rows = (line.rstrip("\n").split("\t") for line in file if not line.startswith("#"))
            return {row[0]: row[1] for row in rows} | self.own_chinese

    def words(self, text: str) -> list[Word]:
        """The words of a plain text that holds one name."""
        return self._with_scopes(self.single_words(text))

    def single_words(self, text: str) -> list[Word]:
        """The words of a plain text, each with the terms that it has on its own."""
        words: list[Word] = []
        latin: list[Word] = []
        for found in _WORD.finditer(text):
            if is_chinese(found[0]):
                words += [*self._english(text, latin), *self._translated(found[0], found.start())]
                latin = []
            else:
                latin += _parts(found[0], found.start())
        return [*words, *self._english(text, latin)]

    def _translated(self, run: str, offset: int) -> Iterator[Word]:
        """A character that is in no known word is a term of its own."""
        for start, end in segments(run, self._chinese, self.own_chinese):
            piece = run[start:end]
            terms: tuple[str, ...] = (piece,)
            if (english := self._chinese.get(piece)) is not None:
                parts = [Word(found[0], *found.span()) for found in _WORD.finditer(english)]
                terms = tuple(term for word in self._english(english, parts) for term in word.terms)
            yield Word(piece, offset + start, offset + end, terms)

    def _english(self, text: str, parts: Sequence[Word]) -> Iterator[Word]:
        place = 0
        while place < len(parts):
            length, terms = self._phrase_at(text, parts, place)
            start, end = parts[place].start, parts[place + length - 1].end
            yield Word(text[start:end], start, end, terms)
            place += length

    def _phrase_at(self, text: str, parts: Sequence[Word], place: int) -> tuple[int, tuple[str, ...]]:
        """How many parts the word at this place has, and its terms."""
        word, following = parts[place].text, parts[place + 1 : place + _LONGEST_PHRASE]
        lower = base_form(word)
        if lower in self._prefixes and following and following[0].text.isalpha():
            return 2, self.terms_of(lower + following[0].text)
        if self._singular(word) in self._openings:
            for length in range(len(following) + 1, 1, -1):
                phrase = parts[place : place + length]
                key = tuple(self._singular(each.text) for each in phrase)
                if key in self._phrases and "," not in text[phrase[0].start : phrase[-1].end]:
                    return length, self._phrases[key]
        before = base_form(parts[place - 1].text) if place else ""
        is_last = not following or bool(text[parts[place].end : following[0].start].strip())
        if lower == "a":
            is_letter = (
                before == "type" or before.isdigit() or (bool(before) and word == "A" and bool(self.terms_of(before)))
            )
            return 1, ("a",) if is_letter or (is_last and not (before and following)) else ()
        if lower in _ROMAN and (len(lower) > 1 or is_last or bool(before and word.isupper()) or before == "type"):
            return 1, (str(_ROMAN[lower]),)
        if is_abbreviation(word):
            return 1, (word.removesuffix("s").rstrip("'’").upper(),)
        return 1, self.terms_of(word)

    def _with_scopes(self, words: list[Word]) -> list[Word]:
        """The words, with "non" joined to what it denies, a stage to its number, and a number to its unit."""
        joined: list[Word] = []
        for word in words:
            last = joined[-1] if joined else Word("", 0, 0)
            pair = (*last.terms, *word.terms)
            if last.terms in (("non",), ("without",)) and word.terms:
                terms = (NOT + word.terms[0], *word.terms[1:])
            elif len(pair) == 2 and last.terms and pair[0].startswith(STAGE) and len(pair[1]) == 1:
                terms = last.terms
            elif len(pair) == 2 and last.terms and pair[0] in self._stages and (pair[1].isdigit() or len(pair[1]) == 1):
                terms = (STAGE + pair[1],)
            elif len(pair) == 2 and pair[0].isdigit() and word.text in ("期", "级"):
                terms = (STAGE + pair[0],)
            elif len(pair) == 2 and pair[0].isdigit() and pair[1] in self._units:
                terms = ()
            elif word.terms == ("old",) and last.text[:1].isdigit() and not last.terms:
                terms = ()  # An age, as in "a 70-year-old".
            else:
                joined.append(word)
                continue
            joined[-1] = Word(f"{last.text} {word.text}", last.start, word.end, terms)
        return joined


def _parts(text: str, start: int) -> list[Word]:
    if numbered := _NUMBERED.fullmatch(text):
        groups = (group for group in range(1, 7) if numbered[group])
        return [Word(numbered[group], start + numbered.start(group), start + numbered.end(group)) for group in groups]
    return [Word(text, start, start + len(text))]


def segments(run: str, dictionary: Container[str], preferred: Container[str]) -> list[tuple[int, int]]:
    """Where the words of a run of Chinese lie, in the division that has the fewest and the best known."""

    def cost(word: str) -> float:
        if word in dictionary:
            return 1 if word in preferred else 1.5
        return _COST_OF_UNKNOWN if len(word) == 1 else math.inf

    # For each place, the cost of the best division up to there, and where its last word starts.
    best = [(0.0, 0)]
    for end in range(1, len(run) + 1):
        starts = range(max(end - _LONGEST_CHINESE_WORD, 0), end)
        best.append(min((best[start][0] + cost(run[start:end]), start) for start in starts))
    spans, end = [], len(run)
    while end:
        spans.append((best[end][1], end))
        end = best[end][1]
    return spans[::-1]


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()
