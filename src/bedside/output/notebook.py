"""Results at Python's prompt and in a notebook. Notes can name cases, and notebooks get shared, so none is shown."""

from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch
from html import escape

from bedside.analysis.compared_runs import Comparisons
from bedside.analysis.comparisons import Comparison
from bedside.analysis.results import Result, Run
from bedside.analysis.summaries import Summary
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import leads
from bedside.output.document import Cell, Column, Row, Table, cell_text
from bedside.output.formatting import number, options_text, with_interval
from bedside.output.tables import AGAINST, CASES, DOUBTS, METRIC, P_VALUE, SYSTEM, TASK, doubt_labels
from bedside.output.tables import comparisons as comparison_tables
from bedside.output.tables import results as result_tables
from bedside.output.tables.forecasts import forecast_table
from bedside.output.tables.studies import SECTION, MarkedScore, StudyTables, sections_of
from bedside.runner.studies.study import Study

_MOST_ROWS = 40
_MOST_NAMED = 3
_LEFT_OUT = (P_VALUE, comparison_tables.TEST, comparison_tables.FLIPPED)


def _text(text: object) -> str:
    return escape(cell_text(str(text), SECTION))


def _cell(tag: str, text: str, column: Column) -> str:
    style = "text-align:right;white-space:nowrap" if column.is_numeric else "text-align:left"
    return f'<{tag} style="{style}">{_text(text)}</{tag}>'


def _with_mark(cell: Cell, column: Column) -> str:
    return f"{cell_text(cell, column)} {cell.mark if isinstance(cell, MarkedScore) else ''}"


def _table(table: Table) -> Iterator[str]:
    """A table's first rows, without its empty columns. The notebook's own style applies to it."""
    if not table.rows:
        return
    columns = [
        each for each in table.columns if each is not SECTION and any(row.get(each) is not None for row in table.rows)
    ]
    headings = "".join(_cell("th", column.full_heading, column) for column in columns)
    yield f'<table style="margin-bottom:1em"><thead><tr>{headings}</tr></thead><tbody>'
    room = _MOST_ROWS
    for title, rows in sections_of(table).items():
        if title and room > 0:
            yield f'<tr><th colspan="{len(columns)}" style="text-align:left">{_text(title)}</th></tr>'
        for row in rows[: max(room, 0)]:
            yield f"<tr>{''.join(_cell('td', _with_mark(row.get(column), column), column) for column in columns)}</tr>"
        room -= len(rows)
    yield "</tbody></table>"
    if room < 0:
        yield f"<p>And {pluralize(-room, 'more row')}, which <code>.scores()</code> gives.</p>"


def _html(title: str, tables: Iterable[Table], footnotes: Sequence[str] = ()) -> str:
    lines = [f"<p><b>{_text(title)}</b></p>", *(line for table in tables for line in _table(table))]
    if footnotes:
        lines.append(f"<p><small>{'<br>'.join(map(_text, footnotes[:_MOST_ROWS]))}</small></p>")
    # Without these classes, a notebook would typeset what lies between two dollar signs in a name.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(lines) + "</div>"


def _state(*, complete: bool) -> str:
    return "" if complete else ", INCOMPLETE"


@singledispatch
def short_text(shown: object) -> str:
    """What stands for a result in one line."""
    raise NotImplementedError


@singledispatch
def html_of(shown: object) -> str:
    """A result as a small table."""
    raise NotImplementedError


def _score_in_words(result: Result) -> str:
    doubts = doubt_labels(result.doubts)
    score = f"{result.primary} {with_interval(result.metrics[result.primary])} on {pluralize(result.n, 'case')}"
    return f"{result.task}, {result.model}: {score}{'; ' if doubts else ''}{doubts}"


@short_text.register
def _(result: Result) -> str:
    return f"<Result {_score_in_words(result)}>"


def _result_html(result: Result, title: str) -> str:
    first = [name for name in result.metrics if leads(name, result.primary, result.descriptions)]
    table = result_tables.all_metrics_table([(result.model, result)]).where(METRIC, *first).without(TASK, SYSTEM)
    footnotes = [f"Doubts: {doubts}."] if (doubts := doubt_labels(result.doubts)) else []
    return _html(f"{title}{result.task}, {result.model}, {pluralize(result.n, 'case')}", [table], footnotes)


@html_of.register
def _(result: Result) -> str:
    return _result_html(result, "")


@short_text.register
def _(run: Run) -> str:
    if len(run.results) == 1:
        return f"<Run {run.path}: {_score_in_words(run.results[0])}>"
    models = some_of(dict.fromkeys(result.model for result in run.results), _MOST_NAMED)
    return f"<Run {run.path}: {pluralize(len(run.results), 'result')} of {models}{_state(complete=run.complete)}>"


