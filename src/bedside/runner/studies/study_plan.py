"""Planning a study: a run for each cell, without the tasks that another cell's run has in just the same way."""

import glob
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bedside.analysis.entries import study_layout
from bedside.analysis.results import Run, read_run
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError
from bedside.files.output import make_folder, replacing, writing_to
from bedside.models.config import FILE_NAME
from bedside.runner.batch import Batch, PlannedRun
from bedside.runner.budget import require_prices
from bedside.runner.dry_run import forecast
from bedside.runner.folder import default_name, folder_before_edit, holds_a_run, resumable_manifest
from bedside.runner.model_pool import ModelPool
from bedside.runner.part import Part
from bedside.runner.planning import Plan, RunSettings
from bedside.runner.preset_engines import planned_as_begun
from bedside.runner.runner import models_of
from bedside.runner.studies.reuse import EarlierReplies, PartReuse
from bedside.runner.studies.study import Study, study_of
from bedside.runner.studies.study_file import Cell, addresses_in, folder_name
from bedside.store.manifest import find_runs, read_manifest
from bedside.store.run import open_run
from bedside.store.study import FORMAT, INDEX_FILE, SAMPLE_FILE, SUMMARY_FILE, StoredCell, StudyIndex


@dataclass(frozen=True, kw_only=True)
class _PlannedCell:
    """A cell with a part for each of its tasks, whichever run comes to hold it."""

    cell: Cell
    parts: Sequence[Part]
    settings: RunSettings


@dataclass(frozen=True, kw_only=True)
class PlannedStudy(Batch):
    """A study whose runs are planned. They go model by model, so that each model is loaded once."""

    index: StudyIndex
    cells: Sequence[_PlannedCell]

    def forecast(self) -> Study:
        """Make a dry run of each run."""
        forecasts = {run.name: forecast(run.folder, run.parts) for run in self.runs}
        parts = {name: cell.part for cell in reversed(self.index.cells) for name in cell.runs.values()}
        return Study(
            path=self.folder,
            complete=False,
            forecasts={name: forecasts[name] for name in self.index.runs},
            parts={name: parts[name] for name in self.index.runs},
        )

    def begin(self) -> None:
        """Check that every run can be resumed, and write the index and the ids of each part's sample."""
        if holds_a_run(self.folder):
            raise BedsideError(
                f"{self.folder} holds a single run, and a study needs its own folder. Give another --out."
            )
        for run in self.runs:
            resumable_manifest(run.folder, run.parts)
        self._write(Path(INDEX_FILE), self.index.model_dump_json(indent=1) + "\n")
        for name, first in {each.cell.part: each for each in reversed(self.cells)}.items():
            ids = (case.id for part in first.parts for _, case, _ in part.selection.cases(part.task))
            self._write(Path(name and folder_name(name), SAMPLE_FILE), "".join(f"{case_id}\n" for case_id in ids))

    def summarize(self, runs: Sequence[Run]) -> Study:
        """Write summary.json for the runs that were begun. They are compared once all of them are complete."""
        begun = {planned.name: run for planned, run in zip(self.runs, runs, strict=False)}
        by_name = {name: begun[name] for name in self.index.runs if name in begun}
        stored = {name: open_run(run.path).parts() for name, run in by_name.items()}
        layout = study_layout(self.folder, self.index, stored)
        for name, parts in layout.runs.items():
            if any(part.borrowed for part in parts):  # It is to be scored on references corrected in another run.
                by_name[name] = replace(read_run(by_name[name].path, parts), stopped=by_name[name].stopped)
        study = study_of(layout, by_name)
        self._write(Path(SUMMARY_FILE), json.dumps(as_stored(study.to_dict()), indent=1) + "\n")
        return study

    def _write(self, name: Path, text: str) -> None:
        path = self.folder / name
        private = any(part.task.access != "open" for part in self.parts)
        with writing_to(path):
            make_folder(self.folder, private=private and not self.folder.exists())
            path.parent.mkdir(exist_ok=True)
            with replacing(path, private=private) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def plan_study(file: Path, description: str, cells: Sequence[Cell], folder: Path | None, **flags: Any) -> PlannedStudy:
    """Plan every cell, so that whatever can be refused is refused before any run is paid for."""
    return planned_as_begun(partial(_plan_study, file, description, cells, folder, flags), folder)


def _plan_study(
    file: Path, description: str, cells: Sequence[Cell], folder: Path | None, flags: Mapping[str, Any], pool: ModelPool
) -> PlannedStudy:
    planned = [_plan_cell(cell, pool, {**flags, "files": [file]}) for cell in cells]
    _keep_tokens_from_strangers(file, [part for each in planned for part in each.parts])
    folder = folder or _default_folder(file, planned)
    runs, holders = _runs_without_repetition(folder, planned)
    earlier = EarlierReplies(dict.fromkeys([*(run.folder for run in runs), *_earlier_runs(file, folder)]))
    for run in runs:
        for part in run.parts:
            part.reuse = PartReuse(earlier, run.folder, part)
    stored = [
        StoredCell(
            part=cell.part,
            model=cell.model_label,
            variant=as_stored(cell.variant),
            metrics=cell.design.metrics,
            runs=own,
        )
        for cell, own in zip(cells, holders, strict=True)
    ]
    index = StudyIndex(format=FORMAT, description=description, cells=stored)
    return PlannedStudy(folder=folder, runs=runs, pool=pool, index=index, cells=planned)


