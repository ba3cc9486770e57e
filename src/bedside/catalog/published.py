"""A published data set: its files, its checksums and its credit."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.errors import BedsideError
from bedside.files.annotations import holds_brat
from bedside.files.downloads import Source
from bedside.files.text import read_text


def restrict(task: BenchmarkTask, path: Path, notes: list[str]) -> None:
    """Mark a task whose data is not as published, and add why to its `notes`. It may hold a hospital's own cases."""
    task.access = "restricted"
    note = f"{path.name} is not as published: it counts as restricted, and scores may not compare."
    if note not in notes:
        notes.append(note)


@dataclass(frozen=True, kw_only=True)
class OpenSet:
    """A data set that Bedside can download."""

    name: str
    file: Path
    description: str
    licence: str
    credit: str
    address: str
    # Each file's sha256; for very many, the name of a list as sha256sum writes it.
    files: dict[str, str] | str
    tasks: list[dict[str, Any]]
    other_addresses: dict[str, str] = field(default_factory=dict)

    @cached_property
    def source(self) -> Source:
        if isinstance(files := self.files, str):
            lines = (line.split(maxsplit=1) for line in read_text(self.file.with_name(files)).splitlines())
            files = {file: sha256 for sha256, file in lines}
        return Source(name=self.name, address=self.address, files=files, other_addresses=self.other_addresses)

    def find(self, folder: Path, file: str) -> Path | None:
        """Where a file lies: in the published layout, in a folder of several sets, or loose in the folder."""
        places = (
            folder / file,
            folder / self.name / file,
            *sorted(folder.glob(f"{self.name}*/{file}")),
            folder.joinpath(*Path(file).parts[-2:]),
            folder / Path(file).name,
        )
        return next((place for place in places if place.is_file() or holds_brat(place)), None)

    def obtain(self, task: BenchmarkTask, file: str, notes: list[str]) -> Path:
        """One of the set's files, from the task's `data` or else downloaded. Any other `restrict`s the task."""
        if (data := task.data) is None:
            # A release may add files to a set, and a machine without internet access must go on with those it has.
            is_cached = self.source.is_published(file, self.source.cache / file)
            return (self.source.cache if is_cached else self.source.fetch()) / file
        if not data.exists():
            raise BedsideError(f"{data}: there is no such folder. Check --data, or leave it out to download it.")
        path = data if data.is_file() else self.locate(data, file)
        if not self.source.is_published(file, path):
            restrict(task, path, notes)
        return path

    def locate(self, folder: Path, file: str) -> Path:
        if found := self.find(folder, file):
            return found
        raise BedsideError(
            f"{folder} does not hold {file}, which {self.name} needs.\n"
            f"Get it from {self.source.origin(file)}, or leave out --data to have the set downloaded."
        )
