"""A report's section on groups: forest plots and tables of each field's groups, and each label's recall."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import Evaluation
from bedside.analysis.findings.weak_groups import metrics_of_groups
from bedside.analysis.groups import SMALL, Group
from bedside.analysis.label_recall import RECALL
from bedside.analysis.results import Analysis
from bedside.analysis.sharing.gate import RULE
from bedside.core.errors import some_of
from bedside.core.metrics import Estimate
from bedside.output.document import Block, Column, Figure, Row, Section, Table, Text, file_name
from bedside.output.report import figures
from bedside.output.report.evidence import Evidence
from bedside.output.report.wording import quoted
from bedside.output.tables import CASES, METRIC, SYSTEM, TASK
from bedside.output.tables.results import GAP, group_label, groups_table, means_table

_log = logging.getLogger("bedside")

_FINDING = Column("Finding", "status", optional=True)
_LABEL, _RECALL = Column("Label"), Column("Recall", "score")
_WEAK = "weak group"

# A weak group, as its task, its system, its label in a table and its metric.
_Weak = set[tuple[str, str, str, str]]


def _weak_by(field: str | None, findings: Findings) -> _Weak:
    """The weak groups of a field, or else the weak labels."""
    return {
        (each.part.task, each.name, group_label(test.group), test.metric)
        for each, tests in findings.tests.items()
        for test in tests
        if test.is_weak and field == (None if test.is_of_a_label else test.group.field)
    }


def _panels(task: str, analyses: Sequence[tuple[Evaluation, Analysis]], weak: _Weak) -> Iterator[figures.Panel]:
    """A panel for each metric. The baseline is left out, since its score in a group is only a label's share."""
    by_metric = defaultdict[str, dict[str, dict[str, Estimate]]](dict)
    axes = {}
    for each, analysis in [pair for pair in analyses if not pair[0].is_baseline] or analyses:
        groups = analysis.result.groups
        for metric in metrics_of_groups(each, groups, analysis.result.stand_in):
            by_metric[metric][each.name] = {
                group_label(one): one.metrics[metric] for one in groups if metric in one.metrics
            }
            axes[metric] = each.result.descriptions[metric].label
            if metric == "sensitivity" and each.positive:
                axes[metric] += f" for {quoted(each.positive)}"
    for metric, series in by_metric.items():
        ringed = {(system, group) for own, system, group, name in weak if (own, name) == (task, metric)}
        yield figures.Panel(axes[metric], series, limits=figures.percent_limits(series), ringed=ringed)


def _figures(by: str, analyses: Sequence[tuple[Evaluation, Analysis]], weak: _Weak) -> Iterator[Figure]:
    by_task = defaultdict[str, list[tuple[Evaluation, Analysis]]](list)
    for each, analysis in analyses:
        if analysis.result.groups:
            by_task[each.part.task].append((each, analysis))
    with_weak = {task for task, *_ in weak}
    for task in sorted(by_task, key=lambda task: task not in with_weak)[: figures.MOST_FIGURES]:
        groups = (group for _, analysis in by_task[task] for group in analysis.result.groups if group.metrics)
        panels, caption = list(_panels(task, by_task[task], weak)), f"{task} by {by}, with 95% intervals."
        yield from figures.forest_plots(file_name("by", by, task), caption, panels, list(map(group_label, groups)))


def _with_findings(table: Table, weak: _Weak) -> Table:
    """A table of groups, with the weak ones marked. It is closed at first, since the figures show it."""
    if not table.rows:
        return table
    field = table.columns[2]
    rows = [
        {**row, _FINDING: _WEAK if (row[TASK], row[SYSTEM], row[field], row.get(METRIC, RECALL)) in weak else None}
        for row in table.rows
    ]
    return replace(table, rows=rows, folded=True)


def _by_one_field(evidence: Evidence, findings: Findings, place: int) -> Iterator[Block]:
    grouping = findings.groupings[place]
    by, found = grouping.by, [(each, analyses[place]) for each, analyses in findings.by_groups.items()]
    grouping.check(some_of(map(str, evidence.runs), 3), {field for _, analysis in found for field in analysis.fields})
    remarks = (note for each, analysis in found for note in analysis.result.notes if note not in each.result.notes)
    for remark in dict.fromkeys(remarks):  # They name cases, so they are for the terminal.
        _log.warning("%s", remark)
    lacking = dict.fromkeys(each.name for each, analysis in found if analysis.lacks_group_scores)
    of_tasks = means_table(list(evidence.summaries()), by)
    of_cases = groups_table(by, [(each.name, analysis.result) for each, analysis in found])
    if not (of_tasks.rows or of_cases.rows or lacking):
        _log.warning("No scored case has a group by %s, so the report has none. Try `bedside show --by`.", by)
        return
    yield Text(f"By {by}", "heading")
    yield of_tasks
    if any(analysis.has_joined_groups for _, analysis in found):
        yield Text(f"By {by}, some groups are joined to their neighbours, since {RULE}.", "notice")
    if lacking:
        yield Text(f"By {by}, some or all scores of {some_of(lacking)} are withheld, since {RULE}.", "notice")
    weak = _weak_by(by, findings)
    yield from _figures(by, found, weak)
    yield _with_findings(of_cases, weak)


def _label_row(evaluation: Evaluation, label: Group) -> Row:
    names = {TASK: evaluation.part.task, SYSTEM: evaluation.name, _LABEL: group_label(label)}
    return {**names, CASES: label.n, _RECALL: label.metrics[RECALL], GAP: label.gaps[RECALL]}


def _by_label(findings: Findings) -> Iterator[Block]:
    rows = [_label_row(each, label) for each, labels in findings.by_label.items() for label in labels]
    if rows:
        caption = (
            f"Each label's recall: the percentage of its cases that were found. A small one has under {SMALL} patients."
        )
        yield Text("By the right answer", "heading")
        yield _with_findings(Table("labels", caption, rows), _weak_by(None, findings))


def groups_section(findings: Findings, evidence: Evidence) -> Section:
    """The scores of each group of cases, or of each kind of task where a benchmark divides its tasks by the field."""
    fields = (block for place in range(len(findings.groupings)) for block in _by_one_field(evidence, findings, place))
    return Section.of("Groups", [*fields, *_by_label(findings)])
