"""A part's tallies under one set of rules. Several such files can stand beside one journal."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Required, TypedDict, get_args

from bedside.catalog.registry import corrector_of, restore_scorer, scoring_version
from bedside.core.encoding import as_stored, digest, from_json, to_json
from bedside.core.errors import BedsideError
from bedside.core.metrics import Metric
from bedside.core.roles import CONFIDENCE, JUDGE, READER
from bedside.core.task import Rules, Scorer
from bedside.core.undecided import same_metric_of
from bedside.core.version import __version__
from bedside.files.output import replacing, scratch_beside
from bedside.files.paths import Version, version_of
from bedside.scoring.judging.item_rubric import item_metrics, restore_item_rubrics
from bedside.scoring.judging.rubric import SAME_DIAGNOSIS
from bedside.scoring.judging.verdicts import PREFIX, verdict_metrics
from bedside.scoring.version import FIRST_SCORING_VERSION
from bedside.store.manifest import PartSpec, read_manifest
from bedside.store.records import Records, journal_sizes, records_of
from bedside.store.rows import TallyRow, scored_row, with_tallies_of_repeats
from bedside.store.scoring_updates import ScoringUpdate, update_between
from bedside.store.spending import RoleTotals


class Header(TypedDict, total=False):
    """The first line of the tallies. A stored one has all fields but those that say otherwise."""

    scoring_options: dict[str, Any]
    scorer: str
    """A hash of the part's `scorer`, and of the corrections that people have made."""
    bedside: str
    """The version of Bedside that wrote it."""
    journals: dict[str, int]
    """The size of each journal that the rows cover."""
    damaged_lines: int
    roles: dict[str, RoleTotals]
    rules: Required[str]
    scoring_version: int
    """Tallies of the first version lack it."""
    corrections: list[dict[str, Any]]
    """Each time that they were scored again, as a `ScoringUpdate`. Tallies of the first version lack it."""
    metrics: Required[dict[str, dict[str, Any]]]
    """Each as a `Metric`, the primary one first."""
    options: dict[str, Any]
    """Only from some scorers: the options as they resolved them."""
    optional: list[str]
    """Only from some scorers: the metrics that are shown only where they are defined."""
    bounds: list[str]
    """Only from some rubrics: the metrics that are shown only if a verdict is missing."""
    breakdowns: dict[str, dict[str, dict[str, dict[str, Any]]]]
    """Only from some scorers: a `Metric` by metric, field and value."""


_IN_EVERY_HEADER = frozenset({"scorer", "journals", "roles", "rules", "metrics"})


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """A part's tallies. `rows` has one row for each case in the journal, and can be read once."""

    header: Header
    rows: Iterator[TallyRow]
    stale: bool = False
    """Whether the journal has grown since, and the task's own code is needed to score the rest."""

    @property
    def metrics(self) -> dict[str, Metric]:
        return {name: Metric.restore(stored) for name, stored in self.header["metrics"].items()}

    @property
    def version(self) -> int:
        return version_in(self.header)

    @property
    def updates(self) -> list[ScoringUpdate]:
        known = [field.name for field in fields(ScoringUpdate)]
        return [ScoringUpdate(**{key: each[key] for key in known}) for each in self.header.get("corrections", ())]

    def update_to(self, present: "Scoring") -> ScoringUpdate | None:
        """What the `present` scoring changes. This uses up the rows of both."""
        return update_between(
            (self.version, present.version), (self.metrics, present.metrics), (self.rows, present.rows)
        )

    def with_update(self, update: ScoringUpdate | None) -> "Scoring":
        """The same tallies, with the update added to their header."""
        if update is None:
            return self
        others = [each for each in self.updates if each.version != update.version]
        return replace(self, header={**self.header, "corrections": as_stored([*others, update])})


def version_in(header: Header) -> int:
    return header.get("scoring_version", FIRST_SCORING_VERSION)


class Freshness(Enum):
    """How stored tallies stand to a part as it is now."""

    FRESH = auto()
    """The part's scorer made them, from the journals as they are."""
    BEHIND = auto()
    """The journals have grown since. The rows hold for the cases that have no later record."""
    OTHER_JOURNALS = auto()
    """A journal that they cover is shorter now, or is gone."""
    OTHER_SCORER = auto()
    """The scorer's settings, or a person's corrections, have changed since."""


