"""A part: one task with its models, options and cases. A run is a list of parts, and each gives one result."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.calls import Slot
from bedside.core.encoding import as_stored, digest, text_digest
from bedside.core.roles import CANDIDATE, CONFIDENCE, READER
from bedside.files.tables import column_key
from bedside.files.text import read_text
from bedside.models.model import Model
from bedside.runner.confidence import AGREEMENT_TEMPERATURE, Method
from bedside.runner.jury import Jury
from bedside.runner.reader import Reader
from bedside.runner.selection import Selection
from bedside.scoring.judging.judge import DECODING as JUDGES_DECODING
from bedside.store.manifest import JurySpec, PartSpec, ReaderSpec

if TYPE_CHECKING:
    from bedside.runner.studies.reuse import PartReuse

# The settings that the manifest keeps to describe a model. None of them identifies the run.
_DESCRIPTIVE = (
    "input_price",
    "cached_input_price",
    "cache_write_price",
    "output_price",
    "size",
    "domain",
    "licence",
    "release_date",
    "context_length",
    "accept_unanswered",
)


@dataclass(kw_only=True)
class Part:
    """A planned task. Its `settings` identify it, and its `spec` is what the manifest stores of it."""

    task: BenchmarkTask
    # By role: the models that `solve` and `assess` call.
    solvers: Mapping[str, Model]
    jury: Jury | None = None
    reader: Reader | None = None
    selection: Selection
    limit: int | None
    sample: int | None
    repeats: int
    stratify: str | None = None
    confidence: Method | None = None
    # Whether the candidate has seen the references.
    oracle: bool = False
    data_given: bool = False
    # Where its task, its study and its data are. A bedside.toml there can forbid a host.
    places: Sequence[Path] = ()
    # By role: the entries of bedside.toml that let the guard pass its model.
    declarations: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # The `former_ids` of the stored part that it resumes.
    former_ids: Mapping[str, str] = field(default_factory=dict)
    # In a study, the replies that its other runs have.
    reuse: "PartReuse | None" = None

    @cached_property
    def models(self) -> Mapping[str, Model]:
        """All of the part's models, by role: the solvers, the reader and the judges."""
        models = dict(self.solvers)
        if self.reader:
            models[self.reader.role] = self.reader.model
        if self.jury:
            models |= self.jury.judges
        return models

    def stage_specs(self) -> dict[str, JurySpec | ReaderSpec]:
        """What the manifest says of the jury and the reader, by their fields in `PartSpec`."""
        stages = {"jury": self.jury, READER: self.reader}
        return {name: stage.spec() for name, stage in stages.items() if stage}

    @property
    def size(self) -> int:
        """The number of attempts: each selected case, as often as it is repeated."""
        return len(self.selection) * self.repeats

    @cached_property
    def asks_logprobs(self) -> bool:
        return self.confidence == "logprob" and self.models[CANDIDATE].generates

    @cached_property
    def _chosen_decoding(self) -> dict[str, dict[str, Any]]:
        return {role: model.settings.decoding() for role, model in self.models.items()}

    @cached_property
    def identities(self) -> dict[str, dict[str, Any]]:
        return {role: model.identity() for role, model in self.models.items()}

    @cached_property
    def model_digests(self) -> dict[str, str]:
        return {role: digest(identity) for role, identity in self.identities.items()}

    def key_id(self, role: str, case: str) -> str:
        """A case's id in the keys of a role's calls. One that was renumbered keeps its first id, and so its replies.

        Outputs made elsewhere are the exception, since they answer an id and not a request.
        """
        if case not in self.former_ids or self.identities[role]["provider"] == "predictions":
            return case
        return self.former_ids[case]

    def decoding(self, role: str, asked: Mapping[str, Any] | None = None, slot: Slot | None = None) -> dict[str, Any]:
        """The decoding of a call: the task's defaults, then what the call asks for, then what the user chose."""
        if not self.models[role].generates:
            return {}
        defaults = self.task.decoding if role in self.solvers else JUDGES_DECODING
        if self.confidence == "agreement" and role == CANDIDATE and defaults.get("temperature") == 0:
            defaults = {**defaults, "temperature": AGREEMENT_TEMPERATURE}
        merged = {**defaults, **(asked or {}), **self._chosen_decoding[role]}
        seed = merged.get("seed", self.task.seed)
        if slot and seed is not None and merged.get("temperature") != 0:
            # Each call draws anew, yet the same again in another run.
            merged["seed"] = zlib.crc32(f"{seed} {slot.case} {slot.step} {slot.repeat}".encode("utf-8", "replace")) >> 1
        return {key: value for key, value in merged.items() if value is not None}

    def options(self) -> dict[str, Any]:
        """What a result shows: all of the task's options, and the decoding."""
        others: dict[str, Any] = {role: model.name for role, model in self.solvers.items() if role in self.task.roles}
        if self.jury:
            others |= self.jury.options()
        if self.reader:
            others[READER] = self.reader.model.name
        if self.confidence:
            others[CONFIDENCE] = self.confidence
        if self.repeats > 1:
            others["repeats"] = self.repeats
        return {**self.decoding(CANDIDATE), **self.task.options.model_dump(mode="json"), **others}

    def scoring_options(self) -> dict[str, Any]:
        return dict(self.task.options.model_dump(mode="json", include=self.task.scoring_options, exclude_defaults=True))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What identifies the run. Defaults are left out, so that an option added later changes nothing."""
        task = self.task
        options = task.options.model_dump(exclude=task.scoring_options, exclude_defaults=True)
        settings = {
            "task": task.name,
            "version": task.version,
            "options": {key: _by_content(value) for key, value in options.items()},
            "definition": task.request_definition(),
            "models": {
                role: {**self.identities[role], "decoding": self.decoding(role)}
                for role in self.solvers
                if role != CONFIDENCE
            },
            "limit": self.limit,
            "sample": self.sample,
            "seed": task.seed,
            "repeats": self.repeats,
        }
        if self.sample and self.selection.draw != "by-id":
            settings["draw"] = self.selection.draw
        if self.asks_logprobs:
            settings["logprobs"] = True
        if self.stratify:
            # Groups may change within a run, but not the cases that were drawn by them.
            settings["stratify"] = {"field": column_key(self.stratify), "drawn": digest(list(self.selection.positions))}
        return dict(as_stored(settings))

    @property
    def source(self) -> str | None:
        """A hash of the path of its data."""
        return place_digest(location) if (location := self.task.cases_location()) else None

    def spec(self, folder: str) -> PartSpec:
        """This part in the manifest, with the name of its folder."""
        task, selection = self.task, self.selection
        models = {role: {"name": m.name, **m.settings.changed(*_DESCRIPTIVE)} for role, m in self.models.items()}
        stored = {
            "folder": folder,
            "stamp": self.recheck_key,
            "settings": self.settings,
            "data": {"cases": selection.total, "selected": len(selection), "sha256": selection.sha256},
            "options": self.options(),
            "models": models,
            "addresses": {role: model.address for role, model in self.models.items() if model.address},
            "access": task.access,
            "credit": task.credit,
            "oracle": self.oracle,
            "notes": task.notes_on_scores(),
            "rules": task.rules,
            "scoring_options": self.scoring_options(),
            "scorer": task.scorer_spec(),
            "score_code": task.score_code(),
            "source": self.source,
            "other_sources": [place_digest(path) for path in task.other_files()],
            "by": task.default_grouping,
            "read_as": task.read_as(),
            "chosen": self._chosen_decoding[CANDIDATE],
            **self.stage_specs(),
            **({CONFIDENCE: self.confidence} if self.confidence else {}),
            **({"file": task.origin.file} if task.origin.file else {}),
            **({"benchmark": task.origin.benchmark} if task.origin.benchmark else {}),
            "data_given": self.data_given,
            **task.manifest_extras(),
        }
        return PartSpec.model_validate(as_stored(stored))

    @property
    def recheck_key(self) -> str | None:
        """A hash of what else shapes the cases' records, beside the settings.

        If it is unchanged, finished cases are not checked again.
        It is None for a Python task, whose code may have changed in any way.
        """
        if not self.task.request_definition():
            return None
        # A scoring option may change what `assess` adds.
        options = self.scoring_options() if self.task.assesses else {}
        key = self.selection.grouping
        if options:
            key += digest(options)
        if further := self.task.further_steps():
            key += digest(further)
        if CONFIDENCE in self.solvers:  # So that the question about confidence can be added to a finished run.
            key += CONFIDENCE
        return key


def place_digest(path: Path) -> str:
    """A hash of a file's path, by which the manifest recognises the file without naming it."""
    return text_digest(str(path.resolve()))


def _by_content(value: Any) -> Any:
    """An option's value as it identifies the run. A file counts by what it holds, wherever it lies."""
    if not (isinstance(value, Path) and value.is_file()):
        return value
    if value.suffix.lower() in (".txt", ".md", ".j2", ".jinja"):
        return f"text {text_digest(read_text(value))}"
    return f"file {text_digest(value.read_bytes().hex())}"
