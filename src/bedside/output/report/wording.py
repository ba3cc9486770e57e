"""Numbers and names as a sentence has them, which is shorter than a table does."""

import math
from collections.abc import Iterable, Sequence

from bedside.core.metrics import PERCENT, Description, Estimate, if_right_of

_OUT_OF_100 = (PERCENT, "0–100")


def listed(items: Iterable[str], most: int | None = None, last_word: str = "and") -> str:
    """The distinct items as "a, b and c". Those beyond the `most` are counted."""
    distinct = list(dict.fromkeys(items))
    if most is not None and len(distinct) > most + 1:
        distinct[most:] = [f"{len(distinct) - most:,} others"]
    *others, last = distinct or [""]
    return f"{', '.join(others)} {last_word} {last}" if others else last


def first_figures(phrases: Sequence[str], most: int) -> str:
    """The first few of some phrases such as "3.5 for A". "And 2 others" would read as if those had the last figure."""
    more = f" (the tables have {len(phrases) - most:,} more)" if len(phrases) > most else ""
    return listed(phrases[:most]) + more


def quoted(label: str) -> str:
    return f"“{label}”"


def metric_name(metric: Description) -> str:
    """A metric's title in the middle of a sentence, where "Accuracy" loses its capital and "F1" keeps it."""
    first = metric.title.partition(" ")[0].rstrip(",:")
    return metric.title[0].lower() + metric.title[1:] if first[1:].islower() else metric.title


def _is_noun(name: str) -> bool:
    return " " not in name or name.endswith(("score", "error", "accuracy", "rate", "value"))


def in_metric(metric: Description) -> str:
    """As in "in accuracy". A title such as "Records right" is no noun, and is put in quotes."""
    name = metric_name(metric)
    return f"in {name if _is_noun(name) else quoted(name)}"


def score_name(metric: Description) -> str:
    """A metric as the subject of a sentence."""
    name = metric_name(metric)
    return name if _is_noun(name) else f"score {in_metric(metric)}"


def _digits(value: float, metric: Description, sign: str = "") -> str:
    decimals = 1 if is_out_of_100(metric) else 2
    # A rate of 0.04% must not read as none at all, nor a score of 99.96% as a perfect one.
    while decimals < 6 and round(abs(value), decimals) in (0, 100) and abs(value - round(value)) > 1e-9:
        decimals += 1
    return f"{value + 0.0 if abs(value) > 1e-9 else 0.0:{sign},.{decimals}f}".replace("-", "−")


def value_of(value: float, metric: Description) -> str:
    """A score with its unit, as in "85.2%" or "1.30 per note"."""
    unit = {PERCENT: "%", "0–100": "", "count": "", "": ""}.get(metric.unit, f" {metric.unit}")
    return _digits(value, metric) + unit


def score_of(score: Estimate, metric: Description) -> str:
    """A score, or both ends of its range where undecided cases leave it open."""
    assert score.value is not None
    other = if_right_of(score)
    if other is None or other == score.value:
        return value_of(score.value, metric)
    low, high = sorted((score.value, other))
    return f"{_digits(low, metric)}–{value_of(high, metric)}"


def interval_of(score: Estimate, metric: Description, sign: str = "") -> str:
    """An interval in brackets, after a space. It is empty for a count, which is exact."""
    if score.low is None or score.high is None or score.low == score.high:
        return ""
    return f" ({_digits(score.low, metric, sign)} to {_digits(score.high, metric, sign)})"


def is_out_of_100(metric: Description) -> bool:
    return metric.unit in _OUT_OF_100


def points_of(difference: float, metric: Description, sign: str = "") -> str:
    """A difference between two scores, in points if those are out of 100."""
    if is_out_of_100(metric):
        return f"{_digits(difference, metric, sign)} points"
    return ("+" if sign and difference >= 0 else "") + value_of(difference, metric)


def rounded_up(count: int) -> str:
    """A planned number of cases, to two digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return f"{math.ceil(count / step) * step:,}"
