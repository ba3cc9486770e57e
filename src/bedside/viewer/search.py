"""Searching a part's cases for a phrase, and telling a case's own words from the instructions around them.

A run does not store which words of a prompt came from a template. So a sample of the cases is read, and the phrase
counts as shared where all of them have it between the same words.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from bedside.viewer.case_table import Mask
from bedside.viewer.case_texts import CaseTexts, Step
from bedside.viewer.part_index import PartIndex
from bedside.viewer.request import PageRequest

CASE, REPLY, REFERENCE, PROMPTS = "case", "reply", "reference", "prompts"
SCOPES = {
    "": "Case, reply and reference",
    CASE: "The case",
    REPLY: "The reply",
    REFERENCE: "The reference",
    PROMPTS: "Whole prompts",
}

_ABSENT, _ONLY_SHARED, _FOUND = range(3)
_SAMPLE = 32
# Fewer cases than this may well agree in a step by chance.
_FEWEST_OF_A_STEP = 3
# The characters around a phrase that must be the same in all cases, and those that tell two places of it apart.
_SHARED_CONTEXT, _DISTINCT_CONTEXT = 12, 30
_DIGITS = re.compile(r"\d+")


def _around(found: re.Match[str], before: int, after: int) -> str:
    """A match with up to so many characters on each side. They end at the line's ends, which are included."""
    text = found.string
    start, end = max(found.start() - before, 0), found.end() + after
    start = max(text.rfind("\n", start, found.start()), start)
    line_end = text.find("\n", found.end(), end)
    return text[start : end if line_end < 0 else line_end + 1]


def _windows(found: re.Match[str]) -> set[str]:
    """The stretches of which one must be in all cases. A template's words may stand on either side, or on both."""
    splits = (0, _SHARED_CONTEXT // 2, _SHARED_CONTEXT)
    return {_around(found, before, _SHARED_CONTEXT - before) for before in splits}


def _place(found: re.Match[str]) -> str:
    """What is the same for an instruction each time that it is repeated, even with the number of a turn."""
    return _DIGITS.sub("", _around(found, _DISTINCT_CONTEXT, _DISTINCT_CONTEXT))


class _Shared:
    """Where all of some cases have the phrase."""

    def __init__(self, cases: list[list[re.Match[str]]]) -> None:
        windows = [{window for found in matches for window in _windows(found)} for matches in cases]
        self._windows = set.intersection(*windows) if len(cases) > 1 else set()
        self._places = {_place(found) for found in cases[0]} if cases else set()
        self._fewest = min((len(set(map(_place, matches))) for matches in cases), default=0)

    def own(self, matches: list[re.Match[str]]) -> re.Match[str] | None:
        """One of a case's matches that is its own."""
        if unshared := next((found for found in matches if self._windows.isdisjoint(_windows(found))), None):
            return unshared
        # A note may have the phrase between the same words as the instructions do, and then has it once more.
        if len(set(map(_place, matches))) > self._fewest:
            return next((found for found in reversed(matches) if _place(found) not in self._places), matches[-1])
        return None


class Search:
    """The search that an address asks for in one part. It is false if there are no words."""

    def __init__(self, request: PageRequest, index: PartIndex) -> None:
        self._request, self._index = request, index
        self.words, self.scope = " ".join(request.get("q").split()), request.choice("in", filter(None, SCOPES))
        # Notes are often wrapped, so a phrase may cross a line's end.
        self._pattern = re.compile(r"\s+".join(map(re.escape, self.words.split())), re.I)
        self._longest_word = max(self.words.casefold().split(), key=len, default="")
        self._shared_by_step: dict[Step, _Shared] = {}
        # After `among`: the cases that there was no time for, and those that have the words only in shared text.
        self.unsearched = self.passed_over = 0

    def __bool__(self) -> bool:
        return bool(self.words)

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        # Looking for one word first is much quicker than the pattern.
        if self._longest_word in (folded := text.casefold()):
            if self._pattern.search(text):
                yield from self._pattern.finditer(f"\n{text}\n")
            else:  # As for "STRASSE" in "Straße".
                yield from re.finditer(r"\s+".join(map(re.escape, self.words.casefold().split())), f"\n{folded}\n")

    @cached_property
    def _sample(self) -> list[dict[Step, list[re.Match[str]]]]:
        """The matches in each step of some different cases, from all over the part."""
        table = self._index.table
        units = np.flatnonzero(table.present)
        units = units[np.unique(units // table.repeats, return_index=True)[1]]
        spread = units[np.unique(np.linspace(0, len(units) - 1, min(len(units), _SAMPLE)).astype(int))]
        told = {tuple(each.values()): each for unit in spread if (each := CaseTexts(self._index, int(unit)).told)}
        return [{step: list(self._matches(text)) for step, text in each.items()} for each in told.values()]

    def _shared_in(self, step: Step) -> _Shared:
        """What the cases that have this step share in it, or if those are few, what all cases share in any step."""
        if step not in self._shared_by_step:
            cases = [each[step] for each in self._sample if step in each]
            if len(cases) < min(_FEWEST_OF_A_STEP, len(self._sample)):
                cases = [[found for matches in each.values() for found in matches] for each in self._sample]
            self._shared_by_step[step] = _Shared(cases)
        return self._shared_by_step[step]

    def _first_in(self, texts: Iterable[str]) -> re.Match[str] | None:
        return next((found for text in texts for found in self._matches(text)), None)

    def _look(self, unit: int) -> tuple[re.Match[str] | None, bool]:
        """A match that counts, if the unit has one, and whether it has any that does not."""
        texts, has_shared = CaseTexts(self._index, unit), False
        if self.scope not in ("", CASE):
            scopes = {REPLY: texts.replies, REFERENCE: texts.reference, PROMPTS: texts.prompts}
            return self._first_in(scopes[self.scope]()), False
        for step, text in texts.told.items():
            if matches := list(self._matches(text)):
                if found := self._shared_in(step).own(matches):
                    return found, has_shared
                has_shared = True
        if self.scope == CASE:
            return None, has_shared
        rest = (text for read in (texts.replies, texts.reference, texts.others) for text in read())
        return self._first_in(rest), has_shared

    def match(self, unit: int) -> re.Match[str] | None:
        """Where a unit has the words."""
        return self._look(unit)[0]

    def among(self, units: Mask) -> Mask:
        """Those of the units that have the words, as far as there is time to search."""
        if not self:
            return units

        def verdict(unit: int) -> int:
            found, has_shared = self._look(unit)
            return _FOUND if found else _ONLY_SHARED if has_shared else _ABSENT

        # While a run goes on, the sample is drawn again each time that its cases have doubled, and at its end.
        present = int(self._index.table.present.sum())
        name = "search", self.words, self.scope, present.bit_length(), present == self._index.table.size
        verdicts, read = self._index.derived(name, verdict, units, self._request.deadline)
        self.unsearched = int((units & ~read).sum())
        self.passed_over = int((read & (verdicts == _ONLY_SHARED)).sum())
        if self.unsearched:
            self._request.continue_soon()
        return np.asarray(read & (verdicts == _FOUND))
