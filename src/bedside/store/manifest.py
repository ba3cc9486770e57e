"""manifest.json: what a run is, and each time that it was worked on."""

import datetime
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from bedside.core.benchmark import StoredTask
from bedside.core.errors import BedsideError
from bedside.core.roles import CANDIDATE, CONFIDENCE
from bedside.core.version import refuse_newer
from bedside.files.output import replacing

FORMAT = 3
FILE_NAME = "manifest.json"

_KEPT_ON_RESUMING = ("folder", "revisions", "former_ids", "manual_corrections")


def _inside_the_run(folder: str) -> str:
    if Path(folder).name != folder or folder in ("", ".."):
        raise ValueError("a part's folder must lie in the run's")
    return folder


_PartFolder = Annotated[str, AfterValidator(_inside_the_run)]


class _Stored(BaseModel):
    """An object in the manifest. It is written with exactly the keys that it was given, unknown ones included.

    Digests are taken of these objects, so a default must never be filled in on writing.
    """

    model_config = ConfigDict(extra="allow", strict=True)

    @model_serializer(mode="wrap")
    def _given_keys_only(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key in self.model_fields_set}

    def to_dict(self) -> dict[str, Any]:
        """The object as it stands in manifest.json."""
        return self.model_dump()


class Stratification(_Stored):
    """How a sample was stratified."""

    field: str
    """The field whose values are the strata."""
    drawn: str
    """A hash of the positions of the cases that were drawn."""


class PartSettings(_Stored):
    """What identifies a part. A command resumes a run only if this is the same, but for what follows from the data."""

    task: str
    """The task's name."""
    version: Any
    """The task's version: a whole number, unless a Python task chose something else."""
    options: dict[str, Any]
    """The options that differ from their defaults, without those that only change the scoring."""
    definition: dict[str, Any]
    """What decides the task's requests, such as its prompts. It is empty for a Python task."""
    models: dict[str, dict[str, Any]]
    """Each role's model: its `provider`, its `decoding`, and the keys by which that provider identifies it."""
    limit: int | None
    """The number of cases taken from the start of the data."""
    sample: int | None
    """The number of cases drawn at random."""
    seed: int
    repeats: int
    """How often each case is solved."""
    draw: str | None = None
    """The method of sampling, if it is not the usual one by id."""
    logprobs: bool = False
    """Whether the candidate was asked for log probabilities."""
    stratify: Stratification | None = None


class DataSpec(_Stored):
    """The data that a part ran on."""

    cases: int
    """The number of cases in the data set."""
    selected: int
    """The number of those that the part runs."""
    sha256: str
    """A hash of all ids, inputs and references."""


class ModelInfo(_Stored):
    """A model's name, and what the user said of it. Prices are for a million tokens."""

    name: str
    context_length: int | None = None
    input_price: float | None = None
    cached_input_price: float | None = None
    cache_write_price: float | None = None
    output_price: float | None = None
    size: float | None = None
    """Its parameters, in billions."""
    domain: str | None = None
    licence: str | None = None
    release_date: str | None = None
    accept_unanswered: bool = False
    """Whether its blank replies count as its own, however many they are."""


class JurySpec(_Stored):
    """The judges of a part."""

    key: str
    """A hash of the judges and rubrics. Only verdicts with this key count."""
    judges: list[str]
    """The judges' roles."""
    rubrics: list[dict[str, Any]]
    scales: dict[str, list[int] | None]
    """Each criterion's scale, or None for yes or no."""
    gives_same_diagnosis: bool = False
    """Whether the rubric `diagnosis` was chosen, and is put to the judges only where the rule is undecided."""
    item_rubrics: dict[str, dict[str, Any]] = {}
    """By name, the settings of each rubric whose items differ from case to case."""


class ReaderSpec(_Stored):
    """The model that reads the replies in which the rules find no answer."""

    key: str
    """A hash of the reader and of the scorer's settings. Only readings with this key count."""
    role: str


class Suite(_Stored):
    """A task's place in the overall score of its benchmark."""

    name: str
    """The benchmark's name."""
    tasks: int
    """The number of tasks that the benchmark has."""
    facets: dict[str, dict[str, int]]
    """By field, the task's values, each with the number of the benchmark's tasks that have it."""
    expected: str | None = None
    """The metric that takes the primary one's place in the expected score under the paper rules."""
    others: list[str] = []
    """The metrics that are averaged beside the primary one."""
    both_rules: bool = True
    """Whether the overall score is given under both sets of rules."""


class WinRateSpec(_Stored):
    """What a win rate among runs is taken over."""

    by: str
    """The field that groups the cases."""
    metrics: list[str]
    ranked: list[str] = []
    """Under the paper rules, the metrics by which runs get points for their rank instead."""


class Revision(_Stored):
    """One time that a part was brought up to date with its edited data. Its numbers are of cases."""

    time: str
    earlier_folder: _PartFolder
    """The part's folder until then."""
    relabelled: int
    """Those that have another reference."""
    edited: int
    """Those that now show the model something else."""
    renumbered: int
    """Those that have another id."""
    added: int
    removed: int
    reused: int
    """The number of stored replies that still serve, those of judges and readers included."""


