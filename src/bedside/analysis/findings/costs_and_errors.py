"""What a system costs, which answers it left out, and the kinds of mistake that its task's metrics count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bedside.analysis.findings.lineups import Evaluation, System
from bedside.analysis.groups import Group
from bedside.analysis.results import answering_usage
from bedside.core.metrics import Description, Estimate
from bedside.store.spending import total_spending


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What one answer to an average case took, without any judge or reader."""

    money: float | None
    """None without prices."""
    tokens: float
    is_estimated: bool


def cost_of(system: System) -> Cost | None:
    """None if it used no tokens, as outputs made elsewhere do, or if their number is withheld."""
    counted = [(each, used) for each in system.evaluations if (used := answering_usage(each.result)) and used.calls]
    answers = sum(each.result.n * each.part.spec.settings.repeats for each, _ in counted)
    if not answers:
        return None
    total = total_spending([used for _, used in counted])
    if not (tokens := total.input_tokens + total.output_tokens):
        return None
    money = None if total.cost is None else total.cost / answers
    return Cost(money=money, tokens=tokens / answers, is_estimated=total.estimated)


@dataclass(frozen=True, kw_only=True)
class MissingAnswers:
    """Of the answers that were `asked` for, those that are missing in each way. Each repeat counts."""

    asked: int
    ways: dict[str, int]
    is_complete: bool
    left_out: int
    """Of the data's `cases`, those that its file of outputs lacks. They were not asked for, and are not scored."""
    cases: int

    @property
    def count(self) -> int:
        return sum(self.ways.values())


def missing_answers(system: System) -> MissingAnswers | None:
    """None if even the numbers of its cases are withheld."""
    results = [each.result for each in system.evaluations if not each.result.lacks_counts]
    if not results:
        return None
    return MissingAnswers(
        asked=sum(sum(result.outcomes.values()) for result in results),
        ways=dict(sum((Counter(result.unanswered) for result in results), Counter[str]())),
        is_complete=all(result.complete for result in results),
        left_out=sum(each.cases_left_out for each in system.evaluations),
        cases=sum(result.cases for result in results),
    )


def commonest_label(evaluation: Evaluation, labels: Sequence[Group]) -> tuple[str, float] | None:
    """The label that most of its cases have, and the accuracy of always giving it. None unless accuracy leads."""
    result = evaluation.result
    if result.primary != "accuracy" or not labels or sum(label.n for label in labels) != result.n:
        return None
    commonest = max(labels, key=lambda label: label.n)
    return commonest.value, 100 * commonest.n / result.n


def counted_mistakes(evaluation: Evaluation) -> list[tuple[Description, Estimate]]:
    """Its scores on the other metrics that are best at 0, and that it has above 0. The largest shares come first."""
    result, found = evaluation.result, []
    for name, score in result.metrics.items():
        metric = evaluation.metrics[name]
        if name != result.primary and metric.direction(name) == "lower" and score.value:
            found.append((-score.value if metric.scale == 100 else 0, result.descriptions[name], score))
    return [(description, score) for _, description, score in sorted(found, key=lambda each: each[0])]
