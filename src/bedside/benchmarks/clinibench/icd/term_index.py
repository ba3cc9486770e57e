"""Every name of every category, to be looked up by its stems, exactly or nearly."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from bedside.benchmarks.clinibench.icd.codes import IcdVersion, short_code, undotted
from bedside.benchmarks.clinibench.icd.match import LabelSpace
from bedside.benchmarks.clinibench.icd.tables import icd9_category, icd9_equivalents, own_rows, table_of
from bedside.benchmarks.clinibench.icd.vocabulary import vocabulary
from bedside.benchmarks.clinibench.icd.word_parts import glossary

_CHOICES = re.compile(r"\{([^{}]*)\}")
# By ICD's conventions, a term holds with or without what stands in brackets.
_OPTIONAL = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_ABSENT = re.compile(
    r"\b(?:without|w/o|(?<!do[ -])not(?! (?:carried out|performed))|except|other than|with no)\b"
    r"(?:(?! with | but )[^,;])*|\bNEC\b",
    re.I,
)
_SIDE = re.compile(r"\b(?:left|right|bilateral)\b")
# Categories of pregnancy, the newborn, malformations and external causes repeat the words of all the others.
_SPECIAL = {9: re.compile(r"6[3-7]|7[4-7]|E"), 10: re.compile(r"[OPQV-Y]")}

# Their terms are everyday words, such as "walking" and "school", and no diagnoses.
_ACTIVITIES_AND_PLACES = re.compile(r"Y9[23]|E0[0-3]\d|E849")

_SLIGHT_WEIGHT = 0.8
_GERM_WEIGHT = 1.2
_SITE_WEIGHT = 3.0
_KIND_WEIGHT = 4.0
_UNKNOWN_WEIGHT = 4.0
_HIGHEST_WEIGHT = 6.0
_OPTIONAL_SHARE = 0.95
_SHORTEST_EPONYM = 7
_KIND_MISSING = 0.6
_SPECIAL_PRIOR = 0.85
_OUTSIDE_PRIOR = 0.95
_PRIOR_PER_RANK = 0.01


class Within(NamedTuple):
    """A term whose words are all in a phrase, and the phrase's stems that it accounts for."""

    category: str
    stems: frozenset[str]


class Near(NamedTuple):
    category: str
    score: float
    stems: frozenset[str]
    # Whether the phrase says all that the term does, and adds qualifiers alone.
    close: bool


def without_absent(text: str) -> str:
    """The text, less what it says is not there."""
    return _ABSENT.sub("", text)


def _each_choice(pattern: str) -> list[str]:
    if not (match := _CHOICES.search(pattern)):
        return [" ".join(pattern.split())]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return list(dict.fromkeys(term for choice in match[1].split(",") for term in _each_choice(before + choice + after)))


def synonyms(version: IcdVersion) -> Iterator[tuple[str, str]]:
    """(category, term) for each of our own terms."""
    for categories, patterns in own_rows("synonyms.txt"):
        if (category := categories.split()[version == 9]) != "-":
            yield from ((category, term) for pattern in patterns for term in _each_choice(pattern))


def named_conditions() -> Iterator[tuple[str, str]]:
    """(ICD-10-CM code, term) for the names that the tabular list leaves to the alphabetic index."""
    for code, patterns in own_rows("named_conditions.txt"):
        yield from ((undotted(code), term) for pattern in patterns for term in _each_choice(pattern))


def _ranked_terms(space: LabelSpace) -> list[list[tuple[str, str]]]:
    """The terms as lists of (code, term), the most trusted list first."""
    icd10 = table_of(10)

    def unsided(titles: Mapping[str, str]) -> list[tuple[str, str]]:
        return [(code, title) for code, title in titles.items() if len(code) < 5 or not _SIDE.search(title)]

    own, named = list(synonyms(space.version)), list(named_conditions())
    if space.version == 10:
        return [own, unsided(space.titles), list(icd10.inclusion_terms), named, list(icd10.references)]
    # Models speak ICD-10 whatever they are scored in, and ICD-9's own inclusion terms are not at hand.
    older = icd9_equivalents()
    newer = [*unsided(icd10.titles), *icd10.inclusion_terms]
    borrowed = [(older[code], term) for code, term in newer if code in older and code[0] not in "VWXY"]
    converted = [(category, term) for code, term in named if (category := icd9_category(code))]
    return [own, list(space.titles.items()), borrowed, converted]


