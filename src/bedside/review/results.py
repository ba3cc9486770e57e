"""What the ratings come to. It holds aggregates only."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

from bedside.analysis.ratings import CriterionResult, MetricAgreement, ReviewResult, SystemDifference
from bedside.catalog.registry import checks
from bedside.core.errors import BedsideError, pluralize, some_of
from bedside.core.metrics import Estimate
from bedside.review.correction import corrected_scores
from bedside.review.folder import RATINGS, Review, kinds_in_words
from bedside.review.form import COMMENT, UNSURE
from bedside.review.rated import Rated, Share
from bedside.review.ratings import Ratings
from bedside.review.roster import Roster
from bedside.scoring.version import SCORING_VERSION
from bedside.stats.agreement import Point, ordinal_alpha, pearson, spearman

_log = logging.getLogger("bedside")


class _Criterion:
    def __init__(self, review: Review, ratings: Ratings, name: str) -> None:
        self._review, self._ratings, self._name = review, ratings, name
        self._rated = Rated(review, ratings, name)
        self._scale, self._clusters = self._rated.scale, self._rated.clusters

    def _patients(self, cases: Iterable[str]) -> int:
        return len({self._clusters[case] for case in cases})

    def _score(self, system: str) -> Estimate:
        return self._scale.mean((self._clusters[case], shares) for case, shares in self._rated.by_case(system).items())

    def _differences(self) -> Iterator[SystemDifference]:
        for first, second in combinations(self._review.systems, 2):
            one, other = self._rated.by_case(first, second), self._rated.by_case(second, first)
            # A benchmark's own check draws parts of answers, so its systems need not share cases.
            cases = sorted(one.keys() | other.keys() if self._review.rubric in checks() else one.keys() & other)
            if cases and one and other:
                gap, p_value = self._scale.gap((self._clusters[c], one.get(c, ()), other.get(c, ())) for c in cases)
                yield SystemDifference(
                    first=first,
                    second=second,
                    n=len(cases),
                    patients=self._patients(cases),
                    difference=gap,
                    p_value=p_value,
                )

    def _points(self) -> dict[str, list[Point]]:
        """For a choice, by how much a metric puts B above A."""
        points = defaultdict[str, list[Point]](list)
        for source, share in self._rated.sources:
            values = [answer.metrics for answer in source.answers] if source.item else []
            if self._review.form.choice and values:
                values = [{name: values[1][name] - value for name, value in values[0].items() if name in values[1]}]
            for name, value in (pair for metrics in values for pair in metrics.items()):
                points[name].append((source.cluster, value, share.value))
        return points

    def _agreements(self) -> Iterator[MetricAgreement]:
        start, width = self._scale.start, self._scale.width
        for name, points in self._points().items():
            offset = None
            if self._review.judged.get(name) == self._name:
                pairs = ((c, [Share(share)], [Share((value - start) / width)]) for c, value, share in points)
                offset = self._scale.gap(pairs)[0]
            if (linear := pearson(points)).value is not None or offset:
                yield MetricAgreement(
                    metric=name,
                    n=len(points),
                    patients=len({cluster for cluster, _, _ in points}),
                    pearson=linear,
                    spearman=spearman(points),
                    offset=offset,
                )

    def result(self) -> CriterionResult:
        review, given = self._review, self._rated.given
        clusters = {source.item: source.cluster for source in review.key}
        criterion, measure = review.form.criteria.get(self._name), review.measures.get(self._name)
        return CriterionResult(
            name=self._name,
            question=measure.meaning if measure else review.form.criteria[self._name].question,
            scale=criterion.scale if criterion else None,
            scores={system: self._score(system) for system in review.systems},
            differences=list(self._differences()),
            alpha=ordinal_alpha((clusters[code], [each.value for each in shares]) for code, shares in given.items()),
            rated_twice=sum(len(shares) > 1 for shares in given.values()),
            patients={system: self._patients(self._rated.by_case(system)) for system in review.systems},
            patients_rated_twice=len({clusters[code] for code, shares in given.items() if len(shares) > 1}),
            metrics=sorted(self._agreements(), key=lambda each: -abs(each.spearman.value or 0)),
            title=measure.title if measure else "",
            corrected=list(corrected_scores(self._rated, self._ratings)),
        )


def _notes(review: Review, ratings: Ratings, rated: int) -> Iterator[str]:
    if review.only:
        yield (
            f"Only {kinds_in_words(review.only)} answers were drawn, so these ratings give no score. "
            "They serve to correct the runs."
        )
    yield from review.notes
    has_metrics = any(answer.metrics for source in review.key for answer in source.answers)
    if has_metrics and (review.scoring_version or SCORING_VERSION) < SCORING_VERSION:
        yield (
            f"The automatic metrics date from version {review.scoring_version} of Bedside's scoring, which is now at "
            f"{SCORING_VERSION}. Repeat the `bedside review draw` command to take up any corrections; the ratings stay."
        )
    if review.population is None and review.judged:
        yield "To have the judges' scores corrected by these ratings, repeat the `bedside review draw` command."
    if rated and not review.only and (left := len(review.form.items) - rated):
        yield f"No rater has finished {pluralize(left, 'item')}. What is not rated is in no score."
    marks = [each for items in ratings.by_rater.values() for each in items.values()]
    unsure = sum(value == UNSURE for each in marks for name, value in each.items() if name != COMMENT)
    if unsure and not review.only:
        yield f'"Unsure" is in no score, and was given {pluralize(unsure, "time")}.'
    if ratings.damaged_lines:
        yield f"{RATINGS} is damaged in line {some_of(ratings.damaged_lines)}. What stood there is in no score."


def review_result(folder: Path, review: Review, ratings: Ratings) -> ReviewResult:
    roster = Roster(folder, review.form, ratings)
    rated, scored = roster.rated, () if review.only else (*review.measures, *review.form.criteria)
    return ReviewResult(
        path=folder,
        task=review.task,
        rubric=review.rubric,
        choice=review.form.choice,
        access=review.access,
        credit=review.credit,
        seed=review.seed,
        cases=len({source.case for source in review.key}),
        patients=len({source.cluster for source in review.key}),
        items=len(review.form.items),
        rated=rated,
        complete=rated == len(review.form.items) and not roster.waiting_for,
        systems=review.systems,
        raters=roster.begun,
        notes=list(_notes(review, ratings, rated)),
        criteria=[_Criterion(review, ratings, name).result() for name in scored],
        waiting_for=roster.waiting_for,
        only=list(review.only),
    )


def of_random_samples(results: Sequence[ReviewResult], *, alone: bool) -> list[ReviewResult]:
    """The reviews that a report may give. With `alone`, it has nothing else to give."""
    kept = [result for result in results if not result.only]
    for result in (each for each in results if each.only):
        why = f"{result.path} has only {kinds_in_words(result.only)} answers, so it is no estimate of the whole."
        if alone and not kept:
            raise BedsideError(
                f"{why}\nApply them with `bedside review corrections`, and report on the corrected runs."
            )
        _log.warning("%s The report leaves it out.", why)
    return kept
