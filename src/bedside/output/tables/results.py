"""The tables of results: scores, groups, calibration, the flow of cases, usage, and means over a benchmark's tasks.

Results and summaries come each with the name of its system.
"""

from collections import defaultdict
from collections.abc import Sequence

from bedside.analysis.calibration import LISTED_LABEL, Calibration
from bedside.analysis.doubts import Doubt, doubts_on_unanswered
from bedside.analysis.error_costs import BESIDE_THE_PRIMARY
from bedside.analysis.groups import BLANK, SMALL, Group
from bedside.analysis.results import Result
from bedside.analysis.summaries import EXPECTED, Summary
from bedside.core.calls import Outcome
from bedside.output.document import Column, MetricName, Row, Table, file_name
from bedside.output.redaction import served_names, without_folders
from bedside.output.tables import CASES, DOUBTS, METRIC, SCORE, SYSTEM, TASK, doubt_labels
from bedside.store.spending import Spending, total_spending

Results = Sequence[tuple[str, Result]]
Summaries = Sequence[tuple[str, Summary]]

OUT_OF = Column("Out of", "count", optional=True)
UNREADABLE = Column("Unreadable", "count")
NAME, _TITLE = Column("Name"), Column("Metric")
SERVED_AS = Column("Served as", optional=True)
BY_THE_READER = Column("By the reader", "count", optional=True)


def _have_repeats(results: Results) -> bool:
    return any(result.options.get("repeats", 1) > 1 for _, result in results)


def _unless_withheld(row: Row, result: Result) -> Row:
    """A result's row, with its counts left blank if they are withheld. They would otherwise read as 0."""
    if result.lacks_counts:
        return {column: None if column.kind == "count" else cell for column, cell in row.items()}
    return row


def scores_table(results: Results) -> Table:
    """Each result's score on its leading metric, beside what qualifies that score."""
    any_reader = any(result.read_by_reader for _, result in results)
    rows = [
        _unless_withheld(
            {
                TASK: result.task,
                SYSTEM: system,
                SERVED_AS: served_names(result.served_as) or None,
                CASES: result.n,
                OUT_OF: result.cases if result.cases != result.n else None,
                METRIC: MetricName(result.leading, result.descriptions),
                SCORE: result.metrics.get(result.leading),
                UNREADABLE: result.unreadable,
                BY_THE_READER: result.read_by_reader if any_reader else None,
                DOUBTS: doubt_labels(result.doubts),
            },
            result,
        )
        for system, result in results
    ]
    caption = "Each task's primary metric."
    if any(result.stand_in for _, result in results):
        caption += " Where that is withheld, another stands in for it."
    if any(result.open_cases for _, result in results):
        caption += " A score with two ends takes the undecided cases first as wrong, and then as right."
    if _have_repeats(results):
        caption += " Among the unreadable answers, each repeat counts."
    return Table("scores", caption, rows)


def all_metrics_table(results: Results, groups: Sequence[Group] = ()) -> Table:
    """Every metric of each result. The `groups` of a single result each get a column beside the whole."""
    columns = [Column(_group_name(group), "number") for group in groups]
    rows: list[Row] = []
    for system, result in results:
        for metric, score in result.metrics.items():
            of_groups = {column: group.metrics[metric].value for column, group in zip(columns, groups, strict=True)}
            names = {METRIC: MetricName(metric, result.descriptions), NAME: metric}
            rows.append({TASK: result.task, SYSTEM: system, **names, SCORE: score, **of_groups})
    return Table("all-metrics", "All metrics.", rows, folded=True)


def glossary_table(results: Results) -> Table:
    """What each of these results' metrics means."""
    unit, meaning = Column("Unit"), Column("Meaning")
    entries = dict.fromkeys((name, result.descriptions[name]) for _, result in results for name in result.metrics)
    rows: list[Row] = [
        {_TITLE: each.title, NAME: name, unit: each.unit, meaning: each.meaning} for name, each in entries
    ]
    return Table("metrics", "What each metric means. Commands and files call it by its name.", rows, folded=True)


def mistakes_table(results: Results) -> Table:
    rows = all_metrics_table(results).without(NAME).where(METRIC, *BESIDE_THE_PRIMARY).rows
    return Table("mistakes", "Metrics that tell kinds of mistake apart.", rows)


