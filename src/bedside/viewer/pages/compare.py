"""The pages that set two parts side by side, and the pairing of their cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bedside.analysis.cases import CaseScores, CaseTallies
from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparisons import Comparison, compare_pair
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError
from bedside.store.manifest import ManualCorrection
from bedside.viewer.case_list import Paging, in_groups, neighbours
from bedside.viewer.case_scores import CaseMarks
from bedside.viewer.case_table import Integers, Mask
from bedside.viewer.pages.cases import asked_unit, brief, in_full
from bedside.viewer.pages.frame import frame
from bedside.viewer.pages.runs import run_lines
from bedside.viewer.part_index import PartIndex
from bedside.viewer.parts import ServedPart
from bedside.viewer.progress import primary_result
from bedside.viewer.rendering import Page
from bedside.viewer.request import NotFoundError, PageRequest
from bedside.viewer.search import Search

T = TypeVar("T")


class _Cases(Mapping[str, CaseTallies]):
    """A part's scored cases by id. Each is made when it is asked for, so that they are never all in memory."""

    def __init__(self, index: PartIndex) -> None:
        self._table = table = index.table
        self._scored = table.scored
        self._references = index.derived(
            "reference", lambda u: _hash(index.journal.unit(u)["reference"]), table.scored
        )[0]
        self._units = {table.ids[unit]: unit for unit in map(int, np.flatnonzero(self._scored))}

    def __getitem__(self, case: str) -> CaseTallies:
        table, unit = self._table, self._units[case]
        repeats = range(unit - unit % table.repeats, unit + 1)
        return CaseTallies(
            digest=str(table.digests[unit]),
            reference=str(self._references[unit]),
            patient=str(table.patients[unit]) if table.patients[unit] else None,
            groups={},
            tallies=[table.tally(each) for each in repeats if self._scored[each]],
        )

    def __contains__(self, case: object) -> bool:
        return case in self._units

    def __iter__(self) -> Iterator[str]:
        return iter(self._units)

    def __len__(self) -> int:
        return len(self._units)


def _side(index: PartIndex, metric: str) -> CaseScores:
    """One side of a comparison on a single metric, with the cases that the index has so far."""
    return CaseScores(
        part=index.part,
        run=index.part.run.name,
        name=index.part.run.name,
        scoring=index.scoring(),
        metrics={name: each for name, each in index.metrics.items() if name == metric},
        cases=_Cases(index),
        result=primary_result(index.part, index.scoring()),
    )


def _hash(value: object) -> int:
    return hash(digest(value))


