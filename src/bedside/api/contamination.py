"""`contamination`: whether a model has memorised the texts of a task."""

from collections.abc import Mapping, Sequence
from typing import Any

from bedside.analysis.results import Run
from bedside.api.arguments import typed_options
from bedside.catalog.contamination import Contamination, ProbeOptions
from bedside.catalog.tasks import TaskSpec
from bedside.core.errors import BedsideError
from bedside.core.options import validate
from bedside.files.paths import PathLike, expand_path
from bedside.models.replay import MAJORITY
from bedside.runner.folder import default_folder
from bedside.runner.model_pool import ModelPool
from bedside.runner.planning import Plan, prepare_task
from bedside.runner.progress import show_messages
from bedside.runner.run import execute

# These replace a named model's own settings, which are meant for answering.
_PLAIN_AND_GREEDY = {
    "api": "completions",
    "temperature": 0,
    **dict.fromkeys(("top_p", "top_k", "repetition_penalty", "stop", "enable_thinking", "reasoning_effort")),
}


def contamination(
    tasks: TaskSpec | Sequence[TaskSpec],
    model: str,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    limit: int | None = None,
    sample: int | None = None,
    stratify: str | None = None,
    seed: int = 0,
    max_cost: float | None = None,
    progress: bool = True,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Run:
    """Check how often a model can go on with the tasks' texts word for word. It is a run, and resumes as one."""
    show_messages()
    if not isinstance(model, str) or model == MAJORITY:
        raise BedsideError("The check needs a language model's tokens. Give hf/NAME, or openai/NAME for a server.")
    given = typed_options(options, more_options, base_url=base_url or None)
    probes = validate(ProbeOptions, {key: given.pop(key) for key in ("ngram", "k") if key in given}, "The command")
    plan = Plan.of(
        tasks,
        given,
        ModelPool(preset_engine="hf"),  # Only in this process are a model's tokens given and read as they are.
        data=data and expand_path(data),
        concurrency=concurrency,
        limit=limit,
        sample=sample,
        stratify=stratify,
        seed=seed,
        max_cost=max_cost,
    )
    plan.model_options |= {**_PLAIN_AND_GREEDY, "max_tokens": probes.ngram}
    candidate = plan.model(model, plan.tasks[0])
    checks = [Contamination(task, candidate, probes) for task in plan.members()]
    parts = plan.checked_parts([plan.part(check, prepare_task(check), candidate) for check in checks])
    return execute(expand_path(out) if out else default_folder(parts), parts, plan.settings, progress=progress)
