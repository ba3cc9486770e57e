"""The things that a judge checks one by one, and that differ from case to case: criteria, facts and claims."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Item:
    """A criterion, a fact or a claim. A criterion with negative `points` names a fault."""

    text: str
    points: float = 1
    tags: tuple[str, ...] = ()
    """Such as "axis:accuracy" or "critical"."""