def _partners(first: PartIndex, second: PartIndex) -> Integers:
    """For each unit of the first, the second's scored unit with its id and repeat; -1 if there is none."""
    one, other = first.table, second.table
    cases = {other.ids[unit]: unit // other.repeats for unit in map(int, np.flatnonzero(other.scored))}
    places = np.array([cases.get(case, -1) for case in one.ids], np.int64)
    repeats = np.arange(one.size) % one.repeats
    partners = np.where((places >= 0) & (repeats < other.repeats), places * other.repeats + repeats, -1)
    return np.where(one.scored & (partners >= 0) & other.scored[partners], partners, -1)


class Pairing:
    """The cases that two parts share, and those among them that the address selects.

    Masks and `units` are over the first part's units.
    """

    def __init__(self, request: PageRequest, first: PartIndex, second: PartIndex, metric: str) -> None:
        self.sides = first, second
        self._request, self._metric = request, metric
        one, other = CaseMarks(first, metric), CaseMarks(second, metric)
        self.marked = (first, one), (second, other)
        self.partners = self._remembered("partners", lambda: _partners(first, second), may_lag=False)
        paired = in_groups(request, first) & (self.partners >= 0)
        mask, self.unsearched = self._matching(paired)
        mine, theirs = one.values, other.values[self.partners]
        undefined = np.isnan(mine) != np.isnan(theirs)
        mine, theirs = np.where(undefined, one.shares, mine), np.where(undefined, other.shares[self.partners], theirs)
        differ = ~np.isclose(mine, theirs, equal_nan=True)
        kinds = {"differ": differ, "first": differ & (mine > theirs), "second": differ & (theirs > mine), "all": mask}
        self.show = request.choice("show", [*kinds, "answers"]) or "differ"
        if self.show == "answers":
            kinds["answers"] = self._other_answers(mask)
        self.counts = {kind: int((mask & among).sum()) for kind, among in kinds.items()}
        units = np.flatnonzero(mask & kinds[self.show])
        # The widest gaps first.
        self.units: Integers = units[np.argsort(-np.nan_to_num(np.abs(mine - theirs)[units]).round(6), kind="stable")]

    def both(self, unit: int) -> tuple[int, int]:
        return unit, int(self.partners[unit])

    def _remembered(self, name: str, work: Callable[[], T], *, may_lag: bool) -> T:
        version = [(side.part.origin, dict(side.journal.offsets), side.behind) for side in self.sides]
        key = name, *(side.part.key for side in self.sides)
        return self._request.cache.remembered(key, version, work, may_lag=may_lag)

    def _theirs(self, mask: Mask) -> Mask:
        theirs = np.zeros(self.sides[1].table.size, bool)
        theirs[self.partners[mask]] = True
        return theirs

    def _matching(self, among: Mask) -> tuple[Mask, int]:
        first, second = (Search(self._request, side) for side in self.sides)
        mine = first.among(among)
        theirs = second.among(self._theirs(among & ~mine))
        return mine | (among & theirs[self.partners]), max(first.unsearched, second.unsearched)

    def _other_answers(self, among: Mask) -> Mask:
        def answers(side: PartIndex, units: Mask) -> Integers:
            return side.derived("answer", lambda unit: _hash(side.row(unit)["answer"]), units)[0]

        mine, theirs = answers(self.sides[0], among), answers(self.sides[1], self._theirs(among))
        return np.asarray(mine != theirs[self.partners])

    def comparison(self, *, live: bool) -> Comparison:
        """The comparison as `bedside compare` has it, with its refusals."""
        first, second = self.sides

        def work() -> Comparison:
            return compare_pair(_side(first, self._metric), _side(second, self._metric))

        return self._remembered(f"comparison of {self._metric}", work, may_lag=live)


def _others(request: PageRequest) -> dict[str, str]:
    """The parts of the same task, by how an address names them."""
    mine = request.part
    parts = [part for line in run_lines(request) for part in line.parts if part.task == mine.task]
    return {f"{part.number}:{part.run.name}": _described(part, mine) for part in parts if part.key[:2] != mine.key[:2]}


def _described(part: ServedPart, beside: ServedPart) -> str:
    theirs = beside.spec.options
    differing = [f"{name}={value}" for name, value in part.spec.options.items() if theirs.get(name, value) != value]
    return f"{' '.join([part.model, *differing])[:120]} ({part.run.name})"


def _with_common_references(request: PageRequest, *parts: ServedPart) -> list[ServedPart]:
    def borrowed() -> list[Sequence[ManualCorrection]]:
        return [part.borrowed for (part,) in with_common_references([[part] for part in parts], by_id=True)]

    key, version = ("borrowed", *(part.key for part in parts)), [(part.origin, part.journals) for part in parts]
    found = request.cache.remembered(key, version, borrowed, may_lag=False)
    return [replace(part, borrowed=own) for part, own in zip(parts, found, strict=True)]


def _pairing(request: PageRequest) -> tuple[Pairing, list[str]]:
    number, _, name = request.get("other").partition(":")
    mine = request.part
    theirs = request.part_named(name, number, mine.rules)
    if theirs.task != mine.task:
        raise NotFoundError(f"{name} ran {theirs.task} there, and not {mine.task}. Compare runs of one task.")
    first, second = (request.index(part) for part in _with_common_references(request, mine, theirs))
    if not (common := [name for name, metric in first.metrics.items() if second.metrics.get(name) == metric]):
        raise BedsideError("The runs have no scores in common yet. Wait for both to end.")
    return Pairing(request, first, second, request.choice("metric", common) or common[0]), common


def listing(request: PageRequest) -> Page:
    values = frame(request, request.index(request.part)) | {"others": _others(request), "pairing": None, "refusal": ""}
    if not request.get("other"):
        return "compare.html", values
    try:
        pairing, common = _pairing(request)
        comparison = pairing.comparison(live=bool(request.refresh_ms))
    except BedsideError as error:
        return "compare.html", values | {"refusal": str(error)}
    paging = Paging(len(pairing.units), request.number("page"))
    lines = [
        [brief(index, unit, marks) for (index, marks), unit in zip(pairing.marked, pairing.both(first), strict=True)]
        for first in pairing.units[paging.span].tolist()
    ]
    return "compare.html", values | {
        "pairing": pairing,
        "comparison": comparison,
        "metrics": common,
        "paging": paging,
        "lines": lines,
    }


def one_pair(request: PageRequest) -> Page:
    pairing, _ = _pairing(request)
    unit = asked_unit(request, pairing.sides[0])
    if pairing.partners[unit] < 0:
        raise NotFoundError("Only one of the runs has scored this case.")
    sides = zip(pairing.marked, pairing.both(unit), strict=True)
    values = {
        "sides": [(index.part, in_full(index, each, marks)) for (index, marks), each in sides],
        "marks": pairing.marked[0][1],
        "around": neighbours(pairing.units, unit),
    }
    request.refresh_ms = 0
    return "pair.html", frame(request, pairing.sides[0]) | values
