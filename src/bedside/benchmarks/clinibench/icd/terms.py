"""The default method: a title or a written code, or else the condition, within any frame such as "history of"."""

import re
from collections import defaultdict

from bedside.benchmarks.clinibench.icd import phrases
from bedside.benchmarks.clinibench.icd.codes import chapter_of, short_code
from bedside.benchmarks.clinibench.icd.conditions import MOST_PARTS, ConditionFinder, Found
from bedside.benchmarks.clinibench.icd.match import LabelSpace, Mapped
from bedside.benchmarks.clinibench.icd.structure import category_of
from bedside.benchmarks.clinibench.icd.subjects import NO_SITE, code_for
from bedside.benchmarks.clinibench.icd.tables import own_rows
from bedside.benchmarks.clinibench.icd.term_index import TermIndex, without_absent
from bedside.benchmarks.clinibench.icd.vocabulary import vocabulary
from bedside.benchmarks.clinibench.icd.written_codes import written_code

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
_AFTER_AN_EVENT = re.compile(r"post[- ](\S+) (.+)", re.I)


class TermMatcher:
    """Finds a diagnosis's category by its written code or its words."""

    def __init__(self, space: LabelSpace) -> None:
        self._space, self._words, self._index = space, vocabulary(), TermIndex(space)
        self._conditions = ConditionFinder(self._index, space.version)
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
        clause = self._conditions.clause(*phrases.parts_of(text)[:MOST_PARTS])
        residuals = (category_of(code_for([name], ["disease"]), self._space.version) for name in clause.subjects)
        found = dict.fromkeys((*filter(None, residuals), *self._index.nearest_categories(clause.stems, _CANDIDATES)))
        return {category: self._space.titles[category] for category in list(found)[:_CANDIDATES]}

    def _by_title(self, phrase: str) -> Found | None:
        title = " ".join(phrases.without_encounter(phrase).lower().split())
        categories = self._titled.get(title, set())
        if len(categories) == 1 and (title.count(" ") > 1 or self._words.names_something(self._words.stems(title))):
            return Found(min(categories), "exact")
        return None

    def _find(self, text: str) -> Found | None:
        frame, subject = phrases.frame_of(text)
        ends_with_status = frame == "status" and text.lower().endswith(" status")
        if not frame or (ends_with_status and len(phrases.parts_of(text)) > 1):
            return self._conditions.find(phrases.parts_of(text))
        if not (parts := phrases.parts_of(subject)):
            return None
        if category := self._index.exact(self._words.stems(text)):
            return Found(category, "exact")
        if (after := _AFTER_AN_EVENT.fullmatch(text)) and self._names_a_condition(phrases.parts_of(after[2])[:1]):
            # "Post-biopsy hematoma" is a hematoma, and no state after a biopsy.
            event = "postprocedural" if self._conditions.clause(after[1]).is_operation else after[1]
            return self._conditions.find(phrases.parts_of(f"{event} {after[2]}"))
        alone = self._index.exact(self._words.stems(subject)) if frame == "status" else None
        if alone and chapter_of(alone, self._space.version).endswith("Health status"):
            return Found(alone, "exact")
        for words in _FRAME_WORDS[frame]:
            if found := self._conditions.by_leading_parts(parts, adding=self._words.stems(words)):
                return found
        if frame in _NOT_THE_PATIENTS:
            found = self._conditions.find(parts)
            if frame == "family" and not found:
                return None  # It may be "noncontributory".
            return (found and self._as_history(frame, found)) or self._by_code(_NOT_THE_PATIENTS[frame])
        if found := self._as_care(frame, parts):
            return found
        if ends_with_status and not alone:  # "Mental status" is no state after a mental disorder.
            return self._conditions.find([text])
        if found := self._conditions.find(parts):
            return self._as_history(frame, found) or found
        if text.lower().startswith("status post") and self._words.names_something(self._words.stems(parts[0])):
            return self._by_code(code_for([NO_SITE], ["operation"]))
        return None

    def _names_a_condition(self, parts: list[str]) -> bool:
        clause = self._conditions.clause(*parts)
        return clause.head is not None and not clause.is_operation

    def _as_care(self, frame: phrases.Frame, parts: list[str]) -> Found | None:
        """The category of an operation, a device or a treatment that the patient has had or has."""
        clause = self._conditions.clause(*parts[: self._conditions.parts_in_first_clause(parts)])
        term = self._index.within(clause.stems | {"status"}, "status") if frame != "use" else None
        named = clause.telling_stems.union(*(mention.stems for mention in clause.subjects.values())) & clause.stems
        if term and named and term.stems >= named:
            return Found(term.category, "structure")
        if clause.is_operation:
            return self._by_code(clause.code() or clause.code_without_site())
        if clause.process == "use" or clause.ends_with_a_device or not (clause.process or clause.names_a_disease):
            return self._by_code(code_for(list(clause.subjects), _FRAME_PROCESSES[frame]))
        return None

    def _by_code(self, code: str | None) -> Found | None:
        category = category_of(code, self._space.version)
        return Found(category, "structure") if category else None

    def _as_history(self, frame: phrases.Frame, found: Found) -> Found | None:
        for kind, first, last, category in self._histories:
            if kind == frame and len(first) == len(found.category) and first <= found.category <= last:
                return Found(category, "fuzzy")
        return None
