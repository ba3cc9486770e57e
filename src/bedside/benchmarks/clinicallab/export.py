"""A run as one of ClinicalLab's result files."""

import json
import logging
from typing import Any

from bedside.benchmarks.clinicallab.authors import FURTHER
from bedside.benchmarks.clinicallab.cases import IMAGING
from bedside.benchmarks.clinicallab.result_files import COUNT, DIAGNOSIS, FURTHER_KEYS, GUIDE, IMPRESSION, OUTCOME
from bedside.benchmarks.clinicallab.scorer import SCORER_KIND
from bedside.benchmarks.clinicallab.sections import strict
from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError, pluralize
from bedside.output.exports import ExportRequest, RunExport
from bedside.store.journal import CaseRecord
from bedside.store.manifest import PartSpec
from bedside.store.records import Records
from bedside.store.run import StoredRun

_log = logging.getLogger("bedside")


def _prompts(spec: PartSpec, records: Records, case: CaseRecord) -> dict[str, str]:
    """A case's prompts by step. Those of replies that were made elsewhere are not known."""
    calls = () if spec.settings.definition.get("given") else filter(None, map(records.call, case["calls"]))
    return {call["step"]: records.messages(call)[-1]["content"] for call in calls}


def _row(spec: PartSpec, records: Records, case: CaseRecord) -> dict[str, Any]:
    row = {
        key: value
        for key, value in json.loads(records.text(case["texts"]["case"])).items()
        if key not in (OUTCOME, COUNT, *FURTHER_KEYS.values())
    }
    if case["outcome"] == Outcome.FAILED:
        # As in an interrupted file. A blank reply would be scored as a wrong one.
        return {key: value for key, value in row.items() if not key.startswith(("prompt_", "predicted_"))}
    result, prompts = case["result"], _prompts(spec, records, case)

    def prompt(holder: dict[str, Any], key: str, *steps: str) -> dict[str, Any]:
        return {key: next((prompts[step] for step in steps if step in prompts), holder.get(key, ""))}

    row |= prompt(row, "prompt_hospital_guide", "guide") | {GUIDE: result["guide"]}
    row |= prompt(row, "prompt_clinical_diagnosis", "diagnosis", "chair", "final 1") | {DIAGNOSIS: result["diagnosis"]}
    row |= {
        f"predicted_{key}": text for key, text in strict(result["diagnosis"], case["reference"]["language"]).items()
    }
    for key, impression in result["imaging"].items():
        row[IMAGING][key] |= prompt(row[IMAGING][key], "prompt_impression", f"imaging {key}") | {IMPRESSION: impression}
    row |= {FURTHER_KEYS[count]: reply for count, reply in result.get(FURTHER, {}).items()}
    if spec.options["k"] > 1:
        row[COUNT] = spec.options["k"]
    if case["outcome"] != Outcome.OK:
        row[OUTCOME] = case["outcome"]
    return row


def _result_file(run: StoredRun) -> bytes:
    parts = [part for part in run.parts() if part.spec.scorer_kind == SCORER_KIND]
    if not parts:
        raise BedsideError(f"{run.folder} holds no ClinicalLab task. Export it as jsonl, csv or parquet.")
    if parts[0].spec.settings.repeats > 1:
        raise BedsideError(
            f"{run.folder} has repeats, and a result file has one reply for each task. Export it as jsonl."
        )
    rows, unanswered = [], 0
    for part in parts:
        with part.records(texts=True) as records:
            rows += [_row(part.spec, records, case) for case in records.cases()]
            unanswered += part.spec.data.selected - records.finished
    if unanswered:
        _log.warning("No answer yet, and so none in the file: %s.", pluralize(unanswered, "case"))
    return json.dumps(rows, ensure_ascii=False, indent=2).encode("utf-8", "backslashreplace") + b"\n"


class ResultFileExport(RunExport):
    def export(self, request: ExportRequest) -> None:
        request.write_file(lambda path: path.write_bytes(_result_file(request.run)))
