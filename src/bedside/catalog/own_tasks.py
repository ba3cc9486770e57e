"""A user's own tasks: a task file with no code, or a `Task` written in Python."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.catalog.single_turn.record_task import RecordTask
from bedside.catalog.single_turn.task import SingleTurnTask
from bedside.core.benchmark_task import BenchmarkTask, Origin
from bedside.core.case_view import INPUT_JSON
from bedside.core.encoding import text_digest, to_json
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import Options, validate
from bedside.core.roles import JUDGE, Roles
from bedside.core.task import Case, Score, Task
from bedside.files.plugins import classes_in, loading
from bedside.files.text import read_toml


def _forwarded(name: str) -> Any:
    """An attribute that is the wrapped task's, which may change it at any time."""
    return property(lambda self: getattr(self.task, name), lambda self, value: setattr(self.task, name, value))


class PythonTask(BenchmarkTask):
    """Wraps a plain `Task`, and uses nothing of it but the documented names."""

    version = _forwarded("version")
    description = _forwarded("description")
    access = _forwarded("access")
    credit = _forwarded("credit")
    roles = _forwarded("roles")
    decoding = _forwarded("decoding")
    metrics = _forwarded("metrics")
    Options = _forwarded("Options")
    options = _forwarded("options")
    data = _forwarded("data")
    rules = _forwarded("rules")
    seed = _forwarded("seed")

    def __init__(self, task: Task, origin: Origin, rubric: str | None) -> None:
        self.task, self.origin = task, origin
        # A task with a role or an option of one of these names calls its judge itself.
        own_names = {*task.roles, *getattr(task.Options, "model_fields", ())}
        self.offered_rubric = (rubric or "answer") if own_names.isdisjoint((JUDGE, "rubric")) else None

    @property
    def name(self) -> str:  # type: ignore[override]
        """Its name, or else that of its class, so that a task without one can still be listed."""
        return getattr(self.task, "name", type(self.task).__name__)

    def check_definition(self) -> None:
        task, kind = self.task, type(self.task)
        if not isinstance(getattr(task, "name", None), str):
            raise BedsideError(f'The task {kind.__name__} has no name. Give it one, as in name = "triage".')
        if missing := [name for name in ("cases", "solve", "score") if getattr(kind, name) is getattr(Task, name)]:
            raise BedsideError(f"The task {task.name} lacks {' and '.join(missing)}. Add each as a method.")
        if not all(map(inspect.iscoroutinefunction, (task.solve, task.assess))):
            raise BedsideError(f"In the task {task.name}, solve and assess must be `async def`.")
        if task.access not in ("open", "restricted") or not issubclass(kind.Options, Options):
            raise BedsideError(
                f'In the task {task.name}, access is "open" or "restricted", and Options a bedside.Options.'
            )

    def prepare(self) -> None:
        self.task.prepare()
        # Any fault in `cases` is reported when they are indexed.
        with suppress(Exception):
            self.needs_judge = bool(self.offered_rubric and next(iter(self.task.cases())).criteria)
            if self.needs_judge:
                self.offered_rubric = "criteria"
                self.has_references = any(case.reference is not None for case in self.task.cases())

    @property
    def needs_no_reference(self) -> bool:
        """Whether its cases have criteria in place of references. Its `score` then gets None for the reference."""
        return not self.has_references

    def cases(self) -> Iterable[Case[Any]]:
        return self.task.cases()

    async def solve(self, case: Case[Any], models: Roles) -> Any:
        return await self.task.solve(case, models)

    @property
    def assesses(self) -> bool:
        return type(self.task).assess is not Task.assess

    async def assess(self, case: Case[Any], result: Any, models: Roles) -> Any:
        return await self.task.assess(case, result, models)

    def score(self, result: Any, reference: Any, /) -> Score:
        return self.task.score(result, reference)

    def case_texts(self, case: Case[Any]) -> Mapping[str, str]:
        """The input as JSON, if the task has a benchmark whose view may read it."""
        return {INPUT_JSON: to_json(case.input).decode()} if self.origin.benchmark else {}

    def places(self) -> list[Path]:
        # A task that is given as an object has no origin, but its class may have a file.
        module_file = getattr(inspect.getmodule(type(self.task)), "__file__", None)
        return [*super().places(), Path(module_file)] if module_file else super().places()

    def score_code(self) -> str | None:
        try:
            return text_digest("".join(inspect.getsource(type(self.task).score).split()))
        except (OSError, TypeError):
            return None


def runnable(task: Task, origin: Origin | None = None, rubric: str | None = None) -> BenchmarkTask:
    """The task itself if the runner can use it as it is, and otherwise its wrapper."""
    return task if isinstance(task, BenchmarkTask) else PythonTask(task, origin or Origin(), rubric)


def tasks_in_python_file(path: Path, wanted: str | None) -> list[BenchmarkTask]:
    """Every named Task that the file defines, or the one whose class or name is `wanted`."""
    with loading(path) as module:
        objects = [value for value in vars(module).values() if isinstance(value, Task)]
        named = [kind for kind in classes_in(module) if issubclass(kind, Task) and hasattr(kind, "name")]
        tasks = objects + [kind() for kind in named if kind not in map(type, objects)]
    if not tasks:
        raise BedsideError(
            f'{path} defines no task. Add a subclass of bedside.Task with a name, as in name = "triage".'
        )
    chosen = [task for task in tasks if wanted in (None, type(task).__name__, getattr(task, "name", None))]
    if not chosen:
        names = [type(task).__name__ for task in tasks]
        raise BedsideError(
            f'{path} has no task "{wanted}".{did_you_mean(wanted or "", names)} It has: {", ".join(names)}.'
        )
    origin = Origin(file=f"{path.name}:{wanted}" if wanted else path.name, path=path)
    return [runnable(task, origin) for task in chosen]


def task_in_file(path: Path, origin: Origin | None = None) -> SingleTurnTask:
    """The task of a task file. Without an `origin`, commands call the task by its file's name."""
    definition = validate(TaskDefinition, read_toml(path), str(path))
    kind = RecordTask if definition.answer == "record" else SingleTurnTask
    if definition.persona:
        from bedside.catalog.conversations.task import ConversationTask

        kind = ConversationTask
    return kind(definition, path, origin or Origin(file=path.name, path=path))
