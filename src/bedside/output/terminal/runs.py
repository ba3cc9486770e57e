"""A run's results in a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bedside.analysis.calibration import Calibration
from bedside.analysis.doubts import notes_on_groups
from bedside.analysis.results import Result, Run
from bedside.analysis.summaries import Summary
from bedside.analysis.unanswered import counts_in_words
from bedside.analysis.undecided import how_to_settle
from bedside.core.errors import pluralize, some_of
from bedside.core.metrics import leads
from bedside.core.roles import JUDGE
from bedside.output.formatting import money, number, options_text
from bedside.output.tables import DOUBTS, METRIC, SCORE, SYSTEM, TASK
from bedside.output.tables import results as tables
from bedside.output.terminal import fits, print_notes, render, say
from bedside.store.run import system_options
from bedside.store.spending import Spending, total_spending

_MOST_IN_FULL = 5
_MOST_GROUPS_AS_COLUMNS = 5
_MOST_REASONS = 8


def _print_heading(title: str, results: Sequence[Result]) -> None:
    if not all(result.complete for result in results):
        title += ": INCOMPLETE"
    say(title, "bold")
    if served := dict.fromkeys(name for result in results for name in result.served_as):
        say(f"Served as {', '.join(served)}.")
    say(f"rules={results[0].rules} {options_text(results[0].applied_options)}".strip(), "dim")


def _print_unanswered(result: Result) -> None:
    """Print, above the scores, how far unanswered cases weigh on them."""
    if result.headline:
        words = (
            f"{result.unanswered_share:.1%} of the cases have no proper answer ({counts_in_words(result.unanswered)})."
        )
        if result.best_score is not None:
            words += f" If those had been right, {result.primary} would be {number(result.best_score)}."
        say(words, "yellow")
    if result.spared:
        cases = pluralize(result.spared, "case")
        say(f"{result.primary} does not fully count the {cases} without an answer against the model.", "yellow")


def _has_judge(result: Result) -> bool:
    return any(role.startswith(f"{JUDGE} ") for role in result.usage)


def _print_undecided(results: Sequence[Result]) -> None:
    """Print, above the scores, how many cases the rule could not decide, and what became of them."""
    if settled := sum(result.settled for result in results):
        say(f"Undecided by the rule, and settled by the judge: {pluralize(settled, 'case')}.")
    if still_open := sum(result.open_cases for result in results):
        is_judged = all(map(_has_judge, (result for result in results if result.open_cases)))
        say(
            f"Undecided: {pluralize(still_open, 'case')}. A score with two ends takes them first as wrong, and then as "
            f"right. {how_to_settle(is_judged=is_judged)}",
            "yellow",
        )


def _spending(role: str, used: Spending) -> str:
    parts = [pluralize(used.calls, "call")]
    if used.retries:
        parts[0] += f" ({used.retries:,} retries)"
    if used.input_tokens or used.output_tokens:
        about = "about " if used.estimated else ""
        parts.append(f"{about}{used.input_tokens:,} tokens in, {used.output_tokens:,} out")
    if used.cost is not None:
        parts.append(f"cost {money(used.cost)}")
    if used.median_latency is not None and used.p95_latency is not None:
        parts.append(f"latency {used.median_latency:.2f} s median, {used.p95_latency:.2f} s p95")
    return f"{role[:1].upper()}{role[1:]}: {'; '.join(parts)}."


def _outcomes(results: Sequence[Result]) -> str:
    outcomes = sum((Counter(result.outcomes) for result in results), Counter[str]())
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    return f"Outcomes: {counts or 'none'}."


def _cases_scored(result: Result) -> str:
    scored = f"Scored {result.n:,} of the data set's {pluralize(result.cases, 'case')}"
    if result.selected not in (result.n, result.cases):
        scored += f" ({result.selected:,} selected)"
    unreadable = "Unreadable" if result.spared else "Unreadable, and counted as wrong"
    return f"{scored}. {_outcomes([result])} {unreadable}: {result.unreadable:,}."


def _print_unreadable(results: Sequence[Result]) -> None:
    reasons = sum((Counter(result.why_unreadable) for result in results), Counter[str]())
    if reasons:
        counts = [f"{why} ({count:,})" for why, count in reasons.most_common(_MOST_REASONS)]
        if others := len(reasons) - len(counts):
            counts.append(f"or has one of {pluralize(others, 'other fault')}")
        say(f"Unreadable because the reply {'; '.join(counts)}.")
    if read := sum(result.read_by_reader for result in results):
        say(f"Read by the reader, since the rules could not, and counted in the scores: {read:,}.")


def _print_calibration(result: Result, whole: Calibration) -> None:
    meaning = tables.meaning_of_right(whole)
    say(f"Calibration of {pluralize(whole.n, 'answer')}, by confidence={whole.method}; {meaning}:", "bold")
    summary = tables.calibration_table([(result.model, result)], with_groups=True)
    render(summary.without(TASK, SYSTEM, tables.METHOD, tables.ANSWERS, tables.WITHOUT_CONFIDENCE))
    render(tables.reliability_table(whole))
    render(tables.coverage_table(whole))


def _print_metrics(result: Result, *, all_metrics: bool) -> None:
    """Print the leading metrics, and what the primary one means; or else all of them, and what each means."""
    shown = [name for name in result.metrics if all_metrics or leads(name, result.primary, result.descriptions)]
    beside = result.groups if 1 < len(result.groups) <= _MOST_GROUPS_AS_COLUMNS else []
    table = tables.all_metrics_table([(result.model, result)], beside).where(METRIC, *shown).without(TASK, SYSTEM)
    has_names = fits(table)
    render(table if has_names else table.without(tables.NAME), bold_first=True)
    for name in shown if all_metrics else [result.primary]:
        described = result.descriptions[name]
        if not has_names:
            say(f"{described.title} [{name}]: {described.meaning}".removesuffix(": "), "dim")
        elif described.meaning:
            say(f"{described.title}: {described.meaning}", "dim")
    if more := len(result.metrics) - len(shown):
        say(f"`bedside show RUN --all-metrics` gives {pluralize(more, 'more metric')}, and what each means.", "dim")


def print_result(result: Result, *, all_metrics: bool = False) -> None:
    """Print one task's result in full."""
    model = f"{result.model} (oracle)" if result.oracle else result.model
    _print_heading(f"{result.task}, {model}", [result])
    _print_unanswered(result)
    _print_undecided([result])
    named = [(result.model, result)]
    _print_metrics(result, all_metrics=all_metrics)
    if result.groups:
        render(tables.groups_table(result.groups[0].field, named).without(TASK, SYSTEM))
    render(tables.breakdowns_table(result))
    if result.calibration:
        _print_calibration(result, result.calibration)
    say(_cases_scored(result))
    _print_unreadable([result])
    for role, used in result.usage.items():
        if used.input_tokens or used.p95_latency:
            say(_spending(role, used))
    print_notes([*result.notes, *notes_on_groups(result.groups)])
    if result.credit:
        say(f"Data: {result.credit}", "dim")


