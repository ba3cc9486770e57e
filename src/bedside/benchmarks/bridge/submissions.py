"""Reading outputs in BRIDGE's layout: its result tree, or data files with `pred` filled in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.benchmarks.bridge.files import DATA_ENDING, EXAMPLES_ENDING, RESULT_ENDING, File, Row, files_in
from bedside.benchmarks.bridge.options import MODE
from bedside.benchmarks.bridge.table import task_key
from bedside.benchmarks.bridge.task import BridgeTask
from bedside.core.calls import Outcome
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError
from bedside.core.predictions import Prediction, Predictions, outcome_of
from bedside.files.cells import as_text, is_set

METADATA_ENDING = ".result.metadata.json"

_RESULT_NAME = re.compile(
    rf"(?P<task>.+)-(?P<spelt>{MODE.pattern})-(?P<decoding>greedy|sampling)(?:-(?P<seed>\d+))?", re.I
)
_MODE_NAMES = {"zeroshot": "direct", "fewshot": "direct-5-shot", "5shot": "direct-5-shot"}
_MOST_REPEATS = 1000


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file of outputs. The mode and the decoding are None where neither its name nor its folder gives them."""

    file: File
    task: str
    model: str
    mode: str | None = None
    decoding: str | None = None
    seed: int = 0
    metadata: File | None = None


def _result_source(file: File, stem: str, metadata: File | None) -> Source:
    if not (name := _RESULT_NAME.fullmatch(stem)):
        raise BedsideError(
            f"{file}: the name does not give the task and the mode.\n"
            f"Name it TASK-MODE-DECODING-SEED{RESULT_ENDING}, as in MedNLI-cot-greedy-42{RESULT_ENDING}."
        )
    folders = (part for part in reversed(file.parts[:-1]) if task_key(part) != task_key(name["task"]))
    return Source(
        file=file,
        task=name["task"],
        model=next(folders, "predictions"),
        mode=name["spelt"].lower(),
        decoding=name["decoding"].lower(),
        seed=int(name["seed"] or 0),
        metadata=metadata,
    )


def _filled_source(file: File) -> Source | None:
    """A data file with `pred`, in a folder named after the model and perhaps one named after the mode."""
    if (row := next((row for row in file.streamed_test_rows() if "pred" in row.cells), None)) is None:
        return None
    folders = [part for part in reversed(file.parts[:-1]) if part != "dataset_raw"]
    return Source(
        file=file,
        task=file.stem(DATA_ENDING) or row.text("task") or Path(file.name).stem,
        model=next((part for part in folders if not _mode_named(part)), "predictions"),
        mode=next(filter(None, map(_mode_named, folders[:2])), None),
    )


def _mode_named(folder: str) -> str | None:
    name = _MODE_NAMES.get(task_key(folder), folder.lower())
    return name if MODE.fullmatch(name) else None


def sources_in(path: Path) -> list[Source] | None:
    """The result files at a path, or None for a single file in another layout."""
    files = files_in(path)
    alone = files == [File(path)]
    if alone and path.suffix.lower() not in (".json", ".jsonl"):
        return None
    present = {str(file): file for file in (files_in(path.parent) if alone and _beside(path) else files)}
    sources = []
    for file in files:
        if stem := file.stem(RESULT_ENDING):
            metadata = present.get(str(file)[: -len(RESULT_ENDING)] + METADATA_ENDING)
            sources.append(_result_source(file, stem, metadata))
        elif (alone or file.stem(DATA_ENDING)) and not file.stem(EXAMPLES_ENDING) and (source := _filled_source(file)):
            sources.append(source)
    if not sources and not (alone and not files[0].stem(DATA_ENDING)):
        raise BedsideError(
            f"{path} holds no outputs in BRIDGE's layout.\n"
            f"Give a folder with *{RESULT_ENDING} files, or with *{DATA_ENDING} files whose test rows have `pred`."
        )
    return sources or None


def _beside(path: Path) -> bool:
    return path.with_name(path.name[: -len(RESULT_ENDING)] + METADATA_ENDING).is_file()


def whole_task_beside(source: Source) -> dict[str, Any]:
    """The `labels` and the number of `rows` of the whole data file, which an export of only some of them records."""
    stored = next(source.metadata.objects(), {}).get("bedside") if source.metadata else None
    return stored if isinstance(stored, dict) and stored.keys() >= {"labels", "rows"} else {}


def _given(row: Row) -> Iterator[Prediction]:
    pred = row.cells["pred"]
    for output in map(as_text, (pred or [""]) if isinstance(pred, list) else [pred]):
        stated = outcome_of(row.text("outcome"), blank=not output.strip(), has_error=False)
        # `pred` may then hold the error's text.
        yield Prediction(output=output, outcome=Outcome.FAILED if is_set(row.cells.get("error")) else stated)


def _answered_rows(source: Source) -> Iterator[Row]:
    return (row for row in source.file.test_rows() if "pred" in row.cells)


def _by_attempt(sources: Sequence[Source]) -> dict[tuple[str, int], Prediction]:
    """Each seed's file, and each sample in a list, is one repeat."""
    given: dict[tuple[str, int], Prediction] = {}
    for source in sources:
        before = 1 + max((repeat for _, repeat in given), default=-1)
        for row in _answered_rows(source):
            case_id = row.id
            for repeat, prediction in enumerate(_given(row), before):
                if repeat >= _MOST_REPEATS:
                    raise BedsideError(f"{row.place}: `pred` has over {_MOST_REPEATS:,} samples. Give fewer.")
                given[case_id, repeat] = prediction
    return given


def _check_against(task: BridgeTask, source: Source) -> None:
    """Refuse a result file whose rows or gold are not the data's.

    BRIDGE's own code takes a result file's word for its rows and their gold.
    """
    golds = {case.id: case.reference and digest(case.reference) for case in task.cases()}
    numbers: dict[str, int] = {}
    for row in _answered_rows(source):
        if row.id not in golds:
            problem = f'{task.file} has no test row with the id "{row.id[:40]}"'
        elif numbers.setdefault(row.id, row.number) != row.number:
            problem = f"the id is a duplicate of the one in row {numbers[row.id]}"
        elif (own := task.reference_in(row)) and golds[row.id] not in (None, digest(own)):
            problem = f"the gold output of id {row.id} is not the one in {task.file}"
        else:
            continue
        raise BedsideError(f"{row.place}: {problem}.\nCheck that both come from one version of the data.")


def _example_ids(row: Row) -> list[Any]:
    named = row.cells.get("example_ids", row.cells.get("example"))
    return [one.get("id") if isinstance(one, dict) else one for one in named] if isinstance(named, list) else []


def predictions_in(task: BridgeTask, sources: Sequence[Source], model: str) -> Predictions:
    for source in sources:
        if source.file != task.file:
            _check_against(task, source)
    if not (given := _by_attempt(sources)):
        raise BedsideError(f"{sources[0].file}: no test row has `pred`. Fill it in with the model's replies.")
    task.take_submission(
        file=sources[0].file,
        seeds=[source.seed for source in sources] if all(source.decoding for source in sources) else [],
        example_ids=_example_ids(next(row for source in sources for row in _answered_rows(source))),
        blank=sum(not str(each.output).strip() and each.outcome == Outcome.OK for each in given.values()),
    )
    return Predictions.of(model, given, reload=lambda: _by_attempt(sources))
