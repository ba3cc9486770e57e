"""From a diagnosis in words to its ICD category."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, get_args

from bedside.benchmarks.clinibench.icd.codes import IcdVersion
from bedside.benchmarks.clinibench.icd.match import LabelSpace, Mapped, Match
from bedside.core.errors import BedsideError, did_you_mean

if TYPE_CHECKING:
    from bedside.benchmarks.clinibench.icd.nearest_title import NearestTitle
    from bedside.benchmarks.clinibench.icd.terms import TermMatcher

__all__ = ["DEFAULT_EMBEDDER", "MAPPER_VERSION", "Mapper", "Match", "Method", "mapper_for"]

Method = Literal["terms", "embedding", "combined"]

# Raised by any change to the steps or the data files that maps a phrase differently.
MAPPER_VERSION = 3
DEFAULT_EMBEDDER = "neuml/pubmedbert-base-embeddings"

_MOST_REMEMBERED = 200_000
_LOWEST_COSINE = 0.7

_Finder = Callable[[Sequence[str]], Sequence[Mapped]]


class Mapper:
    """Maps diagnoses in words to ICD categories.

    Remembers the latest phrases, in memory alone. Safe to call from threads.
    """

    def __init__(self, find: _Finder, terms: "TermMatcher | None" = None) -> None:
        self._find, self._terms = find, terms
        self._known: OrderedDict[str, Mapped] = OrderedDict()
        self._lock = threading.Lock()

    def map(self, phrases: Sequence[str]) -> list[Match | None]:
        """Each phrase's category, or None where it is unmapped."""
        return [mapped.match for mapped in self.read(phrases)]

    def read(self, phrases: Sequence[str]) -> list[Mapped]:
        """Each phrase's category, or why it has none."""
        with self._lock:
            new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._known]
            self._known.update(zip(new, self._find(new), strict=True))
            matches = [self._known[phrase] for phrase in phrases]
            for phrase in phrases:
                self._known.move_to_end(phrase)
            while len(self._known) > _MOST_REMEMBERED:
                self._known.popitem(last=False)
            return matches

    def candidates(self, phrase: str) -> dict[str, str]:
        """The categories that an unmatched phrase comes nearest to, in the label space or not, with titles."""
        (mapped,) = self.read([phrase])
        with self._lock:
            return self._terms.candidates(mapped.unmatched) if self._terms and mapped.unmatched else {}


def _by_terms(terms: "TermMatcher", phrases: Sequence[str]) -> list[Mapped]:
    return [terms.read(phrase) for phrase in phrases]


def _by_embedding(titles: "NearestTitle", phrases: Sequence[str]) -> list[Mapped]:
    return [Mapped(match) for match, _ in titles.find(phrases)]


def _by_both(terms: "TermMatcher", titles: "NearestTitle", phrases: Sequence[str]) -> list[Mapped]:
    by_terms = _by_terms(terms, phrases)
    unmatched = [mapped.unmatched for mapped in by_terms if mapped.unmatched]
    found = zip(unmatched, titles.find(unmatched), strict=True)
    near = {text: Mapped(match) for text, (match, cosine) in found if cosine >= _LOWEST_COSINE}
    return [near.get(mapped.unmatched, mapped) for mapped in by_terms]


def mapper_for(
    method: Method,
    version: IcdVersion,
    labels: Sequence[str],
    *,
    embedder: str = DEFAULT_EMBEDDER,
    extra_titles: Mapping[str, str] = MappingProxyType({}),
) -> Mapper:
    """A mapper into `labels`, which are short codes. `extra_titles` serves categories that the bundled tables lack."""
    from bedside.benchmarks.clinibench.icd.nearest_title import NearestTitle
    from bedside.benchmarks.clinibench.icd.terms import TermMatcher

    if method not in (methods := get_args(Method)):
        raise BedsideError(f'There is no mapper "{method}".{did_you_mean(method, methods)}\nUse: {", ".join(methods)}.')
    space = LabelSpace(version, labels, extra_titles)
    if method == "embedding":
        return Mapper(partial(_by_embedding, NearestTitle(space, embedder)))
    terms = TermMatcher(space)
    if method == "terms":
        return Mapper(partial(_by_terms, terms), terms)
    return Mapper(partial(_by_both, terms, NearestTitle(space, embedder)), terms)
