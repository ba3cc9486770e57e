"""A list of cases: the filters and the search that select them, their order, and the excerpt that each shows."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Prefix

from bedside.core.calls import Outcome
from bedside.core.metrics import Metric
from bedside.store.journal import CallRecord
from bedside.viewer.case_scores import CaseMarks
from bedside.viewer.case_table import Integers, Mask
from bedside.viewer.confusion import label_pairs
from bedside.viewer.part_index import PartIndex
from bedside.viewer.request import NotFoundError, PageRequest

_BEFORE, _LENGTH = 50, 180

# What stands before the words that were sought, the words, and what follows.
Excerpt = tuple[str, str, str]

PAGE_SIZE = 50
ORDERS = {"data": "In the data's order", "lowest": "Lowest first", "highest": "Highest first"}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value)


def _own_messages(index: PartIndex, call: CallRecord, *, skips_earlier_turns: bool) -> Iterator[str]:
    # A call's own list leaves the texts of its examples unread.
    messages = call.get("messages") or index.journal.messages(call)
    examples = 2 * sum(message["role"] == "assistant" for message in messages) if skips_earlier_turns else 0
    turns = 0
    for message in messages:
        if message["role"] != "system":
            turns += 1
        if message["role"] == "system" or turns > examples:
            yield index.journal.text(message["text"]) if "text" in message else message["content"]


def _texts(index: PartIndex, unit: int) -> Iterator[str]:
    """The texts that a search looks in. Solved examples are other cases, and are left out."""
    case = index.journal.unit(unit)
    for place, call in enumerate(index.journal.calls_of(case)):
        yield from _own_messages(index, call, skips_earlier_turns=bool(place) or _has_examples(index))
        yield from _strings(
            [call["reply"].get(key) for key in ("text", "reasoning", "items", "tool_calls", "citations")]
        )
    yield from _strings([case["case"], case["reference"], case.get("error")])


def _has_examples(index: PartIndex) -> bool:
    """Whether earlier turns in a first call are solved examples.

    In a Python task, earlier turns may be the case itself.
    """
    return index.spec.scorer is not None


def _pattern(words: str) -> re.Pattern[str]:
    """The pattern of a phrase. Notes are often wrapped, so a phrase may cross a line's end."""
    return re.compile(r"\s+".join(map(re.escape, words.split())), re.I)


def contains(index: PartIndex, unit: int, words: str) -> bool:
    # Looking for one word first is much quicker than the pattern.
    longest, pattern = max(words.casefold().split(), key=len, default=""), _pattern(words.casefold())
    return any(longest in (folded := text.casefold()) and pattern.search(folded) for text in _texts(index, unit))


def _around(index: PartIndex, unit: int, words: str) -> Excerpt:
    for text in _texts(index, unit):
        if found := _pattern(words).search(text):
            start = max(found.start() - _BEFORE, 0)
            before = text[start : found.start()]
            return f"…{before}" if start else before, found[0], text[found.end() :][:_LENGTH]
    return "", "", ""


def _question(index: PartIndex, unit: int) -> str:
    keys = index.journal.unit(unit)["calls"]
    call = index.journal.call(keys[0]) if keys else None
    return str(index.journal.messages(call)[-1]["content"]) if call and call["messages"] else ""


def excerpts(index: PartIndex, units: Sequence[int], words: str) -> list[Excerpt]:
    """Each case's excerpt: around the words, or else from the first line in which the cases' prompts differ."""
    if words:
        return [_around(index, unit, words) for unit in units]
    questions = [_question(index, unit) for unit in units]
    first, last = (end(filter(None, questions), default="") for end in (min, max))
    shared = first.rfind("\n", 0, Prefix.similarity(first, last)) + 1 if first != last else 0
    return [(question[shared : shared + _LENGTH], "", "") for question in questions]


