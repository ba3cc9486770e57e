"""Where a system fails, in words: the groups in which it does worse, and the kinds of mistake that it makes."""

from collections.abc import Iterator, Sequence

from bedside.analysis.findings.costs_and_errors import counted_mistakes
from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import Evaluation, System
from bedside.analysis.findings.weak_groups import GroupTest, weakest
from bedside.analysis.groups import AGE_BAND, Group
from bedside.analysis.label_recall import RECALL
from bedside.core.errors import pluralize
from bedside.core.metrics import PERCENT, Description, Estimate, Range, if_right_of
from bedside.output.report.wording import (
    interval_of,
    listed,
    metric_name,
    points_of,
    quoted,
    score_name,
    score_of,
    value_of,
)

_MOST_GROUPS = 2
_MOST_KINDS = 3
_SHARE = Description(title="Share", unit=PERCENT)


def _field_name(field: str) -> str:
    return "age" if field.casefold() == AGE_BAND else field


def whom(group: Group) -> str:
    """The cases of a group, in words that go on from "does worse"."""
    if not group.value:
        return f"where {_field_name(group.field)} is not given"
    if group.field.casefold() == AGE_BAND:
        return f"in patients aged {group.value}"
    return f"where {group.field} is {quoted(group.value)}"


def _against_the_others(test: GroupTest, *, names_task: bool) -> str:
    metric = test.evaluation.result.descriptions[test.metric]
    task = f" on {test.evaluation.part.task}" if names_task else ""
    score = score_of(test.score, metric) + interval_of(test.score, metric)
    return f"its {score_name(metric)}{task} is {score}, against {value_of(test.others, metric)} in the others"


def _tests_of(system: System, findings: Findings) -> list[GroupTest]:
    return [test for each in system.evaluations for test in findings.tests.get(each, ()) if not test.is_of_a_label]


def weak_groups(system: System, findings: Findings) -> list[GroupTest]:
    return weakest(_tests_of(system, findings))


def on_weak_groups(system: System, findings: Findings) -> tuple[str, str]:
    """The words on a system's weak groups that go on from its name: those to stress, and the rest."""
    weak, names_task = weak_groups(system, findings), len(system.evaluations) > 1
    if not weak:
        return "", _on_no_weak_group(system, findings)
    first, *others = weak
    rest = f": {_against_the_others(first, names_task=names_task)}."
    for test in others[: _MOST_GROUPS - 1]:
        rest += f" It also does worse {whom(test.group)}: {_against_the_others(test, names_task=names_task)}."
    if more := others[_MOST_GROUPS - 1 :]:
        rest += f" The section on groups marks {len(more):,} more."
    return f" does worse {whom(first.group)}", rest


def _on_no_weak_group(system: System, findings: Findings) -> str:
    tests = _tests_of(system, findings)
    if not tests:
        return ""
    fields = listed((_field_name(test.group.field) for test in tests), last_word="or")
    words = f" is not shown to do worse in any group by {fields}"
    widest = max((test.widest_gap for test in tests if test.is_share), default=0)
    return (
        f"{words}, though a gap of up to {points_of(widest, _SHARE)} is not ruled out." if widest > 0 else f"{words}."
    )


def _complement(score: Estimate) -> str:
    """The share that a score out of 100 leaves over."""
    assert score.value is not None
    other = if_right_of(score)
    return score_of(Range(100 - score.value, None, None, 100 - (score.value if other is None else other)), _SHARE)


def _defined(evaluation: Evaluation, name: str) -> Estimate | None:
    score = evaluation.result.metrics.get(name)
    is_share = score and score.value is not None and evaluation.metrics[name].scale == 100
    return score if is_share else None


def _on_misses_and_false_alarms(evaluation: Evaluation) -> Iterator[str]:
    label = quoted(evaluation.positive) if evaluation.positive else "positive"
    sensitivity, specificity = (_defined(evaluation, name) for name in ("sensitivity", "specificity"))
    precision, recall = (_defined(evaluation, name) for name in ("precision_micro", "recall_micro"))
    if sensitivity and specificity:
        # No answer counts against specificity too, so not all of these are false alarms.
        yield (
            f"misses {_complement(sensitivity)} of all {label} cases, "
            f"and fails to clear {_complement(specificity)} of the rest"
        )
    elif precision and recall and precision.value:
        yield (
            f"leaves out {_complement(recall)} of the wanted items, "
            f"and {_complement(precision)} of those that it gives are wrong"
        )


def _on_labels(evaluation: Evaluation, findings: Findings) -> Iterator[str]:
    labels = findings.by_label.get(evaluation, ())
    weak = weakest([test for test in findings.tests.get(evaluation, ()) if test.is_of_a_label])
    named = labels if len(labels) <= _MOST_KINDS else [test.group for test in weak]
    shares = [f"{_complement(each.metrics[RECALL])} of the {each.n:,} {quoted(each.value)} cases" for each in named]
    if len(labels) > _MOST_KINDS and weak:
        more = f", and {pluralize(len(weak) - _MOST_KINDS, 'other label')} too" if len(weak) > _MOST_KINDS else ""
        yield f"misses some labels more often than the rest: {listed(shares[:_MOST_KINDS])}{more}"
    elif shares:
        yield f"misses {listed(shares)}"
    elif labels:
        yield "is not shown to miss any one label more often than the rest"


def _on_counted_mistakes(evaluation: Evaluation) -> Iterator[str]:
    kinds = [f"{score_of(score, each)} in {quoted(metric_name(each))}" for each, score in counted_mistakes(evaluation)]
    if kinds:
        yield f"scores {listed(kinds[:_MOST_KINDS])}, where less is better"


def on_mistakes(system: System, findings: Findings, lost_tasks: Sequence[str]) -> list[str]:
    """The kinds of mistake that a system makes, each in words that go on from its name."""
    if lost_tasks:
        return [f"is beaten by another system on {listed(lost_tasks, _MOST_KINDS)}"]
    if len(system.evaluations) > 1:
        return []
    (evaluation,) = system.evaluations
    kinds = [
        *_on_misses_and_false_alarms(evaluation),
        *_on_labels(evaluation, findings),
        *_on_counted_mistakes(evaluation),
    ]
    if not kinds and evaluation.result.lacks_metrics:
        return ["has some metrics withheld to protect patients, so no kind of mistake is named"]
    return kinds


def on_unchecked_groups(systems: Sequence[System], findings: Findings) -> Iterator[str]:
    """Why a weak group could have gone unseen."""
    for place, grouping in enumerate(findings.groupings):
        analyses = [(each, findings.by_groups[each][place]) for system in systems for each in system.evaluations]
        field = _field_name(grouping.by)
        if lacking := [each.name for each, analysis in analyses if analysis.lacks_group_scores]:
            yield (
                f"By {field}, some scores of {listed(lacking, _MOST_KINDS)} are withheld to protect patients, "
                "and a weak group could be among them."
            )
        elif not any(group.gaps for _, analysis in analyses for group in analysis.result.groups):
            yield f"By {field}, no groups of cases could be set against each other."
        elif any(analysis.has_joined_groups for _, analysis in analyses):
            yield f"By {field}, small groups are joined to others, which can hide a weak one."
