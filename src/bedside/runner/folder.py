"""The run folder: its name, its lock, and whether a command begins or resumes it."""

import glob
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from bedside.core.encoding import digest
from bedside.core.errors import BedsideError
from bedside.core.roles import CANDIDATE, follows_the_answers
from bedside.files.output import keep_out_of_git, make_folder
from bedside.runner.edits.revision import revised_parts
from bedside.runner.part import Part
from bedside.runner.resume_check import apart_from_data, differences, refuse_if_different
from bedside.runner.shards import CLAIM_FILE, merge_shards
from bedside.store import manifest as manifests
from bedside.store.draft import remove_part
from bedside.store.heartbeat import beating
from bedside.store.journal import JOURNALS
from bedside.store.manifest import Invocation, Manifest, ModelInfo, PartSpec
from bedside.store.records import records_of

_log = logging.getLogger("bedside")

_LOCK = ".lock"
_MARK = re.compile(r"-[0-9a-f]{8}\b")


def _slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name.casefold()).strip("-.").encode()[:48].decode(errors="ignore") or "run"


def default_folder(parts: Sequence[Part], *, at_random: bool = False) -> Path:
    """The folder under runs/ for a command without --out. One that is named `at_random` is always new."""
    folder = Path("runs", default_name(parts, at_random=at_random))
    return folder if at_random else folder_before_edit(folder, {"": parts})


def default_name(parts: Sequence[Part], *, at_random: bool = False) -> str:
    """The name that follows from a run's settings as they were typed.

    If the data or the weights change behind them, the name stays, so that the run is not paid for again.
    """
    first = parts[0]
    families = dict.fromkeys(part.task.name.partition("/")[0] for part in parts)
    tasks = first.task.name if len(parts) == 1 else "-".join(families)
    model = first.models[CANDIDATE].name.rpartition("/")[2]
    mark = secrets.token_hex(4) if at_random else digest([_as_typed(part) for part in parts], 8)
    words = [_slug(tasks), _slug(model), mark]
    if first.task.run_suffix:
        words.append(_slug(first.task.run_suffix))
    return "-".join(words)


def folder_before_edit(folder: Path, runs: Mapping[str, Sequence[Part]]) -> Path:
    """A default folder, or else the one that the same command was given before its data was edited.

    The two differ where a setting follows from the data, as a stratified sample does, since the name is a hash of the
    settings. `runs` are the parts of each run by its place in the folder, of which a study has several.
    """
    parts = [part for own in runs.values() for part in own]
    if folder.exists() or all(apart_from_data(part.settings) == part.settings for part in parts):
        return folder
    *_, mark = _MARK.finditer(folder.name)
    before, after = glob.escape(folder.name[: mark.start()]), glob.escape(folder.name[mark.end() :])
    others = folder.parent.glob(f"{before}-{'[0-9a-f]' * 8}{after}")
    newest_first = sorted(others, key=lambda other: other.stat().st_mtime, reverse=True)
    return next((other for other in newest_first if _holds_the_same_runs(other, runs)), folder)


def _holds_the_same_runs(folder: Path, runs: Mapping[str, Sequence[Part]]) -> bool:
    """Whether the folder has runs, and each is one of these, on the same data or on an earlier state of its file."""
    planned = {folder / place: parts for place, parts in runs.items()}
    found = manifests.find_runs(folder)
    return bool(found) and all(each in planned and _is_the_same_run(each, planned[each]) for each in found)


def _is_the_same_run(folder: Path, parts: Sequence[Part]) -> bool:
    try:
        specs = manifests.read_manifest(folder).parts
        if len(specs) != len(parts) or any(differences(specs, parts, in_data=False)):
            return False
        for spec, part in zip(specs, parts, strict=True):
            # A project that was moved as a whole has another path, and is known by its data.
            if spec.source != part.source and not (spec.revisions and spec.data.sha256 == part.selection.sha256):
                return False
        revised_parts(folder, specs, parts)
    except BedsideError:
        return False
    return True


