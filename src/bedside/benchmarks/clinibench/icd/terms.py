"""The default method: a written code, else an exact term, else the nearest term above a floor."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd import phrases
from bedside.benchmarks.clinibench.icd.clause import Clause
from bedside.benchmarks.clinibench.icd.codes import chapter_of, short_code
from bedside.benchmarks.clinibench.icd.match import LabelSpace, Match
from bedside.benchmarks.clinibench.icd.subjects import subjects
from bedside.benchmarks.clinibench.icd.tables import icd9_category, own_rows
from bedside.benchmarks.clinibench.icd.term_index import TermIndex, Within, without_absent
from bedside.benchmarks.clinibench.icd.vocabulary import vocabulary
from bedside.benchmarks.clinibench.icd.written_codes import written_code

_FLOOR = 0.45
_MOST_PARTS = 6
# The chapters that take a disease wherever it is.
_OF_ANY_ORGAN = ("Infectious", "Neoplasms", "Blood", "Endocrine", "Congenital", "Musculoskeletal")
# The words that a frame stands for in a term, in the order in which they are tried.
_FRAME_WORDS: dict[phrases.Frame, tuple[str, ...]] = {
    "family": ("family history",),
    "personal": ("history", "status"),
    "status": ("status", "history"),
    "use": ("use",),
}
_AFTER_SURGERY = (
    (re.compile(r"(?<!ter)(?<!mb)(?<!lamin)(?<!disc)(?<!crani)ectomy|resection", re.I), {9: "V45", 10: "Z90"}),
    (re.compile(r"ostomy", re.I), {9: "V44", 10: "Z93"}),
    (re.compile(r"tomy|plasty|pexy|plication|repair|surgery|fixation|\bORIF", re.I), {9: "V45", 10: "Z98"}),
)


class Reading(NamedTuple):
    match: Match | None = None
    # A phrase that may be a diagnosis and is near no term, spelled out for another method to try.
    undecided: str = ""


class _Found(NamedTuple):
    category: str
    how: str


class TermMatcher:
    """Finds a diagnosis's category by its written code or its words."""

    def __init__(self, space: LabelSpace) -> None:
        self._space, self._words, self._index = space, vocabulary(), TermIndex(space)
        # Models copy whole titles from demonstrations. A title of one word means too little outside its category.
        self._titled = defaultdict(set)
        for code, title in space.titles.items():
            if " " in title:
                self._titled[title.lower()].add(short_code(code, space.version))
        self._histories = [
            (frame, span.partition("-")[0], span.rpartition("-")[2], category)
            for key, spans in own_rows("history.txt")
            for frame, version, category in [key.split()]
            for span in spans
            if int(version) == space.version
        ]

    def read(self, phrase: str) -> Reading:
        space, words = self._space, self._words
        if not (found := self._by_title(phrase)):
            text = phrases.without_hedges(phrases.without_encounter(phrases.cleaned(phrase)))
            if phrases.is_denied(text):
                return Reading()
            if code := written_code(text, space.version, space.titles):
                return Reading(space.match(code, "code"))
            if not (found := self._find(text := without_absent(text))):
                return Reading(undecided=words.spelled_out(text) if words.names_something(words.stems(text)) else "")
        return Reading(space.match(*found) if found.category in space.labels else None)

    def _by_title(self, phrase: str) -> _Found | None:
        title = " ".join(phrases.without_encounter(phrase).lower().split())
        categories = self._titled.get(title, set())
        if len(categories) == 1 and (title.count(" ") > 1 or self._words.names_something(self._words.stems(title))):
            return _Found(min(categories), "exact")
        return None

    def _find(self, text: str) -> _Found | None:
        frame, subject = phrases.frame_of(text)
        if not frame:
            return self._find_plain(text)
        if not (parts := phrases.parts_of(subject)):
            return None
        if category := self._index.exact(self._words.stems(text)):
            return _Found(category, "exact")
        for words in _FRAME_WORDS[frame]:
            if found := self._by_leading_parts(parts, adding=self._words.stems(words)):
                return found
        if frame in ("personal", "status") and (found := self._as_operation(parts[0])):
            return found
        found = self._find_plain(subject)
        return self._as_history(frame, found) if found else None

    def _as_operation(self, text: str) -> _Found | None:
        near = self._index.nearest(self._words.stems(text) | {"status"})
        if near and near.score >= _FLOOR and "status" in near.stems:
            return _Found(near.category, "fuzzy")
        for pattern, categories in _AFTER_SURGERY:
            if pattern.search(text):
                return _Found(categories[self._space.version], "fuzzy")
        return None

    def _as_history(self, frame: phrases.Frame, found: _Found) -> _Found:
        for kind, first, last, category in self._histories:
            if kind == frame and len(first) == len(found.category) and first <= found.category <= last:
                return _Found(category, "fuzzy")
        return found

    def _find_plain(self, text: str) -> _Found | None:
        """The first diagnosis decides, unless a term covers more than that, or it means nothing alone."""
        if not (parts := phrases.parts_of(text)[:_MOST_PARTS]):
            return None
        count = self._parts_in_first_clause(parts)
        if found := self._by_leading_parts(parts, fewest=count):
            return found
        if category := self._index.exact(self._words.stems(parts[0]) | {"status"}):
            return _Found(category, "fuzzy")  # An operation or a device, named alone.
        if category := self._by_structure(parts[:count]):
            return _Found(category, "structure")
        if count > 1 and (found := self._by_leading_parts(parts[: count - 1])):
            return found
        for attempt in dict.fromkeys([" ".join(parts[:count]), " ".join(parts)]):
            near = self._index.nearest(self._corrected(self._words.stems(attempt)))
            if near and near.score >= _FLOOR:
                return _Found(near.category, "fuzzy")
        return self._find_plain(" ".join(parts[count:]))

    def _clause(self, parts: list[str]) -> Clause:
        return Clause([tuple(map(self._index.corrected, self._words.sequence(part))) for part in parts])

    def _parts_in_first_clause(self, parts: list[str]) -> int:
        """In "liver and lung metastases" and "abscess, left psoas", a diagnosis has two parts."""
        for count in range(1, len(parts)):
            clause, following = self._clause(parts[:count]), self._clause([parts[count]])
            wants_site = clause.process and not clause.subjects and following.subjects and not following.head
            if not wants_site and (clause.head or clause.aspect or not clause.has_site):
                return count
        return len(parts)

    def _category(self, code: str | None) -> str | None:
        if code is None or self._space.version == 10:
            return code and short_code(code, 10)
        return icd9_category(code)

    def _by_structure(self, parts: list[str]) -> str | None:
        """The category of the fullest term within the clause, or else that of its process at its site."""
        clause = self._clause(parts)
        if causes := clause.stems & self._words.causes:
            if term := self._index.within(clause.stems, min(causes)):
                return term.category
        head = clause.head or (clause.aspect and clause.aspect[0])
        term = self._index.within(clause.stems, head.stems[-1]) if head else None
        by_site = self._category(clause.code())
        if term and self._term_decides(term, clause, by_site):
            return term.category
        if by_site:
            return by_site
        # A word that is not understood may be the site.
        if clause.is_neoplasm or clause.stems - self._words.germs - set(head.stems if head else ()) <= clause.plain_stems:
            return (term and not clause.aspect and term.category) or self._category(clause.code_without_site()) or (term and term.category)
        return None

    def _term_decides(self, term: Within, clause: Clause, by_site: str | None) -> bool:
        named = [clause.head, *clause.subjects.values(), clause.aspect and clause.aspect[0]]
        left = {word for mention in named if mention for word in mention.stems} & clause.stems - term.stems
        is_particular = bool(term.stems - clause.plain_stems)
        if not left:
            return is_particular or bool(clause.subjects)
        if not is_particular or (clause.is_neoplasm and by_site):
            return False
        lead = next(iter(clause.subjects), None)
        if not (by_site and lead) or term.stems.issuperset(clause.subjects[lead].stems) or subjects()[lead].kind != "organs":
            return True
        # The name of one organ's disease is not given to another's: an aphthous ulcer of the ileum is not in the mouth.
        ours, theirs = (chapter_of(category, self._space.version).partition(" ")[2] for category in (term.category, by_site))
        return ours == theirs or ours.startswith(_OF_ANY_ORGAN) or theirs.startswith("Injury")

    def _by_leading_parts(
        self, parts: list[str], adding: frozenset[str] = frozenset(), fewest: int = 1
    ) -> _Found | None:
        """The longest run of parts from the head that is a term, qualifiers aside."""
        # In "CAD s/p CABG", the operation would outweigh the disease.
        parts = parts[:1] + list(takewhile(lambda part: not part.lower().startswith("status post"), parts[1:]))
        for count in range(min(len(parts), _MOST_PARTS), fewest - 1, -1):
            if not (stems := self._words.stems(" ".join(parts[:count]))):
                continue
            if category := self._index.exact(stems | adding):
                return _Found(category, "exact")
            stems = self._corrected(stems) | adding
            if category := self._index.exact(stems):
                return _Found(category, "fuzzy")
            near = self._index.nearest(stems)
            if near and near.close and near.score >= _FLOOR:
                aspect = self._clause(parts[:count]).aspect
                if not aspect or near.stems.issuperset(aspect[0].stems):
                    return _Found(near.category, "fuzzy")
        return None

    def _corrected(self, stems: frozenset[str]) -> frozenset[str]:
        return frozenset(map(self._index.corrected, stems))