def _is_slip(word: str, other: str, edits: int) -> bool:
    """Whether one stem is a typing error for the other, and not another word."""
    if edits > 1:  # Two edits turn hypo- into hyper-, and -otomy into -ectomy.
        return len(word) >= 10 and word[:7] == other[:7] and word[-4:] == other[-4:]
    if len(word) != len(other):
        return max(len(word), len(other)) >= 7
    differences = [letters for letters in zip(word, other, strict=True) if letters[0] != letters[1]]
    # One consonant turns phonophobia into photophobia, and nephroma into nephrosis.
    return len(differences) > 1 or set(differences[0]) <= set("aeiouy")


class _Term(NamedTuple):
    category: str
    rank: int
    required: frozenset[str]
    optional: frozenset[str]


@cache
def _stems_of(term: str) -> tuple[frozenset[str], frozenset[str]]:
    """A term's required and optional stems. They are kept, since every label space has much the same terms."""
    words = vocabulary()
    asides = _OPTIONAL.findall(term)
    if not asides:
        return words.stems(without_absent(term)), frozenset()
    required = words.stems(without_absent(_OPTIONAL.sub(" ", term)))
    return required, words.stems(without_absent(" ".join(asides))) - required


def _terms(space: LabelSpace) -> Iterator[_Term]:
    words, seen = vocabulary(), set()
    # An official term that is a site alone, such as "Ileum", leans on the title above it. Ours stand alone.
    ours = {term for _, term in (*synonyms(space.version), *named_conditions())}
    for rank, terms in enumerate(_ranked_terms(space)):
        for code, text in terms:
            required, optional = _stems_of(text)
            key = (short_code(code, space.version), required, optional)
            if _ACTIVITIES_AND_PLACES.fullmatch(key[0]):
                continue
            if key not in seen and key[0] in space.titles and (text in ours or words.names_something(required)):
                seen.add(key)
                yield _Term(key[0], rank, required, optional)


