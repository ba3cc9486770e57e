"""A list of cases: the filters and the search that select them, their order, and the excerpt that each shows."""

import re
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Prefix

from bedside.core.calls import Outcome
from bedside.core.metrics import Metric
from bedside.viewer.case_scores import CaseMarks
from bedside.viewer.case_table import Integers, Mask
from bedside.viewer.confusion import label_pairs
from bedside.viewer.groups import in_group
from bedside.viewer.part_index import PartIndex
from bedside.viewer.request import NotFoundError, PageRequest
from bedside.viewer.search import Search

_BEFORE, _LENGTH = 50, 180

# What stands before the words that were sought, the words, and what follows.
Excerpt = tuple[str, str, str]

PAGE_SIZE = 50
ORDERS = {"data": "In the data's order", "lowest": "Lowest first", "highest": "Highest first"}


def _around(found: re.Match[str] | None) -> Excerpt:
    if not found:
        return "", "", ""
    # A NUL stands where other text was taken out.
    text = found.string
    before = text[max(found.start() - _BEFORE - 1, 0) : found.start()].rpartition("\0")[2]
    after = text[found.end() : found.end() + _LENGTH].partition("\0")[0]
    if len(before) > _BEFORE:
        before = "…" + re.sub(r"^\S{0,20}\s+", "", before)  # From the start of a word, where the script has spaces.
    return before, found[0], after


def _question(index: PartIndex, unit: int) -> str:
    keys = index.journal.unit(unit)["calls"]
    call = index.journal.call(keys[0]) if keys else None
    return str(index.journal.messages(call)[-1]["content"]) if call and call["messages"] else ""


def excerpts(index: PartIndex, units: Sequence[int], search: Search) -> list[Excerpt]:
    """Each case's excerpt: around the words, or else from the first line in which the cases' prompts differ."""
    if search:
        return [_around(search.match(unit)) for unit in units]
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
        mask = mask & in_group(index.table, group)
    return mask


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
        self.search = Search(request, index)
        mask = self.search.among(mask)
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
