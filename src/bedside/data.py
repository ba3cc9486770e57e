"""Data sets: `bedside.data.list`, `bedside.data.fetch`, `bedside.data.check` and `bedside.data.build`."""

import builtins
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bedside.catalog.registry import built_in_benchmarks
from bedside.catalog.single_turn.references import BlankReferences
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.catalog.tasks import TaskSpec, data_sets
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.roles import JUDGE
from bedside.files.paths import PathLike, expand_path
from bedside.models.function import FunctionModel
from bedside.models.settings import ModelSettings
from bedside.runner.dry_run import first_request
from bedside.runner.event_loop import run_to_end
from bedside.runner.planning import Plan, prepare_task
from bedside.runner.progress import show_messages
from bedside.runner.selection import cases_of
from bedside.scoring.judging.item_rubric import offered_item_metrics

__all__ = ["DataBuild", "DataCheck", "DataSet", "build", "check", "fetch", "list"]

_MOST_LABELS_COUNTED = 50


@dataclass(frozen=True, kw_only=True)
class DataSet:
    name: str
    description: str
    licence: str
    credit: str
    tasks: builtins.list[str]
    folder: Path
    downloaded: bool


@dataclass(frozen=True, kw_only=True)
class DataCheck:
    """`labels` counts the references where there are few distinct short ones; `messages` is the first prompt."""

    task: str
    access: str
    cases: int
    patients: int | None
    labels: dict[str, int]
    unlabelled: int
    """The number of cases without a reference."""
    blank_unlabelled: dict[str, int]
    """By column, the number of blank references that are left out of the scores."""
    blank_none: dict[str, int]
    """By column, the number of blank references that make "none" the right answer."""
    metrics: builtins.list[str]
    first_id: str
    messages: builtins.list[dict[str, Any]]
    notes: builtins.list[str]


@dataclass(frozen=True, kw_only=True)
class DataBuild:
    """`dropped` counts the `notes` read by reason; `partitions` counts rows by split, and `empty_sections` by name."""

    name: str
    folder: Path
    split: str
    notes: int
    dropped: dict[str, int]
    partitions: dict[str, dict[str, int]]
    empty_sections: dict[str, int]
    listed_without_note: int


def _builders() -> dict[str, Callable[..., Any]]:
    return {name: build for benchmark in built_in_benchmarks() for name, build in benchmark.builders().items()}


def list() -> builtins.list[DataSet]:
    """The open data sets that Bedside can download."""
    return [
        DataSet(
            name=name,
            description=each.description,
            licence=each.licence,
            credit=each.credit,
            tasks=[task["name"] for task in each.tasks],
            folder=each.source.cache,
            downloaded=not each.source.missing(each.source.cache),
        )
        for name, each in data_sets().items()
    ]


def fetch(name: str, *, out: PathLike | None = None) -> Path:
    """Download a data set, named by itself or by one of its tasks, and return its folder."""
    show_messages()
    sets = data_sets()
    for each in sets.values():
        if name in (each.name, *(task["name"] for task in each.tasks)):
            return each.source.fetch(expand_path(out) if out else None)
    if name in _builders():
        raise BedsideError(f"{name} cannot be downloaded. Make it from your own copy with `bedside data build {name}`.")
    raise BedsideError(f'There is no data set "{name}".{did_you_mean(name, sets)} The sets are: {", ".join(sets)}.')


def check(
    task: TaskSpec,
    *,
    data: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> builtins.list[DataCheck]:
    """Read every case as a run would, without a model. Raises BedsideError for the first that does not fit."""
    show_messages()
    plan = Plan.of(task, {**(options or {}), **more_options}, data=data and expand_path(data), dry_run=True)
    plan.judging.setdefault(JUDGE, "none")  # The data can be checked before a judge is chosen.
    checks = []
    for each in plan.members():
        survey = prepare_task(each)
        plan.role_models |= {role: str for role in each.needed_roles if role not in plan.role_models}
        request, error = run_to_end(first_request(plan.part(each, survey, FunctionModel(str, "none", ModelSettings()))))
        if error:
            raise BedsideError(f"{each.name}, case {survey.ids[0]}: {error}.\nCorrect the task.")
        labels, patients, unlabelled = Counter[str](), set(), 0
        for case in cases_of(each):
            patients.add(case.patient)
            if case.reference is None:
                unlabelled += each.has_references or not case.criteria
            elif len(labels) <= _MOST_LABELS_COUNTED:
                labels[case.reference if isinstance(case.reference, str) and len(case.reference) <= 40 else ""] += 1
        blanks = each.blank_references if isinstance(each, SingleTurnTask) else BlankReferences()
        checks.append(
            DataCheck(
                task=each.name,
                access=each.access,
                cases=len(survey.ids),
                patients=len(patients - {None}) or None,
                labels={} if "" in labels or len(labels) > _MOST_LABELS_COUNTED else dict(labels.most_common()),
                unlabelled=unlabelled,
                blank_unlabelled=dict(blanks.unlabelled),
                blank_none=dict(blanks.none),
                metrics=[*offered_item_metrics(each, with_bounds=False), *each.metrics],
                first_id=survey.ids[0],
                messages=[message.to_dict() for message in request.messages] if request else [],
                notes=[*each.notes_on_scores()],
            )
        )
    return checks


def build(
    name: str,
    *,
    source: PathLike,
    out: PathLike,
    notes: PathLike | None = None,
    splits: PathLike | None = None,
    seed: int = 0,
    progress: bool = True,
) -> DataBuild:
    """Build a data set from your own copy of its source. Without `splits`, patients are split by `seed`."""
    builders = _builders()
    if name not in builders:
        raise BedsideError(
            f'There is no data set "{name}" to build.{did_you_mean(name, builders)}'
            f" Bedside builds: {', '.join(builders)}."
        )
    # An unset shell variable must not mean the working directory, or another split.
    for flag, path in {"--from": source, "--out": out, "--notes": notes, "--splits": splits}.items():
        if path == "":
            raise BedsideError(f"{flag} is empty. Name a folder.")
    show_messages()
    counts = builders[name](
        source=expand_path(source),
        out=expand_path(out),
        notes=expand_path(notes) if notes else None,
        splits=expand_path(splits) if splits else None,
        seed=operator.index(seed),
        progress=progress,
    )
    return DataBuild(name=name, folder=expand_path(out), **asdict(counts))