def _plan_cell(cell: Cell, pool: ModelPool, flags: Mapping[str, Any]) -> _PlannedCell:
    design = cell.design
    selection = design.model_dump(include={"data", "rules", "limit", "seed", "draw"})
    if design.sample is not None and design.sample > 0:  # A sample of 0 takes all the cases.
        selection |= {"sample": design.sample, "stratify": design.stratify or None}
    address = {"base_url": design.base_url} if design.base_url else {}
    try:
        plan = Plan.of(design.tasks, {**address, **cell.options}, pool=pool, **selection, **flags)
        parts = plan.parts(cell.model, None)
    except BedsideError as error:
        is_shared = len(design.tasks) > 1 and any(f"{key}=" in str(error) for key in design.varied())
        hint = "\nIf the option is not meant for this task, give the task a part of its own." if is_shared else ""
        raise BedsideError(f"In the study's run {cell.name}: {error}{hint}") from None
    if plan.settings.max_cost is not None:
        require_prices(models_of(parts))
    return _PlannedCell(cell=cell, parts=parts, settings=plan.settings)


def _keep_tokens_from_strangers(file: Path, parts: Sequence[Part]) -> None:
    """Refuse to send a login's token to a host that only the study file names, since that may be someone else's.

    Such a token often opens a whole cloud account, and is found without the user naming it.
    """
    addresses = addresses_in(file)
    for part in parts:
        for role, model in part.models.items():
            settings = model.settings
            is_cloud = model.identity().get("provider") in ("bedrock", "vertex")
            has_token = is_cloud or settings.api_key_command or settings.extra_headers
            strangers = [each["host"] for each in part.declarations[role] if each["trust"] in (None, "none")]
            if has_token and strangers and (settings.base_url in addresses or settings.proxy in addresses):
                raise BedsideError(
                    f"{file} would send the credentials of {model.name} to {strangers[0]}. No request was sent.\n"
                    f"If you trust that host, move its address from the study to a named model in {FILE_NAME}."
                )


def _default_folder(file: Path, planned: Sequence[_PlannedCell]) -> Path:
    folder = Path("runs") / f"{file.stem}-{digest([default_name(each.parts) for each in planned], 8)}"
    runs, _ = _runs_without_repetition(folder, planned)
    return folder_before_edit(folder, {run.name: run.parts for run in runs})


def _earlier_runs(file: Path, folder: Path) -> list[Path]:
    """The runs in the study's folder, and if that is a default one, in those that the file had before it was edited.

    A study in a folder of the user's choice takes nothing from elsewhere, so that is the way to ask afresh.
    """
    pattern = f"{glob.escape(file.stem)}-{'[0-9a-f]' * 8}"
    is_default = folder.parent == Path("runs") and folder.match(pattern)
    return [
        run for each in (sorted(folder.parent.glob(pattern)) if is_default else [folder]) for run in find_runs(each)
    ]


def _identity(part: Part) -> str:
    """A hash that is the same for two parts only if they would ask, store and score the same."""
    spec = part.spec("-").to_dict() | {"data_given": None}
    settings = {role: repr(model.settings) for role, model in part.models.items()}
    return digest([spec, settings, part.task.origin.path and part.task.origin.path.resolve()])


def _stored_tasks(folder: Path) -> list[str]:
    """The tasks of the run in this folder. If it cannot be read, resuming it says so."""
    with suppress(BedsideError):
        return [spec.task for spec in read_manifest(folder).parts]
    return []


def _run_name(folder: Path, cell: Cell) -> str:
    """The cell's name, unless its run would lie within another or around some, as after the grid was edited."""
    path = folder / cell.name
    if any(holds_a_run(folder / parent) for parent in Path(cell.name).parents[:-1]):
        return cell.name.replace("/", "+")
    return f"{cell.name}/default" if find_runs(path) not in ([], [path]) else cell.name


def _runs_without_repetition(
    folder: Path, planned: Sequence[_PlannedCell]
) -> tuple[list[PlannedRun], list[dict[str, str]]]:
    """The runs to make, and for each cell the run that holds each of its tasks.

    A stored run keeps the tasks that it has, in their order. Any other goes to the first cell that asks for it.
    """
    names = [_run_name(folder, each.cell) for each in planned]
    stored = [_stored_tasks(folder / name) for name in names]
    identities = [{part.task.name: _identity(part) for part in each.parts} for each in planned]
    holder_by_identity: dict[str, str] = {}
    for name, tasks, own in zip(names, stored, identities, strict=True):
        for task in own.keys() & tasks:
            holder_by_identity.setdefault(own[task], name)

    runs_by_model: dict[str, list[PlannedRun]] = {}
    holders = []
    for each, name, tasks, own in zip(planned, names, stored, identities, strict=True):
        holders.append(
            {task: name if task in tasks else holder_by_identity.setdefault(own[task], name) for task in own}
        )
        parts = [part for part in each.parts if holders[-1][part.task.name] == name]
        if own.keys() >= set(tasks):
            parts.sort(key=lambda part: (*tasks, part.task.name).index(part.task.name))
        if parts:
            run = PlannedRun(name=name, folder=folder / name, parts=parts, settings=each.settings)
            runs_by_model.setdefault(each.cell.model, []).append(run)
    return [run for runs in runs_by_model.values() for run in runs], holders
