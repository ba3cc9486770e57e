"""Which field a key of a reply means, however it is spelt."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from bedside.scoring.answers.kind import FieldSpec
from bedside.scoring.answers.quantities import unit_in_title
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.answers.units import Unit
from bedside.scoring.patterns import deferred
from bedside.scoring.spelling import normalised

_WORD = deferred(r"\p{Lu}?\p{Ll}++|\p{Lu}+(?=\p{Lu}\p{Ll}{2})|\p{L}++|\d++")
_ACCENTS = deferred(r"(?<=\p{Latin})\p{M}++")
_BRITISH = deferred(r"(?<=\w{3}o)u(?=r)|[ao](?=e\w{3})")
# So that "histologic", "histological" and "histology" are one word.
_ENDING = deferred(r"(?<=\w{3})s$|(?<=\w{3}log)(?:y|ic|ical)$")
_ICD_VERSION = deferred(r"(?i)(?<=(?<![a-z])icd)[ _-]?\d\d?(?:-cm\b)?")
_ASIDE = deferred(r"[(\[]([^()\[\]]*+)[)\]]")
_LONGEST_KEY = 80
_MOST_FURTHER_WORDS = 2
_REMEMBERED = 4096


class Closeness(IntEnum):
    LOOSE = 1
    """One has all the words of the other, as "Tumour size" and `size_mm` do."""
    SAME_WORDS = 2
    """They differ only in a unit, in small words or in the order of their words."""
    SAME = 3


class KeyMatch(NamedTuple):
    field: str
    closeness: Closeness
    unit: Unit | None = None
    """The unit that the key names."""


def key_words(key: str) -> list[str]:
    words = _WORD.findall(_ACCENTS.sub("", _ICD_VERSION.sub("", normalised(key, "NFKD"))))
    return [_ENDING.sub("", _BRITISH.sub("", word.casefold())) for word in words]


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, normalised(key).casefold()))


def _telling_words(key: str) -> frozenset[str]:
    words = key_words(key)
    # A closing letter is a name, as in "hepatitis A" or "stage N".
    kept = [word for word in words[:-1] if not any_of("filler").fullmatch(word)]
    kept += [word for word in words[-1:] if len(word) == 1 or not any_of("filler").fullmatch(word)]
    return frozenset(kept or words)


def _initials(key: str) -> str:
    """As "er" for "Estrogen receptor status". A single word has none."""
    telling = _telling_words(key)
    return "".join(word[0] for word in key_words(key) if word in telling) if len(telling) > 1 else ""


def is_about_value(key: str) -> bool:
    """Whether a key such as "size_evidence" holds something other than a field's value."""
    return any(any_of("other").fullmatch(word) for word in key_words(key[:_LONGEST_KEY]))


class FieldKeys:
    """Finds the field that a key means. A key that could mean two fields means neither."""

    def __init__(self, fields: Mapping[str, FieldSpec]) -> None:
        self._numbers = {name for name, spec in fields.items() if spec.answer == "number"}
        self._by_letters = defaultdict[str, set[str]](set)
        self._by_words = defaultdict[frozenset[str], set[str]](set)
        self._by_initials = defaultdict[str, set[str]](set)
        self._having = defaultdict[str, list[frozenset[str]]](list)
        for name, spec in fields.items():
            for title in (name, *spec.aliases):
                self._by_letters[_letters(title)].add(name)
                without_unit = unit_in_title(title)[1] if name in self._numbers else title
                self._by_words[_telling_words(without_unit)].add(name)
                self._by_initials[_initials(without_unit)].add(name)
        for words in self._by_words:
            for word in words:
                self._having[word].append(words)
        self._names = set(fields)
        self._remembered = lru_cache(_REMEMBERED)(self._find)

    def find(self, key: str) -> KeyMatch | None:
        return self._remembered(key) if len(key) <= _LONGEST_KEY else None

    def _loosely(self, title: str) -> Iterator[str]:
        given = _telling_words(title)
        for words in {each for word in given for each in self._having.get(word, ())}:
            further = words ^ given
            is_nested = (words < given or given < words) and len(further) <= _MOST_FURTHER_WORDS
            # "Lesion 2 size" is not the size.
            if is_nested and not any(word.isdigit() or any_of("other").fullmatch(word) for word in given - words):
                yield from self._by_words[words]
        if initials := _initials(title):
            yield from self._by_words.get(frozenset([initials]), ())
        elif len(given) == 1:
            yield from self._by_initials.get(min(given), ())

    def _find(self, key: str) -> KeyMatch | None:
        unit, without_unit = unit_in_title(key)
        # In "Estrogen receptor (ER)", either part may be the name.
        titles = [_ASIDE.sub(" ", without_unit), *(each for each in _ASIDE.findall(without_unit) if each.isupper())]
        ways: tuple[tuple[Closeness, Callable[[], set[str]]], ...] = (
            (Closeness.SAME, lambda: {key} & self._names or self._by_letters.get(_letters(key), set())),
            (Closeness.SAME_WORDS, lambda: self._by_words.get(_telling_words(key), set())),
            (Closeness.SAME_WORDS, lambda: self._by_words.get(_telling_words(without_unit), set())),
            (Closeness.LOOSE, lambda: {f for each in titles for f in self._by_words.get(_telling_words(each), ())}),
            (Closeness.LOOSE, lambda: set(self._loosely(titles[0]))),
        )
        for closeness, fields in ways:
            if closeness is Closeness.LOOSE and any(map(is_about_value, _ASIDE.findall(without_unit))):
                return None
            if found := fields():
                (field, *others) = found
                # The field's own name stands for the field's own unit, whatever it seems to end in.
                has_unit = field in self._numbers and _letters(key) != _letters(field)
                return None if others else KeyMatch(field, closeness, unit if has_unit else None)
        return None
