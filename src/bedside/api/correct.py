"""`correct` and `doubtful`: a person's corrections to stored runs, and the labels that most need a second look."""

import getpass
import logging
from collections.abc import Iterable
from pathlib import Path

from bedside.analysis.doubtful_labels import FLATTERY, DoubtfulLabel, doubtful_labels
from bedside.analysis.results import Run
from bedside.api.results import show
from bedside.core.errors import BedsideError, pluralize
from bedside.files.paths import PathLike, expand_path
from bedside.output.doubtful_sheet import check_destination, write_doubtful_sheet
from bedside.runner.edits.correcting import apply_corrections
from bedside.runner.progress import show_messages
from bedside.runner.studies.study import Study
from bedside.store.manifest import find_runs
from bedside.store.run import open_run

_log = logging.getLogger("bedside")


def run_folders(paths: Iterable[PathLike]) -> list[Path]:
    """The runs at or in these paths, each once. A path without any stays, so that opening it gives the error."""
    found = (folder for path in map(expand_path, paths) for folder in find_runs(path) or [path])
    return list({folder.resolve(): folder for folder in found}.values())


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # A container's user may have no name.
        raise BedsideError("The run keeps who made a correction, and you have no user name. Add --by NAME.") from None


def correct(run: PathLike, corrections: PathLike, *, by: str | None = None, undo: bool = False) -> Run | Study:
    """Apply a sheet of corrections to a run, and return its new scores. No model is called, and no reply is changed.

    The sheet has `id`, and any of `reference`, `answer`, `right` and `why`. If any row is bad, nothing is applied.
    `by` is who made them, by default the user's login name. With `undo`, what the sheet names is taken back.
    For a study, or another folder of runs, references are corrected in all of them, and a `Study` is returned.
    """
    show_messages()
    apply_corrections(run_folders([run]), expand_path(corrections), by=(by or "").strip() or _user(), undo=undo)
    return show(run)


def doubtful(*runs: PathLike, out: PathLike | None = None) -> list[DoubtfulLabel]:
    """The labels that most of these runs, and at least two, contradict with one and the same answer.

    A run may be a study. `out` is a sheet to write, in which a person fills in `reference` for `correct`.
    """
    show_messages()
    if not runs:
        raise BedsideError("Name at least two runs of one task, or a study.")
    stored = [open_run(folder) for folder in run_folders(runs)]
    if out:
        check_destination(expand_path(out), stored)
    labels = doubtful_labels([run.parts() for run in stored])
    if out:
        write_doubtful_sheet(labels, expand_path(out), private=any(run.manifest.access != "open" for run in stored))
    _log.info("%s", f"{pluralize(len(labels), 'doubtful label')}. {FLATTERY}" if labels else "No label is doubtful.")
    return labels
