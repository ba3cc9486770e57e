"""The terms that a report uses, each explained once. A term that it does not use is left out."""

from collections.abc import Iterator, Sequence

from bedside.analysis.error_costs import BESIDE_THE_PRIMARY
from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import Evaluation
from bedside.analysis.sharing.cohort import FEWEST_SHARED
from bedside.core.metrics import Description
from bedside.output.document import Point, Section, Topics
from bedside.output.report.evidence import Evidence
from bedside.output.report.wording import listed, quoted

_Term = tuple[str, str]

_MOST_NAMED = 5


def explained_metrics(evaluations: Sequence[Evaluation]) -> list[Description]:
    """The metrics of the main tables, which are explained among the terms and not again in the appendix."""
    results = [each.result for each in evaluations]
    leading = (result.descriptions[result.leading] for result in results)
    beside = (each.descriptions[name] for each in results for name in BESIDE_THE_PRIMARY if name in each.metrics)
    return [metric for metric in dict.fromkeys([*leading, *beside]) if metric.meaning]


def _on_positive_labels(evaluations: Sequence[Evaluation]) -> Iterator[_Term]:
    labels = {each.part.task: quoted(each.positive) for each in evaluations if each.positive}
    if not labels:
        return
    which = listed(labels.values())
    if len(set(labels.values())) > 1:
        which = listed((f"{label} in {task}" for task, label in labels.items()), _MOST_NAMED)
    yield (
        "Positive label",
        f"The label that a system is meant to catch, which here is {which}. Any other case is negative. A system "
        "misses a positive case that it does not call positive, and fails to clear a negative one that it calls "
        "positive or does not answer.",
    )


def _on_comparisons(findings: Findings) -> Iterator[_Term]:
    compared = findings.differences.by_task
    if compared:
        yield (
            "Difference",
            "One system's score minus another's, on the cases that both scored. It is given in points, so that 90% "
            "is 5 points above 85%.",
        )
        yield (
            "p, and Holm's p",
            "How often chance alone would give a difference this large between two equal systems. Holm's p also "
            "allows for the number of comparisons. One system beats another only if that is under 0.05. Otherwise "
            "they cannot be told apart, which does not show that they are equal.",
        )
    if margin := next((each.margin for each in compared), None):
        yield "Non-inferior", f"Shown not to be worse than the other system by {margin:g} points or more."


def _on_groups(findings: Findings) -> Iterator[_Term]:
    if findings.tests:
        yield (
            "Weak group",
            "A group of cases, or a label, in which a system does worse than in all the others. Its gap to the rest "
            "is more than chance explains, given the number of groups that were checked. That does not say why.",
        )


def _on_baseline(evaluations: Sequence[Evaluation]) -> Iterator[_Term]:
    baselines = [each for each in evaluations if each.is_baseline]
    if not baselines:
        return
    meaning = "It gives every case the commonest answer without reading it, so a useful system must beat it."
    if any(each.result.oracle for each in baselines):
        meaning += " That answer was counted among the cases tested, which makes it slightly harder to beat."
    yield listed(each.name for each in baselines), meaning


def _on_doubts(evaluations: Sequence[Evaluation]) -> Iterator[_Term]:
    results = [each.result for each in evaluations]
    if any(result.unanswered for result in results):
        yield (
            "Missing answer",
            "A reply that was unreadable, empty or refused, or a case that was too long, counts as wrong. One that "
            "was cut off is scored as far as it goes. A case whose call failed is not scored.",
        )
    if any(result.open_cases for result in results):
        yield (
            "Undecided",
            "An answer that the rules could neither credit nor refuse. A judge or a person can settle it.",
        )
    if any(result.withheld or result.lacks_metrics for result in results):
        yield "Withheld", f"Left out, since it would rest on, or reveal, under {FEWEST_SHARED} patients."


def _on_calibration(evaluations: Sequence[Evaluation]) -> Iterator[_Term]:
    if any(each.result.calibration for each in evaluations):
        yield (
            "Calibration",
            "Whether a system is right as often as it is sure. The ECE is the mean gap between the two, and the Brier "
            "score the mean squared error of its confidence. The AUROC is how often a right answer has more "
            "confidence than a wrong one, and 50 is chance.",
        )


def terms_section(findings: Findings, evidence: Evidence) -> Section:
    evaluations = evidence.evaluations
    overall = (each.description for each in findings.lineups if each.is_benchmark)
    terms = [
        *_on_positive_labels(evaluations),
        *((metric.title, metric.meaning) for metric in (*overall, *explained_metrics(evaluations))),
        (
            "95% interval",
            "The range in brackets after a figure. The figure for all cases of this kind probably lies within it, "
            "and more cases make it narrower.",
        ),
        *_on_comparisons(findings),
        *_on_groups(findings),
        *_on_baseline(evaluations),
        *_on_doubts(evaluations),
        *_on_calibration(evaluations),
    ]
    points: dict[str, list[Point]] = {}
    for term, meaning in dict.fromkeys(terms):  # Two benchmarks may mean different things by one title.
        points.setdefault(term, []).append(Point(meaning))
    return Section("Terms", [Topics(points)])
