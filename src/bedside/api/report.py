"""`report`: a written report on runs, studies and reviews."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from bedside import review
from bedside.analysis.questions import Questions
from bedside.api.results import error_costs, grouping_by, known_rules
from bedside.core.errors import BedsideError
from bedside.core.task import Rules
from bedside.files.paths import PathLike, expand_path
from bedside.output.report.folder import Brief, write_report
from bedside.review.folder import find_reviews
from bedside.review.results import of_random_samples
from bedside.runner.progress import show_messages
from bedside.store.manifest import find_runs

_TITLE = "Evaluation report"


def _reviews_in(paths: Sequence[Path]) -> list[review.ReviewResult]:
    """The results of the reviews in these folders, each once. A folder without a review must hold a run."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = find_reviews(path)
        if not (found or find_runs(path)):
            raise BedsideError(f"There is no run or review in {path}. Give the folder that `bedside run` printed.")
        folders |= {folder.resolve(): folder for folder in found}
    return of_random_samples([review.show(folder) for folder in folders.values()], alone=not any(map(find_runs, paths)))


def _as_flags(
    title: str,
    fields: Sequence[str],
    groups: PathLike | None,
    costs: PathLike | None,
    bands: Sequence[float],
    margin: float | None,
    metric: str | None,
    *,
    private: bool,
) -> list[str]:
    """The arguments as words of the command that the report quotes. Files are named without their folders."""
    words = [] if title == _TITLE else ["--title", title]
    for field in filter(None, fields):
        words += ["--by", field]
    if groups:
        words += ["--groups", expand_path(groups).name]
    if costs:
        words += ["--costs", expand_path(costs).name]
    if bands:
        words += ["--bands", ",".join(f"{edge:.15g}" for edge in bands)]
    if margin:
        words += ["--margin", f"{margin:.15g}"]
    if metric:
        words += ["--metric", metric]
    if private:
        words.append("--private")
    return words


def report(
    *runs: PathLike,
    out: PathLike,
    title: str = _TITLE,
    rules: Rules | None = None,
    by: str | Sequence[str] = (),
    groups: PathLike | None = None,
    bands: Sequence[float] = (),
    costs: PathLike | None = None,
    metric: str | None = None,
    margin: float | None = None,
    names: Mapping[str, str] | None = None,
    private: bool = False,
) -> Path:
    """Write a report on runs, studies and reviews, and return its index.html. It holds aggregates only.

    It opens with its findings, and also comes as report.docx. `names` says what to call a model, a variant or a run's
    folder. The other arguments are those of `show` and `compare`.
    Of restricted data it withholds what would reveal under 11 patients, unless it is `private` and restricted too.
    """
    show_messages()
    fields = [by] if isinstance(by, str) else list(by)
    if bands and len(fields) > 1:
        raise BedsideError(
            "--bands divides one field, and --by names several. Give one; --by age_band needs no --bands."
        )
    groupings = [each for field in fields or [""] if (each := grouping_by(field, groups, bands))]
    brief = Brief(
        title=title,
        rules=known_rules(rules),
        groupings=groupings,
        costs=error_costs(costs),
        metric=metric,
        questions=Questions(margin=margin),
        names={os.fspath(old): new for old, new in (names or {}).items()},
        private=private,
        flags=_as_flags(title, fields, groups, costs, bands, margin, metric, private=private),
    )
    paths = [expand_path(run) for run in runs]
    write_report(paths, _reviews_in(paths), expand_path(out), brief)
    return expand_path(out) / "index.html"
