"""From a task's name or file to the task."""

import copy
import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from bedside.catalog.installed import InstalledBenchmark
from bedside.catalog.own_tasks import runnable, task_in_file, tasks_in_python_file
from bedside.catalog.registry import built_in_benchmarks, installed_benchmark
from bedside.core.benchmark import BoardPage
from bedside.core.benchmark_task import BenchmarkTask, TaskSet
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.task import Task
from bedside.files.paths import expand_path
from bedside.files.plugins import TASKS, file_and_member, find_plugin, plugin_names

if TYPE_CHECKING:
    from bedside.catalog.published import OpenSet


TaskSpec = str | os.PathLike[str] | Task | type[Task]

_log = logging.getLogger("bedside")


def _families(tasks: Iterable[Task]) -> set[str]:
    return {task.name.partition("/")[0] for task in tasks}


def _built_in_tasks() -> list[BenchmarkTask]:
    """Each benchmark's own tasks, and then the demos."""
    benchmarks = built_in_benchmarks()
    tasks = [task for benchmark in benchmarks for task in benchmark.tasks()]
    return cast(list[BenchmarkTask], tasks) + [task for benchmark in benchmarks for task in benchmark.demos()]


def _installed(family: str) -> list[BenchmarkTask]:
    plugin = find_plugin(TASKS, family)
    return InstalledBenchmark(plugin).tasks() if plugin else []


def installed_pages(task_names: Iterable[str]) -> list[BoardPage]:
    """The pages of the installed benchmarks that these tasks are named after. A broken one has none."""
    families = {name.partition("/")[0] for name in task_names}.intersection(plugin_names(TASKS))
    if families:
        families -= _families(_built_in_tasks())
    pages: list[BoardPage] = []
    for family in sorted(families):
        try:
            if benchmark := installed_benchmark(family):
                pages += benchmark.pages()
        except BedsideError as error:
            _log.warning("%s", error)
    return pages


def all_tasks() -> list[BenchmarkTask]:
    """The built-in ones, then those of installed packages. A package that is broken is left out, with a warning."""
    tasks = _built_in_tasks()
    taken = _families(tasks)
    for family in plugin_names(TASKS):
        try:
            if family in taken and (plugin := find_plugin(TASKS, family)):
                raise plugin.broken("a built-in task has that name")
            tasks += _installed(family)
        except BedsideError as error:
            _log.warning("%s", error)
    return tasks


def data_sets() -> dict[str, "OpenSet"]:
    """The data sets that Bedside can download, by name."""
    sets = {each.name: each for benchmark in built_in_benchmarks() for each in benchmark.data_sets()}
    return dict(sorted(sets.items()))


def find_tasks(spec: TaskSpec) -> list[BenchmarkTask]:
    """The tasks that a name, file or object stands for, as fresh objects. A family's name stands for all its tasks."""
    if isinstance(spec, Task):
        return [runnable(copy.copy(spec))]
    if isinstance(spec, type) and issubclass(spec, Task):
        return [runnable(spec())]
    if not isinstance(spec, str | os.PathLike):
        raise BedsideError(f"A task is a name, a file or a Task, and not a {type(spec).__name__}.")
    name = os.fspath(spec)
    if name.casefold().endswith(".toml"):
        return [task_in_file(expand_path(name))]
    if in_file := file_and_member(name):
        return tasks_in_python_file(*in_file)
    for benchmark in built_in_benchmarks():
        if member := benchmark.member(name):
            return [member]
    return _named(name)


def _not_a_task(name: str) -> str:
    if name.casefold().endswith(".toml.txt"):
        return f'{name} ends in ".txt", which an editor added. Rename it to {name[:-4]}.'
    return (
        f'There is no task "{name}". If it holds your cases, describe them in a task file, and name that:\n\n'
        f"    data = {json.dumps(name, ensure_ascii=False)}\n"
        '    prompt = "{{ note }} Is this urgent or routine?"\n'
        '    reference = "label"\n'
        '    answer = "label"\n'
        '    labels = ["urgent", "routine"]\n\n'
        'Save it as task.toml, with your own columns for "note" and "label". For a built-in task, give it as --data.'
    )


def _named(name: str) -> list[BenchmarkTask]:
    known = _built_in_tasks()
    if (family := name.partition("/")[0]) not in _families(known):
        known += _installed(family)
    # "healthbench" is a task of its own, and "healthbench/" stands for its whole family.
    if exact := [task for task in known if task.name == name]:
        return exact
    if found := [task for task in known if f"{task.name}/".startswith(f"{name.rstrip('/')}/")]:
        return found
    if os.path.exists(name):  # noqa: PTH110 (Path.exists can raise)
        raise BedsideError(_not_a_task(name))
    listed = [each.name for task in known for each in (task.listed() if isinstance(task, TaskSet) else [task])]
    files = [path.name for path in Path().glob("*.toml")]
    hint = did_you_mean(name, [*listed, *_families(known), *plugin_names(TASKS), *files])
    raise BedsideError(
        f'There is no task "{name}".{hint}\n'
        "`bedside tasks` lists the built-in and installed ones. A task of your own is a .toml or .py file."
    )
