"""A part's cases, and one of them."""

from typing import Any

from bedside.stats.metrics import case_value, pooled
from bedside.store.stored_case import scored_case
from bedside.viewer.case_list import ORDERS, Paging, Selection, excerpts, neighbours
from bedside.viewer.case_scores import CaseMarks
from bedside.viewer.explanation import blocks, corrections, remarks
from bedside.viewer.pages.frame import frame
from bedside.viewer.part_index import PartIndex
from bedside.viewer.rendering import Page
from bedside.viewer.request import NotFoundError, PageRequest


def brief(index: PartIndex, unit: int, marks: CaseMarks) -> dict[str, Any]:
    """A case as a line of a list."""
    row, view = index.row(unit), index.part.view
    case = scored_case(index.journal, index.journal.unit(unit), row)
    return {
        "number": unit + 1,
        "row": row,
        "repeat": row["repeat"] + 1 if index.table.repeats > 1 else None,
        "mark": marks.mark(unit),
        "value": marks.values[unit],
        "answer": view.answer_text(case),
        "reference": "" if case.reference is None else view.reference_text(case),
    }


def in_full(index: PartIndex, unit: int, marks: CaseMarks) -> dict[str, Any]:
    """A case with its explanation and its conversation."""
    line, case = brief(index, unit, marks), index.case(unit)
    row = line["row"]
    metrics = index.metrics.items() if "tally" in row else ()
    values = {name: case_value(pooled(metric), row["tally"]) for name, metric in metrics}
    return line | {
        "stored": case,
        "remarks": list(remarks(case, row)),
        "blocks": [*blocks(index.part, case, row), *corrections(index.journal.unit(unit))],
        "scores": {name: value for name, value in values.items() if value is not None},
    }


def asked_unit(request: PageRequest, index: PartIndex) -> int:
    unit = request.number("case") - 1
    if unit >= index.table.size or not index.table.versions[unit]:
        raise NotFoundError("There is no such case, or it has not been run yet.")
    return unit


def listing(request: PageRequest) -> Page:
    index = request.index(request.part)
    selection = Selection(request, index)
    paging = Paging(len(selection.units), request.number("page"))
    units = selection.units[paging.span].tolist()
    lines = [
        brief(index, unit, selection.marks) | {"excerpt": excerpt}
        for unit, excerpt in zip(units, excerpts(index, units, selection.search), strict=True)
    ]
    values = {"selection": selection, "paging": paging, "lines": lines, "orders": ORDERS}
    return "cases.html", frame(request, index) | values


def one_case(request: PageRequest) -> Page:
    index = request.index(request.part)
    unit, selection = asked_unit(request, index), Selection(request, index)
    values = {
        "case": in_full(index, unit, selection.marks),
        "marks": selection.marks,
        "around": neighbours(selection.units, unit),
    }
    request.refresh_ms = 0  # A finished case does not change under its reader.
    return "case.html", frame(request, index) | values
