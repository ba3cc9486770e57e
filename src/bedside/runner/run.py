"""One invocation of a run from end to end: lock the folder, solve the cases, and score them."""

import logging
import platform
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from bedside.analysis.results import Run, read_run, under_other_rules
from bedside.core.benchmark_task import BenchmarkTask
from bedside.core.errors import BedsideError, RunStoppedError
from bedside.core.task import Scorer
from bedside.core.version import __version__
from bedside.files.plugins import LOADED_VERSIONS
from bedside.models.model import Model
from bedside.runner import folder as folders
from bedside.runner.budget import Budget, require_prices
from bedside.runner.event_loop import Loop, run_to_end
from bedside.runner.part import Part
from bedside.runner.planning import RunSettings
from bedside.runner.progress import Progress
from bedside.runner.runner import Runner, default_concurrency, models_of
from bedside.store.manifest import Invocation, Manifest, now
from bedside.store.run import StoredPart, StoredRun
from bedside.store.tallies import Scoring, score_part, store_scoring, stored_scorer, update_tallies

_log = logging.getLogger("bedside")

_PACKAGES = ("numpy", "jinja2", "regex", "aiohttp", "torch", "transformers", "tokenizers", "llguidance")


def execute(
    folder: Path,
    parts: Sequence[Part],
    settings: RunSettings,
    *,
    progress: bool,
    loop: Loop | None = None,
    keep: Collection[Model] = (),
    cluster: Mapping[str, Any] | None = None,
    prepare_only: bool = False,
) -> Run:
    """Begin or resume the run in `folder`, and return its scores.

    The runs of a study share one `loop`, and `keep` has the models that later runs need, which stay open. `cluster`
    describes the cluster for the manifest. With `prepare_only`, the folder is made or brought up to date, and the open
    cases are left to Slurm's workers.
    """
    if settings.max_cost is not None:
        require_prices(models_of(parts))
    concurrency = settings.concurrency or default_concurrency(parts)
    if any(model.is_person for model in models_of(parts)):
        # A person answers one case at a time, on the terminal that the bar would draw on.
        concurrency, progress = 1, False
    title = parts[0].task.name if len(parts) == 1 else f"{len(parts)} tasks"
    budget = None if settings.max_cost is None else Budget(settings.max_cost)
    with suppress(BedsideError, OSError):  # There may be no run yet, and taking the folder reports any fault of it.
        update_tallies(folder)
    with _writing(folder, parts, _invocation(parts, concurrency, cluster)) as manifest:
        runner = Runner(folder, manifest, parts, concurrency, budget, Progress(title, visible=progress))
        stopped = None
        try:
            work = runner.run(keep, prepare_only=prepare_only)
            if loop:
                loop.run(work)
            else:
                run_to_end(work)
        except RunStoppedError as error:
            stopped = str(error)
        except KeyboardInterrupt:
            # A Python task's scores cannot be worked out later without its code.
            for part, spec in zip(parts, manifest.parts, strict=True):
                with suppress(BedsideError, OSError):
                    if spec.scorer is None:
                        store_scoring(folder, spec, part.task, spec.rules)
            raise
        run = _scored_run(folder, manifest, parts, stopped)
        # A run that goes to Slurm may yet get replies there.
        if runner.earlier_times and not runner.replies and (run.complete or not prepare_only):
            return _with_age(run, runner.earlier_times)
        return run


def gather_and_score(folder: Path, parts: Sequence[Part]) -> Run:
    """Merge the journals that Slurm's workers wrote, and score the run. This ends the last invocation."""
    with _writing(folder, parts, None) as manifest:
        return _scored_run(folder, manifest, parts, None)


@contextmanager
def _writing(folder: Path, parts: Sequence[Part], new: Invocation | None) -> Iterator[Manifest]:
    try:
        with folders.writing(folder, parts, new) as manifest:
            yield manifest
    except OSError as error:
        raise BedsideError(
            f"{error.filename or folder} cannot be written: {error.strerror}.\n"
            "Free some space, or give --out a folder that you can write to."
        ) from None


def _scored_run(folder: Path, manifest: Manifest, parts: Sequence[Part], stopped: str | None) -> Run:
    """Store each part's tallies, and then read the run as `show` does."""
    stored = StoredRun(folder, manifest).parts()
    scored = [_store_tallies(each, part.task) for each, part in zip(stored, parts, strict=True)]
    return replace(read_run(folder, scored), stopped=stopped)


def _scorer(part: StoredPart, task: BenchmarkTask) -> Scorer:
    """The same scorer as `show` will have, wherever there is one."""
    return stored_scorer(part.run.folder, part.spec, part.rules) or task


def _store_tallies(part: StoredPart, task: BenchmarkTask) -> StoredPart:
    """Returns the part to read the scores from."""
    try:
        for each in (part, *under_other_rules(part)):
            store_scoring(each.run.folder, each.spec, _scorer(each, task), each.rules)
    except OSError:
        return _UnstoredPart(part.run, part.number, part.rules, task)
    return part


@dataclass(frozen=True, eq=False)
class _UnstoredPart(StoredPart):
    """A part whose tallies did not fit on the disk. Its scores can still be worked out from the journal."""

    own_task: BenchmarkTask

    def scoring(self) -> Scoring:
        return score_part(self.run.folder, self.spec, _scorer(self, self.own_task), self.rules)


def _with_age(run: Run, times: Sequence[float]) -> Run:
    """Say from when the answers are, for a command that called no model."""
    first, last = (datetime.fromtimestamp(time, UTC) for time in (min(times), max(times)))
    when = " to ".join(dict.fromkeys(f"{each:%Y-%m-%d %H:%M}" for each in (first, last)))
    _log.info("This command got no new reply from a model. The answers in %s are from %s UTC.", run.path, when)
    return replace(run, answers_from=last.isoformat())


@cache
def _installed_version(package: str) -> str | None:
    """Cached, since each look-up searches all of the installed packages."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _versions() -> dict[str, str]:
    """The versions of Bedside, Python and the loaded packages that can change a reply or a score."""
    versions = {"bedside": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        is_used = package in sys.modules or (package == "llguidance" and "torch" in sys.modules)
        if is_used and (version := _installed_version(package)):
            versions[package] = version
    return versions | LOADED_VERSIONS


def _invocation(parts: Sequence[Part], concurrency: int, cluster: Mapping[str, Any] | None) -> Invocation:
    """What the manifest records of this command."""
    models = {
        role: {**model.runtime_info(), "hosts": part.declarations[role]}
        for part in parts
        for role, model in part.models.items()
    }
    invocation = Invocation(started=now(), ended=None, concurrency=concurrency, models=models, versions=_versions())
    if cluster:
        invocation.cluster = dict(cluster)
    return invocation
