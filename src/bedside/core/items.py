"""The things that a judge checks one by one, and that differ from case to case: criteria, facts and claims."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# A criterion with the tag "axis:accuracy" counts in a score for accuracy too.
AXIS = "axis"


@dataclass(frozen=True, slots=True)
class Item:
    """A criterion, a fact or a claim. A criterion with negative `points` names a fault."""

    text: str
    points: float = 1
    tags: tuple[str, ...] = ()
    """Such as "axis:accuracy" or "critical"."""


def axes_in(tags: Iterable[str]) -> set[str]:
    """The axes that these tags name, each in one spelling, since it becomes part of a metric's name."""
    named = (tag.casefold().partition(":") for tag in tags)
    return {"_".join(re.findall(r"[^\W_]+", name)) for kind, _, name in named if kind.strip() == AXIS} - {""}
