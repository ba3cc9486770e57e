"""Whom a ratio divides by: all the cases, those that got some answer from the system, or a kind of patient."""

import re

from bedside.analysis.sharing.cohort import Cohort, Mask
from bedside.core.metrics import CASES, LABEL_MARK, Metric
from bedside.scoring.judging.verdicts import MISSING, PREFIX

_CALLS = {"called_positive", "called_negative"}
_CELL = re.compile(r"(?<![a-z])(?:tp|fp|fn)(?![a-z])")


def is_over_all_cases(metric: Metric) -> bool:
    """Whether it is a plain mean, or the reciprocal of one as "patients per error" is."""
    return metric.labels is None and {CASES} in (metric.bottom.keys(), metric.top.keys())


def answered_and_rated(cohort: Cohort) -> Mask:
    """The rows that have an answer, and that no missing verdict leaves out of a score."""
    is_rated: Mask = cohort.column({MISSING: 1}) == 0
    return cohort.answered & is_rated


def is_over_all_answers(cohort: Cohort, name: str, metric: Metric) -> bool:
    """Whether it leaves out only cases that the system did not answer, or that a judge did not rate."""
    if is_over_all_cases(metric) or name.startswith(PREFIX):
        return True
    return metric.labels is None and bool((cohort.column(metric.bottom)[answered_and_rated(cohort)] == 1).all())


def _cells(metric: Metric) -> set[str]:
    """The columns of its denominator without their labels. Any of true and false positives is "tp", "fp" or "fn"."""
    columns = (column.partition(LABEL_MARK)[0] for column in metric.bottom)
    return {cell[0] if (cell := _CELL.search(column)) else column for column in columns}


def counts_answers(metric: Metric) -> bool:
    """Whether it divides by how often the system gave some answer, as a predictive value or a precision does.

    Any denominator that is not known to be such is taken for a count of patients.
    """
    cells = _cells(metric)
    return cells == {"tp", "fp"} or (len(cells) == 1 and cells <= _CALLS)


def counts_patients(cohort: Cohort, name: str, metric: Metric) -> bool:
    """Whether it divides by a kind of patient, as a sensitivity does. An F1 mixes their number with the answers'."""
    if not metric.bottom or counts_answers(metric) or _cells(metric) == {"tp", "fp", "fn"}:
        return False
    return not is_over_all_answers(cohort, name, metric)
