"""All that a report concludes from its evaluations: the verdicts, and the groups and labels where a system is weak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bedside.analysis.error_costs import BESIDE_THE_PRIMARY, ErrorCosts
from bedside.analysis.findings.costs_and_errors import commonest_label
from bedside.analysis.findings.differences import Differences, differences_in
from bedside.analysis.findings.lineups import Evaluation, Lineup, lineups_of
from bedside.analysis.findings.verdicts import Verdict, verdicts_on
from bedside.analysis.findings.weak_groups import GroupTest, metrics_of_groups, tests_of_groups
from bedside.analysis.groups import Group, Grouping
from bedside.analysis.label_recall import RECALL
from bedside.analysis.questions import Questions
from bedside.analysis.results import Analysis
from bedside.analysis.sharing.gate import Gate


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A report's conclusions, with the figures that they rest on."""

    lineups: Sequence[Lineup]
    verdicts: Sequence[Verdict]
    """One for each lineup, or one for each of its simulated patients."""
    differences: Differences
    groupings: Sequence[Grouping]
    by_groups: Mapping[Evaluation, Sequence[Analysis]]
    """An analysis for each of the `groupings`."""
    by_label: Mapping[Evaluation, Sequence[Group]]
    commonest: Mapping[Evaluation, tuple[str, float]]
    """The label that most of its cases have, and the accuracy of always giving it."""
    tests: Mapping[Evaluation, Sequence[GroupTest]]
    """Those of the groups and of the labels."""


def _labels(lineups: Sequence[Lineup], gate: Gate) -> dict[Evaluation, list[Group]]:
    """The labels of each task that stands by itself."""
    evaluations = (system.evaluations[0] for lineup in lineups if not lineup.is_benchmark for system in lineup.systems)
    return {each: gate.by_label(each.part) for each in evaluations if each.is_eligible}


def findings_on(
    evaluations: Sequence[Evaluation],
    gate: Gate,
    *,
    groupings: Sequence[Grouping],
    questions: Questions,
    costs: ErrorCosts | None,
) -> Findings:
    """Compare the evaluations' systems and test their groups. Their results must have passed this `gate`."""
    lineups = lineups_of(evaluations)
    differences = differences_in(lineups, gate, questions, costs)
    by_groups = {each: gate.by_groups(each.part, groupings, BESIDE_THE_PRIMARY) for each in evaluations}
    labels_of = _labels(lineups, gate)
    # With a positive label, sensitivity and specificity are the recalls of two labels.
    by_label = {each: labels for each, labels in labels_of.items() if len(labels) > (2 if each.positive else 1)}
    of_groups = [
        (each, analysis.result.groups, metrics_of_groups(each, analysis.result.groups, analysis.result.stand_in))
        for each, analyses in by_groups.items()
        for analysis in analyses
    ]
    return Findings(
        lineups=lineups,
        verdicts=[verdict for lineup in lineups for verdict in verdicts_on(lineup, differences)],
        differences=differences,
        groupings=groupings,
        by_groups=by_groups,
        by_label=by_label,
        commonest={each: found for each, labels in labels_of.items() if (found := commonest_label(each, labels))},
        tests=tests_of_groups([*of_groups, *((each, labels, [RECALL]) for each, labels in by_label.items())]),
    )
