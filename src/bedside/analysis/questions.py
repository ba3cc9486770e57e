"""What a user asks of a comparison: whether the second run is non-inferior, and how many cases would tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bedside.analysis.cases import CaseScores, common_cases, counted_cases
from bedside.analysis.comparisons import CasesNeeded, Comparison, Verdict
from bedside.analysis.doubts import DECLARE_DIRECTION
from bedside.analysis.missing_scores import bars_to_verdict
from bedside.core.calls import Outcome
from bedside.core.errors import BedsideError
from bedside.core.metrics import Metric
from bedside.stats.metrics import case_value, pooled
from bedside.stats.paired import Trials, cases_needed

_USUAL_DIFFERENCES = (2.0, 5.0, 10.0)
_EXTREME = 1e15  # Far beyond it, a square overflows.


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What a user asks of the primary metric, in its own unit."""

    margin: float | None = None
    """The margin of non-inferiority."""
    detect: float | None = None
    """The difference to plan a number of cases for."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 1 / _EXTREME <= value <= _EXTREME:
                raise BedsideError(
                    f"--{name} must be above 0, and of a score's size. Give it in points, as in --{name} 5."
                )

    def answered(self, comparison: Comparison, sides: Sequence[CaseScores] = ()) -> Comparison:
        """The comparison with the answers filled in. A benchmark's overall score has no `sides`."""
        metric = sides[0].metrics[comparison.primary] if sides else None
        non_inferior, reason = self._verdict(comparison, sides)
        return replace(
            comparison,
            margin=self.margin,
            non_inferior=non_inferior,
            verdict=None if self.margin is None else _verdict_in_words(comparison, non_inferior),
            notes=[*comparison.notes, reason] if reason else comparison.notes,
            cases_needed=list(self._cases_needed(comparison, sides, metric)),
        )

    def _verdict(self, comparison: Comparison, sides: Sequence[CaseScores]) -> tuple[bool | None, str]:
        """Whether the second run is non-inferior, and the reason if the interval did not decide that."""
        name, gap = comparison.primary, comparison.metrics[comparison.primary]
        if self.margin is None:
            return None, ""
        if comparison.better is None:
            return None, f"There is no verdict, since {name} does not say which end is better. {DECLARE_DIRECTION}"
        bars = (
            bars_to_verdict(*sides, name=name, better=comparison.better, gap=gap, margin=self.margin) if sides else ()
        )
        if reason := next(iter(bars), None):
            return False, f"The second run cannot be called non-inferior, since {reason}."
        if not sides and Outcome.FAILED in comparison.second.unanswered:
            return False, "The second run cannot be called non-inferior, since some of its calls failed."
        if gap.low is None or gap.high is None or gap.low == gap.high:  # A count says nothing of other cases.
            return None, ""
        return (gap.high < self.margin if comparison.better == "lower" else gap.low > -self.margin), ""

    def _cases_needed(
        self, comparison: Comparison, sides: Sequence[CaseScores], metric: Metric | None
    ) -> Iterator[CasesNeeded]:
        wanted: Sequence[float] = ()
        if self.detect:
            wanted = [self.detect]
        elif metric is None or metric.scale == 100:
            wanted = _USUAL_DIFFERENCES
        trials = _trials(sides, metric) if metric else None
        for difference in wanted:
            if cases := cases_needed(comparison.metrics[comparison.primary], comparison.n, difference, trials):
                yield CasesNeeded(difference=difference, cases=cases)


def _verdict_in_words(comparison: Comparison, non_inferior: bool | None) -> Verdict:
    gap = comparison.metrics[comparison.primary]
    if non_inferior:
        return "no worse"
    if non_inferior is None or gap.low is None or gap.high is None:
        return "undecided"
    is_worse = gap.low > 0 if comparison.better == "lower" else gap.high < 0
    return "worse" if is_worse else "undecided"


def _trials(sides: Sequence[CaseScores], metric: Metric) -> Trials | None:
    """The cases that the metric counts. None unless every answer is either right or wrong by it."""
    cases, of_one_case = common_cases(*sides), pooled(metric)
    tallies = [side.cases[case].tallies for side in sides for case in cases]
    values = (case_value(of_one_case, tally) for repeats in tallies for tally in repeats)
    if metric.scale != 100 or any(value not in (0, 100, None) for value in values):
        return None
    fewest = min(len(counted_cases(side, metric, cases)) for side in sides)
    return Trials(fewest, max(map(len, tallies))) if fewest else None
