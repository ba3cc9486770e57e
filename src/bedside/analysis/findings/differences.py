"""The paired comparisons of a report's systems, as the gate passes them, with Holm's correction over all pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bedside.analysis.cases import CaseScores
from bedside.analysis.comparable import INPUT_DIFFERS, Conditions, cautions_on_reading
from bedside.analysis.compared_runs import Pair, compare_parts
from bedside.analysis.comparisons import Comparison, Side
from bedside.analysis.error_costs import ErrorCosts
from bedside.analysis.findings.lineups import Evaluation, Lineup
from bedside.analysis.questions import Questions
from bedside.analysis.sharing.gate import Gate
from bedside.stats.paired import holm


@dataclass(kw_only=True)
class Differences:
    """What came of comparing the pairs of some lineups."""

    by_task: list[Comparison] = field(default_factory=list)
    overall: list[Comparison] = field(default_factory=list)
    """The mean differences over the tasks of a benchmark."""
    refused: list[tuple[Evaluation, Evaluation]] = field(default_factory=list)
    """The pairs that may not be compared."""
    withheld: list[tuple[Evaluation, Evaluation]] = field(default_factory=list)
    """The pairs whose difference may not be shared."""
    unlike: list[tuple[Evaluation, Evaluation]] = field(default_factory=list)
    """The compared pairs that had other input or were scored otherwise, so that more than the system differs."""
    names: dict[tuple[str, str, str], list[Evaluation]] = field(default_factory=dict)
    """By its task or benchmark, its run and its model, each evaluation that a side of a comparison may be."""

    def name_of(self, side: Side, task: str) -> str:
        """The name of one side of a comparison on a task, or on a whole benchmark."""
        own = self.names[task, side.run, side.model]
        return next((each for each in own if each.result.options == side.options), own[0]).name


def _are_alike(comparison: Comparison, first: CaseScores, second: CaseScores) -> bool:
    one, other = (Conditions.of(side.part, side.scoring) for side in (first, second))
    has_other_input = any(note.startswith(INPUT_DIFFERS) for note in comparison.notes)
    return one.score_code == other.score_code and not (has_other_input or any(cautions_on_reading(first, second)))


def _allowing_for(left_out: int, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The comparisons, with their primary metrics corrected as if so many more had been made and had found nothing.

    The pairs that were made were chosen by their scores, so a correction for those alone would be too weak.
    """
    if not left_out:
        return list(comparisons)
    gaps = [each.metrics[each.primary] for each in comparisons]
    adjusted = holm([1.0 if gap.p_value is None else gap.p_value for gap in gaps] + [1.0] * left_out)
    return [
        each
        if gap.p_value is None
        else replace(each, metrics=each.metrics | {each.primary: replace(gap, p_adjusted=p)})
        for each, gap, p in zip(comparisons, gaps, adjusted, strict=False)
    ]


def differences_in(
    lineups: Sequence[Lineup], gate: Gate, questions: Questions, costs: ErrorCosts | None
) -> Differences:
    """Compare the lineups' pairs."""
    evaluations = {each.part: each for lineup in lineups for system in lineup.systems for each in system.evaluations}
    found = Differences()
    for part, each in evaluations.items():
        for task in dict.fromkeys([part.task, part.spec.suite.name if part.spec.suite else part.task]):
            found.names.setdefault((task, str(part.run.folder), part.model), []).append(each)

    def refused(pair: Pair) -> None:
        found.refused.append((evaluations[pair[0]], evaluations[pair[1]]))

    def screened(comparison: Comparison, first: CaseScores, second: CaseScores) -> Comparison | None:
        shared, pair = gate.comparison(comparison, first, second), (evaluations[first.part], evaluations[second.part])
        if shared is None:
            found.withheld.append(pair)
        elif not _are_alike(comparison, first, second):
            found.unlike.append(pair)
        return shared

    place = {task: number for number, task in enumerate(dict.fromkeys(part.task for part in evaluations))}
    pairs = sorted(
        (pair for lineup in lineups for pair in lineup.pairs_of_parts()), key=lambda pair: place[pair[0].task]
    )
    names = {part: each.name for part, each in evaluations.items()}
    compared = compare_parts(pairs, questions, costs, on_refusal=refused, names=names, screen=screened)
    of_tasks = sum(each.pairs_left_out() * max(len(system.evaluations) for system in each.systems) for each in lineups)
    of_benchmarks = sum(each.pairs_left_out() for each in lineups if each.is_benchmark)
    found.by_task, found.overall = _allowing_for(of_tasks, compared), _allowing_for(of_benchmarks, compared.overall)
    return found
