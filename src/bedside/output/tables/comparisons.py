"""The tables of comparisons: paired differences, the cases needed, usage, win rates and stability."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bedside.analysis.comparisons import Comparison, Side
from bedside.analysis.stability import Stability
from bedside.core.metrics import Estimate
from bedside.output.document import Column, MetricName, Row, Table
from bedside.output.tables import AGAINST, CASES, DIFFERENCE, DOUBTS, METRIC, P_VALUE, SYSTEM, TASK, doubt_labels

# What to call one side of a comparison on a task.
NameOf = Callable[[Side, str], str]

FIRST_SCORE = Column("A", "number")
SECOND_SCORE = Column("B", "number")
TEST = Column("Test")
FLIPPED = Column("% flipped", "number")
NON_INFERIOR = Column("Non-inferior", optional=True)
_HOLM = Column("Holm's p", "p")
_VERDICTS = {True: "yes", False: "not established", None: "no verdict"}


def model_of(side: Side, task: str) -> str:
    return side.model


def _pair(comparison: Comparison, name_of: NameOf) -> Row:
    task = comparison.task
    return {TASK: task, SYSTEM: name_of(comparison.second, task), AGAINST: name_of(comparison.first, task)}


def _difference(comparison: Comparison, metric: str, name_of: NameOf) -> Row:
    gap, verdict = comparison.metrics[metric], ""
    if comparison.margin is not None and metric == comparison.primary:
        verdict = _VERDICTS[comparison.non_inferior]
    return {
        **_pair(comparison, name_of),
        CASES: comparison.n,
        METRIC: MetricName(metric, comparison.descriptions),
        FIRST_SCORE: gap.first,
        SECOND_SCORE: gap.second,
        DIFFERENCE: Estimate(gap.difference, gap.low, gap.high),
        P_VALUE: gap.p_value,
        _HOLM: gap.p_adjusted,
        TEST: gap.test,
        FLIPPED: comparison.answers_changed.value,
        NON_INFERIOR: verdict,
        DOUBTS: "; ".join(
            f"{name_of(side, comparison.task)}: {doubt_labels(side.doubts)}"
            for side in (comparison.second, comparison.first)
            if doubt_labels(side.doubts)
        ),
    }


def differences_table(
    comparisons: Iterable[Comparison], name_of: NameOf = model_of, metrics: Sequence[str] = ()
) -> Table:
    """Each comparison's difference in those of the `metrics` that it has, or else in its primary one."""
    rows = []
    for comparison in comparisons:
        wanted = [metric for metric in metrics if metric in comparison.metrics]
        rows += [_difference(comparison, metric, name_of) for metric in wanted or [comparison.primary]]
    return Table("differences", "Each system against a task's first, on the cases that both scored.", rows)


def all_differences_table(comparisons: Iterable[Comparison], name_of: NameOf = model_of) -> Table:
    rows = [_difference(each, metric, name_of) for each in comparisons for metric in each.metrics]
    return Table("all-differences", "Differences in all metrics.", rows, folded=True).without(NON_INFERIOR, DOUBTS)


def cases_needed_table(comparisons: Iterable[Comparison], name_of: NameOf) -> Table:
    difference = Column("Difference", "number")
    rows: list[Row] = [
        {**_pair(comparison, name_of), difference: needed.difference, CASES: needed.cases}
        for comparison in comparisons
        for needed in comparison.cases_needed
    ]
    return Table("cases-needed", "Cases that would show a true difference with 80% power.", rows, folded=True)


def usage_per_case_table(sides: Mapping[str, Side]) -> Table:
    """What an average case took, by the sides' names. It has no rows if neither used any tokens."""
    side_name, cost = Column("For each case"), Column("Cost", "money")
    calls, tokens_in, tokens_out = (Column(heading, "number") for heading in ("Calls", "Tokens in", "Tokens out"))
    rows: list[Row] = [
        {
            side_name: name,
            calls: side.usage.calls / side.n,
            tokens_in: side.usage.input_tokens / side.n,
            tokens_out: side.usage.output_tokens / side.n,
            cost: None if side.usage.cost is None else side.usage.cost / side.n,
        }
        for name, side in sides.items()
        if side.usage
    ]
    used_tokens = any(row[tokens_in] for row in rows)
    return Table("usage-per-case", "Calls, tokens and cost for each case.", rows if used_tokens else [])


def win_rates_table(sides: Iterable[Side]) -> Table:
    run, model, by_metric = Column("Run"), Column("Model"), dict[str, Column]()
    rows: list[Row] = []
    in_points = False
    for side in sides:
        in_points |= side.win_rate_is_points
        rates = {
            by_metric.setdefault(metric, Column(f"By {metric}", "score")): rate
            for metric, rate in side.department_win_rate.items()
        }
        if rates:
            rows.append({run: side.run, model: side.model, **rates})
    unit = f", as mean points for rank from 1 to {len(rows)}" if in_points else ""
    return Table("win-rates", f"Department win rate{unit}, among these runs and on the cases that all have.", rows)


def stability_table(stabilities: Iterable[Stability], name_of: Callable[[str], str] = str) -> Table:
    model, variants = Column("Model"), Column("Variants", "count")
    lowest, highest, deviation = (Column(heading, "number") for heading in ("Lowest", "Highest", "SD"))
    answers, rightness = Column("Another answer, %", "score"), Column("Right in some only, %", "score")
    rows: list[Row] = [
        {
            TASK: each.task,
            model: name_of(each.model),
            variants: each.variants,
            CASES: each.n,
            lowest: each.lowest,
            highest: each.highest,
            deviation: each.deviation,
            answers: each.answers_flipped,
            rightness: each.rightness_flipped,
        }
        for each in stabilities
    ]
    caption = "The primary metric across each model's runs of a task, and the share of cases that flip."
    return Table("stability", caption, rows)