def _total_usage(results: Sequence[Result]) -> Iterator[tuple[str, Spending]]:
    for role in dict.fromkeys(role for result in results for role in result.usage):
        yield role, total_spending([result.usage[role] for result in results if role in result.usage])


def _print_summary(summary: Summary) -> None:
    named = [(summary.model, summary)]
    render(tables.means_table(named).without(tables.BENCHMARK, SYSTEM).with_headings({SCORE: "Mean"}))
    say(f"Overall, on {summary.tasks} of the {summary.of} tasks of {summary.benchmark}:", "bold")
    render(tables.overall_table(named, all_rules=True).only(tables.RULES, SCORE, DOUBTS), bold_first=True)


def _print_tasks(results: Sequence[Result], summary: Summary | None) -> None:
    """Print many tasks of one system, with a row for each task and each note once."""
    _print_heading(results[0].model, results)
    _print_undecided(results)
    render(tables.scores_table([(result.model, result) for result in results]).without(SYSTEM, tables.SERVED_AS))
    if summary and summary.tasks:
        _print_summary(summary)
    say(_outcomes(results))
    _print_unreadable(results)
    for role, used in _total_usage(results):
        if used.input_tokens:
            say(_spending(role, used))
    tasks_by_note = defaultdict[str, list[str]](list)
    for result in results:
        for note in result.notes:
            tasks_by_note[note].append(result.task)
    for note, tasks in tasks_by_note.items():
        say(f"Note on {some_of(tasks, 2)}: {note}", "yellow")
    say()


def _print_each(results: Sequence[Result], summary: Summary | None, *, all_metrics: bool) -> None:
    for result in results:
        print_result(result, all_metrics=all_metrics)
        if summary and result.n and len(summary.overall) > 1:
            scores = (f"{rules} {number(score.value)}" for rules, score in summary.overall.items())
            say(f"{result.primary} by rules: {', '.join(scores)}.")
        say()


def _system(of: Result | Summary) -> tuple[str, str]:
    return of.model, options_text(system_options(of.options))


def print_run(run: Run, *, all_metrics: bool = False) -> None:
    """Print a run: a few tasks in full, and many, or several of a benchmark that has an overall score, as rows."""
    summaries = {_system(summary): summary for summary in run.summaries}
    by_system = defaultdict[tuple[str, str], list[Result]](list)
    for result in run.results:
        by_system[_system(result)].append(result)
    as_rows: list[Result] = []
    for system, results in by_system.items():
        summary = summaries.get(system)
        if not all_metrics and len(results) > (1 if summary else _MOST_IN_FULL):
            _print_tasks(results, summary)
            as_rows += results
        else:
            _print_each(results, summary, all_metrics=all_metrics)
    for credit in dict.fromkeys(result.credit for result in as_rows if result.credit):
        say(f"Data: {credit}", "dim")
    if as_rows:
        say("`bedside show RUN --task NAME` gives all of a task's metrics.", "dim")
    if all(result.access == "open" for result in run.results):
        say(f"Run: {run.path}")
    else:
        say(f"Run: {run.path} (restricted: it holds case text)")