_IN_THE_DATA, _SELECTED, _SCORED = (Column(heading, "count") for heading in ("In the data", "Selected", "Scored"))
_OUTCOMES = {
    Outcome.FAILED: Column("Failed", "count"),
    Outcome.REFUSED: Column("Refused", "count"),
    Outcome.CUT_OFF: Column("Cut off", "count"),
    Outcome.TOO_LONG: Column("Too long", "count"),
    Outcome.EMPTY: Column("Empty", "count"),
}


def flow_table(results: Results, *, with_reader: bool) -> Table:
    """What became of the cases, from the data set to the scores."""
    rows = [
        _unless_withheld(
            {
                TASK: result.task,
                SYSTEM: system,
                _IN_THE_DATA: result.cases,
                _SELECTED: result.selected,
                _SCORED: result.n,
                **{column: result.outcomes.get(outcome, 0) for outcome, column in _OUTCOMES.items()},
                UNREADABLE: result.unreadable,
                BY_THE_READER: result.read_by_reader if with_reader else None,
            },
            result,
        )
        for system, result in results
    ]
    caption = "The flow of cases. A failed call is not scored; an empty, refused or unreadable answer is wrong."
    if _have_repeats(results):
        caption += " From Failed on, each repeat counts."
    return Table("flow", caption, rows, folded=True)


_ROLE, _MODEL, _COST = Column("Role"), Column("Model"), Column("Cost", "money")
_CALLS, _TOKENS_IN, _TOKENS_OUT = (Column(heading, "count") for heading in ("Calls", "Tokens in", "Tokens out"))


def usage_table(results: Results) -> Table:
    """What each role of each system took over all its tasks. A role that used no tokens is left out."""
    spent = defaultdict[tuple[str, str, str], list[Spending]](list)
    for system, result in results:
        for role, used in result.usage.items():
            spent[system, role.partition(" ")[0], without_folders(used.model)].append(used)
    rows: list[Row] = []
    for (system, role, model), parts in spent.items():
        total = total_spending(parts)
        if total.input_tokens:
            counts = {_CALLS: total.calls, _TOKENS_IN: total.input_tokens, _TOKENS_OUT: total.output_tokens}
            rows.append({SYSTEM: system, _ROLE: role, _MODEL: model, **counts, _COST: total.cost})
    return Table("usage", "Calls, tokens, and the cost where prices were given.", rows, folded=True)


GAP = Column("Gap to the rest", "difference")


def _group_name(group: Group) -> str:
    return group.value or BLANK


def group_label(group: Group) -> str:
    """A group's name, with a mark if its scores are uncertain."""
    return f"{_group_name(group)} (small)" if group.small else _group_name(group)


def groups_table(by: str, results: Results) -> Table:
    """Each group's score on the primary metric and on those that tell mistakes apart."""
    field = Column(by)
    rows: list[Row] = [
        {
            TASK: result.task,
            SYSTEM: system,
            field: group_label(group),
            CASES: group.n,
            METRIC: MetricName(metric, result.descriptions),
            SCORE: group.metrics[metric],
            GAP: group.gaps.get(metric),
        }
        for system, result in results
        for metric in dict.fromkeys([result.leading, result.primary, *BESIDE_THE_PRIMARY])
        for group in result.groups
        if metric in group.metrics
    ]
    return Table(file_name("by", by), f"Scores by {by}. A small group has under {SMALL} patients.", rows)


_FIELD, _VALUE, _N = Column("By"), Column("Value"), Column("n", "count")


def breakdowns_table(result: Result) -> Table:
    rows: list[Row] = [
        {
            _FIELD: part.field,
            _VALUE: part.value,
            _N: part.n,
            METRIC: MetricName(part.metric, result.descriptions),
            SCORE: part.score,
        }
        for part in result.breakdowns
    ]
    return Table("breakdowns", "Scores on parts of what was asked.", rows)


METHOD = Column("Confidence")
ANSWERS = Column("Answers", "count")
WITHOUT_CONFIDENCE = Column("Without one", "count")
MEAN_CONFIDENCE = Column("Mean confidence", "number")
SHARE_RIGHT = Column("Right", "number")
_GROUP = Column("Group", optional=True)
_ECE, _BRIER, _AUROC = (Column(heading, "score") for heading in ("ECE", "Brier score", "AUROC"))
_RIGHT = Column("Right", "score")


