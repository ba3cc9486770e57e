"""The groups of cases on which a system does worse than on the others, with the number of groups allowed for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bedside.analysis.findings.lineups import Evaluation
from bedside.analysis.findings.verdicts import LEVEL
from bedside.analysis.groups import AGE_BAND, Group, Grouping, groupable
from bedside.analysis.label_recall import RECALL
from bedside.core.metrics import Better, Estimate
from bedside.stats.group_test import p_of_doing_worse
from bedside.stats.paired import holm

# A system can keep its accuracy in a group while it misses most of the group's positive cases.
OF_A_DIAGNOSTIC_TEST = ("sensitivity", "specificity")
_USUAL_FIELDS = (AGE_BAND, "sex", "gender")


@dataclass(frozen=True, kw_only=True)
class GroupTest:
    """One group's score on one metric, set against that of all other cases."""

    evaluation: Evaluation
    group: Group
    metric: str
    better: Better
    is_share: bool
    p_value: float
    """With Holm's correction over all of a report's groups, metrics and systems."""

    @property
    def is_weak(self) -> bool:
        return self.p_value < LEVEL

    @property
    def is_of_a_label(self) -> bool:
        return self.metric == RECALL and RECALL not in self.evaluation.metrics

    @property
    def score(self) -> Estimate:
        return self.group.metrics[self.metric]

    @property
    def others(self) -> float:
        """The score of all other cases."""
        return (self.score.value or 0) - (self.group.gaps[self.metric].value or 0)

    @property
    def widest_gap(self) -> float:
        """By how much the group could be worse, as far as its interval tells."""
        gap = self.group.gaps[self.metric]
        return (gap.high or 0) if self.better == "lower" else -(gap.low or 0)


def usual_groupings(evaluations: Sequence[Evaluation]) -> list[Grouping]:
    """By age and by sex, as far as the cases have those. Any other field could name a hospital or a clinician."""
    fields = groupable(
        field for each in evaluations for row in each.part.scoring().rows for field in row.get("groups", ())
    )
    return [Grouping(field) for field in _USUAL_FIELDS if field in fields]


def metrics_of_groups(evaluation: Evaluation, groups: Sequence[Group], stand_in: str) -> list[str]:
    """The metrics by which groups are drawn and tested, as far as any of these has them."""
    wanted = dict.fromkeys([stand_in, evaluation.result.primary, *OF_A_DIAGNOSTIC_TEST])
    return [name for name in wanted if any(name in group.metrics for group in groups)]


def _tests(evaluation: Evaluation, groups: Sequence[Group], names: Sequence[str]) -> Iterator[GroupTest]:
    for name in names:
        metric = evaluation.metrics.get(name)  # A label's recall is none of the task's own.
        better, is_share = (metric.direction(name), metric.scale == 100) if metric else ("higher", True)
        for group in groups:
            if better is None or name not in group.gaps:
                continue
            p_value = p_of_doing_worse(
                group.metrics[name], group.gaps[name], better, cases=group.n, patients=group.patients, is_share=is_share
            )
            if p_value is not None:
                yield GroupTest(
                    evaluation=evaluation, group=group, metric=name, better=better, is_share=is_share, p_value=p_value
                )


def tests_of_groups(
    groups: Sequence[tuple[Evaluation, Sequence[Group], Sequence[str]]],
) -> Mapping[Evaluation, list[GroupTest]]:
    """Test each evaluation's groups on the named metrics, all as one family."""
    tests = [test for each in groups if each[0].is_eligible for test in _tests(*each)]
    by_evaluation: dict[Evaluation, list[GroupTest]] = {}
    for test, p_value in zip(tests, holm([test.p_value for test in tests]), strict=True):
        by_evaluation.setdefault(test.evaluation, []).append(replace(test, p_value=p_value))
    return by_evaluation


def weakest(tests: Sequence[GroupTest]) -> list[GroupTest]:
    """One test for each weak group, the widest gap first. It is of sensitivity or specificity if either is weak."""

    def shortfall(test: GroupTest) -> float:
        return abs((test.score.value or 0) - test.others)

    def precedence(test: GroupTest) -> tuple[bool, float]:
        # Missed cases do the most harm, so they are named unless the false alarms are twice as far off.
        return test.metric not in OF_A_DIAGNOSTIC_TEST, -shortfall(test) * (2 if test.metric == "sensitivity" else 1)

    chosen: dict[tuple[Evaluation, str, str], GroupTest] = {}
    for test in sorted(tests, key=precedence):
        if test.is_weak:
            chosen.setdefault((test.evaluation, test.group.field, test.group.value), test)
    return sorted(chosen.values(), key=lambda test: (not test.is_share, -shortfall(test)))
