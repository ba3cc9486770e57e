"""The open sets and their tasks, as the files in `sets/` describe them."""

from collections.abc import Iterator
from pathlib import Path

from bedside.benchmarks.open_sets.exams import Exam, MedMcqa
from bedside.benchmarks.open_sets.k_qa import KQa
from bedside.benchmarks.open_sets.medcalc import MedCalc
from bedside.benchmarks.open_sets.medec import Medec
from bedside.benchmarks.open_sets.primock import PriMock57
from bedside.benchmarks.open_sets.pubmedqa import PubMedQa
from bedside.benchmarks.open_sets.task import OpenSetTask
from bedside.catalog.published import OpenSet
from bedside.files.text import read_toml

_SETS = Path(__file__).with_name("sets")
# The sets that need more than their file in `sets/`.
_TASK_CLASSES: dict[str, type[OpenSetTask]] = {
    "medqa": Exam,
    "medmcqa": MedMcqa,
    "medxpertqa": Exam,
    "pubmedqa": PubMedQa,
    "medcalc": MedCalc,
    "medec": Medec,
    "k-qa": KQa,
    "primock57": PriMock57,
}


def open_set(name: str) -> OpenSet:
    file = _SETS / f"{name}.toml"
    return OpenSet(name=name, file=file, **read_toml(file))


def open_sets() -> dict[str, OpenSet]:
    return {file.stem: open_set(file.stem) for file in sorted(_SETS.glob("*.toml"))}


def tasks() -> Iterator[OpenSetTask]:
    for name, each in open_sets().items():
        for task in each.tasks:
            yield _TASK_CLASSES.get(name, OpenSetTask)(each, task)
