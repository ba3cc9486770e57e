"""Scores, intervals, costs and options as text. All output formats them here."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from bedside.core.metrics import Estimate, if_right_of

_LONGEST_OPTION = 60


def number(value: float | None, sign: str = "") -> str:
    """A score, to two decimals. With the `sign` "+", a positive one has its sign too."""
    return "n/a" if value is None else f"{value:{sign}.2f}"


def interval(low: float | None, high: float | None, sign: str = "") -> str:
    """An interval's two ends. It is empty for a count, which is exact."""
    return "" if low == high else f"{number(low, sign)} to {number(high, sign)}"


def score(estimate: Estimate, sign: str = "") -> str:
    """A score, or both ends of its range where undecided cases leave it open."""
    value, other = number(estimate.value, sign), if_right_of(estimate)
    return value if other is None else f"{value}–{number(other, sign)}"


def with_interval(estimate: Estimate, sign: str = "") -> str:
    """A score with its interval in brackets, if it has one."""
    value = score(estimate, sign)
    return value if estimate.low == estimate.high else f"{value} ({interval(estimate.low, estimate.high, sign)})"


def p_value(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.4f}" if value >= 0.0001 else f"{value:.1e}"


def money(amount: float | None) -> str:
    """A cost, in the currency of the user's prices. A small one has four decimals."""
    if amount is None:
        return "no prices"
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.4f}"


def option_text(value: Any) -> str:
    """An option's value as it is typed on the command line."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def options_text(options: Mapping[str, Any]) -> str:
    """The options that are set, as key=value. Long ones, such as a prompt, are left out."""
    texts = {key: option_text(value) for key, value in options.items() if value is not None}
    return " ".join(f"{key}={text}" for key, text in texts.items() if len(text) <= _LONGEST_OPTION)


def letter(place: int) -> str:
    """A for 0, B for 1, and AA after Z. It stands for a value that cannot be given in words."""
    more, last = divmod(place, len(ascii_uppercase))
    return (letter(more - 1) if more else "") + ascii_uppercase[last]
