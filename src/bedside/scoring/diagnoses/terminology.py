"""The diseases of Mondo and MeSH: which terms name each, and which is a form of which.

`scripts/build_terminology.py` derives the table, and `data/NOTICE.md` credits its sources.
"""

import gzip
from collections.abc import Iterable, Set
from functools import cache

from bedside.scoring.diagnoses.words import DATA, vocabulary

TABLE = DATA / "terminology.tsv.gz"
# Before a key: these are only the initials of a name, and no source gives them as an abbreviation.
INITIALS = "~"
# A disease's flags. A common one has a heading in MeSH.
COMMON, SYMPTOM = "c", "s"
# The term of "infection".
INFECTION = "infect"
_MONDO, _MESH = 1, 2

Diseases = frozenset[int]


def key_of(terms: Iterable[str]) -> str:
    return " ".join(sorted(terms))


def essential(terms: Set[str]) -> frozenset[str]:
    """The terms less such as "syndrome". In "lung infection" and "lung disease", those are all that differs."""
    words = vocabulary()
    rest = frozenset(terms - words.generic)
    return rest if rest - words.sites - words.classes["qualifiers"] - words.classes["minor"] else frozenset(terms)


class Terminology:
    """The table. Its sections, which an empty line divides, are the header, diseases, names, words and joints."""

    def __init__(self) -> None:
        with gzip.open(TABLE, "rt", encoding="utf-8") as file:
            self.header, diseases, names, words, joints = file.read().split("\n\n")
        # A disease's number is its row, which has its flags, its parents in Mondo and its parents in MeSH.
        self._diseases = diseases.split("\n")
        cells = names.replace("\n", "\t").split("\t")
        self._names = dict(zip(cells[::2], cells[1::2], strict=True))
        self.words = frozenset(words.split())
        """Every word of every name, in its base form."""
        self.joints = frozenset(joints.splitlines())
        """The words around each "and", "with" and the like that is inside a name, as in "graft versus host"."""

    def by_key(self, key: str) -> Diseases:
        return frozenset(map(int, self._names.get(key, "").split()))

    def named(self, terms: Set[str]) -> Diseases:
        """The diseases that have a name of just these terms, or else of their essential ones."""
        if diseases := self.by_key(key_of(terms)):
            return diseases
        diseases = self.by_key(key_of(essential(terms)))
        return diseases if not diseases or INFECTION not in terms or self.is_infectious(diseases) else frozenset()

    def is_infectious(self, diseases: Diseases) -> bool:
        """Whether "infection" would add nothing to their name. It adds nothing to "influenza", but much to "wound"."""
        return not self.filed_under(diseases).isdisjoint(self.by_key(INFECTION))

    def has_flag(self, disease: int, flag: str) -> bool:
        return flag in self._diseases[disease].split("\t")[0]

    def _parents(self, disease: int, column: int) -> Diseases:
        return frozenset(map(int, self._diseases[disease].split("\t")[column].split()))

    def parents(self, disease: int) -> Diseases:
        """What it stands directly under, in either source."""
        return self._parents(disease, _MONDO) | self._parents(disease, _MESH)

    def _above(self, diseases: Diseases, *columns: int, until: str | None = None) -> Diseases:
        found, left = set(diseases), list(diseases)
        while left:
            disease = left.pop()
            if not (until and self.has_flag(disease, until)):
                parents = {parent for column in columns for parent in self._parents(disease, column)} - found
                found |= parents
                left += parents
        return frozenset(found)

    def filed_under(self, diseases: Diseases) -> Diseases:
        """The diseases, and all that either source puts them under. That may be a cause, a symptom or a mistake."""
        return self._above(diseases, _MONDO, _MESH)

    def in_mesh_under(self, diseases: Diseases) -> Diseases:
        """The diseases, and all that MeSH puts them or their nearest headings under."""
        return self._above(self._above(diseases, _MONDO, until=COMMON), _MESH)

    def kinds(self, diseases: Diseases) -> Diseases:
        """The diseases, and all that they are surely forms of.

        Mondo makes cholecystitis a form of cholangitis, so MeSH must agree wherever it has a heading.
        """
        agreed = self.in_mesh_under(diseases)
        return frozenset(
            each for each in self._above(diseases, _MONDO) if each in agreed or not self.has_flag(each, COMMON)
        )


@cache
def terminology() -> Terminology:
    return Terminology()
