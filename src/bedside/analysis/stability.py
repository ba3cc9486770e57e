"""How much one model's score and answers move between variants of a task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import stdev

from bedside.analysis.answers import is_right, right_by
from bedside.analysis.cases import CaseScores, CaseTallies, common_cases, read_cases, share_of_cases
from bedside.analysis.common_references import with_common_references
from bedside.analysis.comparable import cautions_on_reading, check_comparable
from bedside.core.errors import BedsideError
from bedside.core.metrics import Estimate, Metric
from bedside.stats.intervals import UNDEFINED, estimate
from bedside.stats.metrics import over_occurring_labels, pooled
from bedside.stats.units import Units, with_case_count
from bedside.store.run import StoredPart


@dataclass(frozen=True, kw_only=True)
class Stability:
    """How one model's `metric` and answers vary between its runs of a task, over the `n` cases that all have."""

    task: str
    model: str
    variants: int
    n: int
    metric: str
    lowest: float
    highest: float
    deviation: float
    """The standard deviation of the variants' scores."""
    answers_flipped: Estimate
    """The percentage of cases whose answer is not the same in all variants."""
    rightness_flipped: Estimate
    """The percentage of cases that are right in some variants and wrong in others."""


def stability_of(parts: Iterable[StoredPart]) -> Iterator[Stability]:
    """The stability of each model on each task of which it has several comparable runs."""
    variants = defaultdict[tuple[str, str, str], list[StoredPart]](list)
    for part in with_common_references([list(parts)])[0]:
        variants[part.model, part.task, part.rules].append(part)
    for runs in variants.values():
        if len(runs) < 2:
            continue
        if stability := _stability([read_cases(part) for part in runs]):
            yield stability


def _were_read_alike(variants: Sequence[CaseScores], common: Sequence[str]) -> bool:
    first, *others = variants
    for other in others:
        try:
            check_comparable(first, other, common)
        except BedsideError:  # The comparison of the two says why.
            return False
        if any(cautions_on_reading(first, other)):
            return False
    return True


def _stability(variants: Sequence[CaseScores]) -> Stability | None:
    first, common = variants[0], common_cases(*variants)
    # A variant without a metric's columns would score 0 on it.
    metrics = {name: one for name, one in first.metrics.items() if all(v.metrics.get(name) == one for v in variants)}
    if not (metrics and _were_read_alike(variants, common)):
        return None
    name, metric = next(iter(metrics.items()))
    scores = []
    for variant in variants:
        units = Units.of((None, with_case_count(variant.cases[case].mean())) for case in common)
        is_whole = len(common) == variant.result.n and not variant.result.of_sample
        own = metric if is_whole else over_occurring_labels(metric, units.columns)
        score = estimate({name: own}, units)[name].value
        if score is None:
            return None
        scores.append(score)
    return Stability(
        task=first.part.task,
        model=first.part.model,
        variants=len(variants),
        n=len(common),
        metric=name,
        lowest=min(scores),
        highest=max(scores),
        deviation=stdev(scores),
        answers_flipped=share_of_cases(variants, lambda cases: len({case.answer for case in cases}) > 1),
        rightness_flipped=_right_in_some_only(variants, metrics),
    )


def _right_in_some_only(variants: Sequence[CaseScores], metrics: Mapping[str, Metric]) -> Estimate:
    name = right_by(metrics)
    if name is None:
        return UNDEFINED
    metric = pooled(metrics[name])

    def flips(cases: list[CaseTallies]) -> bool:
        # Of a case's repeats, the one that counts gave its commonest answer.
        verdicts = {is_right(name, metric, case.tallies[case.answers.index(case.answer)]) for case in cases}
        return True in verdicts and False in verdicts

    return share_of_cases(variants, flips)
