"""The three rows of a question that raters share with a judge or a rule: it alone, they alone, and it corrected."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from bedside.analysis.ratings import FEWEST_RATED, CorrectedScore
from bedside.core.metrics import Estimate
from bedside.review.folder import Graded, Population, cluster_of
from bedside.review.rated import Rated, Share
from bedside.review.ratings import Ratings
from bedside.stats.correction import as_equal_cases, corrected_mean
from bedside.stats.intervals import UNDEFINED
from bedside.stats.units import Floats

UNFINISHED, MANY_UNSURE = "unfinished", "many unsure"
# Above this share of the drawn cases, those that raters could not decide may be a kind of their own.
_MOST_UNSURE = 0.1
# No p-value is shown here, and with so many cases an exact one would take most of the time.
_MANY_CASES, _FEW_PERMUTATIONS = 1000, 499


class _Side:
    """One system's values by a grader and by the raters. Cases go by their place in the population."""

    def __init__(self, graded: Graded, rated: Rated, places: Mapping[str, int]) -> None:
        self.graded = graded
        self.sizes = np.array(graded.sizes)
        pairs = enumerate(zip(graded.shares, graded.weights, strict=True))
        self.by_grader = {place: [Share(share, weight)] for place, (share, weight) in pairs if share is not None}
        self.by_raters = {
            places[case]: shares
            for case, shares in rated.by_case(graded.system).items()
            if case in places and self.sizes[places[case]]
        }

    def values(self, rated: Sequence[int], unrated: Sequence[int]) -> tuple[Floats, Floats]:
        """The raters' values for the rated cases, and the grader's for those and then the others."""
        known = [shares[0] for shares in self.by_grader.values()]
        centre = float(np.average([each.value for each in known], weights=[each.weight for each in known]))

        # A case that the judge could not grade gets its mean. To drop it would also drop what the raters found there.
        def listed(shares: Mapping[int, list[Share]], places: Sequence[int]) -> Floats:
            return np.array([shares[place][0].value if place in shares else centre for place in places])

        order = [*rated, *unrated]
        sizes = self.sizes[order] / self.sizes[order].mean()
        return (
            as_equal_cases(listed(self.by_raters, rated), sizes[: len(rated)], centre),
            as_equal_cases(listed(self.by_grader, order), sizes, centre),
        )


