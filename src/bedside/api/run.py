"""`run` and `score`: making a run with a model, or from outputs made elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

from bedside.analysis.results import Run
from bedside.api.arguments import typed_options
from bedside.catalog.tasks import TaskSpec
from bedside.core.options import validate
from bedside.core.task import Rules
from bedside.files.paths import PathLike, expand_path
from bedside.models.replay import Replay
from bedside.models.settings import ModelSettings
from bedside.runner.batch import Batch, PlannedRun
from bedside.runner.cluster.launch import planned_for, run_on_cluster
from bedside.runner.cluster.settings import Cluster
from bedside.runner.dry_run import Forecast, forecast
from bedside.runner.edits.edited_answers import check_answers
from bedside.runner.folder import dated_folder, default_folder, holds_a_run
from bedside.runner.model_pool import ModelPool, ModelSpec
from bedside.runner.planning import Plan
from bedside.runner.predictions import predictions_for
from bedside.runner.preset_engines import planned_as_begun
from bedside.runner.progress import show_messages
from bedside.runner.run import execute
from bedside.runner.stages import stages_of
from bedside.store.run import open_run

_log = logging.getLogger("bedside")

_CASES_WORTH_PROGRESS = 10_000


@overload
def run(
    tasks: TaskSpec | Sequence[TaskSpec], model: ModelSpec, *, dry_run: Literal[True], **arguments: Any
) -> Forecast: ...
@overload
def run(
    tasks: TaskSpec | Sequence[TaskSpec],
    model: ModelSpec,
    *,
    dry_run: Literal[False] = False,
    **arguments: Any,
) -> Run: ...
def run(
    tasks: TaskSpec | Sequence[TaskSpec],
    model: ModelSpec,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    rules: Rules = "corrected",
    base_url: str | None = None,
    concurrency: int | None = None,
    max_tokens: int | None = None,
    limit: int | None = None,
    sample: int | None = None,
    stratify: str | None = None,
    seed: int = 0,
    max_cost: float | None = None,
    dry_run: bool = False,
    fresh: bool = False,
    model_name: str | None = None,
    progress: bool = True,
    cluster: Cluster | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Run | Forecast:
    """Run a model on tasks, or resume that run, and return its scores.

    `model` is a name, or a function from a list of messages to the reply. Bedside cannot see all that a function
    depends on, so without `out` or a `model_name` each call begins a new run. Options are keywords or in `options`.
    Raises BedsideError for bad input or a refusal; a run that merely did not finish comes back with `complete` false.
    `cluster` is a `Ray` or a `Slurm`. With `fresh`, every case is asked again, and no earlier run is touched: the
    folder's name gets the date, unless `out` names one that holds no run.
    """
    show_messages()
    typed = typed_options(options, more_options, base_url=base_url, max_tokens=max_tokens)
    if cluster is not None and not isinstance(cluster, Cluster):  # A task may have an option by this name.
        typed["cluster"], cluster = cluster, None
    settings = {
        "data": data and expand_path(data),
        "rules": rules,
        "concurrency": concurrency,
        "max_cost": max_cost,
        "limit": limit,
        "sample": sample,
        "stratify": stratify,
        "seed": seed,
        "dry_run": dry_run,
    }
    folder = expand_path(out) if out else None
    plan = partial(plan_run, tasks, model, model_name, typed, settings)
    first_plan = partial(plan, fresh=fresh)

    if cluster is None:
        (planned,) = first_plan(folder).runs
        if dry_run:
            return forecast(planned.folder, planned.parts)
        return execute(planned.folder, planned.parts, planned.settings, progress=progress)

    with planned_for(cluster, first_plan, folder) as batch:
        if dry_run:
            return forecast(batch.folder, batch.parts)
        return run_on_cluster(cluster, batch, plan, progress=progress)[0]


def plan_run(
    tasks: TaskSpec | Sequence[TaskSpec],
    model: ModelSpec,
    name: str | None,
    options: Mapping[str, Any],
    settings: Mapping[str, Any],
    folder: Path | None,
    *,
    fresh: bool = False,
) -> Batch:
    """Plan one run, and name its folder if none is given."""

    def planned(pool: ModelPool) -> Batch:
        plan = Plan.of(tasks, options, pool, **settings)
        parts = plan.parts(model, name)
        own = folder or default_folder(parts, at_random=callable(model) and not name)
        if fresh and (folder is None or holds_a_run(folder)):
            own = dated_folder(own)
        return Batch(folder=own, runs=[PlannedRun(folder=own, parts=parts, settings=plan.settings)], pool=pool)

    batch = planned(ModelPool()) if fresh else planned_as_begun(planned, folder)
    if fresh and not settings.get("dry_run"):
        _log.info("The fresh run is %s. If it stops, resume it with that as --out, and without --fresh.", batch.folder)
    return batch


@overload
def score(task: TaskSpec, predictions: PathLike, *, dry_run: Literal[True], **arguments: Any) -> Forecast: ...
@overload
def score(task: TaskSpec, predictions: PathLike, *, dry_run: Literal[False] = False, **arguments: Any) -> Run: ...
def score(
    task: TaskSpec,
    predictions: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    rules: Rules = "corrected",
    limit: int | None = None,
    sample: int | None = None,
    stratify: str | None = None,
    seed: int = 0,
    by_position: bool = False,
    model_name: str | None = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Run | Forecast:
    """Score outputs made elsewhere, and write them as a run. Only the cases that they name are scored.

    `base_url`, `concurrency` and `max_cost` are for a judge or a reader, whose calls a `dry_run` counts.
    """
    show_messages()
    path = expand_path(predictions)
    plan = Plan.of(
        task,
        typed_options(options, more_options, base_url=base_url or None),
        files=[path],
        data=data and expand_path(data),
        rules=rules,
        concurrency=concurrency,
        max_cost=max_cost,
        limit=limit,
        sample=sample,
        stratify=stratify,
        seed=seed,
        dry_run=dry_run,
    )
    settings = validate(ModelSettings, plan.model_options, "Model settings")
    parts, outputs = [], []
    for each, case_index, given in predictions_for(plan, path, model_name, by_position=by_position):
        parts.append(plan.part(each, case_index, Replay(given, settings), given.ids, given.repeats))
        outputs.append(given)
    is_slow = sum(part.size for part in parts) >= _CASES_WORTH_PROGRESS or any(map(stages_of, parts))
    folder = expand_path(out) if out else default_folder(parts)
    if dry_run:
        return forecast(folder, plan.checked_parts(parts))
    scored = execute(folder, plan.checked_parts(parts), plan.settings, progress=is_slow)
    for part, given, result in zip(open_run(folder).parts(), outputs, scored.results, strict=True):
        if given.has_answers:
            result.notes.extend(check_answers(part, given.load(), path))
    return scored