def have_only_grown(earlier: Mapping[str, int], journals: Mapping[str, int]) -> bool:
    """Whether journals of these sizes can begin with the earlier ones."""
    return all(size <= journals.get(name, 0) for name, size in earlier.items())


def _scorer_digest(spec: PartSpec, rules: str) -> str:
    corrections = [each.to_dict() for each in spec.corrections_under(rules)]
    return digest([spec.scorer, corrections] if corrections else spec.scorer)


def stored_scorer(folder: Path, spec: PartSpec, rules: str) -> Scorer | None:
    """A part's scorer, as it would be if its data had the corrected references. None for a Python task."""
    scorer = restore_scorer(spec.scorer, rules)
    has_other_references = any(each.column == "reference" for each in spec.corrections_under(rules))
    if not (scorer and has_other_references) or (corrector := corrector_of(spec.scorer_kind, scorer)) is None:
        return scorer
    with records_of(folder, spec, rules=rules) as records:
        references = (case["reference"] for case in records.cases() if case["reference"] is not None)
        are_all = records.recorded == spec.data.cases * spec.settings.repeats
        return restore_scorer(corrector.settings(spec.scorer_settings, references, are_all=are_all), rules)


def freshness(header: Header, spec: PartSpec, journals: Mapping[str, int]) -> Freshness:
    """The rule on whether stored tallies still hold, given the journals' sizes. See also `of_other_version`."""
    if header["scorer"] != _scorer_digest(spec, header["rules"]):
        return Freshness.OTHER_SCORER
    if header["journals"] == journals:
        return Freshness.FRESH
    return Freshness.BEHIND if have_only_grown(header["journals"], journals) else Freshness.OTHER_JOURNALS


def of_other_version(header: Header, spec: PartSpec, rules: str) -> bool:
    """Whether another version of the scoring made the tallies. Even fresh ones are then scored again, if possible."""
    return version_in(header) != scoring_version(spec.scorer, rules)


def tallies_path(folder: Path, spec: PartSpec, rules: str) -> Path:
    """Where a part's tallies are stored. The name has a hash of whatever else than the rules changes the scores."""
    options = dict(spec.scoring_options)
    if spec.jury:
        options[JUDGE] = spec.jury.key
    if spec.reader:
        options[READER] = spec.reader.key
    if spec.confidence_is_in_calls:
        options[CONFIDENCE] = spec.confidence
    suffix = f"-{digest(options, 8)}" if options else ""
    return folder / spec.folder / f"tallies-{rules}{suffix}.jsonl"


def read_header(path: Path) -> Header | None:
    """The header of stored tallies, or None if there is none that can be read."""
    try:
        with path.open("rb") as file:
            header: Header = from_json(file.readline())
    except (OSError, ValueError):
        return None
    return header if isinstance(header, dict) and header.keys() >= _IN_EVERY_HEADER else None


@lru_cache(maxsize=256)
def _sound_rows(path: Path, _version: Version) -> int | None:
    """The number of rows in stored tallies, or None if one is damaged, repeated or out of order."""
    count, previous = 0, (-1, -1)
    with path.open("rb") as file:
        file.readline()
        for line in file:
            try:
                row = from_json(line)
                unit = row["index"], row["repeat"]
                if unit <= previous or not row.keys() >= TallyRow.__required_keys__:
                    return None
            except (ValueError, LookupError, TypeError):
                return None
            count, previous = count + 1, unit
    return count


def header_if_whole(folder: Path, spec: PartSpec, rules: str) -> Header | None:
    """The header of the stored tallies, if they have a sound row for each case in the journals that they cover.

    A copy that was cut off at the end of a line looks like an unfinished run, and only the journal can tell which.
    """
    path = tallies_path(folder, spec, rules)
    if (header := read_header(path)) is None or (rows := _sound_rows(path, version_of(path))) is None:
        return None
    if rows == spec.data.selected * spec.settings.repeats:
        return header
    with Records.unread(folder, spec) as records:
        records.read_up_to(header["journals"])
        return header if rows >= records.recorded else None


