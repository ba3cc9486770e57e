"""Where a system fails, in words: the groups in which it does worse, and the kinds of mistake that it makes."""

from collections import defaultdict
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


def _whom(group: Group) -> str:
    """The cases of a group, in words that go on from "does worse"."""
    if not group.value:
        return f"where {_field_name(group.field)} is not given"
    if group.field.casefold() == AGE_BAND:
        return f"in patients aged {group.value}"
    return f"where {group.field} is {quoted(group.value)}"


def where_it_is_weak(system: System, test: GroupTest) -> str:
    """A weak group in words that go on from "does worse". On a benchmark it is weak in one of the tasks."""
    return _whom(test.group) + (f" on {test.evaluation.part.task}" if len(system.evaluations) > 1 else "")


def score_in_group(test: GroupTest) -> str:
    metric = test.evaluation.result.descriptions[test.metric]
    return f"its {score_name(metric)} is {score_of(test.score, metric)}"


def _against_the_others(test: GroupTest) -> str:
    metric = test.evaluation.result.descriptions[test.metric]
    others = value_of(test.others, metric)
    return f"{score_in_group(test)}{interval_of(test.score, metric)}, against {others} in the others"


def _on_a_better_system(test: GroupTest, rivals: Sequence[System], findings: Findings) -> str:
    """The best score that a rival has in a weak group, if its interval lies clear of the weak system's."""

    def place(each: GroupTest) -> tuple[object, ...]:
        return each.evaluation.part.task, each.group.field, each.group.value, each.group.n, each.metric

    sign = -1 if test.better == "lower" else 1

    def ends(each: GroupTest) -> list[float]:
        return [sign * (each.score.low or 0), sign * (each.score.high or 0)]

    alike = (each for rival in rivals for each in _tests_of(rival, findings) if place(each) == place(test))
    better = [each for each in alike if min(ends(each)) > max(ends(test))]
    if not better:
        return ""
    best = max(better, key=lambda each: sign * (each.score.value or 0))
    metric = best.evaluation.result.descriptions[best.metric]
    return (
        f" In that group, {best.evaluation.name} has {score_of(best.score, metric)}{interval_of(best.score, metric)}."
    )


def _tests_of(system: System, findings: Findings) -> list[GroupTest]:
    return [test for each in system.evaluations for test in findings.tests.get(each, ()) if not test.is_of_a_label]


def weak_groups(system: System, findings: Findings) -> list[GroupTest]:
    return weakest(_tests_of(system, findings))


def on_weak_groups(system: System, rivals: Sequence[System], findings: Findings) -> tuple[str, str]:
    """The words on a system's weak groups that go on from its name: those to stress, and the rest."""
    weak = weak_groups(system, findings)
    if not weak:
        return "", _on_no_weak_group(system, findings)
    first, *others = weak
    rest = f": {_against_the_others(first)}.{_on_a_better_system(first, rivals, findings)}"
    for test in others[: _MOST_GROUPS - 1]:
        rest += f" It also does worse {where_it_is_weak(system, test)}: {_against_the_others(test)}."
    if more := others[_MOST_GROUPS - 1 :]:
        rest += f" The section on groups marks {len(more):,} more."
    return f" does worse {where_it_is_weak(system, first)}", rest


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
        rest = "clears all" if specificity.value == 100 else f"fails to clear {_complement(specificity)}"
        yield f"misses {_complement(sensitivity)} of all {label} cases, and {rest} of the rest"
    elif precision and recall and precision.value:
        yield (
            f"leaves out {_complement(recall)} of the wanted items, "
            f"and {_complement(precision)} of those that it gives are wrong"
        )


def _missed_share(label: Group) -> str:
    return f"{_complement(label.metrics[RECALL])} of the {label.n:,} {quoted(label.value)} cases"


def _missed_cases(label: Group) -> float:
    return label.n * (1 - (label.metrics[RECALL].value or 0) / 100)


def _on_labels(evaluation: Evaluation, findings: Findings) -> Iterator[str]:
    labels = findings.by_label.get(evaluation, ())
    weak = weakest([test for test in findings.tests.get(evaluation, ()) if test.is_of_a_label])
    named = labels if len(labels) <= _MOST_KINDS else [test.group for test in weak]
    shares = list(map(_missed_share, named))
    if len(labels) > _MOST_KINDS and weak:
        more = f", and {pluralize(len(weak) - _MOST_KINDS, 'other label')} too" if len(weak) > _MOST_KINDS else ""
        yield f"misses some labels more often than the rest: {listed(shares[:_MOST_KINDS])}{more}"
    elif shares:
        yield f"misses {listed(shares)}"
    elif labels and _missed_cases(most := max(labels, key=_missed_cases)):
        yield (
            f"misses {_missed_share(most)}, and no other label has more misses. "
            "No label is shown to be missed at a higher rate than the rest"
        )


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


def is_unchecked(system: System, findings: Findings) -> bool:
    """Whether so much is withheld that none of its groups could be tested."""
    analyses = (analysis for each in system.evaluations for analysis in findings.by_groups[each])
    return any(analysis.lacks_group_scores for analysis in analyses) and not _tests_of(system, findings)


def on_unchecked_groups(systems: Sequence[System], findings: Findings) -> Iterator[str]:
    """Why a weak group could have gone unseen."""
    fields = defaultdict[str, list[str]](list)
    for place, grouping in enumerate(findings.groupings):
        analyses = [(each, findings.by_groups[each][place]) for system in systems for each in system.evaluations]
        if lacking := [each.name for each, analysis in analyses if analysis.lacks_group_scores]:
            why = (
                f"some scores of {listed(lacking, _MOST_KINDS)} are withheld to protect patients, "
                "and a weak group could be among them. A report with --private hides none"
            )
        elif not any(group.gaps for _, analysis in analyses for group in analysis.result.groups):
            why = "no groups of cases could be set against each other"
        elif any(analysis.has_joined_groups for _, analysis in analyses):
            why = "small groups are joined to others, which can hide a weak one"
        else:
            continue
        fields[why].append(_field_name(grouping.by))
    yield from (f"By {listed(own)}, {why}." for why, own in fields.items())