class TermIndex:
    """The names of all categories, by their stems.

    Holds the categories outside the label space too, so that their names are not forced on a neighbour.
    """

    def __init__(self, space: LabelSpace) -> None:
        self._words = vocabulary()
        self._terms = list(_terms(space))
        self._exact: dict[frozenset[str], str] = {}
        for term in sorted(self._terms, key=lambda term: (term.category not in space.labels, term.rank)):
            self._exact.setdefault(term.required, term.category)

        required, optional = defaultdict(list), defaultdict(list)
        for number, term in enumerate(self._terms):
            for word in term.required:
                required[word].append(number)
            for word in term.optional:
                optional[word].append(number)
        self._required = {word: np.array(numbers) for word, numbers in required.items()}
        self._optional = {word: np.array(numbers) for word, numbers in optional.items()}
        self._weights = {word: self._weight(word, numbers) for word, numbers in (optional | required).items()}
        self._totals, self._kinds = np.zeros(len(self._terms)), np.zeros(len(self._terms))
        self._sizes = np.array([len(term.required - self._words.vague) for term in self._terms])
        for word, numbers in self._required.items():
            self._totals[numbers] += self._weights[word]
            if word in self._words.kinds:
                self._kinds[numbers] += 1
        self._priors = self._priors_in(space)

        self._by_initial = defaultdict(list)
        for word in sorted(self._required, key=lambda word: (-len(self._required[word]), word)):
            self._by_initial[word[0]].append(word)
        self.corrected = lru_cache(maxsize=50_000)(self._corrected)

    def _weight(self, word: str, numbers: list[int]) -> float:
        if word in self._words.slight or word[0].isdigit():
            return _SLIGHT_WEIGHT
        if word in self._words.sites:
            return _SITE_WEIGHT
        if word in self._words.germs:
            return _GERM_WEIGHT
        rarity = math.log(1 + 2000 / len({self._terms[number].category for number in numbers}))
        return max(rarity, _KIND_WEIGHT) if word in self._words.kinds else min(rarity, _HIGHEST_WEIGHT)

    def _priors_in(self, space: LabelSpace) -> NDArray[np.float64]:
        by_category = {
            category: (_SPECIAL_PRIOR if _SPECIAL[space.version].match(category) else 1)
            * (1 if category in space.labels else _OUTSIDE_PRIOR)
            for category in {term.category for term in self._terms}
        }
        return np.array([by_category[term.category] * (1 - _PRIOR_PER_RANK * term.rank) for term in self._terms])

    def _corrected(self, word: str) -> str:
        """The known word that this one misspells, or else itself."""
        if word in self._weights or word in self._words.no_diagnosis or len(word) < 6 or glossary().knows(word):
            return word
        known = self._by_initial.get(word[0], [])
        for other, edits, _ in process.extract(word, known, scorer=OSA.distance, score_cutoff=2):
            if _is_slip(word, other, edits):
                return other
        return word

    def has_word(self, word: str) -> bool:
        return word in self._weights

    def exact(self, stems: frozenset[str]) -> str | None:
        return self._exact.get(stems)

    def within(self, stems: frozenset[str], head: str, site: frozenset[str] = frozenset()) -> Within | None:
        """Of the terms that have the `head` and that say no more than the phrase, the one that says most.

        The stems of its `site` count twice, so "postoperative ocular hypertension" is no "postoperative hypertension".
        """
        if head not in self._required:
            return None
        shared = np.zeros(len(self._terms), int)
        for word in stems - self._words.vague:
            shared[self._required.get(word, [])] += 1
        with_head = self._required[head]
        # An eponym stands without its "disease", unless it is also a word, as Best, Cross and Still are.
        is_eponym = head in self._words.causes or (
            len(head) >= _SHORTEST_EPONYM and self._weights[head] >= _HIGHEST_WEIGHT
        )
        is_word = not is_eponym and stems.isdisjoint(self._words.vague)
        numbers = [
            number
            for number in with_head[(shared[with_head] == self._sizes[with_head]) & (shared[with_head] > 0)]
            if not (is_word and shared[number] == 1 and len(self._terms[number].required) > 1)
        ]

        def merit(number: int) -> float:
            term = self._terms[number]
            said = sum(self._weights[word] for word in sorted(term.required & stems))
            said += _SITE_WEIGHT * len(term.required & site)
            said += _OPTIONAL_SHARE * sum(self._weights[word] for word in sorted(term.optional & stems))
            return float((said - _SLIGHT_WEIGHT * len(term.required - stems)) * self._priors[number])

        if not numbers:
            return None
        term = self._terms[max(numbers, key=merit)]
        return Within(term.category, (term.required | term.optional) & stems)

    def _scores(self, stems: frozenset[str]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The terms that share a word with a phrase, and their scores.

        A score joins two shares: of the term's weight that is in the phrase, and of the phrase's that is in the term.
        """
        words, size = self._words, len(self._terms)
        # A term must share a word that says something; in "liver disease", that is the site.
        shared = (stems - words.no_diagnosis) | (stems & words.sites if stems & words.vague else frozenset())
        if not (telling := [self._required[word] for word in shared if word in self._required]):
            return np.zeros(0, np.int64), np.zeros(0)
        found, spare, kinds = np.zeros(size), np.zeros(size), np.zeros(size)
        total = 0.0
        for word in sorted(stems):
            slight = word in words.slight or word[0].isdigit()
            weight = self._weights.get(word, _SLIGHT_WEIGHT if slight else _UNKNOWN_WEIGHT)
            total += weight
            if (numbers := self._required.get(word)) is not None:
                found[numbers] += weight
                if word in words.kinds:
                    kinds[numbers] += 1
            if (numbers := self._optional.get(word)) is not None:
                spare[numbers] += _OPTIONAL_SHARE * weight
        candidates = np.unique(np.concatenate(telling))
        of_term = found[candidates] / self._totals[candidates]
        of_phrase = (found[candidates] + spare[candidates]) / total
        scores = of_term**1.5 * of_phrase**0.7 * self._priors[candidates]
        scores *= _KIND_MISSING ** (self._kinds[candidates] - kinds[candidates])
        return candidates, scores

    def nearest_categories(self, stems: frozenset[str], count: int) -> list[str]:
        """The categories of the terms that share most with a phrase. A shared site alone is enough."""
        candidates, scores = self._scores(stems | self._words.stems("disease"))
        ranked = (self._terms[candidates[place]].category for place in np.argsort(-scores, kind="stable"))
        return list(dict.fromkeys(ranked))[:count]

    def nearest(self, stems: frozenset[str]) -> Near | None:
        words, (candidates, scores) = self._words, self._scores(stems)
        if not candidates.size:
            return None
        term = self._terms[candidates[scores.argmax()]]
        close = term.required - stems <= words.vague and stems - term.required - term.optional <= words.slight
        return Near(term.category, float(scores.max()), term.required, close)
