"""A study's summary in a terminal, or several runs side by side."""

from collections import defaultdict
from collections.abc import Iterator

from bedside.core.errors import did_you_mean, pluralize, some_of
from bedside.output.document import Table
from bedside.output.tables.studies import StudyTables
from bedside.output.terminal import say
from bedside.output.terminal.forecasts import print_study_forecast
from bedside.output.terminal.narrow import WIDTH, print_sections, say_wrapped, width_of
from bedside.runner.studies.study import Study

_MOST_NOTES = 6


def _overview(tables: StudyTables) -> Table:
    """Models by variants. Where that is too wide and the other way round is narrower, it is turned."""
    usual, turned = tables.models_by_variants(), tables.variants_by_models()
    if width_of(usual, intervals=False) <= WIDTH:
        return usual
    return min(usual, turned, key=lambda table: width_of(table, intervals=False))


def _unknown_metrics(study: Study) -> Iterator[str]:
    known = {name for each in study.entries for result in each.results for name in result.metrics}
    for name in dict.fromkeys(name for each in study.entries for name in each.entry.metrics if name not in known):
        yield f'No task has the metric "{name}", which the study names.{did_you_mean(name, known)}'


def _notes(study: Study) -> Iterator[str]:
    """Each note once, with the tasks that it is on."""
    tasks_by_note = defaultdict[str, dict[str, None]](dict)
    results = (result for run in study.runs.values() for result in run.results)
    for each in (*study.comparisons, *results):
        for note in each.notes:
            tasks_by_note[note][each.task] = None
    return (f"Note on {some_of(tasks, 2)}: {note}" for note, tasks in tasks_by_note.items())


def _print_notes(study: Study, *, every_note: bool) -> None:
    notes = [*(_unknown_metrics(study) if study.complete and not every_note else ()), *_notes(study)]
    shown = notes if every_note else notes[:_MOST_NOTES]
    if shown:
        say()
    for note in shown:
        say_wrapped(note, "yellow")
    if rest := len(notes) - len(shown):
        say_wrapped(f"And {pluralize(rest, 'more note')}. `bedside show` with --task gives all of a task's.", "yellow")


def _print_heading(study: Study) -> None:
    assert study.layout
    title = pluralize(len(study.runs), "run")
    if study.layout.lacks_runs:
        title += " so far"
    if study.layout.description:
        title = f"{study.layout.description} ({title})"
    say_wrapped(title if study.complete else f"{title}: INCOMPLETE", "bold")


def print_study(
    study: Study, *, in_full: bool = False, by: str | None = None, task: str | None = None, all_metrics: bool = False
) -> None:
    """Print the summary. `in_full` adds a row for each score, with its options and its interval."""
    if total := study.total:
        print_study_forecast(study, total)
        return
    _print_heading(study)
    is_one_task = bool(task) and len({each.entry.task for each in study.entries}) == 1
    tables = StudyTables(study.entries, all_metrics=all_metrics or is_one_task)
    has_intervals = True
    if study.is_study and not task:
        overview = _overview(tables)
        has_intervals = width_of(overview, intervals=True) <= WIDTH
        print_sections(overview, intervals=has_intervals)
    if in_full:
        print_sections(tables.scores_by_option(by))
    if footnotes := list(tables.footnotes()):
        say()
    for footnote in footnotes:
        say_wrapped(footnote, "yellow")
    print_sections(tables.differences(study.contrasts))
    print_sections(tables.stability(study.stabilities))
    _print_notes(study, every_note=bool(task))
    say()
    if not (in_full or has_intervals):
        say_wrapped("`bedside show` with the study's folder gives each score's interval.", "dim")
    if any(each.summary for each in study.entries):
        say_wrapped("`bedside show` with --task and a benchmark's name gives each of its tasks.", "dim")
    if study.is_study:
        is_open = all(result.access == "open" for each in study.entries for result in each.results)
        say(f"Study: {study.path}")
        if not is_open:
            say("It is restricted, since its runs hold case text.", "dim")
