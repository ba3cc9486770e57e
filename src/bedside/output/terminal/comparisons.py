"""Comparisons of runs in a terminal, which calls the first run A and the second B."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bedside.analysis.check import Check
from bedside.analysis.compared_runs import Comparisons
from bedside.analysis.comparisons import Comparison, Side
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import leads
from bedside.output.formatting import number, options_text, with_interval
from bedside.output.tables import AGAINST, CASES, DIFFERENCE, METRIC, SYSTEM, TASK, doubt_labels
from bedside.output.tables import comparisons as tables
from bedside.output.terminal import print_notes, render, say
from bedside.store.run import system_options

_MOST_IN_FULL = 5
_HEADINGS = {DIFFERENCE: "B - A"}


def _system(side: Side) -> tuple[str, str, str]:
    """What tells a side's system from others. A run of given outputs can hold several models, in several modes."""
    return side.run, side.model, options_text(system_options(side.options))


def _described(side: Side, other: Side) -> str:
    """A side's model, with the options in which it differs from the other side, and its run."""
    differing = {key: value for key, value in side.options.items() if other.options.get(key, value) != value}
    served = f"served as {', '.join(side.served_as)}" if side.served_as else ""
    return " ".join(filter(None, [side.model, options_text(differing), served, f"({side.run})"]))


def _verdict(comparison: Comparison) -> str:
    """The verdict, with what the interval allows."""
    gap = comparison.metrics[comparison.primary]
    opening = {"no worse": "No worse", "worse": "Worse"}.get(comparison.verdict or "", "Undecided")
    if comparison.better is None or gap.low is None or gap.high is None or gap.low == gap.high:
        return f"{opening}."
    least, most = (gap.low, gap.high) if comparison.better == "lower" else (-gap.high, -gap.low)
    if most <= 0:
        return f"{opening}: the interval rules out any loss."
    if least > 0:
        return f"{opening}: B has lost between {number(least)} and {number(most)}."
    return f"{opening}: B may have lost as much as {number(most)}."


def _findings(comparison: Comparison) -> Iterator[str]:
    metric = comparison.primary
    if comparison.verdict:
        yield _verdict(comparison)
    if comparison.non_inferior is not None:
        verdict = "B is non-inferior to A" if comparison.non_inferior else "B is not shown to be non-inferior to A"
        yield f"{verdict} in {metric}, at a margin of {comparison.margin:g}."
        yield f"A {comparison.better} {metric} is taken as better."
    if comparison.got_better is not None and comparison.got_worse is not None:
        better = pluralize(comparison.got_better, "case")
        yield f"By {metric}, {better} got better and {comparison.got_worse:,} got worse."
    if comparison.answers_changed.value is not None:
        yield f"Percent of cases with another answer: {with_interval(comparison.answers_changed)}."
    if comparison.cases_needed:
        needed = ", ".join(f"{each.cases:,} for {each.difference:g}" for each in comparison.cases_needed)
        yield f"Cases needed to detect a difference in {metric}, with 80% power: {needed}."


def _print_comparison(comparison: Comparison) -> None:
    first, second = comparison.first, comparison.second
    say(f"{comparison.task}, {pluralize(comparison.n, 'common case')}, rules={comparison.rules}", "bold")
    for letter, side, other in (("A", first, second), ("B", second, first)):
        line = f"{letter}: {_described(side, other)}"
        doubts = doubt_labels(side.doubts)
        say(f"{line}. Doubts: {doubts}." if doubts else line)
    table = tables.all_differences_table([comparison]).without(TASK, SYSTEM, AGAINST, CASES, tables.FLIPPED)
    shown = [name for name in comparison.metrics if leads(name, comparison.primary, comparison.descriptions)]
    render(table.where(METRIC, *shown).with_headings(_HEADINGS), bold_first=True)
    if more := len(comparison.metrics) - len(shown):
        say(f"--json gives {pluralize(more, 'more metric')}, and --metric NAME puts one first.", "dim")
    render(tables.usage_per_case_table({"A": first, "B": second}))
    for finding in _findings(comparison):
        say(finding)
    print_notes(comparison.notes)
    say()


def _print_tasks(comparisons: Sequence[Comparison]) -> None:
    """Print many tasks of one pair of runs, with a row for each task and each note once."""
    first, second = comparisons[0].first, comparisons[0].second
    say(f"A: {_described(first, second)}")
    say(f"B: {_described(second, first)}")
    table = tables.differences_table(comparisons, lambda side, _: "A" if _system(side) == _system(first) else "B")
    table = table.without(SYSTEM, AGAINST, METRIC, tables.TEST, tables.FLIPPED)
    render(table.with_headings(_HEADINGS))
    for note in dict.fromkeys(note for each in comparisons for note in each.notes):
        tasks = [each.task for each in comparisons if note in each.notes]
        say(f"Note on {some_of(tasks, 2)}: {note}", "yellow")
    say("Each row is a task's primary metric. --json gives the others, and the cases needed.", "dim")
    say()


def _print_win_rates(comparisons: Sequence[Comparison]) -> None:
    by_task: dict[str, list[Side]] = {}
    for each in comparisons:
        by_task.setdefault(each.task, []).extend(side for side in (each.first, each.second) if side.department_win_rate)
    for task, sides in by_task.items():
        table = tables.win_rates_table({_system(side): side for side in sides}.values())
        if table.rows:
            say(f"{task}: {table.caption}" if len(by_task) > 1 else table.caption, "bold")
            render(table)


def _print_check(check: Check, comparisons: Sequence[Comparison]) -> None:
    if check.passed:
        say(f"Check passed. The new run is complete, and no worse at a margin of {comparisons[0].margin:g}.", "bold")
    else:
        words = "the new run is worse" if check.verdict == "worse" else "it is undecided whether the new run is worse"
        say(" ".join([f"Check not passed: {words}.", *check.reasons]), "bold")
    if len(comparisons) > 1:
        better, worse = (
            sum(each.got_better or 0 for each in comparisons),
            sum(each.got_worse or 0 for each in comparisons),
        )
        say(f"Over all tasks, {pluralize(better, 'case')} got better and {worse:,} got worse.")


def print_comparisons(comparisons: Comparisons) -> None:
    by_pair = defaultdict[object, list[Comparison]](list)
    for each in comparisons:
        by_pair[_system(each.first), _system(each.second)].append(each)
    for tasks in by_pair.values():
        if len(tasks) > _MOST_IN_FULL:
            _print_tasks(tasks)
        else:
            for comparison in tasks:
                _print_comparison(comparison)
    for comparison in comparisons.overall:
        _print_comparison(comparison)
    _print_win_rates(comparisons)
    if comparisons.check:
        _print_check(comparisons.check, comparisons)
