"""The wanted facts against which a run was judged, as a sheet for a clinician to edit and give back."""

from collections.abc import Iterator, Sequence

from bedside.catalog.single_turn.facts import FACT, ID, IS_CRITICAL, SHEET_COLUMNS, TASK
from bedside.core.errors import BedsideError
from bedside.core.facts import CRITICAL, FACTS
from bedside.files.table_writer import Rows
from bedside.scoring.judging.facts.questions import COVERAGE
from bedside.scoring.judging.findings import FINDINGS
from bedside.store.run import StoredPart


def _rows(part: StoredPart) -> Iterator[dict[str, str]]:
    """A row for each fact, and a blank one to fill in for a case that has none. Nothing in them is from an answer."""
    written = set()
    for row in part.scoring().rows:
        findings = row.get("details", {}).get(FINDINGS, {}).get(FACTS)
        if findings is None or row["case"] in written:
            continue
        written.add(row["case"])
        facts = [
            {FACT: item["text"], IS_CRITICAL: "yes" if CRITICAL in item["tags"] else "no"}
            for item in findings["items"]
            if item["question"] == COVERAGE.name
        ]
        yield from ({ID: row["case"], **fact} for fact in facts or [{}])


def fact_sheet(parts: Sequence[StoredPart]) -> Rows:
    judged = [part for part in parts if FACTS in part.spec.item_rubrics]
    if not judged:
        raise BedsideError("This run has no lists of facts.\nRepeat its command with judge=MODEL rubric=facts.")
    if len(judged) == 1:
        return Rows(_rows(judged[0]), [column for column in SHEET_COLUMNS if column != TASK])
    return Rows(({TASK: part.task, **row} for part in judged for row in _rows(part)), SHEET_COLUMNS)
