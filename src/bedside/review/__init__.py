"""Blinded review by clinicians: `draw`, then `bedside.serve` or `sheet` and `read`, then `show` and `export`."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bedside.analysis.ratings import ReviewResult
from bedside.core.errors import BedsideError
from bedside.core.options import validate
from bedside.files.output import replacing, writing_to
from bedside.files.paths import PathLike, expand_path
from bedside.review import exports
from bedside.review.folder import note_sheet, read_review
from bedside.review.items import Draw, drawn_review, store
from bedside.review.ratings import add_ratings, rater_name, read_ratings
from bedside.review.results import review_result
from bedside.review.sheets import Sheet, SheetReader
from bedside.runner.progress import show_messages

__all__ = ["ReviewResult", "draw", "export", "read", "sheet", "show"]

_Writer = Callable[[Path], None]

_log = logging.getLogger("bedside")


def _write(out: Path, writers: dict[str, _Writer], access: str) -> Path:
    if (write := writers.get(out.suffix.lower())) is None:
        raise BedsideError(f"{out} does not end in {' or '.join(writers)}. Give --out a name that does.")
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out, private=access != "open") as scratch:
            write(scratch)
    if access != "open":
        show_messages()
        _log.warning("%s holds restricted case text. Give it only to people who may see the data.", out)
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
) -> Path:
    """Draw `sample` cases that all the runs finished, and write their answers, blinded, to the folder `out`.

    Raters rate each answer by the `rubric`, or with `choice` choose between two. `hide` masks more words.
    Drawing again keeps the ratings, takes up the runs' present metrics and judges, and may raise `sample`.
    """
    given: dict[str, object] = {"choice": choice, "task": task, "sample": sample, "seed": seed, "reference": reference}
    given |= {"rubric": rubric and os.fspath(rubric), "hide": [hide] if isinstance(hide, str) else hide}
    folder = expand_path(out)
    review = drawn_review([expand_path(run) for run in runs], validate(Draw, given, "The review"), folder)
    with writing_to(folder):
        store(review, folder)
    return folder


def sheet(review: PathLike, *, rater: str, out: PathLike) -> Path:
    """Write one rater's spreadsheet, as .xlsx or .csv, with the ratings that they have given so far."""
    stored, name, path = read_review(expand_path(review)), rater_name(rater), expand_path(out)
    if os.path.lexists(path):
        raise BedsideError(f"{path} exists, and may hold ratings. Give another --out, or delete it.")
    made = Sheet(stored.form, name, read_ratings(expand_path(review), stored.form).of(name))
    _write(path, {".xlsx": made.write_xlsx, ".csv": made.write_csv}, stored.access)
    with writing_to(expand_path(review)):
        note_sheet(expand_path(review), name)
    return path


def read(review: PathLike, *sheets: PathLike, rater: str | None = None, replace: bool = False) -> int:
    """Read filled sheets back, all or nothing, and return how many items gained or changed a rater's rating.

    `rater` stands in for the name in the sheets. A rating that differs from a stored one needs `replace`.
    """
    stored = read_review(folder := expand_path(review))
    if not sheets:
        raise BedsideError("There is nothing to read. Name the review, and then the sheets.")
    name = None if rater is None else rater_name(rater)
    reader = SheetReader(stored, read_ratings(folder, stored.form), rater=name, replace=replace)
    for each in sheets:
        reader.read(expand_path(each))
    add_ratings(folder, changes := reader.changes())
    return len(changes)


def show(review: PathLike) -> ReviewResult:
    """Each system's scores, the raters' agreement, and each metric and judge against them and corrected by them."""
    stored = read_review(folder := expand_path(review))
    return review_result(folder, stored, read_ratings(folder, stored.form))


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
