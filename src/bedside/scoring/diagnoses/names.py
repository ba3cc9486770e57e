"""The name of one disease: its words, its terms, and the diseases that the terminology knows among them."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel

from bedside.scoring.diagnoses.terminology import SYMPTOM, Diseases, terminology
from bedside.scoring.diagnoses.words import NOT, STAGE, Word, base_form, terms_in, vocabulary

Terms = frozenset[str]

# Every subset of a name's words is looked up, so only so many take part.
_MOST_WORDS = 9
_SHORTEST_MISSPELT = 6
_LONG_WORD = 10
_ADJECTIVE_ENDINGS = ("ous", "ed", "ic", "al", "ary", "ing", "ive", "ar", "ly", "性", "型")
_NOUNS_IN_LY = ("megaly", "cephaly", "dactyly", "anomaly")


def is_detail(term: str) -> bool:
    """Whether a term can only describe a disease, as a qualifier, a stage, a number or a letter does."""
    classes = vocabulary().classes
    bare = term.removeprefix(NOT)
    is_code = bare.startswith(STAGE) or (bare.isascii() and len(bare) == 1) or bare[0].isdigit()
    return is_code or any(bare in classes[name] for name in ("minor", "ages", "qualifiers"))


class Known(NamedTuple):
    """Terms that the terminology has as a name, and the diseases that they can mean."""

    terms: Terms
    diseases: Diseases


@dataclass(frozen=True)
class Name:
    """The words of a name, in order."""

    words: tuple[Word, ...]

    @classmethod
    def of(cls, text: str) -> "Name":
        return cls(tuple(vocabulary().words(text)))

    def __add__(self, other: "Name") -> "Name":
        return Name(self.words + other.words)

    @cached_property
    def terms(self) -> Terms:
        return terms_in(self.words)

    @cached_property
    def noun_groups(self) -> list[list[Word]]:
        """Its words that have terms, divided at "of", "in" and the like. The last word of a group is its noun."""
        groups: list[list[Word]] = [[]]
        for word in self.words:
            if word.terms:
                groups[-1].append(word)
            elif word.text.casefold() in vocabulary().prepositions:
                groups.append([])
        return [group for group in groups if group]

    @cached_property
    def head(self) -> Terms:
        """The terms of the noun that says what is wrong: "torsion" in "acute torsion of the left testis"."""
        words = vocabulary()
        beside = words.generic | words.classes["trailing"] | words.sites
        for group in self.noun_groups:
            for word in reversed(group):
                if not all(is_detail(term) or term in beside for term in word.terms):
                    return frozenset(word.terms)
        return frozenset(self.noun_groups[0][-1].terms) if self.noun_groups else frozenset()

    @cached_property
    def known(self) -> dict[Terms, Diseases]:
        """The terms of each subset of its words that is the name of a disease."""
        minor = vocabulary().classes["minor"]
        in_order = dict.fromkeys(frozenset(word.terms) for word in self.words if word.terms)
        return _known_among(frozenset(sorted(in_order, key=lambda terms: terms <= minor)[:_MOST_WORDS]))

    @cached_property
    def fullest(self) -> dict[Terms, Diseases]:
        """Those of the `known` names to which no other adds more than details."""
        return {
            terms: diseases
            for terms, diseases in self.known.items()
            if all(all(map(is_detail, other - terms)) for other in self.known if other > terms)
        }

    @cached_property
    def core(self) -> Known:
        """The longest known name that has its head, with its diseases. Both are empty if it has none."""
        with_head = [terms for terms in self.known if terms & self.head]
        terms = max(with_head, key=lambda each: (len(each), sorted(each)), default=frozenset[str]())
        return Known(terms, self.known.get(terms, frozenset()))

    @property
    def is_known(self) -> bool:
        """Whether the terminology has all of it, but for details."""
        terms, diseases = self.core
        harmless = vocabulary().classes["trailing"] | vocabulary().generic
        return bool(diseases) and all(is_detail(term) or term in harmless for term in self.terms - terms)

    @property
    def is_disease(self) -> bool:
        """Whether it is known to be a disease, and not only a symptom."""
        return not self.is_modifier and any(not terminology().has_flag(each, SYMPTOM) for each in self.core.diseases)

    @property
    def is_general(self) -> bool:
        """Whether it is a state that goes with many diseases, such as dehydration or sepsis."""
        return bool(self.head & vocabulary().classes["complications"]) or any(
            term.startswith(("hyper", "hypo")) for term in self.head
        )

    @cached_property
    def is_modifier(self) -> bool:
        """Whether it only describes, as "acute", "type 2" and "poorly controlled" do."""
        words = vocabulary()
        nouns = words.sites | words.classes["trailing"] | words.classes["causes"]

        def describes(word: Word) -> bool:
            if all(is_detail(term) or term in nouns for term in word.terms):
                return True
            spelt = word.text.casefold()
            is_adjective = spelt.endswith(_ADJECTIVE_ENDINGS) and not spelt.endswith(_NOUNS_IN_LY)
            return is_adjective and not (len(self.words) > 1 and self.is_known)

        return all(map(describes, self.words)) and not (
            len(self.words) > 1 and self.core.diseases and not all(map(is_detail, self.terms))
        )


@lru_cache(maxsize=4096)
def _known_among(words: frozenset[Terms]) -> dict[Terms, Diseases]:
    table, generic, known = terminology(), vocabulary().generic, {}
    for size in range(1, len(words) + 1):
        for subset in (frozenset[str]().union(*some) for some in combinations(words, size)):
            if (diseases := table.named(subset)) and not all(is_detail(term) or term in generic for term in subset):
                known[subset] = diseases
    return known


@cache
def _all_words() -> list[str]:
    return sorted(terminology().words)


def _is_slip(word: str, meant: str) -> bool:
    """One wrong letter, or in a long word two that are missing or spare. A first letter can negate, so it must stay."""
    if word[0] != meant[0]:
        return False
    is_long = min(len(word), len(meant)) >= _LONG_WORD
    return OSA.distance(word, meant) <= 1 or (
        is_long and Indel.distance(word, meant) == abs(len(word) - len(meant)) == 2
    )


@lru_cache(maxsize=4096)
def _nearest_words(word: str) -> list[str]:
    found = process.extract(word, _all_words(), scorer=OSA.distance, score_cutoff=1, limit=None)
    return [meant for meant, _, _ in found if meant[0] == word[0]]


def _readings(word: Word, expected: Set[str]) -> Iterator[tuple[str, ...]]:
    """The terms that a word may have been meant to have, the likeliest first."""
    table, words, base = terminology(), vocabulary(), base_form(word.text)
    if word.terms[0].isupper():
        # Capitals for emphasis, as in "GOUT".
        if base in table.words and not table.by_key(word.terms[0]) and word.terms[0] not in words.shorthand:
            yield words.terms_of(base)
        return
    if not table.words.isdisjoint((base, base.removesuffix("s"), word.terms[0])) or words.is_listed(base):
        return
    if table.by_key(base.upper()) or (base.upper() in words.shorthand and len(base) > 1):
        yield (base.upper(),)
    if len(base) >= _SHORTEST_MISSPELT:
        yield from (words.terms_of(meant) for meant in sorted(expected) if _is_slip(base, meant))
        # A plain word such as "recent" can be one letter from the name of a disease, which is seldom so short.
        if len(base) >= _LONG_WORD - 1 and len(meanings := {*map(words.terms_of, _nearest_words(base))}) == 1:
            yield meanings.pop()


def respelt(name: Name, beside: Sequence[Word] = ()) -> Name:
    """The name with its slips of spelling and of letter case put right, if possible by the words `beside` it.

    A word that the terminology has is never taken for a slip, so "diverticulosis" stays what it is.
    """
    expected = {base_form(part) for word in beside for part in word.text.split() if part.isalpha()}

    in_capitals = {term for term in terms_in(beside) if term.isupper()}

    def corrected(word: Word) -> Word:
        if word.text.upper() in in_capitals and word.terms:
            return word._replace(terms=(word.text.upper(),))
        is_in_a_name = any(terms.issuperset(word.terms) for terms in name.known)
        if is_in_a_name or not (word.terms and word.text.isascii() and word.text.isalnum()):
            return word
        return word._replace(terms=next(_readings(word, expected), word.terms))

    return Name(tuple(map(corrected, name.words)))
