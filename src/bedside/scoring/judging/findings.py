"""What a jury found in one case, item by item, in the form in which a run stores it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

from bedside.core.items import Item

# The key of a verdict record and of a row's details under which the findings stand, by rubric.
FINDINGS = "findings"


class Verdict(TypedDict):
    """What one judge said of one item."""

    verdict: str | None
    """None if it gave none that could be read."""
    reason: NotRequired[str]
    quote: NotRequired[str]


class JudgedItem(TypedDict):
    """An item with each judge's verdict."""

    question: str
    """The name of the `ItemQuestion` that was asked of it."""
    text: str
    points: float
    tags: list[str]
    by: dict[str, Verdict]
    """By the judge's role."""


class Findings(TypedDict):
    """All that a rubric needs in order to score a case."""

    items: list[JudgedItem]
    about: NotRequired[dict[str, Any]]
    """What else the rubric keeps, such as the answer's length."""


def judged_item(question: str, item: Item, by: Mapping[str, Verdict]) -> JudgedItem:
    return {"question": question, "text": item.text, "points": item.points, "tags": list(item.tags), "by": dict(by)}


def leading_verdicts(item: JudgedItem) -> list[str]:
    """The verdicts that most judges gave: one, or several in a tie, or none if none could be read."""
    counts = Counter(each["verdict"] for each in item["by"].values() if each["verdict"] is not None)
    most = max(counts.values(), default=0)
    return [verdict for verdict, count in counts.items() if count == most]


def jury_verdict(item: JudgedItem) -> str | None:
    """The verdict that most judges gave. None in a tie, or if none could be read."""
    leading = leading_verdicts(item)
    return leading[0] if len(leading) == 1 else None


def ways_to_break_ties(items: Iterable[JudgedItem]) -> list[list[str | None]]:
    """Lists of one verdict for each item, among which each of an item's tied verdicts occurs equally often."""
    leading = [leading_verdicts(item) for item in items]
    ways = math.lcm(*(len(each) for each in leading if each))
    return [[each[way % len(each)] if each else None for each in leading] for way in range(ways)]
