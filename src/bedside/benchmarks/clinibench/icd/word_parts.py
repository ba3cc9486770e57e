"""What a word says of subjects and processes, as a whole or by its Greek and Latin parts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd.subjects import SITES, Concept, processes, subjects
from bedside.benchmarks.clinibench.icd.vocabulary import Stems, stem, vocabulary

# They say where or how much, and leave the category as it is.
_PREFIX = re.compile(r"peri|para|intra|inter|extra|endo|epi|retro|supra|infra|sub|juxta|trans|hemi|pan|poly|multi|micro|macro|pre|bi")
# What the stemmer leaves of the endings of adjectives.
_ADJECTIVE = ("e", "al", "eal", "ar", "ular", "at", "in", "ian")
_IN_THE_BLOOD = re.compile(r"(hyper|hypo)(.+?)(?:a?em)?")
_SHORTEST_ALONE = 5
_LONGEST_WORD = 40

Meaning = tuple[Concept, ...]


class Mention(NamedTuple):
    """A word, or a name of several, with what it says."""

    stems: Stems
    meaning: Meaning
    # Whether the data files have it whole. If not, it was taken apart, and may well be the name of a disease.
    is_listed: bool


class Glossary:
    """The words, roots and endings of all subjects and processes."""

    def __init__(self) -> None:
        words = vocabulary()
        names: dict[Stems, dict[str, Concept]] = defaultdict(dict)
        self._roots: dict[str, Concept] = {}
        self._endings: dict[str, Concept] = {}
        for concept in (*subjects().values(), *processes().values()):
            for word in concept.words:
                names[words.sequence(word)].setdefault(concept.kind, concept)
            self._roots.update(dict.fromkeys(concept.roots, concept))
            # An ending is stemmed as part of a word.
            self._endings.update({stem(f"xxxx{ending}")[4:]: concept for ending in concept.endings})
        self._names = {name: tuple(by_kind.values()) for name, by_kind in names.items()}
        self._in_names = {word for name in names for word in name}
        self._longest = max(map(len, self._names))
        self._by_parts = lru_cache(maxsize=50_000)(self._taken_apart)

    def knows(self, word: str) -> bool:
        """Whether a stem is in some name, or is made of known parts."""
        return word in self._in_names or (len(word) <= _LONGEST_WORD and bool(self._compound(word, is_whole=True)))

    def mentions(self, stems: Sequence[str]) -> Iterator[Mention]:
        """The stems, in order, joined into the longest names that they make."""
        start = 0
        while start < len(stems):
            runs = (tuple(stems[start : start + length]) for length in range(self._longest, 0, -1))
            if name := next((run for run in runs if run in self._names), None):
                yield Mention(name, self._names[name], is_listed=True)
                start += len(name)
            else:
                yield Mention((stems[start],), self._by_parts(stems[start]), is_listed=False)
                start += 1

    def _taken_apart(self, word: str) -> Meaning:
        if len(word) > _LONGEST_WORD or word in vocabulary().slight:
            return ()
        if (level := _IN_THE_BLOOD.fullmatch(word)) and (measured := self._root(level[2])):
            if measured.kind == "analytes":
                return (self._roots[level[1]], measured)
        if meaning := self._compound(word, is_whole=True):
            return meaning
        # The root is unknown, but the ending still says something, as in "xanthoastrocytoma" and "rituximab".
        return next(((self._endings[word[cut:]],) for cut in range(3, len(word)) if word[cut:] in self._endings), ())

    def _root(self, text: str) -> Concept | None:
        if root := self._roots.get(text):
            return root if root.kind != "process" else None
        whole = self._names.get((text,), ()) if len(text) > 3 else ()
        return next((concept for concept in whole if concept.name in subjects()), None)

    def _compound(self, text: str, *, is_whole: bool = False) -> Meaning:
        """The meaning of a word, or of its last parts, if every letter of it belongs to a known part."""
        if not is_whole:
            if text in self._endings:
                return (self._endings[text],)
            # A short word keeps the ending that a longer one loses: "oral", but "intraor".
            for word in (text, f"{text}al"):
                if len(word) > 3 and (word,) in self._names:
                    return self._names[word,]
        for cut in range(len(text), 1, -1):
            if not (root := self._root(text[:cut])):
                continue
            rest = text[cut:]
            is_word = rest in _ADJECTIVE or (not rest and (cut >= _SHORTEST_ALONE or not is_whole))
            if is_word and root.kind in SITES:
                return (root,)
            for tail in dict.fromkeys((rest, rest.removeprefix("o"), rest.removeprefix("i"))):
                if tail and (meaning := self._compound(tail)):
                    return (root, *meaning)
        prefix = _PREFIX.match(text)
        return self._compound(text[prefix.end() :]) if prefix else ()


glossary = cache(Glossary)
