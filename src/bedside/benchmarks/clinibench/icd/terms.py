"""The default method: a written code, an exact term, the phrase's structure, or else the nearest term above a floor."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from bedside.benchmarks.clinibench.icd import phrases
from bedside.benchmarks.clinibench.icd.clause import Clause
from bedside.benchmarks.clinibench.icd.codes import chapter_of, short_code
from bedside.benchmarks.clinibench.icd.match import LabelSpace, Mapped
from bedside.benchmarks.clinibench.icd.structure import by_structure, category_of
from bedside.benchmarks.clinibench.icd.subjects import NO_SITE, code_for
from bedside.benchmarks.clinibench.icd.tables import own_rows
from bedside.benchmarks.clinibench.icd.term_index import TermIndex, without_absent
from bedside.benchmarks.clinibench.icd.vocabulary import vocabulary
from bedside.benchmarks.clinibench.icd.written_codes import written_code

_FLOOR = 0.45
_FLOOR_IF_WORDS_DIFFER = 0.6
_MOST_PARTS = 6
_WORDS_OF_A_LONG_TERM = 3
_CANDIDATES = 10
# The words that a frame stands for in a term, in the order in which they are tried.
_FRAME_WORDS: dict[phrases.Frame, tuple[str, ...]] = {
    "family": ("family history",),
    "personal": ("history", "status"),
    "status": ("status", "history"),
    "use": ("use",),
    "refusal": (),
    "risk": ("risk",),
    "exposure": ("exposure",),
    "screening": ("encounter for screening",),
}
# Under these frames, the patient does not have the subject. This is the code if history.txt has no better one.
_NOT_THE_PATIENTS: dict[phrases.Frame, str] = {
    "family": "Z8489",
    "refusal": "Z5320",
    "risk": "Z9189",
    "exposure": "Z779",
    "screening": "Z139",
}
# What the subject of a frame may be in the grid, if the frame says nothing else of it: "on rituximab".
_FRAME_PROCESSES: dict[phrases.Frame, tuple[str, ...]] = {
    "personal": ("status",),
    "status": ("status",),
    "use": ("use",),
}
_CAUSED_BY = re.compile(r"due to|caused by|secondary to", re.I)
_AFTER_AN_EVENT = re.compile(r"post[- ](\S+) (.+)", re.I)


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
        # The steps for one phrase ask for the same clauses again and again.
        self._clause = lru_cache(maxsize=64)(lambda *parts: Clause(parts, self._index))

    def read(self, phrase: str) -> Mapped:
        space, words = self._space, self._words
        if not (found := self._by_title(phrase)):
            text = phrases.without_hedges(phrases.without_encounter(phrases.cleaned(phrase)))
            if phrases.is_denied(text):
                return Mapped()
            if code := written_code(text, space.version, space.titles):
                return Mapped(space.match(code, "code"))
            if not (found := self._find(text := without_absent(text))):
                return Mapped(unmatched=words.spelled_out(text) if words.names_something(words.stems(text)) else "")
        return space.mapped(*found)

    def candidates(self, text: str) -> dict[str, str]:
        """The residual categories of the sites that a phrase names, then those of its nearest terms, with titles."""
        clause = self._clause(*phrases.parts_of(text)[:_MOST_PARTS])
        residuals = (category_of(code_for([name], ["disease"]), self._space.version) for name in clause.subjects)
        found = dict.fromkeys((*filter(None, residuals), *self._index.nearest_categories(clause.stems, _CANDIDATES)))
        return {category: self._space.titles[category] for category in list(found)[:_CANDIDATES]}

    def _by_title(self, phrase: str) -> _Found | None:
        title = " ".join(phrases.without_encounter(phrase).lower().split())
        categories = self._titled.get(title, set())
        if len(categories) == 1 and (title.count(" ") > 1 or self._words.names_something(self._words.stems(title))):
            return _Found(min(categories), "exact")
        return None

    def _find(self, text: str) -> _Found | None:
        frame, subject = phrases.frame_of(text)
        if not frame:
            return self._find_plain(phrases.parts_of(text))
        if not (parts := phrases.parts_of(subject)):
            return None
        if category := self._index.exact(self._words.stems(text)):
            return _Found(category, "exact")
        if (after := _AFTER_AN_EVENT.fullmatch(text)) and self._names_a_condition(phrases.parts_of(after[2])[:1]):
            # "Post-biopsy hematoma" is a hematoma, and no state after a biopsy.
            event = "postprocedural" if self._clause(after[1]).is_operation else after[1]
            return self._find_plain(phrases.parts_of(f"{event} {after[2]}"))
        alone = self._index.exact(self._words.stems(subject)) if frame == "status" else None
        if alone and chapter_of(alone, self._space.version).endswith("Health status"):
            return _Found(alone, "exact")
        for words in _FRAME_WORDS[frame]:
            if found := self._by_leading_parts(parts, adding=self._words.stems(words)):
                return found
        if frame in _NOT_THE_PATIENTS:
            found = self._find_plain(parts)
            return (found and self._as_history(frame, found)) or self._by_code(_NOT_THE_PATIENTS[frame])
        if found := self._as_care(frame, parts):
            return found
        if found := self._find_plain(parts):
            return self._as_history(frame, found) or found
        if text.lower().startswith("status post") and self._words.names_something(self._words.stems(parts[0])):
            return self._by_code(code_for([NO_SITE], ["operation"]))
        return None

    def _names_a_condition(self, parts: list[str]) -> bool:
        clause = self._clause(*parts)
        return clause.head is not None and not clause.is_operation

    def _as_care(self, frame: phrases.Frame, parts: list[str]) -> _Found | None:
        """The category of an operation, a device or a treatment that the patient has had or has."""
        clause = self._clause(*parts[: self._parts_in_first_clause(parts)])
        term = self._index.within(clause.stems | {"status"}, "status") if frame != "use" else None
        named = clause.telling_stems.union(*(mention.stems for mention in clause.subjects.values())) & clause.stems
        if term and named and term.stems >= named:
            return _Found(term.category, "structure")
        if clause.is_operation:
            return self._by_code(clause.code() or clause.code_without_site())
        if clause.process == "use" or clause.ends_with_a_device or not (clause.process or clause.names_a_disease):
            return self._by_code(code_for(list(clause.subjects), _FRAME_PROCESSES[frame]))
        return None

    def _by_code(self, code: str | None) -> _Found | None:
        category = category_of(code, self._space.version)
        return _Found(category, "structure") if category else None

    def _as_history(self, frame: phrases.Frame, found: _Found) -> _Found | None:
        for kind, first, last, category in self._histories:
            if kind == frame and len(first) == len(found.category) and first <= found.category <= last:
                return _Found(category, "fuzzy")
        return None

    def _find_plain(self, parts: list[str]) -> _Found | None:
        """The first diagnosis decides, unless a term covers more than that, or it means nothing alone."""
        if not (parts := parts[:_MOST_PARTS]):
            return None
        count = self._parts_in_first_clause(parts)
        first = parts[:count]
        stems = self._words.stems(" ".join(first))
        if found := self._by_leading_parts(parts, fewest=count + 1) or self._exactly(stems):
            return found
        if category := self._index.exact(stems | {"status"}):
            return _Found(category, "fuzzy")  # An operation or a device, named alone.
        if found := self._as_long_title(first):
            return found
        if category := by_structure(self._clause(*first), self._index, self._space.version):
            return _Found(category, "structure")
        found = self._by_leading_parts(first) or self._nearly(first) or self._nearly(parts)
        return found or self._find_plain(parts[count:])

    def _parts_in_first_clause(self, parts: list[str]) -> int:
        return next(
            (count for count in range(1, len(parts)) if not self._goes_on(parts[:count], parts[count])), len(parts)
        )

    def _goes_on(self, parts: list[str], part: str) -> bool:
        """Whether the next part belongs to the same diagnosis."""
        clause, following = self._clause(*parts), self._clause(part)
        if not (clause.head or clause.aspect):
            return clause.has_site  # "Liver and lung metastases"
        if clause.is_inflammation and _CAUSED_BY.match(part) and following.names_an_organism:
            return True  # "Keratitis due to herpes"
        if not (clause.process and following.subjects):
            return False
        is_joined = part.lower().startswith(("and ", "or "))
        if following.head:  # "Pain and swelling of the knee"
            return is_joined and not clause.subjects and following.process is not None and " of " in part.lower()
        return is_joined or not clause.subjects  # "Abscess, left psoas"

    def _as_long_title(self, parts: list[str]) -> _Found | None:
        """A long term that the phrase has nearly whole. It says more than any short one within the phrase could."""
        clause = self._clause(*parts)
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
            return _Found(near.category, "fuzzy")
        return None

    def _exactly(self, stems: frozenset[str]) -> _Found | None:
        if category := self._index.exact(stems):
            return _Found(category, "exact")
        category = self._index.exact(self._corrected(stems))
        return _Found(category, "fuzzy") if category else None

    def _nearly(self, parts: list[str]) -> _Found | None:
        """The nearest term, unless it lacks the phrase's head or is of a site that the phrase does not name."""
        clause = self._clause(*parts)
        near = self._index.nearest(clause.stems)
        if not near or near.score < _FLOOR_IF_WORDS_DIFFER or (near.stems - clause.stems) & self._words.sites:
            return None
        if near.stems <= clause.plain_stems and not all(map(self._index.has_word, clause.stems - clause.plain_stems)):
            return None  # The unknown word may be the site.
        if clause.process and clause.head and near.stems.isdisjoint(clause.head.stems):
            return None
        return _Found(near.category, "fuzzy")

    def _by_leading_parts(
        self, parts: list[str], adding: frozenset[str] = frozenset(), fewest: int = 1
    ) -> _Found | None:
        """The longest run of parts from the first that is a term, qualifiers aside."""
        # In "CAD s/p CABG", the operation would outweigh the disease.
        parts = parts[:1] + list(takewhile(lambda part: not part.lower().startswith("status post"), parts[1:]))
        for count in range(min(len(parts), _MOST_PARTS), fewest - 1, -1):
            if not (stems := self._words.stems(" ".join(parts[:count]))):
                continue
            if found := self._exactly(stems | adding):
                return found
            near = self._index.nearest(self._corrected(stems) | adding)
            # A later part counts only if the term has some word of it.
            is_wanted = near and (count == 1 or not near.stems.isdisjoint(self._words.stems(parts[count - 1])))
            if near and is_wanted and near.close and near.score >= _FLOOR:
                return _Found(near.category, "fuzzy")
        return None

    def _corrected(self, stems: frozenset[str]) -> frozenset[str]:
        return frozenset(map(self._index.corrected, stems))