Column = Literal["reference", "answer", "right"]
Ending = Literal["taken back", "replaced", "in the data", "lapsed"]


class Signature(_Stored):
    """Who did something, when and why."""

    by: str
    """It is empty where Bedside did it, after an edit of the data."""
    time: str
    why: str


class ManualCorrection(_Stored):
    """A person's change to one case. It stays in the manifest after it has ended."""

    case: str
    digest: str
    """That of the case in the data."""
    column: Column
    field: str | None = None
    """The field of a record that it is about. `was` and `now` are then objects with at most that key."""
    repeat: int | None = None
    result: str | None = None
    """With `repeat`, which reply an answer or a verdict is about: a hash of the case's result."""
    was: Any
    """The value without any correction."""
    now: Any
    doubtful: bool = False
    """Whether it is a reference from a sheet of doubtful labels, which has only the cases that models got wrong."""
    made: Signature
    ending: Ending | None = None
    ended: Signature | None = None

    @property
    def heading(self) -> str:
        """The column in which a sheet has it."""
        return f"{self.column}.{self.field}" if self.field else self.column

    def end(self, ending: Ending, signature: Signature) -> "ManualCorrection":
        return self.model_copy(update={"ending": ending, "ended": signature})


class PartSpec(_Stored):
    """One part of a run: a task with its models, options and cases."""

    folder: _PartFolder
    """The name of its folder in the run's."""
    stamp: str | None = None
    """The `recheck_key` under which its finished cases were last checked, or None if they must be checked again."""
    settings: PartSettings
    data: DataSpec
    options: dict[str, Any]
    """All of the task's options and the decoding, as a result shows them."""
    models: dict[str, ModelInfo]
    """By role, with the latest judges and reader."""
    earlier_models: dict[str, ModelInfo] = {}
    """By role, the judges and readers of earlier commands. What they cost is still part of the run's cost."""
    addresses: dict[str, str | None] = {}
    """By role, where the model that gave the stored replies is served, or None if that is in doubt."""
    access: str
    """`open` or `restricted`."""
    credit: Any
    """Who made the data: a text, unless a Python task chose something else."""
    oracle: bool
    """Whether the system had help from the test labels."""
    notes: list[str]
    """What the task has to say beside its scores."""
    rules: str
    """The rules of the latest scoring."""
    scoring_options: dict[str, Any]
    """The options that only change the scoring, where they differ from their defaults."""
    scorer: dict[str, Any] | None
    """What rebuilds the scorer: its `kind`, and that kind's own keys. It is None for a Python task."""
    score_code: str | None = None
    """A hash of a Python task's `score`."""
    source: str | None = None
    """A hash of the path of the data."""
    other_sources: list[str] = []
    """Hashes of the paths of the other input files."""
    by: str | None = None
    """The field by which its result is grouped unless another is asked for."""
    read_as: str = ""
    """The option that is needed to score an export of it."""
    chosen: dict[str, Any] | None = None
    """The decoding settings that the user asked for. Early runs lack it."""
    jury: JurySpec | None = None
    reader: ReaderSpec | None = None
    confidence: str | None = None
    """How confidence is measured: `logprob`, `stated` or `agreement`."""
    file: str | None = None
    """The name of the task's file."""
    benchmark: str | None = None
    """The installed `Benchmark` that the task came from, by the name of its entry point."""
    data_given: bool | None = None
    """Whether the command had `--data`. Early runs lack it."""
    submission: dict[str, Any] = {}
    """What the benchmark's own result file needs."""
    split: Any = None
    """How the benchmark's data was split."""
    suite: Suite | None = None
    win_rate: WinRateSpec | None = None
    revisions: list[Revision] = []
    former_ids: dict[str, str] = {}
    """For each case whose id has changed, the one that its calls are stored under."""
    manual_corrections: list[ManualCorrection] = []
    """All that people have corrected, in order."""

    def corrections_under(self, rules: str) -> list[ManualCorrection]:
        """The corrections that count. None do under the paper rules, which reproduce the original code and data."""
        return [each for each in self.manual_corrections if each.ending is None and rules == "corrected"]

    def resuming(self, earlier: "PartSpec") -> "PartSpec":
        """This part as the sequel of a stored one on the same data, whose folder and history it takes over."""
        kept = {name: getattr(earlier, name) for name in _KEPT_ON_RESUMING if name in earlier.model_fields_set}
        # Without a stamp, the finished cases are brought up to date.
        return self.model_copy(update={**kept, "stamp": self.stamp if self.stamp == earlier.stamp else None})

    @property
    def task(self) -> str:
        return self.settings.task

    @property
    def model(self) -> str:
        """The candidate's name."""
        return self.models[CANDIDATE].name

    @property
    def scorer_settings(self) -> dict[str, Any]:
        """The keys of `scorer`, of which a Python task has none."""
        return self.scorer or {}

    @property
    def scorer_kind(self) -> str | None:
        """The kind of its built-in scorer, or None for a Python task."""
        return self.scorer_settings.get("kind")

    @property
    def judges(self) -> list[str]:
        """The roles of its judges, if it has any."""
        return self.jury.judges if self.jury else []

    @property
    def scales(self) -> dict[str, list[int] | None]:
        """The scale of each criterion that its judges rate."""
        return self.jury.scales if self.jury else {}

    @property
    def item_rubrics(self) -> dict[str, dict[str, Any]]:
        """The settings of the rubrics by which its judges check items one by one."""
        return self.jury.item_rubrics if self.jury else {}

    @property
    def judges_read_calls(self) -> bool:
        """Whether its judges are shown the conversation from the journal, as those of a Python task are."""
        return self.jury is not None and self.scorer is None

    @property
    def jury_key(self) -> str | None:
        return self.jury.key if self.jury else None

    @property
    def reader_key(self) -> str | None:
        return self.reader.key if self.reader else None

    @property
    def confidence_is_in_calls(self) -> bool:
        """Whether scoring the part needs its calls, and not only its cases' records."""
        return self.confidence in ("logprob", "stated")

    @property
    def is_function(self) -> bool:
        """Whether the candidate is a user's function."""
        return self.settings.models[CANDIDATE].get("provider") == "function"

    def model_in(self, role: str) -> ModelInfo:
        """The model that has or had a role. Of one that the manifest does not describe, the role gives the name."""
        known = self.models.get(role) or self.earlier_models.get(role)
        if known is None and role == CONFIDENCE:
            return self.models[CANDIDATE]
        return known or ModelInfo(name=role.partition(" ")[2] or role)

    def stored_task(self, rules: str) -> StoredTask:
        """What a benchmark is told of this part."""
        return StoredTask(
            name=self.task, rules=rules, options=self.options, scorer=self.scorer_settings, benchmark=self.benchmark
        )

    def reader_name(self, rules: str) -> str | None:
        """The name of the model whose readings count in the scores. None count under the paper rules."""
        if self.reader is None or rules != "corrected":
            return None
        return self.models[self.reader.role].name


