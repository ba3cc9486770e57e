"""What the raters of a review gave one by one: their means, their comments and where they disagree.

It names raters and cases and quotes their text, so it is for the review's owner, and no report is given it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RaterMean:
    """One rater's mean on a criterion, over the `n` items to which they gave a rating."""

    criterion: str
    rater: str
    n: int
    mean: float | None
    """None in a choice, where the sides are random."""
    by_system: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class AboutItem:
    """An item, with the case and the systems behind it. In a choice, those are A and B."""

    item: str
    case: str
    systems: list[str]


@dataclass(frozen=True, kw_only=True)
class Disagreement(AboutItem):
    """An item on which raters disagree. `ratings` has, for each question on which they do, each rater's rating."""

    ratings: dict[str, dict[str, str]]


@dataclass(frozen=True, kw_only=True)
class Comment(AboutItem):
    """What one rater wrote about an item, and the sentences that they marked as wrong."""

    rater: str
    text: str
    wrong_sentences: list[str]


@dataclass(frozen=True, kw_only=True)
class VerdictCount:
    """What raters made of one system's answers that were `drawn_as` wrong, unreadable or undecided."""

    system: str
    drawn_as: str
    right: int
    wrong: int
    disputed: int
    no_verdict: int


@dataclass(frozen=True, kw_only=True)
class RaterFeedback:
    """The raters' own `means`, `comments` and `disagreements`. A targeted review has `verdicts` in place of means."""

    means: list[RaterMean]
    disagreements: list[Disagreement]
    """The widest come first."""
    comments: list[Comment]
    verdicts: list[VerdictCount]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
