"""A study: a run for each cell of its design, and each run's comparison with the first."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bedside.analysis.comparisons import Comparison, compare_runs, holm_corrected
from bedside.analysis.results import Run
from bedside.analysis.stability import Stability, stability_of
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError
from bedside.files.output import make_folder, replacing, writing_to
from bedside.models.config import FILE_NAME
from bedside.runner.batch import Batch, PlannedRun
from bedside.runner.budget import require_prices
from bedside.runner.dry_run import Forecast, forecast
from bedside.runner.folder import default_name, folder_before_edit, resumable_manifest
from bedside.runner.model_pool import ModelPool
from bedside.runner.part import Part
from bedside.runner.planning import Plan, RunSettings
from bedside.runner.runner import models_of
from bedside.runner.study_file import Cell, Design, addresses_in
from bedside.store.run import open_run

_log = logging.getLogger("bedside")


@dataclass(frozen=True, kw_only=True)
class Study:
    """The result of a study.

    `runs` are those begun so far, by name. A dry run has `forecasts` instead. `metrics` are the ones to report.
    """

    path: Path
    complete: bool
    runs: dict[str, Run]
    comparisons: list[Comparison]
    metrics: list[str]
    forecasts: dict[str, Forecast]
    stability: list[Stability] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints, and what summary.json holds."""
        return {
            "study": str(self.path),
            "complete": self.complete,
            "runs": {name: run.to_dict() for name, run in self.runs.items()},
            "comparisons": [comparison.to_dict() for comparison in self.comparisons],
            "stability": [asdict(each) for each in self.stability],
            "forecasts": {name: each.to_dict() for name, each in self.forecasts.items()},
        }


@dataclass(frozen=True, kw_only=True)
class PlannedStudy(Batch):
    """A study whose runs are planned. There is one of the `runs` for each of the `cells`."""

    design: Design
    cells: Sequence[Cell]

    def forecast(self) -> Study:
        """Make a dry run of each cell."""
        forecasts = {run.name: forecast(run.folder, run.parts) for run in self.runs}
        return Study(
            path=self.folder, complete=False, runs={}, comparisons=[], metrics=self.design.metrics, forecasts=forecasts
        )

    def begin(self) -> None:
        """Check that every run can be resumed, and write the ids of the sample."""
        for run in self.runs:
            resumable_manifest(run.folder, run.parts)
        ids = (case.id for part in self.runs[0].parts for _, case, _ in part.selection.cases(part.task))
        self._write("sample_ids.txt", "".join(f"{case_id}\n" for case_id in ids))

    def summarize(self, runs: Sequence[Run]) -> Study:
        """Write summary.json for the runs that were begun. They are compared once all of them are complete."""
        by_name = {planned.name: run for planned, run in zip(self.runs, runs, strict=False)}
        complete = len(runs) == len(self.runs) and all(run.complete for run in runs)
        comparisons, stability = [], []
        if complete:
            comparisons = holm_corrected(list(self._comparisons(by_name)))
            stability = list(stability_of([part for run in runs for part in open_run(run.path).parts()]))
        study = Study(
            path=self.folder,
            complete=complete,
            runs=by_name,
            comparisons=comparisons,
            metrics=self.design.metrics,
            forecasts={},
            stability=stability,
        )
        self._write("summary.json", json.dumps(as_stored(study.to_dict()), indent=1) + "\n")
        return study

    def _comparisons(self, runs: Mapping[str, Run]) -> Iterator[Comparison]:
        """Each run against its model's first, and each model's first against the study's."""
        first_of_study = runs[self.cells[0].name]
        first_by_model: dict[str, Run] = {}
        for cell in self.cells:
            run = runs[cell.name]
            baseline = first_by_model.get(cell.model, first_of_study)
            first_by_model.setdefault(cell.model, run)
            if baseline is run:
                continue
            try:
                yield from compare_runs([open_run(baseline.path).parts(), open_run(run.path).parts()])
            except BedsideError as error:  # As where the arms choose different cases.
                _log.warning("%s is not compared: %s", cell.name, str(error).partition("\n")[0])

    def _write(self, name: str, text: str) -> None:
        path = self.folder / name
        private = any(part.task.access != "open" for part in self.parts)
        with writing_to(path):
            make_folder(self.folder, private=private and not self.folder.exists())
            with replacing(path, private=private) as scratch:
                scratch.write_text(text, encoding="utf-8")


def plan_study(file: Path, design: Design, cells: Sequence[Cell], folder: Path | None, **flags: Any) -> PlannedStudy:
    """Plan every cell, so that whatever can be refused is refused before any run is paid for."""
    pool = ModelPool()
    planned = [_plan_cell(design, cell, pool, {**flags, "files": [file]}) for cell in cells]
    _keep_tokens_from_strangers(file, [part for parts, _ in planned for part in parts])
    if folder is None:
        folder = Path("runs") / f"{file.stem}-{digest([default_name(parts) for parts, _ in planned], 8)}"
        folder = folder_before_edit(folder, {cell.name: parts for cell, (parts, _) in zip(cells, planned, strict=True)})
    runs = [
        PlannedRun(name=cell.name, folder=folder / cell.name, parts=parts, settings=settings)
        for cell, (parts, settings) in zip(cells, planned, strict=True)
    ]
    return PlannedStudy(folder=folder, runs=runs, pool=pool, design=design, cells=cells)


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


def _plan_cell(design: Design, cell: Cell, pool: ModelPool, flags: Mapping[str, Any]) -> tuple[list[Part], RunSettings]:
    selection = design.model_dump(include={"data", "rules", "limit", "seed", "draw"})
    if design.sample is not None and design.sample > 0:  # A sample of 0 takes all the cases.
        selection |= {"sample": design.sample, "stratify": design.stratify}
    address = {"base_url": design.base_url} if design.base_url else {}
    try:
        plan = Plan.of(design.tasks, {**address, **cell.options}, pool=pool, **selection, **flags)
        parts = plan.parts(cell.model, None)
    except BedsideError as error:
        raise BedsideError(f"In the study's run {cell.name}: {error}") from None
    if plan.settings.max_cost is not None:
        require_prices(models_of(parts))
    return parts, plan.settings
