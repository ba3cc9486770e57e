"""From the judges' ratings to a case's tally."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from bedside.core.metrics import Metric, Tally
from bedside.scoring.judging.judge import Ratings

PREFIX = "judge_"
UNREADABLE, MISSING, _AGREEMENT = (f"{PREFIX}{name}" for name in ("unreadable", "missing", "agreement"))
_UNANIMOUS = f"{PREFIX}unanimous"
_BY_SEVERAL = f"{PREFIX}by_several"

# Each criterion's scale; None for yes or no.
Scales = Mapping[str, Sequence[int] | None]


def verdict_metrics(scales: Scales, judges: int) -> dict[str, Metric]:
    """The judges' metrics, over the cases that have a readable rating.

    A verdict is a percentage, and a rating stays on its scale.
    """
    means = {
        f"{PREFIX}{name}": Metric.ratio(
            f"{PREFIX}{name}", f"{PREFIX}{name}_rated", scale=1 if scale else 100, better="higher"
        )
        for name, scale in scales.items()
    }
    agreement = {_AGREEMENT: Metric.ratio(_UNANIMOUS, _BY_SEVERAL)} if judges > 1 else {}
    return means | agreement | {name: Metric.count(name) for name in (UNREADABLE, MISSING)}


def majority(verdicts: Iterable[int | None]) -> bool | None:
    """A jury's yes or no. None if its readable verdicts are tied, or there are none."""
    readable = [verdict for verdict in verdicts if verdict is not None]
    return None if 2 * sum(readable) == len(readable) else 2 * sum(readable) > len(readable)


def verdict_tally(scales: Scales, by_judge: Sequence[Ratings], asked: Iterable[Sequence[Any]] = ()) -> Tally:
    """A case's tally from its judges' ratings, and from their verdicts on each question that they were `asked`.

    A jury's rating is the mean of the readable ones, and its verdict is their majority. A tie counts half.
    """
    tally = dict.fromkeys((UNREADABLE, MISSING), 0.0)

    def counted(ratings: Sequence[Any]) -> list[Any]:
        readable = [rating for rating in ratings if rating is not None]
        tally[UNREADABLE] += len(ratings) - len(readable)
        if len(readable) > 1:
            tally[_UNANIMOUS] = tally.get(_UNANIMOUS, 0) + int(len(set(readable)) == 1)
            tally[_BY_SEVERAL] = tally.get(_BY_SEVERAL, 0) + 1
        return readable

    for verdicts in asked:
        counted(verdicts)
    for name, scale in scales.items():
        if not (readable := counted([ratings[name] for ratings in by_judge])):
            tally[MISSING] = 1
            continue
        mean = fmean(readable)
        tally |= {f"{PREFIX}{name}": mean if scale or mean == 0.5 else round(mean), f"{PREFIX}{name}_rated": 1}
    return tally
