"""A run as a submission to BRIDGE: result/TASK/MODEL/TASK-MODE-DECODING-SEED.result.json."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from bedside.benchmarks.bridge.files import RESULT_ENDING
from bedside.benchmarks.bridge.options import bridge_mode
from bedside.benchmarks.bridge.scorer import SCORER_KIND
from bedside.benchmarks.bridge.submissions import METADATA_ENDING
from bedside.benchmarks.bridge.task import SEED
from bedside.core.calls import Outcome
from bedside.core.deviations import as_applied
from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError, pluralize
from bedside.core.roles import CANDIDATE
from bedside.files.output import make_folder, replacing
from bedside.output.exports import ExportRequest, RunExport
from bedside.store.journal import CaseRecord
from bedside.store.manifest import PartSpec
from bedside.store.manual_corrections import as_run
from bedside.store.records import Records
from bedside.store.run import StoredPart, StoredRun

_log = logging.getLogger("bedside")

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _model_folder(spec: PartSpec) -> str:
    options = spec.options
    thinking = {True: "-Thinking", False: "-Non-Thinking", None: ""}[options.get("enable_thinking")]
    effort = f"-{options['reasoning_effort']}" if options.get("reasoning_effort") else ""
    name = spec.model.rstrip("/").rpartition("/")[2] + thinking + effort
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", name).strip(". ") or "model"


def _stem(spec: PartSpec, deviations: Collection[str], repeat: int) -> Path:
    options, task = spec.options, Path(spec.task).name.lstrip(".")
    if "max_tokens" in options:  # A model that is sent no temperature, or ignores it, samples.
        sampled = as_applied(options, deviations).get("temperature") != 0
    else:
        sampled = options["decoding"] == "sampling"
    seeds, mode = spec.submission["seeds"], bridge_mode(options["mode"], options["shots"])
    seed = seeds[repeat] if len(seeds) == spec.settings.repeats else options.get("seed", SEED) + repeat
    return Path(task, _model_folder(spec), f"{task}-{mode}-{'sampling' if sampled else 'greedy'}-{seed}")


def _row(spec: PartSpec, records: Records, case: CaseRecord) -> dict[str, Any]:
    layout, reference = spec.submission, as_run(case)["reference"] or ""  # The leaderboard has its own references.
    is_number = not layout["ids_are_text"] and _WHOLE_NUMBER.fullmatch(case["case"])
    texts = {name: records.text(text_id) for name, text_id in case.get("texts", {}).items()}
    row: dict[str, Any] = {**layout["fields"], "id": int(case["case"]) if is_number else case["case"], "split": "test"}
    row |= {name: text for name, text in texts.items() if name != "input" or spec.access == "open"}
    row |= reference if isinstance(reference, dict) else {"output": reference}
    if spec.options["shots"]:
        row["example_ids"] = layout["example_ids"][: case["result"].get("shots")]
    row["pred"] = case["result"]["pred"]
    if case["outcome"] != Outcome.OK:  # Without the outcome, a refusal would read back as an unreadable answer.
        row["outcome"] = case["outcome"]
    return row


def _write(path: Path, lines: Iterator[bytes], *, private: bool) -> None:
    make_folder(path.parent, private=private)
    with replacing(path, private=private) as scratch, scratch.open("wb") as file:
        file.writelines(lines)


def _json_list(rows: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    yield b"["
    for number, row in enumerate(rows):
        yield (b",\n" if number else b"\n") + to_json(row)
    yield b"\n]\n"


def _write_part(part: StoredPart, root: Path) -> Counter[str]:
    spec = part.spec
    private, counts = spec.access != "open", Counter[str]()
    with part.records(texts=True) as records:
        for repeat in range(spec.settings.repeats):
            indexes = [index for index in range(spec.data.selected) if records.is_finished(index, repeat)]
            counts.update(unanswered=spec.data.selected - len(indexes), files=bool(indexes))
            if not indexes:
                continue
            stem = root / _stem(spec, records.meters[CANDIDATE].deviations, repeat)
            rows = (_row(spec, records, records.case(index, repeat)) for index in indexes)
            path = Path(f"{stem}{RESULT_ENDING}")
            if path.exists():
                counts["replaced"] += 1
            _write(path, _json_list(rows), private=private)
            metadata = Path(f"{stem}{METADATA_ENDING}")
            if len(indexes) < (total := spec.submission["rows"] or spec.data.cases):
                counts["partial"] += 1
                # Scores range over the labels of the whole file, which these rows alone would not give.
                labels = {"bedside": {"labels": spec.scorer_settings["universe"], "rows": total}}
                _write(metadata, iter([to_json(labels), b"\n"]), private=private)
            else:
                metadata.unlink(missing_ok=True)
    return counts


def _refuse_same_files(parts: Sequence[StoredPart]) -> None:
    """A submission's names tell only the task, model, mode, decoding and seed."""
    firsts: dict[Path, StoredRun] = {}
    for part in parts:
        deviations = part.records().meters[CANDIDATE].deviations
        for stem in (_stem(part.spec, deviations, repeat) for repeat in range(part.spec.settings.repeats)):
            if (first := firsts.setdefault(stem, part.run)) is not part.run:
                raise BedsideError(
                    f"{first.folder} and {part.run.folder} would both write {stem.name}.\n"
                    "Export them one by one, each into its own folder."
                )


def _write_submission(runs: Sequence[StoredRun], out: Path) -> None:
    parts = [part for run in runs for part in run.parts() if part.spec.scorer_kind == SCORER_KIND]
    if not parts:
        raise BedsideError(f"{runs[0].folder} holds no BRIDGE task. Export it as jsonl, csv or parquet.")
    if len(runs) > 1:
        _refuse_same_files(parts)
    if out.is_file():
        raise BedsideError(f"{out} is a file, and a submission is a folder. Give --out a folder.")
    root = out if out.name == "result" else out / "result"
    counts = sum((_write_part(part, root) for part in parts), Counter[str]())
    if not counts["files"]:
        raise BedsideError(f"{parts[0].run.folder} holds no answer yet. Repeat the run's command first.")
    if unanswered := counts["unanswered"]:
        _log.warning(
            "Left out, since they have no answer yet: %s. Repeat the run's command.", pluralize(unanswered, "case")
        )
    if replaced := counts["replaced"]:
        _log.warning("Replaced %s of the same task, model name and mode in %s.", pluralize(replaced, "file"), root)
    if partial := counts["partial"]:
        _log.warning(
            "Not all test rows of the task are in %s; a submission needs them all.", pluralize(partial, "file")
        )
    if any(part.spec.access != "open" for part in parts):
        _log.warning(
            "Restricted tasks have no `input`, but their gold and the model's replies may still quote patients."
        )


class SubmissionExport(RunExport):
    def export(self, request: ExportRequest) -> None:
        _write_submission(request.runs, request.out)
