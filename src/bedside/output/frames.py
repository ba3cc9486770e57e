"""The scores and the cases of runs, studies and comparisons as data frames. Only this module imports pandas."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.analysis.common_references import with_common_references
from bedside.analysis.compared_runs import OVERALL, Comparisons
from bedside.analysis.comparisons import Comparison, Side
from bedside.analysis.results import Result, Run
from bedside.analysis.summaries import Summary
from bedside.core.errors import BedsideError
from bedside.core.metrics import Estimate
from bedside.output.case_rows import CaseTable, option_columns
from bedside.output.tables import doubt_labels
from bedside.output.tables.results import doubts_on_summary
from bedside.runner.studies.study import Study
from bedside.store.run import StoredPart, open_run, system_options

if TYPE_CHECKING:
    from pandas import DataFrame

_Row = dict[str, Any]

_SCORE_COLUMNS = ("task", "model", "metric", "primary", "value", "low", "high", "n", "doubts")
_DIFFERENCE_COLUMNS = ("task", "first_run", "second_run", "metric", "primary", "difference", "low", "high", "n")
# Which case a row of a comparison is. Every other column is given for each side.
_OF_THE_CASE = ("task", "id", "repeat")
_OF_A_SIDE = ("model", "reference", "outcome", "answer", "marks", "output", "scores")


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise BedsideError(
            "A data frame needs pandas, which is not installed. Run: pip install pandas\n"
            "Without it, `bedside.export` writes the cases, and `to_dict()` gives the scores."
        ) from None
    return pandas


def _frame(rows: Iterable[_Row], leading: Sequence[str]) -> "DataFrame":
    """A frame that has the `leading` columns first, even if it has no rows."""
    frame = _pandas().DataFrame(list(rows))
    return frame.reindex(columns=list(dict.fromkeys([*leading, *frame.columns])))


def _score_row(task: str, model: str, metric: str, score: Estimate, *, primary: bool, n: int, doubts: str) -> _Row:
    return {
        "task": task,
        "model": model,
        "metric": metric,
        "primary": primary,
        **asdict(score),
        "n": n,
        "doubts": doubts,
    }


def _rows_of_result(result: Result, variant: Mapping[str, Any] | None = None) -> Iterator[_Row]:
    doubts = doubt_labels(result.doubts)
    for name, score in result.metrics.items():
        row = _score_row(
            result.task, result.model, name, score, primary=name == result.primary, n=result.n, doubts=doubts
        )
        yield row | {"rules": result.rules, **option_columns(result.options, variant)}


def _rows_of_summary(summary: Summary, doubts: str, variant: Mapping[str, Any] | None = None) -> Iterator[_Row]:
    if score := summary.overall.get(summary.rules):
        row = _score_row(summary.benchmark, summary.model, OVERALL, score, primary=True, n=summary.n, doubts=doubts)
        yield row | {"rules": summary.rules, **option_columns(summary.options, variant)}


def _rows_of_comparison(comparison: Comparison) -> Iterator[_Row]:
    sides: _Row = {}
    for name, side in (("first", comparison.first), ("second", comparison.second)):
        sides |= {f"{name}_run": side.run, f"{name}_model": side.model, f"{name}_doubts": doubt_labels(side.doubts)}
    for metric, gap in comparison.metrics.items():
        about = {"task": comparison.task, "metric": metric, "primary": metric == comparison.primary}
        yield {**about, **asdict(gap), "n": comparison.n, **sides}


@singledispatch
def scores_frame(shown: object) -> "DataFrame":
    """A row for each metric of each task, and for each overall score."""
    raise NotImplementedError


@scores_frame.register
def _(run: Run) -> Any:
    overall = (
        row for each in run.summaries if each.tasks > 1 for row in _rows_of_summary(each, doubts_on_summary(each))
    )
    return _frame([*overall, *(row for result in run.results for row in _rows_of_result(result))], _SCORE_COLUMNS)


def _require_runs(study: Study) -> None:
    if study.layout is None:
        raise BedsideError("A dry run has no scores and no cases. Its `forecasts` and `total` say what it would ask.")


@scores_frame.register
def _(study: Study) -> Any:
    _require_runs(study)
    rows = []
    for each in study.entries:
        entry = each.entry
        place = {"part": entry.study_part} if entry.study_part else {}
        if each.summary:
            rows += [place | row for row in _rows_of_summary(each.summary, doubt_labels(each.doubts), entry.variant)]
        for part, result in zip(entry.parts, each.results, strict=True):
            run = {"run": str(part.run.folder)}
            rows += [place | row | run for row in _rows_of_result(result, entry.variant)]
    return _frame(rows, ("part", *_SCORE_COLUMNS) if rows and "part" in rows[0] else _SCORE_COLUMNS)


@scores_frame.register
def _(comparison: Comparison) -> Any:
    return _frame(_rows_of_comparison(comparison), _DIFFERENCE_COLUMNS)


@scores_frame.register
def _(comparisons: Comparisons) -> Any:
    rows = (row for each in (*comparisons.overall, *comparisons) for row in _rows_of_comparison(each))
    return _frame(rows, _DIFFERENCE_COLUMNS)


@singledispatch
def cases_frame(shown: object) -> "DataFrame":
    """A row for each case, with the columns of an export. Lists and objects stay as they are."""
    raise NotImplementedError


def _frame_of(table: CaseTable) -> "DataFrame":
    return _pandas().DataFrame(table.flat_rows(), columns=table.columns())


@cases_frame.register
def _(run: Run) -> Any:
    _pandas()
    rules = {result.task: result.rules for result in run.results}
    parts = [part.under(rules[part.task]) for part in open_run(run.path).parts() if part.task in rules]
    return _frame_of(CaseTable(parts))


@cases_frame.register
def _(study: Study) -> Any:
    _require_runs(study)
    assert study.layout
    _pandas()
    return _frame_of(CaseTable.of_layout(study.layout))


def _has_options(part: StoredPart, options: Mapping[str, Any]) -> bool:
    return all(options.get(key) == value for key, value in system_options(part.spec.options).items())


def _parts_of(side: Side, comparison: Comparison) -> list[StoredPart]:
    """A side's parts. A run of given outputs can have a task several times, for other models or modes."""
    parts = [
        part
        for part in open_run(Path(side.run)).parts(comparison.rules)
        if part.model == side.model and comparison.task in (part.task, part.spec.suite and part.spec.suite.name)
    ]
    if len({part.task for part in parts}) < len(parts):
        return [part for part in parts if _has_options(part, side.options)]
    return parts


def _paired_cases(comparison: Comparison) -> Iterator[_Row]:
    """The cases that both sides have scored, each with the columns of the first and those of the second."""

    def by_case(side: Side, parts: Sequence[StoredPart], name: str) -> dict[tuple[Any, ...], _Row]:
        return {
            tuple(row[key] for key in _OF_THE_CASE): {f"{name}_run": side.run}
            | {f"{name}_{key}": value for key, value in row.items() if key.partition(".")[0] in _OF_A_SIDE}
            for row in CaseTable(parts).flat_rows()
            if any(key.startswith("scores.") for key in row)
        }

    sides = comparison.first, comparison.second
    parts = with_common_references([_parts_of(side, comparison) for side in sides], by_id=True)
    first, second = map(by_case, sides, parts, ("first", "second"))
    return (dict(zip(_OF_THE_CASE, case, strict=True)) | first[case] | second[case] for case in first if case in second)


@cases_frame.register
def _(comparison: Comparison) -> Any:
    _pandas()
    return _frame(_paired_cases(comparison), _OF_THE_CASE)


@cases_frame.register
def _(comparisons: Comparisons) -> Any:
    _pandas()
    return _frame((row for each in comparisons for row in _paired_cases(each)), _OF_THE_CASE)
