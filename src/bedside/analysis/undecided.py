"""What undecided cases mean for a result and for a comparison. Neither may claim more than they allow."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from bedside.analysis.doubts import Doubt
from bedside.core.errors import pluralize
from bedside.core.metrics import Estimate, Metric, Tally, if_right_of
from bedside.core.undecided import UNDECIDED, as_right, as_wrong, is_open
from bedside.stats.paired import Difference

# A case's tally in two runs, and whether they gave it the same answer.
PairedCase = tuple[Tally, Tally, bool]
Differences = Callable[[Mapping[str, Metric], Sequence[tuple[Tally, Tally]]], dict[str, Difference]]


def how_to_settle(*, is_judged: bool) -> str:
    """What to do about undecided cases, in a run that has a judge or in one that has none."""
    if is_judged:
        return (
            "The judges have given no clear verdict. Name another with judge=MODEL, or give your own verdicts with "
            "`bedside correct`."
        )
    return "Add judge=MODEL to the run's command, or give your own verdicts with `bedside correct`."


def doubts_on_undecided(undecided: int, settled: int, name: str, score: Estimate | None) -> Iterator[Doubt]:
    """The doubts of a result with so many undecided and settled cases, and with this score on the metric `name`."""
    if undecided:
        label, text = f"{undecided:,} undecided", f"has {pluralize(undecided, 'undecided case')}"
        if score and (other := if_right_of(score)) is not None:
            text += f", so its {name} is {score.value:.2f} if they are wrong and {other:.2f} if they are right"
        yield Doubt(label, text)
    if settled:
        yield Doubt("", f"has {pluralize(settled, 'case')} that the rule left undecided and a judge settled")


def _gains(tally: Tally) -> dict[str, float]:
    return {column: gain for column, gain in tally.items() if column.startswith(UNDECIDED)}


def _favouring(cases: Sequence[PairedCase], *, second: bool) -> list[tuple[Tally, Tally]]:
    """The tallies if every undecided answer of one run were right, and those of the other wrong.

    An answer that both gave has one verdict, whichever that is.
    """
    pairs: list[tuple[Tally, Tally]] = []
    for one, other, is_same_answer in cases:
        if is_same_answer and UNDECIDED in one and UNDECIDED in other and _gains(one) == _gains(other):
            pairs.append((as_wrong(one), as_wrong(other)))
        else:
            pairs.append((as_wrong(one), as_right(other)) if second else (as_right(one), as_wrong(other)))
    return pairs


def _allowing_for(gap: Difference, extremes: Sequence[Difference]) -> Difference:
    """The difference with the interval and the p-value that hold however the undecided cases are settled."""
    defined = [each for each in (gap, *extremes) if each.low is not None and each.high is not None]
    if gap.difference is None or not defined:
        return gap
    sizes = [each.difference or 0.0 for each in defined]
    p_value = 1.0 if min(sizes) < 0 < max(sizes) else max(each.p_value or 0.0 for each in defined)
    return replace(
        gap,
        low=min(each.low for each in defined if each.low is not None),
        high=max(each.high for each in defined if each.high is not None),
        p_value=p_value,
        least=None if math.isclose(min(sizes), max(sizes)) else min(sizes),
        most=None if math.isclose(min(sizes), max(sizes)) else max(sizes),
    )


def bounded_differences(
    metrics: Mapping[str, Metric], cases: Sequence[PairedCase], differences: Differences
) -> dict[str, Difference]:
    """The `differences` of the metrics, each widened to what the undecided cases allow."""
    gaps = differences(metrics, [(as_wrong(one), as_wrong(other)) for one, other, _ in cases])
    columns = {column for one, other, _ in cases for column in (*one, *other)}
    if moved := {name: metric for name, metric in metrics.items() if is_open(metric, columns)}:
        extremes = [differences(moved, _favouring(cases, second=second)) for second in (False, True)]
        gaps |= {name: _allowing_for(gaps[name], [each[name] for each in extremes]) for name in moved}
    return gaps
