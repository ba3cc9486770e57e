"""`study`: grids of runs on the same cases."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from bedside.api.arguments import typed_options
from bedside.core.task import Rules
from bedside.files.paths import PathLike, expand_path
from bedside.runner.batch import run_sequentially
from bedside.runner.cluster.launch import planned_for, run_on_cluster
from bedside.runner.cluster.settings import Cluster
from bedside.runner.progress import show_messages
from bedside.runner.studies.study import Study
from bedside.runner.studies.study_file import cells_of, find_study, read_design
from bedside.runner.studies.study_plan import plan_study


def study(
    file: PathLike,
    *,
    models: str | Sequence[str] = (),
    data: PathLike | None = None,
    out: PathLike | None = None,
    rules: Rules | None = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    max_tokens: int | None = None,
    limit: int | None = None,
    sample: int | None = None,
    stratify: str | None = None,
    seed: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
    cluster: Cluster | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Study:
    """Run a study file, or a shipped study by its name, or resume it. Arguments replace the file's values."""
    show_messages()
    path = find_study(os.fspath(file))
    typed = typed_options(options, more_options, max_tokens=max_tokens or None)
    if cluster is not None and not isinstance(cluster, Cluster):  # A task may have an option by this name.
        typed["cluster"], cluster = cluster, None
    flags = {
        "models": models or typed.pop("model", None),
        "data": data and expand_path(data),
        "rules": rules,
        "base_url": base_url,
        "limit": limit,
        "sample": sample,
        "seed": seed,
        "stratify": stratify,
    }
    design = read_design(path, flags)
    cells = cells_of(design, typed, path)
    folder = expand_path(out) if out else None
    plan = partial(
        plan_study, path, design.description, cells, concurrency=concurrency, max_cost=max_cost, dry_run=dry_run
    )

    if cluster is None:
        planned = plan(folder)
        if dry_run:
            return planned.forecast()
        planned.begin()
        return planned.summarize(run_sequentially(planned.runs, progress=progress))

    with planned_for(cluster, plan, folder) as planned:
        if dry_run:
            return planned.forecast()
        planned.begin()
        return planned.summarize(run_on_cluster(cluster, planned, plan, progress=progress))