def dated_folder(folder: Path) -> Path:
    """A folder beside this one that does not exist yet, with today's date in its name."""
    beside = folder if folder.name not in ("", "..") else folder.resolve()
    name = f"{beside.name}-{manifests.now()[:10]}"
    paths = (beside.with_name(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def holds_a_run(folder: Path) -> bool:
    return (folder / manifests.FILE_NAME).exists()


def _as_typed(part: Part) -> Any:
    """A part's settings, with the names of its models and the place of its data as the user gave them."""
    models = {
        role: {**identity, "name": part.models[role].name, "revision": part.models[role].settings.revision}
        for role, identity in part.settings["models"].items()
    }
    location = part.task.cases_location()
    if location:
        with suppress(ValueError):  # On Windows there is no relative path to another drive.
            location = Path(os.path.relpath(location))
    return [{**part.settings, "models": models}, location]


def _holds_replies(folder: Path, manifest: Manifest) -> bool:
    return any(records_of(folder, spec).holds_replies for spec in manifest.parts)


def resumable_manifest(folder: Path, parts: Sequence[Part]) -> Manifest | None:
    """The manifest of the run to resume, or None if the command begins a new one.

    A run with other settings is refused, unless it has no replies to lose, as after a mistyped model. Its data may
    have changed.
    """
    if not holds_a_run(folder):
        return None
    manifest = manifests.read_manifest(folder)
    try:
        refuse_if_different(folder, manifest.parts, parts, in_data=False)
    except BedsideError:
        if _holds_replies(folder, manifest):
            raise
        return None
    return manifest


def _require_own_folder(folder: Path) -> None:
    if folder.is_file():
        raise BedsideError(f"{folder} is a file, and --out names a folder. Give another --out.")
    if folder.is_dir() and not holds_a_run(folder):
        names = [path.name for path in folder.iterdir()]
        if _LOCK not in names and any(not name.startswith(".") for name in names):
            raise BedsideError(f"{folder} holds other files, and is not a run. Give --out a new or empty folder.")


@contextmanager
def locked(folder: Path, private: bool) -> Iterator[None]:
    """Hold the folder's lock. The system drops it when the process ends, however that happens."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK, blocking=False, mode=0o600 if private else 0o644)
    try:
        lock.acquire()
    except Timeout:
        raise BedsideError(
            f"Another process is writing {folder}. Wait for it to end, or give a run another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _merge_workers_journals(folder: Path) -> None:
    """Take in the journals that Slurm's workers left. It is refused while they are still at work."""
    if (folder / CLAIM_FILE).exists():
        from bedside.runner.cluster.slurm.claim import release_claim

        release_claim(folder)
    if holds_a_run(folder):
        for spec in manifests.read_manifest(folder).parts:
            merge_shards(folder / spec.folder)


@contextmanager
def editing(folder: Path) -> Iterator[Manifest]:
    """Lock a stored run for a change that is no invocation, and give its manifest as it is then."""
    with locked(folder, manifests.read_manifest(folder).access != "open"):
        _merge_workers_journals(folder)
        yield manifests.read_manifest(folder)


def _earlier_models(old: PartSpec, new: PartSpec) -> dict[str, ModelInfo]:
    """The models that a part had and has no longer, each with the last prices that were given for it."""
    priced = {role: model for role, model in old.models.items() if model.input_price is not None}
    return {
        role: model
        for role, model in (old.earlier_models | priced).items()
        if role not in new.models or (new.models[role].input_price is None and follows_the_answers(role))
    }


def _continue(spec: PartSpec, earlier: PartSpec, old: Manifest) -> None:
    """Give a part what it keeps from its earlier commands, whether or not its data has changed."""
    # The runner accepts a new address, once it has checked the model there.
    spec.addresses = spec.addresses | old.addresses_of(earlier)
    if gone := _earlier_models(earlier, spec):
        spec.earlier_models = gone
    if earlier.access != "open":
        spec.access = "restricted"


def _write_new_manifest(folder: Path, parts: Sequence[Part], invocations: list[Invocation]) -> Manifest:
    """Write the manifest for these parts, which keeps the history of a run that is resumed, and make the folders."""
    old = resumable_manifest(folder, parts)
    if old is None and holds_a_run(folder):
        for spec in manifests.read_manifest(folder).parts:
            shutil.rmtree(folder / spec.folder, ignore_errors=True)
    elif old is None and any(folder.glob(f"*/{JOURNALS}")):
        raise BedsideError(
            f"{folder} holds journals but no {manifests.FILE_NAME}. Restore that file, or give another --out."
        )
    specs = [part.spec(f"{number}-{_slug(part.task.name)}") for number, part in enumerate(parts, 1)]
    revised = {}
    if old:
        _remove_earlier_parts(folder, old)
        revised = revised_parts(folder, old.parts, parts)
        for place, earlier in enumerate(old.parts):
            specs[place] = revised[place].spec if place in revised else specs[place].resuming(earlier)
            _continue(specs[place], earlier, old)
    private = any(spec.access != "open" for spec in specs)
    manifest = Manifest(
        format=manifests.FORMAT,
        created=old.created if old else manifests.now(),
        access="restricted" if private else "open",
        parts=specs,
        invocations=[*old.invocations, *invocations] if old else invocations,
    )
    for path in (folder, *(folder / spec.folder for spec in specs)):
        make_folder(path, private=private)
    if private:
        keep_out_of_git(folder)
    for each in revised.values():
        each.draft.write(folder / each.spec.folder, private=private)
    manifests.write_manifest(folder, manifest)
    _remove_earlier_parts(folder, manifest)
    for each in revised.values():
        _log.info("%s", each.summary)
    return manifest


def _remove_earlier_parts(folder: Path, manifest: Manifest) -> None:
    """Delete the folders that revised parts have left. Their new journals hold all the calls."""
    for spec in manifest.parts:
        if spec.revisions and spec.revisions[-1].earlier_folder != spec.folder:
            remove_part(folder / spec.revisions[-1].earlier_folder)


@contextmanager
def writing(folder: Path, parts: Sequence[Part], invocation: Invocation | None) -> Iterator[Manifest]:
    """Lock the folder for a new invocation, or without one to end the last. The manifest is saved again at the end."""
    private = any(part.task.access != "open" for part in parts)
    _require_own_folder(folder)
    folder.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    with locked(folder, private), ExitStack() as stack:
        _merge_workers_journals(folder)
        stack.enter_context(beating(folder, private=private))
        if invocation is None:  # Its parts were planned when the jobs were submitted, and the run may have moved on.
            refuse_if_different(folder, manifests.read_manifest(folder).parts, parts)
        manifest = _write_new_manifest(folder, parts, [invocation] if invocation else [])
        try:
            yield manifest
        finally:
            manifest.invocations[-1].ended = manifests.now()
            with suppress(OSError):  # On a full disk the earlier manifest stands, and is enough.
                manifests.write_manifest(folder, manifest)
