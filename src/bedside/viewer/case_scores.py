"""Each case's own value of a metric, and whether that makes it right or wrong."""

import re

import numpy as np

from bedside.core.blocks import UNDECIDED_MARK, Mark
from bedside.core.metrics import Metric
from bedside.core.undecided import if_right
from bedside.scoring.judging.verdicts import PREFIX
from bedside.stats.metrics import pooled
from bedside.stats.units import Floats
from bedside.viewer.case_table import CaseTable, Mask
from bedside.viewer.part_index import PartIndex

# Percentages that describe what happened, and of which more is not better.
_NO_MERIT = re.compile(r".*(_rate|_parsing|_without_examination|error|errors)|first_scan_.*|confidence|judge_agreement")


RIGHT, PARTLY, WRONG = Mark("good", "Right"), Mark("part", "Partly right"), Mark("bad", "Wrong")


def case_values(table: CaseTable, metric: Metric) -> Floats:
    """Each case's own value of a metric, or NaN if it does not count toward it."""
    metric = pooled(metric)
    top = metric.scale * table.sums(metric.top)
    if metric.times:
        top = top * table.sums(metric.times)
    bottom = table.sums(metric.bottom) if metric.bottom else (top != 0).astype(float)
    return np.asarray(np.divide(top, bottom, out=np.full(table.size, np.nan), where=bottom != 0))


def _worst_and_best(index: PartIndex, name: str) -> tuple[float, float] | None:
    scales = index.spec.scales
    if name.startswith(PREFIX) and (scale := scales.get(name.removeprefix(PREFIX))):
        return scale[0], scale[1]
    if index.metrics[name].scale != 100 or not index.part.view.has_right_answers:
        return None
    if name != next(iter(index.metrics)) and _NO_MERIT.fullmatch(name):
        return None
    return (100, 0) if index.metrics[name].direction(name) == "lower" else (0, 100)


class CaseMarks:
    """Each case's value, and whether it is right.

    `values` are of the metric `name`. Right and wrong go `by` it, or else by the first one that has full marks.
    """

    def __init__(self, index: PartIndex, name: str = "", narrowed: Metric | None = None) -> None:
        table, metrics = index.table, index.metrics
        self.name = name or next(iter(metrics), "")
        nothing = np.full(table.size, np.nan)
        self.values = case_values(table, narrowed or metrics[self.name]) if metrics else nothing
        ends = ((each, _worst_and_best(index, each)) for each in (self.name, *metrics) if each)
        self.by, (worst, best) = next(((each, found) for each, found in ends if found), ("", (0, 100)))
        merit = self.values
        if self.by != self.name:
            merit = case_values(table, metrics[self.by]) if self.by else nothing
        self.shares: Floats = np.round((merit - worst) / (best - worst), 9)
        # An empty reference gives F1 nothing to divide by, and a negative case sensitivity. It is still right or wrong.
        if self.by == next(iter(metrics), None):
            exact = case_values(table, metrics["accuracy"]) / 100 if "accuracy" in metrics else nothing
            self.shares = np.where(np.isnan(self.shares), np.where(table.unreadable, 0, exact), self.shares)
        self.right: Mask = self.shares >= 1
        self.undecided: Mask = np.zeros(table.size, bool)
        if self.by:
            self.undecided = ~np.isclose(case_values(table, if_right(pooled(metrics[self.by]))), merit, equal_nan=True)
        self.wrong: Mask = (self.shares < 1) & ~self.undecided
        self.graded = bool((self.wrong & (self.shares > 0)).any())

    def mark(self, unit: int) -> Mark | None:
        if self.undecided[unit]:
            return UNDECIDED_MARK
        if not self.wrong[unit]:
            return RIGHT if self.right[unit] else None
        return PARTLY if self.shares[unit] > 0 else WRONG
