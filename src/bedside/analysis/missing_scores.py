"""What a run lacks that could hide a loss, so that it may not be called non-inferior whatever its interval."""

from collections.abc import Iterator

from bedside.analysis.cases import CaseScores, common_cases, counted_cases, spared_cases
from bedside.analysis.groups import SMALL
from bedside.analysis.unanswered import UNREADABLE, gains_on_f1
from bedside.core.errors import pluralize
from bedside.core.metrics import Better
from bedside.scoring.judging.verdicts import MISSING, PREFIX
from bedside.stats.metrics import case_value, pooled
from bedside.stats.paired import Difference


def _newly_unanswered(first: CaseScores, second: CaseScores, name: str, better: Better) -> set[str]:
    """The cases that only the first run answered, where the metric lets the second off. A field is an answer too."""
    common, metric = common_cases(first, second), first.metrics[name]
    cases = spared_cases(second, name, common) - spared_cases(first, name, common)
    if better == "higher":
        return cases
    if metric.scale != 100:  # A mean error has nothing to measure where no value is given.
        cases |= set(counted_cases(first, metric, common)) - set(counted_cases(second, metric, common))
    # A value that cannot be read is neither wrong, nor missed, nor invented.
    unreadable = f"{name.rpartition('_')[0]}_{UNREADABLE}"
    if unreadable != name and unreadable in second.metrics:
        counted = counted_cases(first, metric, common)
        before, after = (
            {case: side.cases[case].mean().get(unreadable, 0) for case in counted} for side in (first, second)
        )
        cases |= {case for case in counted if after[case] > before[case]}
    return cases


def _unrated(first: CaseScores, second: CaseScores, name: str) -> int:
    """The number of the second run's cases that the metric leaves out, since no verdict could be read."""
    metric = first.metrics[name]
    lacking = [case for case in common_cases(first, second) if second.cases[case].mean().get(MISSING)]
    # A metric that is no judge's leaves the same cases out of a run that has their verdicts.
    would_count = {case for case in lacking if first.cases[case].mean().get(MISSING)}
    would_count.update(counted_cases(first, metric, lacking))
    return len(would_count.difference(counted_cases(second, metric, lacking)))


def _worst_rating(side: CaseScores, name: str, better: Better) -> float:
    if better == "lower":
        return side.metrics[name].scale
    return min(side.part.spec.scales.get(name.removeprefix(PREFIX)) or [0])


def _could_hide_a_loss(gap: Difference, better: Better, margin: float, *, share: float, worst: float) -> bool:
    """Whether the interval is within the margin, and would not be if this `share` of the cases scored the `worst`."""
    if gap.low is None or gap.high is None or gap.second is None:
        return False
    loss = gap.high if better == "lower" else -gap.low
    return loss < margin <= loss + share * abs(gap.second - worst)


def bars_to_verdict(
    first: CaseScores, second: CaseScores, *, name: str, better: Better, gap: Difference, margin: float
) -> Iterator[str]:
    """Each reason why the second run may not be called non-inferior in the metric `name`."""
    common, metric = common_cases(first, second), pooled(first.metrics[name])
    if unanswered := _newly_unanswered(first, second, name, better):
        cases = pluralize(len(unanswered), "case")
        yield f"it has no answer to {cases} that the first answered, and {name} does not count that against it"
    silent = sum(bool(second.cases[case].silent) and not first.cases[case].silent for case in common)
    if gains_on_f1(name, silent, len(common)):
        cases = pluralize(silent, "case")
        yield f"it has no answer to {cases} that the first answered, and {name} charges less for that than for an error"
    settings = second.part.spec.settings
    is_whole_sample = (settings.sample or settings.limit) and len(second.cases) == second.result.selected
    if len(common) < len(first.cases) and not is_whole_sample:
        yield f"it has no score for {pluralize(len(first.cases) - len(common), 'case')} of the first, which may be hard"
    if unrated := _unrated(first, second, name):
        share = unrated / (unrated + len(counted_cases(second, metric, common)))
        if _could_hide_a_loss(gap, better, margin, share=share, worst=_worst_rating(second, name, better)):
            cases = pluralize(unrated, "case")
            yield f"it has no readable verdict on {cases}, and bad ratings there could take up the margin"
    if metric.scale != 100:
        values = [case_value(metric, first.cases[case].mean()) for case in counted_cases(first, metric, common)]
        if len(values) < SMALL and len(set(values)) == 1:
            yield f"{pluralize(len(values), 'case')} with one and the same {name} cannot show how much it varies"
