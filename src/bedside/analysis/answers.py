"""Whether two parsed answers are the same answer, and whether an answer is right."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from bedside.core.encoding import digest
from bedside.core.metrics import Metric, Tally
from bedside.core.undecided import UNDECIDED, is_open
from bedside.stats.metrics import case_value

_FULL_MARKS = 100 - 1e-6


def answer_key(answer: Any) -> str | None:
    """A hash of an answer that ignores letter case, spacing and a list's order. An unreadable answer has none."""
    if answer is None:
        return None
    if isinstance(answer, list):
        return digest(sorted(str(_normalized(item)) for item in answer))
    if isinstance(answer, dict):  # A record, whose fields may be lists.
        return digest({name: answer_key(value) for name, value in answer.items()})
    return digest(_normalized(answer))


def _normalized(part: Any) -> Any:
    match part:
        case str():
            return " ".join(part.casefold().split()).rstrip(".。")
        case list():
            return [_normalized(each) for each in part]
        case dict():
            return {key: _normalized(value) for key, value in sorted(part.items())}
    return part


def commonest(keys: Sequence[str | None]) -> tuple[str | None, int]:
    """The readable answer that a case's repeats gave most often, and how often. The earlier one wins a tie."""
    counts = Counter(key for key in keys if key)
    if not counts:
        return None, 0
    return counts.most_common(1)[0]


def right_by(metrics: Mapping[str, Metric]) -> str | None:
    """The metric that says whether an answer is right: accuracy, or else a primary metric that is a percentage."""
    for name in ("accuracy", *list(metrics)[:1]):
        if name in metrics and metrics[name].scale == 100:
            return name
    return None


def is_right(name: str, metric: Metric, tally: Tally) -> bool | None:
    """Whether a case has full marks on a `pooled` metric. None if it is undecided, or has nothing to divide by."""
    score = case_value(metric, tally)
    if score is None or (UNDECIDED in tally and is_open(metric, tally)):
        return None
    if metric.direction(name) == "lower":
        score = 100 - score
    return score >= _FULL_MARKS