class _Corrector:
    def __init__(self, population: Population, rated: Rated, ratings: Ratings) -> None:
        self._rated, self._scale = rated, rated.scale
        self._places = {case: place for place, case in enumerate(population.patients)}
        self._clusters = [cluster_of(case, patient) for case, patient in population.patients.items()]
        form = rated.review.form
        # By system, the drawn cases that no rater has been through.
        self._unfinished = defaultdict[str, set[int]](set)
        self._drawn = {self._places[source.case] for source in rated.review.key if source.case in self._places}
        for source in rated.review.key:
            item = form.by_code[source.item or ""]
            is_done = any(form.is_done(item, items.get(item.code, {})) for items in ratings.by_rater.values())
            if not is_done and source.case in self._places:
                for answer in source.answers:
                    self._unfinished[answer.system].add(self._places[source.case])

    def side(self, graded: Graded) -> _Side:
        return _Side(graded, self._rated, self._places)

    def _patients(self, places: Iterable[int]) -> int:
        return len({self._clusters[place] for place in places})

    def _alone(self, sides: Sequence[Mapping[int, list[Share]]], places: Sequence[int]) -> Estimate:
        """One system's plain mean over these cases, or the second system's less the first's."""
        if not places:
            return UNDEFINED
        if len(sides) == 1:
            return self._scale.mean((self._clusters[place], sides[0][place]) for place in places)
        first, second = sides
        pairs = ((self._clusters[place], first.get(place, ()), second.get(place, ())) for place in places)
        if len(places) > _MANY_CASES:
            return self._scale.gap(pairs, permutations=_FEW_PERMUTATIONS)[0]
        return self._scale.gap(pairs)[0]

    def _corrected(self, sides: Sequence[_Side], rated: list[int], unrated: list[int]) -> tuple[Estimate, float]:
        """The estimate, and the half-width of its interval before that is cut to the scale."""
        values = [side.values(rated, unrated) for side in sides]
        ratings, judged = (each[1] - each[0] if len(sides) == 2 else each[0] for each in zip(*values, strict=True))
        numbers: dict[Hashable, int] = {}
        patients = np.array([numbers.setdefault(self._clusters[place], len(numbers)) for place in (*rated, *unrated)])
        found = corrected_mean(ratings, judged, span=len(sides), patients=patients)
        ends = found.mean + found.half_width * np.array([0, -1, 1])
        # Faults can take a score on criteria below 0, and then the scale has no lower end.
        given = (shares[0] for side in sides for by in (side.by_grader, side.by_raters) for shares in by.values())
        lowest = -np.inf if any(each.value < 0 for each in given) else 0
        if len(sides) == 2:
            ends = self._scale.width * np.clip(ends, lowest - 1, 1 - lowest)
        else:
            ends = self._scale.start + self._scale.width * np.clip(ends, lowest, 1)
        return Estimate(*map(float, ends)), self._scale.width * float(found.half_width)

    def _doubts(self, sides: Sequence[_Side], unrated: Iterable[int], rated: int) -> list[str]:
        """Why the rated cases may not be a random sample."""
        passed_over = self._drawn.intersection(unrated)
        unsure = passed_over.difference(*(self._unfinished[side.graded.system] for side in sides))
        doubts = {UNFINISHED: passed_over != unsure, MANY_UNSURE: len(unsure) > _MOST_UNSURE * (rated + len(unsure))}
        return [doubt for doubt, holds in doubts.items() if holds]

    def score(self, *sides: _Side) -> CorrectedScore:
        """The rows of one system, or of the second less the first."""
        cases = [place for place in range(len(self._clusters)) if any(side.sizes[place] for side in sides)]

        def known(values: Sequence[Mapping[int, object]]) -> list[int]:
            """The cases with a value for each system. An answer without claims, say, needs none."""
            pairs = list(zip(sides, values, strict=True))
            return [place for place in cases if all(place in own or not side.sizes[place] for side, own in pairs)]

        by_grader, by_raters = [side.by_grader for side in sides], [side.by_raters for side in sides]
        judged, rated = known(by_grader), known(by_raters)
        unrated = sorted(set(cases).difference(rated))
        clinicians = self._alone(by_raters, rated)
        corrected, worth = None, None
        if self._patients(rated) >= FEWEST_RATED and clinicians.low is not None and clinicians.high is not None:
            corrected = clinicians
            if self._patients(unrated) > 1:
                corrected, half_width = self._corrected(sides, rated, unrated)
                worth = len(rated) * ((clinicians.high - clinicians.low) / 2 / half_width) ** 2
        last = sides[-1].graded
        return CorrectedScore(
            system=last.system,
            against=sides[0].graded.system if len(sides) == 2 else None,
            grader=last.grader,
            is_rule=last.is_rule,
            judge=self._alone(by_grader, judged),
            clinicians=clinicians,
            corrected=corrected,
            worth=worth,
            cases=len(cases),
            judged=len(judged),
            rated=len(rated),
            patients_judged=self._patients(judged),
            patients_rated=self._patients(rated),
            patients_unrated=self._patients(unrated),
            doubts=self._doubts(sides, unrated, len(rated)),
            may_be_shared=all(side.graded.may_be_shared for side in sides),
        )


def corrected_scores(rated: Rated, ratings: Ratings) -> Iterator[CorrectedScore]:
    """For each judge or rule that answers this question: each system's rows, and then those of each difference."""
    population = rated.review.population
    by_grader = defaultdict[str, list[Graded]](list)
    for graded in population.graded if population else ():
        if graded.question == rated.name and any(share is not None for share in graded.shares):
            by_grader[graded.grader].append(graded)
    if not (population and by_grader):
        return
    corrector = _Corrector(population, rated, ratings)
    for systems in by_grader.values():
        sides = list(map(corrector.side, systems))
        yield from map(corrector.score, sides)
        yield from (corrector.score(*pair) for pair in combinations(sides, 2))