def _system(of: Result | Summary, run: Run) -> str:
    """A model, with the options in which its results on one task differ, as they can in a run of given outputs."""
    first_options: dict[str, dict[str, object]] = {}
    varied = set()
    for result in (each for each in run.results if each.model == of.model):
        first = first_options.setdefault(result.task, result.options)
        varied |= {key for key, value in result.options.items() if first.get(key) != value}
    return f"{of.model} {options_text({key: value for key, value in of.options.items() if key in varied})}"


@html_of.register
def _(run: Run) -> str:
    if len(run.results) == 1:
        return _result_html(run.results[0], f"Run {run.path}: ")
    overall = result_tables.overall_table([(_system(each, run), each) for each in run.summaries if each.tasks > 1])
    # Only the rows that are shown need a name.
    named = [(_system(each, run) if place < _MOST_ROWS else "", each) for place, each in enumerate(run.results)]
    scores = result_tables.scores_table(named).without(result_tables.OUT_OF, result_tables.UNREADABLE)
    return _html(f"Run {run.path}{_state(complete=run.complete)}", [overall, scores])


@short_text.register
def _(study: Study) -> str:
    if study.total:
        calls = sum(role.calls for role in study.total.roles.values())
        return f"<Study {study.path}: dry run of {pluralize(len(study.forecasts), 'run')}, {pluralize(calls, 'call')}>"
    if not study.is_study:
        return f"<Study of the runs {some_of(study.runs, _MOST_NAMED)}{_state(complete=study.complete)}>"
    counts = f"{pluralize(len(study.runs), 'run')}, {pluralize(len(study.comparisons), 'comparison')}"
    return f"<Study {study.path}: {counts}{_state(complete=study.complete)}>"


@html_of.register
def _(study: Study) -> str:
    if study.total:
        return _html(f"Dry run of the study {study.path}", [forecast_table(study)], study.total.notes)
    tables = StudyTables(study.entries)
    shown = [tables.models_by_variants() if study.is_study else tables.scores_by_option()]
    title = f"Study {study.path}" if study.is_study else pluralize(len(study.runs), "run")
    return _html(f"{title}{_state(complete=study.complete)}", shown, list(tables.footnotes()))


@short_text.register
def _(comparison: Comparison) -> str:
    gap = comparison.metrics[comparison.primary]
    difference = f"{number(gap.difference, '+')} ({number(gap.low, '+')} to {number(gap.high, '+')})"
    sides = f"{comparison.second.run} against {comparison.first.run}"
    return f"<Comparison {comparison.task}, {sides}: {comparison.primary} {difference}>"


@html_of.register
def _(comparison: Comparison) -> str:
    first = [name for name in comparison.metrics if leads(name, comparison.primary, comparison.descriptions)]
    table = comparison_tables.differences_table([comparison], metrics=first)
    table = table.without(TASK, SYSTEM, AGAINST, *_LEFT_OUT, CASES, DOUBTS)
    sides = [
        f"{letter}: {side.model} ({side.run}){'. Doubts: ' if doubts else ''}{doubts}"
        for letter, side in (("A", comparison.first), ("B", comparison.second))
        for doubts in [doubt_labels(side.doubts)]
    ]
    return _html(f"{comparison.task}, {pluralize(comparison.n, 'common case')}, B against A", [table], sides)


@short_text.register
def _(comparisons: Comparisons) -> str:
    lines = [*map(short_text, [*comparisons.overall, *comparisons][:_MOST_NAMED])]
    if rest := len(comparisons.overall) + len(comparisons) - len(lines):
        lines.append(f"and {rest:,} more")
    return "[" + ",\n ".join(lines) + "]"


def _primary_difference(comparison: Comparison) -> Row:
    first, second = comparison.first, comparison.second
    (row,) = comparison_tables.differences_table([comparison], lambda side, _: "A" if side is first else "B").rows
    return {SECTION: f"B: {second.model} ({second.run}), against A: {first.model} ({first.run})", **row}


@html_of.register
def _(comparisons: Comparisons) -> str:
    rows = [_primary_difference(each) for each in (*comparisons.overall, *comparisons)]
    table = Table("differences", "", rows).without(SYSTEM, AGAINST, *_LEFT_OUT)
    title = pluralize(len(comparisons), "comparison")
    if comparisons.check:
        title += f". The check was {'passed' if comparisons.check.passed else 'not passed'}"
    return _html(title, [table])
