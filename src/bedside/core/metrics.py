"""Metrics as data: each is a ratio of summed tally columns, so a run can store and redraw it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

Tally = Mapping[str, float]
Better = Literal["higher", "lower"]

PERCENT = "%"
CASES = "#"  # The column that is 1 for every case.
LABEL_MARK = ":"  # "tp:urgent" is the column "tp" for the label "urgent".

# The names whose direction the field agrees on. A word before one only says what it is of, as in "final_accuracy".
_HIGHER_IS_BETTER = re.compile(
    r"(?!.*(?:drop|loss|lost|gap|minus|below|change|diff))(?:.*_)?"
    r"(?:accuracy|acc|exact_match|f1|precision|recall|sensitivity|specificity|ppv|npv|jaccard|auroc|bleu|bertscore"
    r"|rouge(?:\d|_?l(?:sum)?)?|(?:map|hit|recall|precision)@\d+)(?:_(?:micro|macro|weighted|subject|event))?"
    r"|(?:gracious_)?diagnosis|cda",
    re.I,
)
_LOWER_IS_BETTER = re.compile(r"(?:.*_)?(?:mae|mape|r?mse|(?:absolute|squared)_error)|errors?|error_rate", re.I)

_Columns = str | Iterable[str] | Mapping[str, float]


def _weights(columns: _Columns) -> dict[str, float]:
    if isinstance(columns, Mapping):
        return dict(columns)
    return dict.fromkeys([columns] if isinstance(columns, str) else columns, 1.0)


def standard_direction(name: str) -> Better | None:
    """Which end is the better one for a metric with a standard name, such as "accuracy" or "mae"."""
    if _LOWER_IS_BETTER.fullmatch(name):
        return "lower"
    return "higher" if _HIGHER_IS_BETTER.fullmatch(name) else None


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a reader is told of a metric: a plain title, a unit, and one sentence on what it means."""

    title: str
    unit: str = ""
    meaning: str = ""
    is_detail: bool = False
    """Whether a first look at a result leaves it out."""

    @property
    def label(self) -> str:
        """The title with the unit."""
        return f"{self.title} ({self.unit})" if self.unit else self.title


def leads(name: str, primary: str, descriptions: Mapping[str, Description]) -> bool:
    """Whether a first look at a result shows this metric."""
    return name == primary or not descriptions[name].is_detail


@dataclass(frozen=True, kw_only=True)
class Metric:
    """`scale` times a ratio of sums over cases. A column that a tally lacks counts as 0."""

    top: Mapping[str, float]
    bottom: Mapping[str, float]
    scale: float = 100.0
    if_undefined: float | None = None
    labels: tuple[str, ...] | None = None
    times: Mapping[str, float] | None = None
    """Columns whose mean over the cases multiplies the value, which makes it a product of two run-level figures."""
    clipped: bool = False
    """Whether a value below 0 or above `scale` is given as that bound. Cases and differences are never clipped."""
    # It changes no value, so runs from before a task declared it still compare with later ones.
    better: Better | None = field(default=None, compare=False)
    """Which end of the scale is the better one."""
    description: Description | None = field(default=None, compare=False)
    """Without one, the glossary describes it by its name."""

    def __post_init__(self) -> None:
        if self.better not in (*get_args(Better), None):
            raise ValueError(f'A metric\'s `better` is "higher" or "lower", and not {self.better!r}')

    @classmethod
    def mean(cls, column: str, *, scale: float = 100.0, better: Better | None = None) -> Self:
        """The mean over all scored cases. Pass `scale=1` for a count or a quantity."""
        return cls(top={column: 1.0}, bottom={CASES: 1.0}, scale=scale, better=better)

    @classmethod
    def ratio(
        cls,
        top: _Columns,
        bottom: _Columns,
        *,
        scale: float = 100.0,
        if_undefined: float | None = None,
        better: Better | None = None,
    ) -> Self:
        """One sum over another, such as `ratio("tp", ["tp", "fn"])`."""
        return cls(top=_weights(top), bottom=_weights(bottom), scale=scale, if_undefined=if_undefined, better=better)

    @classmethod
    def f1(cls, tp: str = "tp", fp: str = "fp", fn: str = "fn", *, better: Better = "higher") -> Self:
        return cls.ratio({tp: 2.0}, {tp: 2.0, fp: 1.0, fn: 1.0}, if_undefined=0.0, better=better)

    @classmethod
    def count(cls, column: str) -> Self:
        """A plain sum. It describes the cases at hand, and estimates nothing."""
        return cls(top={column: 1.0}, bottom={}, scale=1.0)

    def macro(self, labels: Iterable[str]) -> Self:
        """The plain mean over labels, each read from the columns `COLUMN:LABEL`; an undefined one is 0."""
        return replace(self, labels=tuple(labels), if_undefined=0.0)

    def described(self, title: str, meaning: str, *, unit: str | None = None, is_detail: bool = False) -> Self:
        """The metric with a plain title and a sentence for its readers. A percentage needs no `unit`."""
        if unit is None:
            unit = PERCENT if self.scale == 100 else ""
        return replace(self, description=Description(title=title, unit=unit, meaning=meaning, is_detail=is_detail))

    def direction(self, name: str) -> Better | None:
        """Which end is the better one: as declared, or else by the metric's standard `name`. None if neither says."""
        return self.better or standard_direction(name)

    @property
    def is_exact(self) -> bool:
        """Whether it is a count or a constant, which no other sample of cases is needed to be sure of."""
        return not self.bottom or self.top.keys() == self.bottom.keys() == {CASES}

    def formula(self) -> dict[str, Any]:
        """The fields that decide its value."""
        left_out = ["better", "description"]
        if self.times is None:
            left_out.append("times")  # Stored summaries hold hashes of formulas that lack the field.
        if not self.clipped:
            left_out.append("clipped")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        """A metric from the form in which the tallies store it."""
        labels, description = stored["labels"], stored.get("description")
        restored = {
            "labels": None if labels is None else tuple(labels),
            "description": description and Description(**description),
        }
        return cls(**{**stored, **restored})


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. All three are None where the metric is undefined, and equal for a count."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Range(Estimate):
    """A score that undecided cases leave open. Its `value` takes them as wrong, and its interval covers both ends."""

    if_right: float
    """The score if they are all right."""


def if_right_of(estimate: Estimate) -> float | None:
    """The other end of a score's range. None if no undecided case can move it."""
    return getattr(estimate, "if_right", None)
