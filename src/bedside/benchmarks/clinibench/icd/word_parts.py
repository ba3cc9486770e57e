"""What a word says of subjects and processes, as a whole or by its Greek and Latin parts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd.subjects import SITES, Concept, processes, subjects
from bedside.benchmarks.clinibench.icd.vocabulary import Stems, stem, vocabulary

# They say where or how much, and leave the category as it is.
_PREFIX = re.compile(
    r"peri|para|intra|inter|extra|endo|epi|retro|supra|infra|sub|juxta|trans|hemi|mono|pan|poly|multi|micro|macro|pre|bi"
)
# What the stemmer leaves of the endings of adjectives. A "vesicocutaneous" fistula is filed under the bladder.
_ADJECTIVE = ("e", "al", "eal", "ar", "ular", "at", "in", "ian", "ogen", "ocutane")
_LEVEL = re.compile(r"(hyper|hypo)(.+?)(?:em)?")
_SHORTEST_ROOT_ALONE = 5
_SHORTEST_WORD_IN_COMPOUND = 4
_LONGEST_WORD = 40

Meaning = tuple[Concept, ...]


def _stem_of_ending(ending: str) -> str:
    """What the stemmer leaves of an ending, after a root."""
    return stem(f"root{ending}").removeprefix("root")


class Mention(NamedTuple):
    """A word, or a name of several, with what it says."""

    stems: Stems
    meaning: Meaning
    # Whether the data files have it whole. If not, it was taken apart, and may well be the name of a disease.
    is_listed: bool


class Glossary:
    """The words, roots and endings of all subjects and processes."""

    def __init__(self) -> None:
        self._words = vocabulary()
        names: dict[Stems, dict[str, Concept]] = defaultdict(dict)
        self._roots: dict[str, Concept] = {}
        self._endings: dict[str, Meaning] = {}
        for concept in (*subjects().values(), *processes().values()):
            for word in concept.words:
                names[self._words.sequence(word)].setdefault(concept.kind, concept)
            self._roots.update(dict.fromkeys(concept.roots, concept))
            for ending in concept.endings:
                self._endings[ending] = (*self._endings.get(ending, ()), concept)
        self._names = {name: tuple(by_kind.values()) for name, by_kind in names.items()}
        self._in_names = {word for name in names for word in name}
        self._longest = max(map(len, self._names))
        self._by_parts = lru_cache(maxsize=50_000)(self._taken_apart)

    def knows(self, word: str) -> bool:
        """Whether a stem is in some name, or is made of known parts."""
        if word in self._in_names or len(word) > _LONGEST_WORD:
            return word in self._in_names
        endings = (ending for ending in self._endings if word.endswith(_stem_of_ending(ending)))
        return any(self._compound(word, ending, is_whole=True) for ending in ("", *endings))

    def mentions(self, stems: Sequence[str], written: Mapping[str, str]) -> Iterator[Mention]:
        """The stems, in order, joined into the longest names that they make. `written` has each one's whole word."""
        start = 0
        while start < len(stems):
            runs = (tuple(stems[start : start + length]) for length in range(self._longest, 0, -1))
            if name := next((run for run in runs if run in self._names), None):
                yield Mention(name, self._names[name], is_listed=True)
                start += len(name)
            else:
                yield self._of_one_word(stems[start], written)
                start += 1

    def _of_one_word(self, word: str, written: Mapping[str, str]) -> Mention:
        if word.startswith(("micro", "macro")) and (meaning := self._names.get((word[5:],))):
            return Mention((word,), meaning, is_listed=meaning[0].kind == "process")
        return Mention((word,), self._by_parts(word, written.get(word, word)), is_listed=False)

    def _taken_apart(self, word: str, written: str) -> Meaning:
        if len(word) > _LONGEST_WORD or word in self._words.slight:
            return ()
        level = _LEVEL.fullmatch(word)
        if level and (measured := self._root(level[2])) and measured.kind == "analytes":
            return (self._roots[level[1]], measured)
        # An ending is told from the whole word, since the stem of "nephrotic" is that of "nephrosis".
        spellings = (written, written.removesuffix("s"))
        endings = (each[cut:] for cut in range(2, len(written)) for each in spellings if each[cut:] in self._endings)
        ending = next(endings, "")
        if meaning := self._compound(word, ending, is_whole=True):
            return meaning
        # The root is unknown, but the ending still says something, as in "xanthoastrocytoma" and "rituximab".
        return self._endings.get(ending, ())

    def _root(self, text: str) -> Concept | None:
        whole = self._names.get((text,), ()) if len(text) >= _SHORTEST_WORD_IN_COMPOUND else ()
        concepts = (self._roots.get(text), *whole)
        return next((concept for concept in concepts if concept and concept.name in subjects()), None)

    def _last_part(self, text: str, ending: str) -> Meaning:
        if ending and text == _stem_of_ending(ending):
            return self._endings[ending]
        # A short word keeps the ending that a longer one loses: "oral", but "intraor".
        for word in (text, f"{text}al"):
            if len(word) >= _SHORTEST_WORD_IN_COMPOUND and (meaning := self._names.get(self._words.unified((word,)))):
                return meaning
        root = self._roots.get(f"{text}ic")  # "Intravesical" has lost its "ical".
        return (root,) if root else ()

    def _compound(self, text: str, ending: str, *, is_whole: bool = False) -> Meaning:
        """The meaning of a word, or of its last parts, if every letter of it belongs to a known part."""
        if not is_whole and (meaning := self._last_part(text, ending)):
            return meaning
        for cut in range(len(text), 1, -1):
            if not (root := self._root(text[:cut])):
                continue
            rest = text[cut:]
            is_word = rest in _ADJECTIVE or (not rest and (cut >= _SHORTEST_ROOT_ALONE or not is_whole))
            if is_word and root.kind in SITES:
                return (root,)
            for tail in dict.fromkeys((rest, rest.removeprefix("o"), rest.removeprefix("i"), rest.removeprefix("ico"))):
                meaning = self._compound(tail, ending) if tail else ()
                # Only a site compounds with a site, so "calcineurin" is not calcium and a nerve.
                if meaning and (root.kind in SITES or meaning[0].kind not in SITES):
                    return (root, *meaning)
        prefix = _PREFIX.match(text)
        return self._compound(text[prefix.end() :], ending) if prefix else ()


glossary = cache(Glossary)
