"""CliniBench's code check: a seeded sample of a coding run's diagnoses, and what clinicians are asked of each.

`bedside review` rates and scores it. `export --format code-check` writes the same sample as a bare table, which a
review reads back too.
"""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from bedside.benchmarks.clinibench.icd.tables import category_titles
from bedside.benchmarks.clinibench.scorer import SCORER_KIND
from bedside.core.benchmark import Check, CheckItem, StoredTask
from bedside.core.case_view import ScoredCase
from bedside.core.errors import BedsideError
from bedside.files.table_writer import WRITERS, Rows, write_csv
from bedside.files.text import read_toml
from bedside.output.exports import ExportRequest, RunExport
from bedside.review.form import COMMENT
from bedside.review.sampling import place_in_draw
from bedside.store.run import StoredPart
from bedside.store.stored_case import scored_cases

NAME = "code-check"


class CodeCheck(Check):
    rubric = Path(__file__).with_suffix(".toml")
    sample = 100
    key_column, key_heading = "string", "diagnosis"
    lacking = (
        "There are no diagnoses in words to check from {systems}.\n"
        "Name a language model's run of clinibench or codiesp, or give another --rubric or --choice."
    )

    def items(self, task: StoredTask, cases: Iterable[ScoredCase]) -> Iterator[CheckItem]:
        for row, gold in _diagnoses(task, cases):
            code = row["mapped_code"]
            yield CheckItem(
                case=row["id"],
                key=row["string"],
                context={"gold_titles": row["gold_titles"]},
                texts={"diagnosis": row["string"], "mapped_to": f"{code} {row['mapped_title']}"},
                metrics={"mapped": 100.0 if code else 0.0, "code_in_gold": 100.0 if code in gold else 0.0},
            )


def _diagnoses(task: StoredTask, cases: Iterable[ScoredCase]) -> Iterator[tuple[dict[str, str], list[str]]]:
    """Each diagnosis in words as a row of the table, with its case's gold codes. Only a coding task has any."""
    if task.kind != SCORER_KIND:
        return
    titles = category_titles(task.scorer["labels"], task.scorer["icd_version"])
    for case in cases:
        gold_titles = "\n".join(f"{code} {titles.get(code, '')}".strip() for code in case.reference or ())
        for string, match in case.details.get("mapped", {}).items():
            code, title = match or ("", "(unmapped)")
            row = {
                "task": task.name,
                "id": case.id,
                "string": string,
                "mapped_code": code,
                "mapped_title": title,
                "gold_titles": gold_titles,
            }
            yield row, case.reference


def _table_rows(parts: Iterable[StoredPart]) -> Iterator[dict[str, str]]:
    for part in parts:
        if part.spec.scorer_kind == SCORER_KIND:
            cases = scored_cases(part, part.scoring().rows)
            yield from (row for row, _ in _diagnoses(part.stored_task, cases))


class CodeCheckExport(RunExport):
    """The sample in a random order, without the model's name, and with a blank column for each question."""

    takes_sample = True

    def export(self, request: ExportRequest) -> None:
        rows = heapq.nsmallest(
            request.sample or CodeCheck.sample,
            _table_rows(request.run.parts(request.rules)),
            key=lambda row: place_in_draw(request.seed, row["task"], row["id"], row["string"]),
        )
        if not rows:
            raise BedsideError(
                f"{request.run.folder} holds no diagnoses in words. "
                "Name a language model's run of clinibench or codiesp."
            )
        blank = dict.fromkeys((*read_toml(CodeCheck.rubric)["criteria"], COMMENT), "")
        table = Rows([row | blank for row in rows], [*rows[0], *blank])
        request.write_file(partial(WRITERS.get(request.out.suffix.lower(), write_csv), table))
