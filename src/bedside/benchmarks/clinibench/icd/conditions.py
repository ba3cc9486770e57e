"""The category of a condition that the patient has: by an exact term, by its structure, or by the nearest term."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd.clause import Clause
from bedside.benchmarks.clinibench.icd.codes import IcdVersion
from bedside.benchmarks.clinibench.icd.structure import by_structure
from bedside.benchmarks.clinibench.icd.term_index import TermIndex
from bedside.benchmarks.clinibench.icd.vocabulary import vocabulary

_FLOOR = 0.45
_FLOOR_IF_WORDS_DIFFER = 0.6
MOST_PARTS = 6
_WORDS_OF_A_LONG_TERM = 3
_CAUSED_BY = re.compile(r"due to|caused by|secondary to", re.I)


class Found(NamedTuple):
    category: str
    how: str


class ConditionFinder:
    """Works on the parts of a phrase, as `phrases.parts_of` gives them."""

    def __init__(self, index: TermIndex, version: IcdVersion) -> None:
        self._index, self._words = index, vocabulary()
        self._version: IcdVersion = version
        # The steps for one phrase ask for the same clauses again and again.
        self.clause = lru_cache(maxsize=64)(lambda *parts: Clause(parts, index))

    def find(self, parts: list[str]) -> Found | None:
        """The first diagnosis decides, unless a term covers more than that, or it means nothing alone."""
        if not (parts := parts[:MOST_PARTS]):
            return None
        count = self.parts_in_first_clause(parts)
        first = parts[:count]
        stems = self._words.stems(" ".join(first))
        if found := self.by_leading_parts(parts, fewest=count + 1) or self._exactly(stems):
            return found
        if category := self._index.exact(stems | {"status"}):
            return Found(category, "fuzzy")  # An operation or a device, named alone.
        if found := self._as_long_title(first):
            return found
        if category := by_structure(self.clause(*first), self._index, self._version):
            return Found(category, "structure")
        found = self.by_leading_parts(first) or self._nearly(first) or self._nearly(parts)
        return found or self.find(parts[count:])

    def parts_in_first_clause(self, parts: list[str]) -> int:
        return next(
            (count for count in range(1, len(parts)) if not self._goes_on(parts[:count], parts[count])), len(parts)
        )

    def _goes_on(self, parts: list[str], part: str) -> bool:
        """Whether the next part belongs to the same diagnosis."""
        clause, following = self.clause(*parts), self.clause(part)
        if not (clause.head or clause.aspect):
            # "Liver and lung metastases" goes on, but "neurogenic bladder" is whole.
            return clause.has_site and not (" " in parts[0] and self._index.exact(clause.stems))
        if clause.is_inflammation and _CAUSED_BY.match(part) and following.names_an_organism:
            return True  # "Keratitis due to herpes"
        if not (clause.process and following.subjects):
            return False
        is_joined = part.lower().startswith(("and ", "or "))
        if following.head:  # "Pain and swelling of the knee"
            return is_joined and not clause.subjects and following.process is not None and " of " in part.lower()
        return is_joined or not clause.subjects  # "Abscess, left psoas"

    def _as_long_title(self, parts: list[str]) -> Found | None:
        """A long term that the phrase has nearly whole. It says more than any short one within the phrase could."""
        clause = self.clause(*parts)
        near = self._index.nearest(clause.stems)
        if not near or near.score < _FLOOR_IF_WORDS_DIFFER or not near.stems >= clause.telling_stems:
            return None
        lacking = near.stems - clause.stems
        is_long = len((near.stems & clause.stems) - self._words.slight) >= _WORDS_OF_A_LONG_TERM
        # The cause, or a number such as the type of diabetes, is not for a near term to add.
        if (
            is_long
            and lacking <= self._words.slight
            and not (any(map(str.isdigit, lacking)) or clause.stems & self._words.causes)
        ):
            return Found(near.category, "fuzzy")
        return None

    def _exactly(self, stems: frozenset[str]) -> Found | None:
        if category := self._index.exact(stems):
            return Found(category, "exact")
        category = self._index.exact(self._corrected(stems))
        return Found(category, "fuzzy") if category else None

    def _nearly(self, parts: list[str]) -> Found | None:
        """The nearest term, unless it lacks the phrase's head or is of a site that the phrase does not name."""
        clause = self.clause(*parts)
        near = self._index.nearest(clause.stems)
        if not near or near.score < _FLOOR_IF_WORDS_DIFFER or (near.stems - clause.stems) & self._words.sites:
            return None
        if near.stems <= clause.plain_stems and not all(map(self._index.has_word, clause.stems - clause.plain_stems)):
            return None  # The unknown word may be the site.
        if clause.process and clause.head and near.stems.isdisjoint(clause.head.stems):
            return None
        return Found(near.category, "fuzzy")

    def by_leading_parts(self, parts: list[str], adding: frozenset[str] = frozenset(), fewest: int = 1) -> Found | None:
        """The longest run of parts from the first that is a term, qualifiers aside."""
        # In "CAD s/p CABG", the operation would outweigh the disease.
        parts = parts[:1] + list(takewhile(lambda part: not part.lower().startswith("status post"), parts[1:]))
        for count in range(min(len(parts), MOST_PARTS), fewest - 1, -1):
            if not (stems := self._words.stems(" ".join(parts[:count]))):
                continue
            if found := self._exactly(stems | adding):
                return found
            near = self._index.nearest(self._corrected(stems) | adding)
            # A later part counts only if the term has some word of it.
            is_wanted = near and (count == 1 or not near.stems.isdisjoint(self._words.stems(parts[count - 1])))
            if near and is_wanted and near.close and near.score >= _FLOOR:
                return Found(near.category, "fuzzy")
        return None

    def _corrected(self, stems: frozenset[str]) -> frozenset[str]:
        return frozenset(map(self._index.corrected, stems))
