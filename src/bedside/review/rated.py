"""The raters' mean for each answer of a review, on one question or one score."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import astuple
from statistics import fmean
from typing import Any, NamedTuple

from bedside.core.metrics import Estimate, Metric
from bedside.review.folder import Review, Source
from bedside.review.own_questions import RatersTallies
from bedside.review.population import sums_of
from bedside.review.ratings import Ratings
from bedside.stats.intervals import estimate
from bedside.stats.paired import differences
from bedside.stats.units import FrozenTally, Units, with_case_count

# Every rating is taken as a share of its scale, so that an interval stays on the scale.
_SHARE = {"share": Metric.ratio("share", "rated")}


class Share(NamedTuple):
    """A score as a share of its scale. Its `weight` is what it is out of, such as a case's number of facts."""

    value: float
    weight: float = 1


_TIE = Share(0.5)


def _tally(shares: Iterable[Share]) -> FrozenTally:
    listed = list(shares)
    weighted = sum(each.value * each.weight for each in listed)
    return with_case_count({"share": weighted, "rated": sum(each.weight for each in listed)})


class Scale(NamedTuple):
    """The scale on which shares are shown."""

    start: float
    end: float

    @property
    def width(self) -> float:
        return self.end - self.start

    def mean(self, cases: Iterable[tuple[Hashable, Iterable[Share]]]) -> Estimate:
        """The mean of these cases, each with its cluster."""
        units = Units.of((cluster, _tally(shares)) for cluster, shares in cases)
        percentages = astuple(estimate(_SHARE, units)["share"])[:3]
        return Estimate(*(None if each is None else self.start + each * self.width / 100 for each in percentages))

    def gap(
        self, cases: Iterable[tuple[Hashable, Iterable[Share], Iterable[Share]]], **test: Any
    ) -> tuple[Estimate, float | None]:
        """The second mean less the first, and its p-value. `test` has options of `differences`."""
        pairs = ((cluster, _tally(one), _tally(other)) for cluster, one, other in cases)
        gap = differences(_SHARE, pairs, **test)["share"]
        percentages = gap.difference, gap.low, gap.high
        return Estimate(*(None if each is None else each * self.width / 100 for each in percentages)), gap.p_value


def _mean(shares: list[Share]) -> Share:
    weights = [each.weight for each in shares]
    return Share(fmean([each.value for each in shares], weights), fmean(weights))


class Rated:
    """What the raters made of each item on one of the form's criteria, or on one of the review's measures."""

    def __init__(self, review: Review, ratings: Ratings, name: str) -> None:
        self.review, self.name = review, name
        self.clusters = {source.case: source.cluster for source in review.key}
        criterion = review.form.criteria.get(name)
        self.scale = Scale(*((criterion and criterion.scale) or (0, 100)))
        # By item, each rater's own.
        self.given = self._on_criterion(ratings) if criterion else self._on_measure(ratings)
        self.sources = list(self._rated_sources())

    def _on_criterion(self, ratings: Ratings) -> dict[str, list[Share]]:
        options = self.review.form.options(self.name)
        lowest, highest = min(options), max(options)
        return {
            code: [Share((number - lowest) / (highest - lowest)) for number in ratings.numbers(code, self.name)]
            for code in self.review.form.by_code
        }

    def _on_measure(self, ratings: Ratings) -> dict[str, list[Share]]:
        measure = self.review.measures[self.name]
        metric, tally_of = Metric.restore(measure.metric), RatersTallies(self.review, measure.rubric)
        given = {}
        for source in self.review.key:
            code, findings = source.item or "", source.answers[0].findings
            tallies = (tally_of(findings, items.get(code, {})) for items in ratings.by_rater.values())
            sums = (sums_of(metric, tally) for tally in tallies if tally is not None)
            given[code] = [Share(top / bottom, bottom) for top, bottom in sums if bottom]
        return given

    def _rated_sources(self) -> Iterator[tuple[Source, Share]]:
        """With the raters' mean; in a choice, B's share."""
        # Ties that needed no rater enter only as far as the rating has got, or they would dilute an early result.
        shown = [source for source in self.review.key if source.item]
        reached = sum(bool(self.given[source.item or ""]) for source in shown) / len(shown)
        ties = [source for source in self.review.key if not source.item]
        yield from ((source, _TIE) for source in ties[: round(reached * len(ties))])
        for source in shown:
            if shares := self.given[source.item or ""]:
                yield source, _mean(shares)

    def by_case(self, system: str, against: str | None = None) -> dict[str, list[Share]]:
        """A system's rated answers to each case. In a choice they are its wins, perhaps only `against` one system."""
        shares, is_choice = defaultdict[str, list[Share]](list), self.review.form.choice
        for source, share in self.sources:
            systems = [answer.system for answer in source.answers]
            if system in systems and (not is_choice or against in (None, *systems)):
                shares[source.case].append(Share(1 - share.value) if is_choice and system == systems[0] else share)
        return dict(shares)
