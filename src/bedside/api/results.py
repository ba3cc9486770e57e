"""`show`, `compare`, `export` and `board`. None of them needs a model or a data set, or changes the journal.

Each imports what it alone needs, since the runner and the board take a third of a second to load.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bedside.analysis import check as checks
from bedside.analysis.chosen_metric import led_by
from bedside.analysis.common_references import with_common_references
from bedside.analysis.compared_runs import Comparisons, compare_runs
from bedside.analysis.entries import is_one_run, open_layout
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.groups import Grouping
from bedside.analysis.questions import Questions
from bedside.analysis.results import Run, read_run
from bedside.core.errors import BedsideError, did_you_mean
from bedside.core.options import validate
from bedside.core.task import Rules
from bedside.files.paths import PathLike, expand_path
from bedside.output.changed_cases import ChangedCases
from bedside.runner.progress import show_messages
from bedside.store.run import open_run

if TYPE_CHECKING:
    from bedside.runner.studies.study import Study


def known_rules(rules: Rules | None) -> Rules | None:
    """The argument `rules`, once it is checked. None stands for the run's own."""
    if not rules:
        return None
    from bedside.runner.planning import RunSettings

    return validate(RunSettings, {"rules": rules}, "The command").rules


def grouping_by(by: str | None, groups: PathLike | None, bands: Sequence[float]) -> Grouping | None:
    """The grouping that --by, --groups and --bands describe, if there is one."""
    if by:
        return Grouping(by, table=expand_path(groups) if groups else None, bands=bands)
    if groups or bands:
        raise BedsideError("--groups and --bands need a field to group by. Add --by FIELD.")
    return None


def error_costs(costs: PathLike | None) -> ErrorCosts | None:
    return ErrorCosts(expand_path(costs)) if costs else None


def show(
    run: PathLike,
    *more_runs: PathLike,
    rules: Rules | None = None,
    by: str | None = None,
    task: str | None = None,
    groups: PathLike | None = None,
    bands: Sequence[float] = (),
    costs: PathLike | None = None,
) -> "Run | Study":
    """A run's scores, under its own rules or the others, for each value of the field `by`, or of one `task`.

    A study's folder, or several runs, give a `Study`.
    `groups` is a table of more fields for each id, and `bands` are the edges that divide a number.
    `costs` is a table of what each mistake costs.
    """
    folder = expand_path(run)
    paths = [folder, *map(expand_path, more_runs)]
    grouping, table = grouping_by(by, groups, bands), error_costs(costs)
    if not is_one_run(paths):
        from bedside.analysis.study_results import read_runs
        from bedside.runner.studies.study import narrowed_to, study_of

        show_messages()
        layout = open_layout(paths, known_rules(rules))
        study = study_of(layout, read_runs(layout, grouping, table), table)
        return narrowed_to(task, study) if task else study
    parts = open_run(folder).parts(known_rules(rules))
    names = [part.task for part in parts]
    chosen = [part for part, name in zip(parts, names, strict=True) if task in (None, name, name.partition("/")[2])]
    if not chosen:
        raise BedsideError(
            f'{folder} has no task "{task}".{did_you_mean(task or "", names)} `bedside show {folder}` lists its tasks.'
        )
    found = read_run(folder, chosen, by=grouping, costs=table)
    if table:
        table.check_applied()
        found.results[-1].notes.extend(table.notes())
    return found


def compare(
    *runs: PathLike,
    rules: Rules | None = None,
    margin: float | None = None,
    detect: float | None = None,
    all_pairs: bool = False,
    costs: PathLike | None = None,
    metric: str | None = None,
    check: bool = False,
    changed: PathLike | None = None,
) -> Comparisons:
    """Each later run against the first, on their common cases: a list, whose `overall` has benchmarks' means.

    `margin` is how much worse a later run may be and still be non-inferior. `detect` is a difference to plan cases for.
    `metric` takes the place of the primary one. With `check`, the list's `check.passed` says whether the second of two
    runs is complete and non-inferior. `changed` is a file to write, of the cases that got better or worse.
    """
    show_messages()
    if len(runs) < 2:
        raise BedsideError("A comparison needs at least two runs. Name their folders.")
    questions, table = Questions(margin=margin, detect=detect), error_costs(costs)
    stored = [open_run(expand_path(run)) for run in runs]
    parts = led_by(metric, with_common_references([run.parts(known_rules(rules)) for run in stored], by_id=True), table)
    gaps = []
    if check:
        checks.require_old_and_new(parts, margin)
        gaps = list(checks.gaps_in(*parts))
    listing = ChangedCases(expand_path(changed), stored) if changed else None
    comparisons = compare_runs(
        parts,
        questions=questions,
        all_pairs=all_pairs,
        costs=table,
        # A new run whose server was down has no case to compare, and that fails the check.
        on_refusal=(lambda pair: gaps.append(f"The runs cannot be compared on {pair[0].task}.")) if gaps else None,
        on_changes=listing.add if listing else None,
    )
    if listing:
        listing.write()
    if check:
        comparisons.check = checks.check(comparisons, gaps)
    return comparisons


def export(
    run: PathLike,
    *more_runs: PathLike,
    out: PathLike,
    format: str | None = None,
    rules: Rules | None = None,
    sample: int | None = None,
    seed: int = 0,
    hospital: str | None = None,
) -> Path:
    """Write a run, a study or several runs in another format, and return the path.

    jsonl, csv, xlsx and parquet have one row a case, bridge and clinicallab are those benchmarks' own files, and
    inspect is Inspect's logs. summary holds aggregates only, for `board`. code-check is a seeded `sample` of a coding
    run's diagnoses, and facts is a sheet of the wanted facts. Without `format`, the ending of `out` decides.
    `hospital` is the name under which a summary stands on a board.
    """
    from bedside.output.exports import export_runs

    show_messages()
    path = expand_path(out)
    export_runs(
        [expand_path(each) for each in (run, *more_runs)],
        format or path.suffix.lower().removeprefix(".") or "jsonl",
        path,
        known_rules(rules),
        sample,
        seed,
        hospital,
    )
    return path


def board(
    *paths: PathLike,
    out: PathLike,
    published: PathLike | None = None,
    title: str = "Bedside leaderboard",
    hospital: str | None = None,
) -> Path:
    """Write a static leaderboard from runs, folders of runs and summaries, and return its index.html.

    `published` holds BRIDGE's own leaderboard files. `hospital` names the runs beside others' summaries.
    The site has aggregates only.
    """
    from bedside.output.board.site import write_site

    show_messages()
    if published == "":  # As from $(bedside data fetch ...) that failed.
        raise BedsideError("--published is empty. Name the folder with BRIDGE's leaderboard files.")
    write_site(
        [expand_path(path) for path in paths],
        expand_path(out),
        expand_path(published) if published else None,
        title,
        hospital,
    )
    return expand_path(out) / "index.html"
