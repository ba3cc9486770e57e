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


def open_sets() -> dict[str, OpenSet]:
    files = sorted((Path(__file__).parent / "sets").glob("*.toml"))
    return {file.stem: OpenSet(name=file.stem, file=file, **read_toml(file)) for file in files}


def tasks() -> Iterator[OpenSetTask]:
    for name, open_set in open_sets().items():
        for task in open_set.tasks:
            yield _TASK_CLASSES.get(name, OpenSetTask)(open_set, task)
