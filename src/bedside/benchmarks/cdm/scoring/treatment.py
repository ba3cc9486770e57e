"""The treatment that an answer orders, under the corrected rules. It repairs defects 5 and 10."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache

from bedside.benchmarks.cdm.fields import TREATMENT_LABEL, diagnosis_label, strip_reasoning_and_markdown
from bedside.benchmarks.cdm.guidelines import Treatment
from bedside.scoring.text.assertion import mentions_in
from bedside.scoring.text.layout import headings
from bedside.scoring.text.lexicon import TREATMENTS, Cue
from bedside.scoring.text.markup import plain
from bedside.scoring.text.prose import Place, Prose, Status, Word

_TITLE = re.compile(
    r"(?:(?:recommended|suggested|proposed|initial) )?"
    r"(?:treatments?|management|plan|therapy|recommendations?)(?: \w+){0,2}"
)
# A "fluid collection" and "opioid-free" care have a keyword, and order nothing.
_NOT_THE_TREATMENT = r" ?-?(?:collection|overload|restriction|free\b)"
_STATEMENT_END = frozenset({Cue.BREAK, Cue.TURN})
_ORDER_END = _STATEMENT_END | {Cue.COMMA, Cue.FIELD, Cue.OPEN, Cue.CLOSE, Cue.THEN}


def _labels(text: str) -> list[tuple[int, int]]:
    """Where the prompt's own label stands, or another title for a plan, in order."""
    ends = {label.end(): label.start() for label in TREATMENT_LABEL.finditer(text)}
    for heading in headings(text):
        if heading.mark in (":", "") and _TITLE.fullmatch(heading.key):
            ends[heading.end] = heading.start
    return sorted((start, end) for end, start in ends.items())


def treatment_in(answer: str) -> tuple[str, bool]:
    """All that follows the treatment's label, and whether that label was another word than Treatment."""
    text = strip_reasoning_and_markdown(answer)
    diagnosis = diagnosis_label(text)
    if diagnosis and "treatment" in text[diagnosis.start : diagnosis.end].casefold():
        return text[diagnosis.end :].strip(), True
    if not (labels := _labels(text)):
        return "", False
    after_diagnosis = (label for label in labels if diagnosis and label[0] >= diagnosis.end)
    start, end = next(after_diagnosis, labels[-1])
    return text[end:].strip(), text[start:end].lower().strip() != "treatment:"


@cache
def _pattern(keyword: str) -> re.Pattern[str]:
    """A keyword begins a word. One that ends in a space must end the word too."""
    ending = r"\b" if keyword.endswith(" ") else r"\w*+"
    return re.compile(rf"(?<!post-)(?<!pre-)\b{re.escape(keyword.strip())}{ending}(?!{_NOT_THE_TREATMENT})", re.I)


class _Plan:
    """A treatment plan. Its sentences divide into statements, and those into orders."""

    def __init__(self, text: str) -> None:
        self._prose = Prose(plain(text), TREATMENTS)

    @cached_property
    def _words(self) -> list[Word]:
        return self._prose.words()

    def _ends(self, cues: frozenset[Cue]) -> list[int]:
        sentence_ends = [sentence.end for sentence in self._prose.sentences]
        return sorted([*sentence_ends, *(word.end for word in self._words if word.has(cues))])

    @cached_property
    def _statement_ends(self) -> list[int]:
        return self._ends(_STATEMENT_END)

    @cached_property
    def _order_ends(self) -> list[int]:
        return self._ends(_ORDER_END)

    def positions_of(self, keyword: str) -> list[int]:
        """Where a keyword is ordered. An order that depends on a condition is still one."""
        places = [Place(keyword, *found.span()) for found in _pattern(keyword).finditer(self._prose.text)]
        mentions = mentions_in(self._prose, places)
        return [mention.start for mention in mentions if mention.status not in (Status.DENIED, Status.PAST)]

    def statements_with(self, keywords: Iterable[str], unless: Iterable[str]) -> set[int]:
        """The numbers of the statements that order one of the keywords, in an order that has no word of `unless`."""
        excepted = {
            bisect_right(self._order_ends, found.start())
            for word in unless
            for found in _pattern(word).finditer(self._prose.text)
        }
        return {
            bisect_right(self._statement_ends, position)
            for keyword in keywords
            for position in self.positions_of(keyword)
            if bisect_right(self._order_ends, position) not in excepted
        }


# One plan is asked about each of a guideline's treatments in turn.
_plan = lru_cache(maxsize=32)(_Plan)


def positive(text: str, keyword: str) -> bool:
    """Whether any mention of the keyword is neither denied nor past."""
    return bool(_plan(text).positions_of(keyword))


def asks_for(text: str, treatment: Treatment) -> bool:
    def statements(groups: Sequence[Sequence[str]]) -> list[set[int]]:
        return [_plan(text).statements_with(group, treatment.unless) for group in groups]

    if treatment.all_of and all(statements(treatment.all_of)):
        return True
    return bool(treatment.or_same_sentence and set.intersection(*statements(treatment.or_same_sentence)))
