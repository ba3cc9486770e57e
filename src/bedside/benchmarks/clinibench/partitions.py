"""`clinibench`: the partitions that `bedside data build` wrote, or a folder of one's own in their layout."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bedside.benchmarks.clinibench.building.layout import FORMAT, MANIFEST, SPLITS, TITLES
from bedside.benchmarks.clinibench.corpus import Corpus, could_be, notes_in, read_labels, split_file
from bedside.benchmarks.clinibench.icd.codes import IcdVersion, short_code
from bedside.benchmarks.clinibench.options import CliniBenchOptions
from bedside.benchmarks.clinibench.task import CodingTask
from bedside.core.benchmark_task import BenchmarkTask, TaskSet
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.version import refuse_newer
from bedside.files.json_files import read_json

_log = logging.getLogger("bedside")

NAME = "clinibench"
PARTITIONS: dict[str, IcdVersion] = {"hosp-9": 9, "hosp-10": 10, "icu-9": 9, "icu-10": 10}
CREDIT = "CliniBench: Grundmann and others (arXiv 2509.26136). MIMIC-IV keeps its own use agreement."

_REBUILD = "Build the data again, or remove the file."
_OWN_SPLIT = "The notes were split by patient, and not by the original lists, so published scores do not compare."


def _object_in(path: Path) -> dict[str, Any]:
    """The JSON object in a file, which is empty if there is no such file."""
    if not isinstance(value := read_json(path, _REBUILD) if path.exists() else {}, dict):
        raise BedsideError(f"{path} is damaged. {_REBUILD}")
    return value


def _build_of(folder: Path) -> dict[str, Any]:
    build = _object_in(folder / MANIFEST)
    if not isinstance(stored := build.get("format", FORMAT), int):
        raise BedsideError(f"{folder / MANIFEST} is damaged. {_REBUILD}")
    refuse_newer(folder, "data", stored, FORMAT)
    return build


def _partition_in(folder: Path) -> str:
    """A folder's partition, by what the build recorded or else by its name. It is "" for a folder of one's own."""
    build = _build_of(folder)
    names = (f"{build.get('unit')}-{build.get('icd_version')}", folder.resolve().name.casefold())
    return next((name for name in names if name in PARTITIONS), "")


class Partition(CodingTask):
    """One unit's notes in one ICD version, or a folder of one's own."""

    Options = CliniBenchOptions
    options: CliniBenchOptions
    credit = CREDIT

    def __init__(self, place: Path, part: str, version: IcdVersion, labels: list[str] | None) -> None:
        self.name, self._part = "/".join(filter(None, [NAME, part])), part
        files = {split: split_file(place, split) for split in SPLITS} if place.is_dir() else {"test": place}
        self._folder = place if place.is_dir() else place.parent
        splits = {split: partial(notes_in, file) for split, file in files.items() if file}
        self.corpus = Corpus(place, splits, version, labels)

    def _load(self) -> Corpus:
        return self.corpus

    @cached_property
    def _titles(self) -> Mapping[str, str]:  # type: ignore[override]
        return {code: str(title) for code, title in _object_in(self._folder / TITLES).items()}

    def notes_on_scores(self) -> Sequence[str]:
        notes = list(super().notes_on_scores())
        if _build_of(self._folder).get("split") == "by-patient":
            notes.append(_OWN_SPLIT)
        return notes

    def manifest_extras(self) -> Mapping[str, Any]:
        if not self._part:
            return {}
        suite = {
            "name": NAME,
            "tasks": len(PARTITIONS),
            "facets": {"unit": {self._part.partition("-")[0]: 2}},
            "others": [name for name in ("micro_f1", "macro_f1", "md_acc") if name != next(iter(self.metrics))],
            # The other rules would load an embedding model unasked.
            "both_rules": False,
        }
        return {"split": _build_of(self._folder).get("split"), "suite": suite}


class CliniBenchTasks(TaskSet):
    """All the partitions that the data holds, or `only` one."""

    Options = CliniBenchOptions
    options: CliniBenchOptions
    description = "Rank the discharge diagnoses of an admission note, as ICD categories."
    credit = CREDIT
    shares_ids = True
    offers_reader = True

    def __init__(self, only: str = "") -> None:
        self._only, self.name = only, f"{NAME}/{only}" if only else NAME
        if only not in ("", *PARTITIONS):
            raise BedsideError(
                f'There is no task "{self.name}".{did_you_mean(only, PARTITIONS)} '
                f"The partitions are: {', '.join(PARTITIONS)}."
            )

    def _places(self) -> dict[str, Path]:
        data = self.data
        if data is None or not data.exists():
            lack = f"{data}: there is no such folder" if data else "CliniBench is made from MIMIC-IV, which is gated"
            raise BedsideError(
                f"{lack}.\nGive --data the folder that `bedside data build {NAME}` wrote. "
                "Without MIMIC, try the task codiesp."
            )
        if data.is_file() or split_file(data, self.options.split):
            return {_partition_in(data if data.is_dir() else data.parent) or self._only: data}
        if found := {name: data / name for name in PARTITIONS if split_file(data / name, self.options.split)}:
            return found
        raise BedsideError(
            f"{data} holds neither {self.options.split}.jsonl nor folders such as hosp-10.\n"
            f"Give --data the folder that `bedside data build {NAME}` wrote, or one of its partitions."
        )

    def _partition(self, name: str, place: Path, both_versions: bool) -> Partition:
        if (version := PARTITIONS.get(name) or self.options.icd_version) is None:
            raise BedsideError(f"{place} does not say which ICD its codes are of. Add icd_version=9 or icd_version=10.")
        labels = read_labels(self.options.labels) if self.options.labels else None
        if labels and both_versions:
            # E885 is a category of ICD-9 and a code of ICD-10. In a list of categories it is the first.
            labels = [code for code in labels if could_be(short_code(code, 9), version)]
        task = Partition(place, name, version, labels)
        task.configure(self.context)
        return task

    def members(self) -> Sequence[BenchmarkTask]:
        wanted, places = self.options.icd_version, self._places()
        chosen = [
            name for name in places if self._only in ("", name) and wanted in (None, PARTITIONS.get(name, wanted))
        ]
        if not chosen:
            asked = " with ".join(filter(None, [self.name, wanted and f"icd_version={wanted}"]))
            raise BedsideError(f"{self.data} holds {', '.join(places)}, and not {asked}. Correct the task or --data.")
        both_versions = len({PARTITIONS.get(name) for name in places}) > 1
        tasks = [self._partition(name, places[name], both_versions) for name in chosen]
        usable = [task for task in tasks if next(task.corpus.notes(self.options.split), None)]
        for task in (task for task in tasks if usable and task not in usable):
            _log.warning("%s is left out: none of its %s notes has a label.", task.name, self.options.split)
        return usable or tasks
