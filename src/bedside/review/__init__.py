"""Blinded review by clinicians: `draw`, then `bedside.serve` or `sheet` and `read`, then `show` and `export`."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bedside.analysis.rater_feedback import RaterFeedback
from bedside.analysis.ratings import ReviewResult
from bedside.core.errors import BedsideError
from bedside.core.options import validate
from bedside.files.output import replacing, writing_to
from bedside.files.paths import PathLike, expand_path
from bedside.files.table_writer import write_table, writer_for
from bedside.review import exports
from bedside.review.folder import note_sheet, read_review
from bedside.review.items import Draw, drawn_review, store
from bedside.review.rater_feedback import rater_feedback
from bedside.review.ratings import add_ratings, rater_name, read_ratings
from bedside.review.results import review_result
from bedside.review.roster import Roster
from bedside.review.sheets import Sheet, SheetReader
from bedside.review.verdict_sheet import verdict_sheet
from bedside.runner.progress import show_messages
from bedside.store.run import open_run

__all__ = [
    "RaterFeedback",
    "ReviewResult",
    "corrections",
    "draw",
    "excuse",
    "export",
    "feedback",
    "read",
    "sheet",
    "show",
]

_Writer = Callable[[Path], None]

_log = logging.getLogger("bedside")


def _warn_if_restricted(out: Path, access: str) -> None:
    if access != "open":
        show_messages()
        _log.warning("%s holds restricted case text. Give it only to people who may see the data.", out)


def _listed(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _write(out: Path, writers: dict[str, _Writer], access: str) -> Path:
    if (write := writers.get(out.suffix.lower())) is None:
        raise BedsideError(f"{out} does not end in {' or '.join(writers)}. Give --out a name that does.")
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out, private=access != "open") as scratch:
            write(scratch)
    _warn_if_restricted(out, access)
    return out


def draw(
    *runs: PathLike,
    out: PathLike,
    rubric: PathLike | None = None,
    choice: bool = False,
    task: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    reference: bool = True,
    hide: Sequence[str] = (),
    remove_openings: Sequence[str] = (),
    only: Sequence[str] = (),
) -> Path:
    """Draw `sample` cases that all the runs finished, and write their answers, blinded, to the folder `out`.

    Raters rate each answer by the `rubric`, or with `choice` choose between two. `hide` masks more words, and
    `remove_openings` are taken off the start of the answers. With `only`, which has any of "wrong", "unreadable" and
    "undecided", the review is a targeted one: it gives no score, and its ratings are for `corrections`.
    Drawing again keeps the ratings, takes up the runs' present metrics and judges, and may raise `sample`.
    """
    given: dict[str, object] = {"choice": choice, "task": task, "sample": sample, "seed": seed, "reference": reference}
    given |= {
        "rubric": rubric and os.fspath(rubric),
        "hide": _listed(hide),
        "remove_openings": _listed(remove_openings),
    }
    given["only"] = [kind.strip() for each in _listed(only) for kind in str(each).split(",")]
    folder = expand_path(out)
    review = drawn_review([expand_path(run) for run in runs], validate(Draw, given, "The review"), folder)
    with writing_to(folder):
        store(review, folder)
    return folder


def sheet(review: PathLike, *, rater: str, out: PathLike) -> Path:
    """Write one rater's spreadsheet, as .xlsx or .csv, with the ratings that they have given so far."""
    stored, name, path = read_review(folder := expand_path(review)), rater_name(rater), expand_path(out)
    if os.path.lexists(path):
        raise BedsideError(f"{path} exists, and may hold ratings. Give another --out, or delete it.")
    ratings = read_ratings(folder, stored.form)
    roster = Roster(folder, stored.form, ratings)
    roster.check_spelling([name])
    made = Sheet(stored.form, name, ratings.of(name))
    _write(path, {".xlsx": made.write_xlsx, ".csv": made.write_csv}, stored.access)
    with writing_to(folder):
        note_sheet(folder, name)
    roster.name([name])
    return path


def read(review: PathLike, *sheets: PathLike, rater: str | None = None, replace: bool = False) -> int:
    """Read filled sheets back, all or nothing, and return how many items gained or changed a rater's rating.

    `rater` stands in for the name in the sheets. A rating that differs from a stored one needs `replace`.
    """
    stored = read_review(folder := expand_path(review))
    if not sheets:
        raise BedsideError("There is nothing to read. Name the review, and then the sheets.")
    name = None if rater is None else rater_name(rater)
    ratings = read_ratings(folder, stored.form)
    reader = SheetReader(stored, ratings, rater=name, replace=replace)
    for each in sheets:
        reader.read(expand_path(each))
    changes = reader.changes()
    Roster(folder, stored.form, ratings).check_spelling(list(dict.fromkeys(change.rater for change in changes)))
    add_ratings(folder, changes)
    return len(changes)


def excuse(review: PathLike, *raters: str) -> None:
    """Stop waiting for these raters, until they are given an address or a sheet again. Their ratings still count."""
    form = read_review(folder := expand_path(review)).form
    if not raters:
        raise BedsideError("Name the review, and then the raters who will not finish it.")
    Roster(folder, form, read_ratings(folder, form)).excuse([rater_name(each) for each in raters])


def show(review: PathLike) -> ReviewResult:
    """Each system's scores, the raters' agreement, and each metric and judge against them and corrected by them."""
    stored = read_review(folder := expand_path(review))
    return review_result(folder, stored, read_ratings(folder, stored.form))


def feedback(review: PathLike) -> RaterFeedback:
    """Each rater's means, the items on which raters disagree, and their comments and marked sentences."""
    stored = read_review(folder := expand_path(review))
    return rater_feedback(stored, read_ratings(folder, stored.form))


def corrections(review: PathLike, run: PathLike, *, out: PathLike) -> Path:
    """Write the verdicts of a targeted review on one run's answers, as a sheet for `bedside.correct`."""
    stored, path = read_review(folder := expand_path(review)), expand_path(out)
    if not stored.only:
        raise BedsideError(
            f"{review} is of a random sample, whose ratings estimate a score and correct no case.\n"
            "To correct a run, draw another review with --only wrong,unreadable,undecided."
        )
    writer_for(path)
    if os.path.lexists(path):
        raise BedsideError(f"{path} exists, and may hold your own corrections. Give another --out, or delete it.")
    made = verdict_sheet(stored, read_ratings(folder, stored.form), open_run(expand_path(run)))
    if not made.table.rows:
        raise BedsideError(" ".join([f"There is nothing to correct in {run}.", *made.summary]))
    write_table(path, made.table, private=stored.access != "open")
    show_messages()
    _log.info("%s", "\n".join(made.summary))
    _warn_if_restricted(path, stored.access)
    return path


def export(review: PathLike, *, out: PathLike) -> Path:
    """Write every rating and comment with the name of its system, as .csv or .jsonl. It is not for raters."""
    stored, path = read_review(expand_path(review)), expand_path(out)
    if not (rows := list(exports.rating_rows(stored, read_ratings(expand_path(review), stored.form)))):
        raise BedsideError(f"{review} has no ratings yet. Serve it to raters, or read their sheets.")
    with writing_to(path):
        if path.exists() and not (path.is_file() and exports.is_export(path)):
            raise BedsideError(f"{path} exists, and is not an export of ratings. Give another --out, or delete it.")
    writers: dict[str, _Writer] = {
        ".csv": partial(exports.write_csv, rows),
        ".jsonl": partial(exports.write_jsonl, rows),
    }
    return _write(path, writers, stored.access)
