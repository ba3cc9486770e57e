"""A stored run and its parts as the viewer serves them: confined to the served folder, and never written to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from bedside.catalog.registry import benchmark_of_kind
from bedside.core.encoding import digest
from bedside.core.errors import BedsideError
from bedside.core.task import Scorer
from bedside.store.journal import JOURNALS
from bedside.store.records import Records, journal_sizes
from bedside.store.run import StoredPart, StoredRun
from bedside.store.tallies import (
    Freshness,
    Header,
    Scoring,
    freshness,
    have_only_grown,
    header_if_whole,
    load_scoring,
    of_other_version,
    stored_lines,
    stored_scorer,
    tallies_path,
)

RULES = ("corrected", "paper")

FileMark = tuple[int, int, int]


def file_mark(path: Path) -> FileMark | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def require_inside(path: Path, root: Path) -> None:
    if path.is_symlink() and not path.resolve().is_relative_to(root):
        raise BedsideError(f"{path.name} is a link that leads out of the served folder. Serve a folder with both.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise BedsideError(f"{path.name} is not a plain file. Restore it from a copy.")


@dataclass(frozen=True, eq=False)
class ServedRun(StoredRun):
    """A run in the served folder `root`. Addresses call it by `name`."""

    name: str
    # Of the manifest, which every command that works on the run writes anew.
    mark: FileMark | None
    root: Path

    @cached_property
    def digests(self) -> list[str]:
        return [digest(spec.to_dict()) for spec in self.manifest.parts]

    def parts(self, rules: str | None = None) -> list["ServedPart"]:
        return [ServedPart(self, number, rules or spec.rules) for number, spec in enumerate(self.manifest.parts, 1)]


@dataclass(frozen=True, eq=False)
class ServedPart(StoredPart):
    """A part of a served run. It lives for one request, so what it has seen of the files is never old."""

    run: ServedRun

    @property
    def key(self) -> tuple[str, int, str, str]:
        return self.run.name, self.number, self.rules, self._borrowed_digest

    @cached_property
    def _borrowed_digest(self) -> str:
        return digest([each.to_dict() for each in self.borrowed])

    @property
    def address(self) -> dict[str, Any]:
        rules = None if self.rules == self.spec.rules else self.rules
        return {"run": self.run.name, "part": self.number, "rules": rules}

    @cached_property
    def folder(self) -> Path:
        require_inside(folder := self.run.folder / self.spec.folder, self.run.root)
        for path in (*folder.glob(JOURNALS), *folder.glob("tallies-*")):
            require_inside(path, self.run.root)
        return folder

    def follow(self) -> Records:
        _ = self.folder  # It refuses files that lead out of the served folder.
        return super().follow()

    @cached_property
    def tallies(self) -> Path:
        if self.rules not in RULES:
            raise BedsideError(f'There are no rules "{self.rules}". Use one of: {", ".join(RULES)}.')
        return self.folder / tallies_path(self.run.folder, self.spec, self.rules).name

    @cached_property
    def journals(self) -> dict[str, int]:
        return journal_sizes(self.folder)

    @cached_property
    def origin(self) -> tuple[object, ...]:
        """What the part was made from. As long as it is unchanged, the part can only have grown."""
        return self.run.manifest.created, self.run.digests[self.number - 1], file_mark(self.tallies)

    @cached_property
    def scorer(self) -> Scorer | None:
        """Its scorer, or None if the viewer cannot score this part."""
        return None if self.needs_embedder else stored_scorer(self.run.folder, self.spec, self.rules)

    @cached_property
    def is_of_other_version(self) -> bool:
        """Whether another version of the scoring made the stored tallies, and the viewer can score them again."""
        if self._header is None or not of_other_version(self._header, self.spec, self.rules):
            return False
        try:
            return self.scorer is not None
        except (BedsideError, ValueError, LookupError):  # As with settings that a later Bedside added.
            return False

    @property
    def stored_header(self) -> Header | None:
        """The header of the stored tallies, if they are to be used."""
        return None if self.is_of_other_version else self._header

    @cached_property
    def _header(self) -> Header | None:
        """The header of the stored tallies, if they are fresh or merely behind."""
        if self.origin[-1] is None or (header := header_if_whole(self.run.folder, self.spec, self.rules)) is None:
            return None
        state = freshness(header, self.spec, journal_sizes(self.folder))
        return header if state in (Freshness.FRESH, Freshness.BEHIND) else None

    def reaches(self, sizes: Mapping[str, int]) -> bool:
        """Whether the journals are at least so long, at this moment."""
        return have_only_grown(sizes, journal_sizes(self.folder))

    def stored_scoring(self) -> Scoring:
        assert self._header is not None
        return Scoring(header=self._header, rows=islice(stored_lines(self.tallies), 1, None))

    @property
    def is_scored(self) -> bool:
        header = self.stored_header
        return header is not None and freshness(header, self.spec, self.journals) is Freshness.FRESH

    def scoring(self) -> Scoring:
        """Its tallies. Those of an earlier version are corrected in memory alone."""
        if self.is_scored:
            return self.stored_scoring()
        return load_scoring(self.run.folder, self.spec, self.rules, may_write=False)

    @property
    def needs_embedder(self) -> bool:
        """Whether scoring it would load a model. The viewer loads none, and so downloads none."""
        benchmark = benchmark_of_kind(self.spec.scorer_kind)
        return benchmark is not None and benchmark.scoring_loads_a_model(self.stored_task)

    @property
    def exists(self) -> bool:
        """Whether it has scores under these rules, or can be given them."""
        if self.rules == self.spec.rules or self._header:
            return True
        benchmark = benchmark_of_kind(self.spec.scorer_kind)
        return benchmark is not None and benchmark.has_two_readings and not self.needs_embedder
