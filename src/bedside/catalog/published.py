"""A published data set: its files, its checksums and its credit."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.annotations import holds_brat
from bedside.files.downloads import Source
from bedside.files.text import read_text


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

    def obtain(self, data: Path | None, file: str) -> tuple[Path, bool]:
        """One of the set's files, and whether it is as published. `data` is it or its folder; None downloads it."""
        if data is None:
            # A release may add files to a set, and a machine without internet access must go on with those it has.
            is_cached = self.source.is_published(file, self.source.cache / file)
            return (self.source.cache if is_cached else self.source.fetch()) / file, True
        if not data.exists():
            raise BedsideError(f"{data}: there is no such folder. Check --data, or leave it out to download it.")
        path = data if data.is_file() else self.locate(data, file)
        return path, self.source.is_published(file, path)

    def locate(self, folder: Path, file: str) -> Path:
        if found := self.find(folder, file):
            return found
        raise BedsideError(
            f"{folder} does not hold {file}, which {self.name} needs.\n"
            f"Get it from {self.source.origin(file)}, or leave out --data to have the set downloaded."
        )
