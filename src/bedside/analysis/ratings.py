"""The result of a review by clinicians. It holds aggregates only."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bedside.core.metrics import Estimate

# With fewer rated patients than this, a judge's score is not corrected.
FEWEST_RATED = 20


@dataclass(frozen=True, kw_only=True)
class SystemDifference:
    """`second` minus `first`, over `n` cases of `patients`. In a choice it is their wins against each other."""

    first: str
    second: str
    n: int
    patients: int
    difference: Estimate
    p_value: float | None


@dataclass(frozen=True, kw_only=True)
class MetricAgreement:
    """An automatic metric or a judge against the raters' mean, over `n` answers or pairs of `patients`.

    `offset` is by how much a judge rates higher than they do, where both rated this criterion on one scale.
    """

    metric: str
    n: int
    patients: int
    pearson: Estimate
    spearman: Estimate
    offset: Estimate | None


@dataclass(frozen=True, kw_only=True)
class CorrectedScore:
    """A system's score, or its lead `against` another: by a judge or a rule, by clinicians, and by both together.

    Of all the `cases` that could have been drawn, the grader has a verdict on `judged`, and clinicians on `rated`.
    """

    system: str
    against: str | None
    grader: str
    """The judges' names, or that of the rule's metric."""
    is_rule: bool
    judge: Estimate
    clinicians: Estimate
    corrected: Estimate | None
    """What clinicians would give all the cases. None with too few rated patients; `clinicians` if all are rated."""
    worth: float | None
    """How many rated cases clinicians alone would need for an interval as narrow as the corrected one."""
    cases: int
    judged: int
    rated: int
    patients_judged: int
    patients_rated: int
    patients_unrated: int
    doubts: list[str]
    """Why the rated cases may not be a random sample: "unfinished" or "many unsure"."""
    may_be_shared: bool
    """Whether the rule on small numbers of patients lets the grader's own score be shared."""


@dataclass(frozen=True, kw_only=True)
class CriterionResult:
    """`scores` is by system: on the `scale`, or without one the percentage of yeses or of wins.

    `alpha` is Krippendorff's, for ordinal ratings, over the `rated_twice` items that several raters rated.
    """

    name: str
    question: str
    scale: tuple[int, int] | None
    scores: dict[str, Estimate]
    differences: list[SystemDifference]
    alpha: Estimate
    rated_twice: int
    patients: dict[str, int]
    """By system, the number of patients behind its score."""
    patients_rated_twice: int
    metrics: list[MetricAgreement]
    title: str
    """Only a score that follows from the cases' own criteria or facts has one. It is a percentage."""
    corrected: list[CorrectedScore]


@dataclass(frozen=True, kw_only=True)
class ReviewResult:
    """Of the `items` from its `cases`, some rater has finished `rated`. `raters` counts what each has finished.

    It is `complete` when every item is rated, and it is `waiting_for` no rater.
    """

    path: Path
    task: str
    rubric: str
    choice: bool
    access: str
    credit: str
    seed: int
    cases: int
    patients: int
    items: int
    rated: int
    complete: bool
    systems: list[str]
    raters: dict[str, int]
    notes: list[str]
    criteria: list[CriterionResult]
    """A targeted review has none, since its ratings are no estimate of anything."""
    waiting_for: dict[str, int]
    """The named raters who have not finished, each with the number of items that they have."""
    only: list[str]
    """The kinds of answer that a targeted review was drawn from. It is empty for a random sample."""

    def __fspath__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dataclasses.asdict(self) | {"path": str(self.path)}
