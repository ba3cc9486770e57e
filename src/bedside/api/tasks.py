"""`tasks`: what tasks there are, and what options they take."""

import typing
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from bedside.catalog.tasks import TaskSpec, all_tasks, find_tasks
from bedside.core.benchmark_task import BenchmarkTask, TaskSet
from bedside.core.roles import JUDGE, READER
from bedside.runner.jury import RUBRIC
from bedside.runner.progress import show_messages
from bedside.scoring.judging.item_rubric import ITEM_RUBRICS
from bedside.scoring.judging.rubric import built_in_rubrics


@dataclass(frozen=True, kw_only=True)
class OptionInfo:
    """One option of a task. `choices` is empty unless it takes one of a fixed set of values."""

    default: Any
    choices: list[Any]
    description: str


@dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """A task as `bedside tasks` describes it. Its `options` include the roles that take a model."""

    name: str
    version: int
    description: str
    access: str
    credit: str
    options: dict[str, OptionInfo]


def describe_options(kind: type[BaseModel]) -> dict[str, OptionInfo]:
    """The fields of a class of options, by name."""
    options = {}
    for name, field in kind.model_fields.items():
        has_choices = typing.get_origin(field.annotation) is typing.Literal
        options[name] = OptionInfo(
            default=None if field.is_required() else field.get_default(call_default_factory=True),
            choices=list(typing.get_args(field.annotation)) if has_choices else [],
            description=field.description or "",
        )
    return options


def _describe(task: BenchmarkTask) -> TaskInfo:
    roles = {role: OptionInfo(default=None, choices=[], description="The model for this role.") for role in task.roles}
    if rubric := task.offered_rubric:
        names = [*built_in_rubrics(), *ITEM_RUBRICS]
        roles |= {
            JUDGE: OptionInfo(default=None, choices=[], description="A model that rates the answers, or several."),
            RUBRIC: OptionInfo(default=rubric, choices=[], description=f"{', '.join(names)} or a TOML file."),
        }
    if task.offers_reader:
        roles[READER] = OptionInfo(default=None, choices=[], description="A model that reads the unreadable replies.")
    return TaskInfo(
        name=task.name,
        version=task.version,
        description=task.description,
        access=task.access,
        credit=task.credit,
        options=describe_options(task.Options) | roles,
    )


def tasks(name: TaskSpec | None = None) -> list[TaskInfo]:
    """The built-in and installed tasks, or those that a name or a file stands for. Nothing is downloaded."""
    show_messages()
    found = all_tasks() if name is None else find_tasks(name)
    return [_describe(each) for task in found for each in (task.listed() if isinstance(task, TaskSet) else [task])]
