"""Verdicts that a rule cannot give: how a score says so, and how that becomes a range."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from bedside.core.metrics import LABEL_MARK, Metric, Tally

# The column that is 1 for an undecided case. Before another column's name, it is what that column would gain if the
# answer were right: a case with "accuracy" 0 and "?accuracy" 1 may be either.
UNDECIDED = "?"


class Question(NamedTuple):
    """Whether an answer names the same diagnosis as a reference."""

    answer: str
    reference: str


@dataclass(frozen=True)
class Undecided:
    """What a rule left open in one case. Until it is settled, the case's tally takes every verdict to be no."""

    questions: tuple[Question, ...]
    """In the order in which to ask them. An earlier verdict can make a later one needless."""
    tally_if: Callable[[Collection[Question]], Tally]
    """The case's whole tally if the verdict on just these questions is yes."""

    def after(self, verdicts: Mapping[Question, bool]) -> tuple[Tally, "Undecided | None"]:
        """The tally given these verdicts, and what is still open. A question that can change nothing is not open."""
        same = {question for question in self.questions if verdicts.get(question)}
        left = tuple(question for question in self.questions if question not in verdicts)
        tally = self.tally_if(same)
        if not left or self.tally_if({*same, *left}) == tally:
            return tally, None
        return tally, Undecided(left, lambda more: self.tally_if({*same, *more}))

    def gains(self) -> dict[str, float]:
        """The columns that mark the case as undecided in its stored tally."""
        low, high = self.tally_if(()), self.tally_if(self.questions)
        gains = {UNDECIDED + column: high.get(column, 0) - low.get(column, 0) for column in {**low, **high}}
        return {UNDECIDED: 1, **{column: gain for column, gain in gains.items() if gain}}


def if_right(metric: Metric) -> Metric:
    """The metric as it would be if every undecided answer were right."""

    def with_gains(weights: Mapping[str, float]) -> dict[str, float]:
        return {**weights, **{UNDECIDED + column: weight for column, weight in weights.items()}}

    times = metric.times and with_gains(metric.times)
    return replace(metric, top=with_gains(metric.top), bottom=with_gains(metric.bottom), times=times)


def is_open(metric: Metric, columns: Iterable[str]) -> bool:
    """Whether tallies with these columns have undecided cases that can move the metric."""
    gains = (column[len(UNDECIDED) :] for column in columns if column.startswith(UNDECIDED))
    names = {column.partition(LABEL_MARK)[0] if metric.labels is not None else column for column in gains}
    return not names.isdisjoint([*metric.top, *metric.bottom, *(metric.times or ())])


def as_wrong(tally: Tally) -> dict[str, float]:
    """A stored tally without its marks of what is undecided, which then stays wrong."""
    return {column: value for column, value in tally.items() if not column.startswith(UNDECIDED)}


def as_right(tally: Tally) -> dict[str, float]:
    """A stored tally as it would be if what is undecided in it were right."""
    settled = as_wrong(tally)
    for column, gain in tally.items():
        if column.startswith(UNDECIDED) and (name := column[len(UNDECIDED) :]):
            settled[name] = settled.get(name, 0) + gain
    return settled


def same_metric_of(scorer: object) -> str | None:
    """The scorer's `same_metric`: the name of its metric that says whether an answer is the same as its reference.

    A scorer has one if, and only if, it may leave a case undecided.
    """
    return getattr(scorer, "same_metric", None)
