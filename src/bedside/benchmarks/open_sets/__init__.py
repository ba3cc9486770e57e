"""Open clinical data sets, read as their authors published them. Each is one file in `sets/`."""

from collections.abc import Iterator
from pathlib import Path

from bedside.benchmarks.open_sets.task import OpenSetTask
from bedside.benchmarks.published import OpenSet
from bedside.files.text import read_toml


def open_sets() -> dict[str, OpenSet]:
    files = sorted((Path(__file__).parent / "sets").glob("*.toml"))
    return {file.stem: OpenSet(name=file.stem, file=file, **read_toml(file)) for file in files}


def tasks() -> Iterator[OpenSetTask]:
    return (OpenSetTask(open_set, task) for open_set in open_sets().values() for task in open_set.tasks)
