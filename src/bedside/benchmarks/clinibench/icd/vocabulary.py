"""Reducing text to stems, so that two ways to write a diagnosis come out the same."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from bedside.benchmarks.clinibench.icd.subjects import SITES, Concept, processes, subjects
from bedside.benchmarks.clinibench.icd.tables import own_rows
from bedside.scoring.spelling import normalised

Stems = tuple[str, ...]

_WORD = re.compile(r"[^\W_]+")
_POSSESSIVE = re.compile(r"'s\b", re.I)
_ARTICLE = re.compile(
    r"^[Aa] (?![Ff](?:ib|lutter))|(?<= )a (?=[a-z])(?<!tis a )(?<!nza a )(?<!min a )(?<!oup a )(?!f[il])"
)
_LOOSE_PREFIX = re.compile(
    r"\b(non(?=[- ])|(?:pre|intra|peri|sub|hyper|hypo|anti|extra|multi|poly|para|supra|micro|neuro)(?=-)|pre(?= [de])"
    r"|post(?=.(?:op|surg|proced|traum|part|nat|menop|herp|concus|ict|infec|obstr|"
    r"ha?emorr|thromb|lamin|abla)))[- ]",
    re.I,
)
_COMBINING_FORM = re.compile(r"\b([a-z]{3,}o)-(?=[a-z]{4})", re.I)
_BRITISH = {
    "ae": "e",
    "oe": "e",
    "ooe": "e",
    "our": "or",
    "isation": "ization",
    "ised": "ized",
    "leuc": "leuk",
    "tre": "ter",
}
_BRITISH_SPELLING = re.compile(r"ae(?!$)|oo?e(?!s?$)|(?<=...)our(?=s?$|al$)|isation|ised$|leuc|tre$")
_PLURAL = re.compile(r"(?<=..[^sui])s$|(?<=ss|sh|ch)es$")
_ENDING = re.compile(r"(?<=....)(?:ical|ion|ive|ous|ial|ia|ic|al|ed|ing|ae|ie|um|us|[aeiy])$")
_NOUN_OF_ADJECTIVE = re.compile(r"(?<=...)(?:osis|otic|ose)$")
_WHOLE = frozenset(next(words for name, words in own_rows("word_classes.txt") if name == "whole"))


def americanized(word: str) -> str:
    return _BRITISH_SPELLING.sub(lambda match: _BRITISH[match[0]], word.lower())


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    word = americanized(word)
    if whole := _WHOLE.intersection((word, word.removesuffix("s"))):
        return min(whole)
    return _ENDING.sub("", _NOUN_OF_ADJECTIVE.sub("os", _PLURAL.sub("", word)))


def words_in(text: str) -> list[str]:
    if not text.isascii():
        text = normalised(text.replace("’", "'"), "NFKD")
        text = "".join(character for character in text if not unicodedata.combining(character))
    text = _ARTICLE.sub("", _POSSESSIVE.sub("", text))
    return _WORD.findall(_COMBINING_FORM.sub(r"\1", _LOOSE_PREFIX.sub(r"\1", text)))


def _plain_stems(text: str) -> Stems:
    return tuple(map(stem, words_in(text)))


class Vocabulary:
    """Reduces a text to stems."""

    def __init__(self) -> None:
        self._as_written: dict[str, str] = {}
        self._in_any_case: dict[str, str] = {}
        for meaning, forms in own_rows("abbreviations.txt"):
            for form in forms:
                table = self._as_written if len(form) <= 2 or form.endswith("!") else self._in_any_case
                table[form.removesuffix("!")] = meaning
        self._stems_of_word = lru_cache(maxsize=100_000)(self._expanded)

        pairs = [(_plain_stems(form), _plain_stems(kept)) for kept, forms in own_rows("words.txt") for form in forms]
        self._variants = defaultdict(list)
        for variant, kept in sorted(pairs, key=lambda pair: -len(pair[0])):
            self._variants[variant[0]].append((variant, kept))

        classes = {name: frozenset(map(stem, words)) for name, words in own_rows("word_classes.txt")}
        self.fillers, self.vague = classes["filler"], classes["vague"]
        self.qualifiers, self.kinds = classes["qualifier"], classes["kind"]
        self.germs, self.organisms = classes["germ"], classes["organism"]
        self.prepositions = classes["preposition"]
        self.causes = self.organisms | classes["cause"]
        sites = self._single_stems(each for each in subjects().values() if each.kind in SITES)
        self.sites = classes["part"] | sites - self._single_stems(processes().values()) - self.qualifiers
        self.slight = self.qualifiers | self.vague
        self.no_diagnosis = self.slight | self.sites | classes["thing"]

    def _single_stems(self, concepts: Iterable[Concept]) -> frozenset[str]:
        names = (self.sequence(word) for concept in concepts for word in concept.words)
        return frozenset(name[0] for name in names if len(name) == 1)

    def _expanded(self, word: str) -> Stems:
        return _plain_stems(meaning) if (meaning := self._meaning(word)) else (stem(word),)

    def _meaning(self, word: str) -> str | None:
        return self._as_written.get(word) or self._in_any_case.get(word.lower())

    def spelled_out(self, text: str) -> str:
        return _WORD.sub(lambda word: self._meaning(word[0]) or word[0], text)

    def stems(self, text: str) -> frozenset[str]:
        """The words that count."""
        return frozenset(self.sequence(text)) - self.fillers

    def sequence(self, text: str) -> Stems:
        """The stems in their order, with abbreviations spelled out and variants made one."""
        return self.unified(tuple(part for word in words_in(text) for part in self._stems_of_word(word)))

    def unified(self, stems: Stems) -> Stems:
        """The stems, with each variant replaced by the form that is kept."""
        kept: list[str] = []
        skip_to = 0
        for place, word in enumerate(stems):
            if place < skip_to:
                continue
            for variant, replacement in self._variants.get(word, ()):
                if stems[place : place + len(variant)] == variant:
                    kept += replacement
                    skip_to = place + len(variant)
                    break
            else:
                kept.append(word)
        return tuple(kept)

    def names_something(self, stems: Iterable[str]) -> bool:
        """Whether stems name a condition, as "knee pain" does, and "left knee" or "aspirin 81 mg" does not."""
        words = {word for word in stems if not word[0].isdigit()}
        return bool(words - self.no_diagnosis) or bool(words & self.sites and words & self.vague)


vocabulary = cache(Vocabulary)