def meaning_of_right(calibration: Calibration) -> str:
    """What a calibration takes for a right answer, in words."""
    if calibration.right_by == LISTED_LABEL:
        return f"each {LISTED_LABEL} counts as an answer"
    return f"right means full marks on {calibration.right_by}"


def calibration_table(results: Results, *, with_groups: bool = False) -> Table:
    """The calibration of each result that has one, and on request that of each of its groups."""
    rows: list[Row] = []
    for system, result in results:
        parts = [("", result.calibration)]
        if with_groups and result.groups:
            parts = [("All", result.calibration), *((_group_name(each), each.calibration) for each in result.groups)]
        rows += [
            {
                TASK: result.task,
                SYSTEM: system,
                _GROUP: group,
                METHOD: calibration.method,
                ANSWERS: calibration.n,
                WITHOUT_CONFIDENCE: calibration.missing,
                MEAN_CONFIDENCE: calibration.confidence.value,
                SHARE_RIGHT: calibration.accuracy.value,
                _ECE: calibration.ece,
                _BRIER: calibration.brier,
                _AUROC: calibration.auroc,
            }
            for group, calibration in parts
            if calibration
        ]
    caption = "Calibration, from 0 to 100. The expected calibration error (ECE) and the Brier score are best at 0."
    return Table("calibration", caption, rows)


def reliability_table(calibration: Calibration) -> Table:
    span, mean = Column("Confidence"), Column("Mean", "number")
    rows: list[Row] = [
        {span: f"{each.above:g} to {each.up_to:g}", _N: each.n, mean: each.confidence, _RIGHT: each.accuracy}
        for each in calibration.reliability
    ]
    return Table("reliability", "How often the answers in each band of confidence were right.", rows)


_COVERAGES = (25, 50, 75, 90, 100)


def coverage_table(calibration: Calibration) -> Table:
    """The cut-offs that come nearest to keeping a few round shares of the answers."""
    least, kept = Column("Confidence of at least", "number"), Column("Share kept", "number")
    nearest = [min(calibration.coverage, key=lambda each: abs(each.coverage - share)) for share in _COVERAGES]
    rows: list[Row] = [
        {least: each.confidence, kept: each.coverage, _RIGHT: each.accuracy} for each in dict.fromkeys(nearest)
    ]
    return Table("coverage", "How often the most confident answers were right.", rows)


BENCHMARK = Column("Benchmark")
RULES = Column("Rules")
_TASKS = Column("Tasks")


def doubts_on_summary(summary: Summary) -> str:
    doubts = list(doubts_on_unanswered(summary.unanswered, summary.unanswered_share, summary.best_score))
    return doubt_labels(doubts if summary.complete else [Doubt("incomplete", ""), *doubts])


def overall_table(summaries: Summaries, *, all_rules: bool = False) -> Table:
    """Each system's overall score under the rules of its run, and on request under the benchmark's others."""
    rows: list[Row] = [
        {
            BENCHMARK: summary.benchmark,
            SYSTEM: system,
            RULES: "paper, with the random fallback's expected share" if rules == EXPECTED else rules,
            _TASKS: f"{summary.tasks} of {summary.of}",
            CASES: summary.n,
            SCORE: score,
            DOUBTS: doubts_on_summary(summary) if rules == summary.rules else "",
        }
        for system, summary in summaries
        for rules, score in sorted(summary.overall.items(), key=lambda item: item[0] != summary.rules)
        if all_rules or rules == summary.rules
    ]
    return Table("overall", "The mean of the tasks' primary metrics.", rows)


def means_table(summaries: Summaries, by: str | None = None) -> Table:
    """The mean over each kind of task, such as a language's, for every field or only for the field `by`."""
    value = Column(by) if by else _VALUE
    others: dict[str, Column] = {}
    rows: list[Row] = []
    for system, summary in summaries:
        for mean in summary.means:
            if by and mean.field != by.casefold():
                continue
            beside = {others.setdefault(name, Column(name, "score")): score for name, score in mean.others.items()}
            rows.append(
                {
                    BENCHMARK: summary.benchmark,
                    SYSTEM: system,
                    _FIELD: mean.field,
                    value: mean.value,
                    _TASKS: f"{mean.tasks} of {mean.of}",
                    SCORE: mean.score,
                    **beside,
                }
            )
    if by:
        return Table(file_name("tasks-by", by), f"The mean of the tasks, by {by}.", rows).without(_FIELD)
    return Table("task-means", "The mean of each kind of task.", rows)
