"""A stored run and its parts: the one way in for everything that reads a run folder."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bedside.catalog.registry import view_of
from bedside.core.benchmark import StoredTask
from bedside.core.case_view import CaseView
from bedside.core.encoding import digest
from bedside.core.roles import CONFIDENCE, JUDGE, READER
from bedside.store.manifest import Manifest, ManualCorrection, PartSpec, read_manifest
from bedside.store.manual_corrections import with_borrowed
from bedside.store.records import Records, records_of
from bedside.store.tallies import Scoring, cautions_on_version, load_scoring

_log = logging.getLogger("bedside")

# One command gives these only to the tasks that can use them, as a judge to those that ask for a text.
_OF_SOME_TASKS = ("repeats", JUDGE, "rubric", READER, CONFIDENCE)


def system_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a result's options that all the tasks in one overall score have in common."""
    return {name: value for name, value in options.items() if name not in _OF_SOME_TASKS}


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A run folder, with its manifest as it stood when the folder was opened."""

    folder: Path
    manifest: Manifest

    @property
    def ended(self) -> bool:
        """Whether the last command that worked on it came to an end."""
        return bool(self.manifest.invocations[-1].ended)

    def parts(self, rules: str | None = None) -> Sequence["StoredPart"]:
        """Its parts under these rules, or else each under the rules that it was last scored by."""
        return [StoredPart(self, number, rules or spec.rules) for number, spec in enumerate(self.manifest.parts, 1)]


@dataclass(frozen=True, eq=False)
class StoredPart:
    """One part of a stored run, and the rules to score it by. Its files are read only when they are asked for."""

    run: StoredRun
    number: int
    """Its place in the run, counted from 1."""
    rules: str
    chosen_metric: str | None = field(default=None, kw_only=True)
    """The metric that a user has put in the place of the primary one."""
    system_name: str | None = field(default=None, kw_only=True)
    """What a study calls its system, whose tasks may lie in several runs."""
    borrowed: Sequence[ManualCorrection] = field(default=(), kw_only=True)
    """References that were corrected in a run that it is shown with, and that count here too."""

    @cached_property
    def spec(self) -> PartSpec:
        spec = self.run.manifest.parts[self.number - 1]
        return with_borrowed(spec, self.borrowed) if self.borrowed else spec

    @property
    def task(self) -> str:
        return self.spec.task

    @property
    def model(self) -> str:
        """The candidate's name."""
        return self.spec.model

    @property
    def reader(self) -> str | None:
        """The reader's name, if its readings count under these rules."""
        return self.spec.reader_name(self.rules)

    @property
    def size(self) -> int:
        """The number of its cases, with each repeat counted."""
        return self.spec.data.selected * self.spec.settings.repeats

    @property
    def system(self) -> str:
        """A hash that is the same for all the tasks that one run gave one model under one set of options."""
        if self.system_name:
            return digest(self.system_name)
        return digest([str(self.run.folder), self.model, system_options(self.spec.options)])

    @property
    def stored_task(self) -> StoredTask:
        return self.spec.stored_task(self.rules)

    @cached_property
    def view(self) -> CaseView:
        """How its benchmark presents its cases."""
        return view_of(self.stored_task)

    def under(self, rules: str) -> Self:
        """The same part under other rules."""
        return replace(self, rules=rules)

    def records(self, *, texts: bool = False) -> Records:
        """Its journal as it now stands. Reading the calls and their messages needs `texts`."""
        return records_of(self.run.folder, self.spec, rules=self.rules, texts=texts)

    def follow(self) -> Records:
        """An index of its journal that is still empty, and grows with each `catch_up`."""
        return Records.unread(self.run.folder, self.spec, rules=self.rules, live=True)

    def scoring(self) -> Scoring:
        """Its tallies: the stored ones if they are fresh, and otherwise worked out from the journal."""
        return load_scoring(self.run.folder, self.spec, self.rules)

    def warn_about_version(self, scoring: Scoring) -> None:
        """Log the cautions on these scores, for a command whose output has no place for notes."""
        for caution in cautions_on_version(self.spec, scoring):
            _log.warning("%s in %s: %s", self.task, self.run.folder, caution)


def open_run(folder: Path) -> StoredRun:
    """Raises BedsideError if the folder holds no run that this Bedside can read."""
    return StoredRun(folder, read_manifest(folder))