def _earlier_updates(folder: Path, spec: PartSpec, rules: str) -> list[dict[str, Any]]:
    """The updates in any of the part's tallies under these rules.

    Adding a judge or a reader begins another file of tallies, which must go on saying that a score was corrected.
    """
    own, version = tallies_path(folder, spec, rules), scoring_version(spec.scorer, rules)
    by_version: dict[int, dict[str, Any]] = {}
    for path in (own, *sorted(own.parent.glob(f"tallies-{rules}*.jsonl"))):
        if header := read_header(path):
            for update in header.get("corrections", ()):
                by_version.setdefault(update["version"], update)
    return [by_version[each] for each in sorted(by_version) if each <= version]


def scorer_header(folder: Path, spec: PartSpec, scorer: Scorer, rules: str) -> Header:
    """What a header says of the scoring, apart from the journal."""
    metrics = dict(scorer.metrics)
    if spec.jury:
        if spec.jury.gives_same_diagnosis and (same := same_metric_of(scorer)):
            metrics[PREFIX + SAME_DIAGNOSIS] = metrics[same]
        metrics |= verdict_metrics(spec.jury.scales, len(spec.jury.judges))
    more = dict(getattr(scorer, "_header", {})) if spec.scorer else {}
    if of_items := item_metrics(spec.item_rubrics, spec.settings.repeats):
        # A benchmark's overall score is a mean of its tasks' own primary metrics, and a task file may name its own.
        named = spec.scorer_settings.get("spec", {}).get("primary")
        if not (spec.file or spec.benchmark or named in of_items):
            named = None  # An open set has named the metric that leads without a judge.
        first = next(iter(metrics)) if spec.suite else named
        metrics = of_items | metrics | of_items
        metrics = {first: metrics[first], **metrics} if first in metrics else metrics
        rubrics = restore_item_rubrics(spec.item_rubrics).values()
        more["optional"] = [*more.get("optional", ()), *(name for each in rubrics for name in each.optional_metrics)]
        more["bounds"] = [name for each in rubrics for name in each.bounds]
    header: Header = as_stored(
        {
            "rules": rules,
            "scoring_version": scoring_version(spec.scorer, rules),
            "corrections": _earlier_updates(folder, spec, rules),
            "metrics": metrics,
            **more,
        }
    )
    return header


def score_part(folder: Path, spec: PartSpec, scorer: Scorer, rules: str) -> Scoring:
    """Score a part from its journal. The rows are worked out as they are read."""
    records = records_of(folder, spec, rules=rules, all_calls=spec.confidence_is_in_calls)

    def rows() -> Iterator[TallyRow]:
        with records:
            scored = (scored_row(record, records, scorer, spec, rules) for record in records.cases())
            yield from with_tallies_of_repeats(scored, spec)

    header: Header = {
        "scoring_options": spec.scoring_options,
        "scorer": _scorer_digest(spec, rules),
        "bedside": __version__,
        "journals": records.sizes,
        "damaged_lines": records.damaged_lines,
        "roles": {role: meter.totals() for role, meter in records.meters.items()},
        **scorer_header(folder, spec, scorer, rules),
    }
    return Scoring(header=header, rows=rows())


def _write(path: Path, scoring: Scoring, spec: PartSpec) -> None:
    with replacing(path, private=spec.access != "open") as scratch, scratch.open("wb") as file:
        file.writelines(to_json(line) + b"\n" for line in chain([scoring.header], scoring.rows))


def store_scoring(folder: Path, spec: PartSpec, scorer: Scorer, rules: str) -> None:
    """Score a part and write its tallies, unless a later version of the scoring wrote the stored ones."""
    path = tallies_path(folder, spec, rules)
    header = read_header(path)
    if header is None or version_in(header) <= scoring_version(spec.scorer, rules):
        _write(path, score_part(folder, spec, scorer, rules), spec)