class Paging:
    """One page of a list."""

    def __init__(self, total: int, asked: int) -> None:
        self.total, self.pages = total, max(-(-total // PAGE_SIZE), 1)
        self.page = min(asked, self.pages)
        self.span = slice((self.page - 1) * PAGE_SIZE, min(self.page * PAGE_SIZE, total))


def in_groups(request: PageRequest, index: PartIndex) -> Mask:
    """The cases in the address's groups, each of which is FIELD=VALUE."""
    mask = index.table.present
    for group in request.all("group"):
        fields = [field for field in index.table.groups if group.startswith(f"{field}=")]
        field = max(fields, key=len, default=None)
        mask = mask & (field is not None and index.table.in_group(field, group[len(field) + 1 :]))
    return mask


def matching(request: PageRequest, index: PartIndex, among: Mask) -> tuple[Mask, int]:
    """The cases with the search words, and how many there was no time to search."""
    if not (words := request.get("q").strip()):
        return among, 0
    found, read = index.derived(("search", words), lambda unit: contains(index, unit, words), among, request.deadline)
    if unread := int((among & ~read).sum()):
        request.continue_soon()
    return read & (found > 0), unread


def kinds_of(index: PartIndex, marks: CaseMarks) -> dict[str, Mask]:
    """What a list can be told to `show`."""
    endings = {each.value: index.table.outcomes.where(each.value) for each in Outcome if each != Outcome.OK}
    readings = {"unreadable": index.table.unreadable, "read_by_reader": index.table.read_by_reader}
    return {"wrong": marks.wrong, "right": marks.right, "undecided": marks.undecided, **readings, **endings}


def _narrowed(request: PageRequest, index: PartIndex) -> Metric | None:
    if not (breakdown := request.get("breakdown")):
        return None
    field, _, value = breakdown.partition("=")
    try:
        return Metric.restore(index.header["breakdowns"][request.get("metric")][field][value])
    except KeyError:
        raise NotFoundError("This metric has no such breakdown. Correct the address.") from None


class Selection:
    """The cases that an address selects, in its order.

    `counts` has the cases of each kind that could be shown, under all the other filters.
    """

    def __init__(self, request: PageRequest, index: PartIndex) -> None:
        table = index.table
        self.marks = marks = CaseMarks(index, request.choice("metric", index.metrics), _narrowed(request, index))
        mask = in_groups(request, index)
        if request.get("metric"):
            mask &= ~np.isnan(marks.values)
        if column := request.get("has"):
            mask &= table.sums({column: 1}) != 0
        if request.get("reference") or request.get("answer"):
            mask = self._in_cell(request, index, mask)
        mask, self.unsearched = matching(request, index, mask)
        kinds = kinds_of(index, marks)
        self.show, self.total = request.choice("show", kinds), int(mask.sum())
        self.counts = {kind: int((mask & among).sum()) for kind, among in kinds.items()}
        self.units: Integers = np.flatnonzero(mask & kinds[self.show] if self.show else mask)
        worst_first = self.show == "wrong" and marks.graded and marks.by == marks.name
        self.order = request.choice("order", ORDERS) or ("lowest" if worst_first else "data")
        if self.order != "data":
            values = marks.values[self.units] * (1 if self.order == "lowest" else -1)
            self.units = self.units[np.argsort(values, kind="stable")]

    def _in_cell(self, request: PageRequest, index: PartIndex, among: Mask) -> Mask:
        codes, read = label_pairs(index, among, np.inf)
        reference, answer = request.get("reference"), request.get("answer")
        pairs = enumerate(index.words.values)
        wanted = [code for code, pair in pairs if pair and reference in ("", pair[0]) and answer in ("", pair[1])]
        return read & np.isin(codes, wanted)


def neighbours(units: Integers, unit: int) -> dict[str, int | None]:
    """A case's place in a list, the page that has it, and the cases around it, all counted from 1."""
    if not len(places := np.flatnonzero(units == unit)):
        return dict.fromkeys(("place", "total", "page", "previous", "next"))
    place = int(places[0])
    return {
        "place": place + 1,
        "total": len(units),
        "page": place // PAGE_SIZE + 1 if place >= PAGE_SIZE else None,
        "previous": int(units[place - 1]) + 1 if place else None,
        "next": int(units[place + 1]) + 1 if place + 1 < len(units) else None,
    }
