"""A batch: the runs that one command carries out together, as a study does, or hands to a cluster."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.analysis.results import Run
from bedside.models.model import Model, underlying_model
from bedside.runner.event_loop import Loop
from bedside.runner.folder import holds_a_run
from bedside.runner.model_pool import ModelPool
from bedside.runner.part import Part
from bedside.runner.planning import RunSettings
from bedside.runner.run import execute
from bedside.runner.runner import close_all, models_of
from bedside.store.manifest import read_manifest
from bedside.store.records import records_of
from bedside.store.spending import cost_of

_log = logging.getLogger("bedside")


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """A run that is planned and not yet begun. It has a `name` in a study."""

    name: str = ""
    folder: Path
    parts: Sequence[Part]
    settings: RunSettings


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The planned runs of one command, and the pool of the models that they share."""

    folder: Path
    runs: Sequence[PlannedRun]
    pool: ModelPool

    @property
    def parts(self) -> list[Part]:
        return [part for run in self.runs for part in run.parts]

    def summarize(self, runs: Sequence[Run]) -> object:
        """Write what belongs to the runs as a whole. A study has a summary, and a single run has nothing."""
        return None


@contextmanager
def shared_loop(runs: Sequence[PlannedRun]) -> Iterator[Loop]:
    """One event loop for all the runs, so that a model is loaded once. The models are closed at its end."""
    with Loop() as loop:
        try:
            yield loop
        finally:
            loop.run(close_all(models_of([part for run in runs for part in run.parts])))


def models_needed_after(position: int, runs: Sequence[PlannedRun]) -> set[Model]:
    """The models of the runs that follow the one in this position."""
    return {underlying_model(model) for run in runs[position + 1 :] for model in models_of(run.parts)}


def cost_so_far(folder: Path) -> float:
    """What has been paid for a run, by its journal. Replies that it took from another run are left out."""
    if not holds_a_run(folder):
        return 0.0
    return sum(
        cost_of(meter.usage, spec.model_in(role).to_dict()) or 0.0
        for spec in read_manifest(folder).parts
        for role, meter in records_of(folder, spec).meters.items()
    )


def run_sequentially(
    runs: Sequence[PlannedRun], *, progress: bool, cluster: dict[str, Any] | None = None, prepare_only: bool = False
) -> list[Run]:
    """Execute the runs one after another, up to the first that is stopped. --max-cost is for all of them together."""
    done: list[Run] = []
    is_limited = len(runs) > 1 and runs[0].settings.max_cost is not None
    costs = [cost_so_far(run.folder) for run in runs] if is_limited else []
    with shared_loop(runs) as loop:
        for position, planned in enumerate(runs):
            if planned.name and not prepare_only:
                _log.info("Run %d of %d: %s", position + 1, len(runs), planned.name)
            settings = planned.settings
            if settings.max_cost is not None:
                left = settings.max_cost - sum(costs[:position]) - sum(costs[position + 1 :])
                settings = settings.model_copy(update={"max_cost": max(left, 0.0)})
            run = execute(
                planned.folder,
                planned.parts,
                settings,
                progress=progress,
                loop=loop,
                keep=models_needed_after(position, runs),
                cluster=cluster,
                prepare_only=prepare_only,
            )
            done.append(run)
            if is_limited:
                costs[position] = cost_so_far(planned.folder)
            if run.stopped:
                break
    return done