def stored_lines(path: Path) -> Iterator[Any]:
    """The header and then the rows of a file of tallies."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield from_json(line)
            except ValueError:
                raise BedsideError(
                    f"{path}, line {number} is damaged. Delete the file: it is made again from the journal."
                ) from None


def _may_replace(path: Path) -> bool:
    """Whether the file is this user's own, and it and its folder are marked as writable.

    Trying would not tell: root can write to a read-only folder, and a file that another user replaced might shut its
    owner out.
    """
    status = path.stat()
    is_ours = not hasattr(os, "geteuid") or status.st_uid == os.geteuid()
    return is_ours and bool(status.st_mode & path.parent.stat().st_mode & stat.S_IWUSR)


def _read(path: Path) -> Scoring:
    lines = stored_lines(path)
    return Scoring(header=next(lines), rows=lines)


def _store_updated(path: Path, stored: Scoring, present: Scoring, spec: PartSpec) -> None:
    """Replace the stored tallies by the present ones, with a note of what moved.

    That note is in the header, which comes before the rows, so the rows wait in a file of their own.
    """
    with scratch_beside(path, private=True) as scratch:
        _write(scratch, present, spec)
        update = stored.update_to(_read(scratch))
        _write(path, _read(scratch).with_update(update), spec)


def _scored_again(folder: Path, spec: PartSpec, rules: str, stored: Scoring, *, may_write: bool) -> Scoring | None:
    """The part scored by this Bedside's version of the scoring, with what that changes. None without its scorer."""
    scorer = stored_scorer(folder, spec, rules)
    if scorer is None:
        return None
    path = tallies_path(folder, spec, rules)
    if may_write and stored.version < scoring_version(spec.scorer, rules) and _may_replace(path):
        try:
            _store_updated(path, stored, score_part(folder, spec, scorer, rules), spec)
            return _read(path)
        except OSError:  # The disk is full or read-only.
            stored = _read(path)
    # With no file for the rows to wait in, they are scored twice, which keeps them out of memory.
    update = stored.update_to(score_part(folder, spec, scorer, rules))
    return score_part(folder, spec, scorer, rules).with_update(update)


def load_scoring(folder: Path, spec: PartSpec, rules: str, *, may_write: bool = True) -> Scoring:
    """The stored tallies if they are whole and fresh, and otherwise new ones.

    The one thing that is ever written is an update of tallies from an earlier version of the scoring.
    """
    path = tallies_path(folder, spec, rules)
    stored = _read(path) if header_if_whole(folder, spec, rules) else None
    state = freshness(stored.header, spec, journal_sizes(path.parent)) if stored else None
    if stored and state is not Freshness.OTHER_SCORER:
        if of_other_version(stored.header, spec, rules):
            try:
                if present := _scored_again(folder, spec, rules, stored, may_write=may_write):
                    return present
            except (BedsideError, ValueError, LookupError):
                # Its scorer needs an embedding model that is not here, or settings that a later Bedside added.
                # The run must still open. Its stored version then marks it wherever it is shown.
                if state is not Freshness.FRESH:
                    raise
                stored = _read(path)
        if state is Freshness.FRESH:
            return stored
    if scorer := stored_scorer(folder, spec, rules):
        return score_part(folder, spec, scorer, rules)
    if stored:
        return replace(stored, stale=True)
    problem = (
        f"{path} is damaged or cut short" if path.exists() else f"{folder} has no scores under the {rules} rules yet"
    )
    raise BedsideError(
        f"{problem}, and {spec.task} is scored by your own code.\n"
        f"Repeat its `bedside run` command with --rules {rules}. Stored replies are not asked for again."
    )


def update_tallies(folder: Path) -> None:
    """Score a run again where an earlier version scored it, before a command changes its cases or its settings."""
    for spec in read_manifest(folder).parts:
        for rules in get_args(Rules):
            header = read_header(tallies_path(folder, spec, rules))
            if header and version_in(header) < scoring_version(spec.scorer, rules):
                load_scoring(folder, spec, rules)


def cautions_on_version(spec: PartSpec, scoring: Scoring) -> list[str]:
    """What must be said wherever these scores go: that some were corrected, or that they could not be."""
    cautions = [str(update) for update in scoring.updates if update.moved]
    present = scoring_version(spec.scorer, scoring.header["rules"])
    if scoring.version != present:
        remedy = "Upgrade Bedside." if scoring.version > present else "Repeat the run's command to correct them."
        cautions.append(
            f"These scores are from version {scoring.version} of the scoring, "
            f"and could not be worked out again with version {present}. {remedy}"
        )
    return cautions