class Invocation(_Stored):
    """One time that a command worked on the run. Its command line is not kept, since that can hold a key."""

    started: str
    ended: str | None
    """None while it goes on, and if its process was killed."""
    concurrency: int
    models: dict[str, dict[str, Any]]
    """By role, where the model ran: its address or device, and the hosts that were declared."""
    versions: dict[str, str]
    """The versions of Bedside, Python and the packages that were in use."""
    cluster: dict[str, Any] | None = None
    """The settings of Ray or Slurm."""


class Manifest(_Stored):
    """A run: its parts, and each time that it was worked on."""

    format: int
    created: str
    access: str
    """`open` if all parts are, and otherwise `restricted`."""
    parts: list[PartSpec]
    invocations: list[Invocation]

    def addresses_of(self, spec: PartSpec) -> dict[str, str | None]:
        """A part's `addresses`. Early runs lack them, and have only the address that each command named."""
        if "addresses" in spec.model_fields_set:
            return spec.addresses
        named = defaultdict[str, set[str]](set)
        for invocation in self.invocations:
            for role, model in invocation.models.items():
                if address := model.get("address"):
                    named[role].add(address)
        return {role: each.pop() if len(each) == 1 else None for role, each in named.items()}


def now() -> str:
    """The time in UTC, as a manifest stores it."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def read_manifest(folder: Path) -> Manifest:
    """A run's manifest. Raises BedsideError if it is missing, damaged or of a later format."""
    path = folder / FILE_NAME
    try:
        stored = json.loads(path.read_bytes())
        refuse_newer(folder, "run", stored["format"], FORMAT)
        return Manifest.model_validate(stored)
    except (FileNotFoundError, NotADirectoryError):
        inside = sorted(found.parent for found in folder.glob(f"*/{FILE_NAME}"))
        remedy = f"Name one run, such as {inside[-1]}." if inside else "Give the folder that `bedside run` printed."
        raise BedsideError(f"{folder} is not a run folder: there is no {path}.\n{remedy}") from None
    except OSError as error:
        raise BedsideError(
            f"{path} cannot be read: {error.strerror}. A restricted run opens for its owner alone."
        ) from None
    except (ValueError, LookupError, TypeError):
        raise BedsideError(
            f"{path} is damaged, or is not Bedside's. Restore it from a copy, or use another folder."
        ) from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps(manifest.to_dict(), ensure_ascii=False, indent=1)
    with replacing(folder / FILE_NAME, private=manifest.access != "open") as scratch:
        scratch.write_bytes(text.encode("utf-8", "backslashreplace") + b"\n")


def find_runs(path: Path) -> list[Path]:
    """The run folders at any depth, the path itself included. Links and hidden folders are passed by."""
    found = []
    for folder, inner, files in os.walk(path):
        if FILE_NAME in files:
            found.append(Path(folder))
            inner.clear()
        else:
            inner[:] = [name for name in inner if not name.startswith(".")]
    return sorted(found)
