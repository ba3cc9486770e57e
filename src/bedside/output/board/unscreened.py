"""Summaries without `access`, which passed no gate. They have no cases, so the rule is applied to their figures.

They do not say whether their data is open, and so are taken for restricted.
"""

import logging
import re
from pathlib import Path

from bedside.analysis.sharing.cohort import FEWEST_SHARED, is_too_few
from bedside.analysis.sharing.gate import RULE, SMALL_DENOMINATOR, TOO_FEW_PATIENTS
from bedside.output.board.summary import Aggregate, Figure
from bedside.stats.pooling import cases_behind

_log = logging.getLogger("bedside")

# These come from one table of labels against answers, so any of them helps to work out another.
_OF_THE_CONFUSION_MATRIX = re.compile(r"sensitivity|specificity|ppv|npv|precision|recall|f1", re.I)
# These divide by how often the system gave an answer, which is no secret.
_OF_THE_ANSWERS = {"ppv", "npv", "precision_macro"}
_TWO_BY_TWO = {"sensitivity", "specificity"}


def _patients_behind(figure: Figure) -> float | None:
    """The number of independent patients that a share's interval stands for, by Wilson's formula solved for it."""
    if not figure.percent or figure.low is None or figure.high is None or figure.low == figure.high:
        return None
    end = figure.low if figure.value > 50 else figure.high
    return cases_behind(figure.value / 100, end / 100) if figure.value != end else None


def _is_small(figure: Figure) -> bool:
    patients = _patients_behind(figure)
    if patients is not None and round(patients) < FEWEST_SHARED:
        return True
    is_count = not figure.percent and figure.low == figure.high and figure.value.is_integer()
    return is_too_few(figure.n or 0) or (is_count and is_too_few(int(figure.value)))


def _groups(result: Aggregate) -> dict[str, dict[str, Figure | None]]:
    """Its groups, without the hidden ones' names. Fields may overlap in a few patients, so only one is kept."""
    for field, groups in result.groups.items():
        shown = {name: figure for name, figure in groups.items() if figure and not _is_small(figure)}
        if shown and not is_too_few(result.n - sum(figure.n or 0 for figure in shown.values())):
            return {field: dict(shown)}
    return {}


def _screened(result: Aggregate) -> Aggregate:
    if result.n < FEWEST_SHARED:
        return result.model_copy(update={"withheld": TOO_FEW_PATIENTS}).without_counts()
    withheld = {name for name, figure in result.metrics.items() if _is_small(figure)}
    if result.primary in withheld:
        return result.model_copy(update={"withheld": SMALL_DENOMINATOR, "metrics": {}, "groups": {}})
    if any(map(_OF_THE_CONFUSION_MATRIX.search, withheld - _OF_THE_ANSWERS)):
        withheld |= set(filter(_OF_THE_CONFUSION_MATRIX.search, result.metrics))
    elif withheld & _OF_THE_ANSWERS:
        withheld |= result.metrics.keys() & {"precision_macro"}
    if not result.metrics.keys() >= _TWO_BY_TWO:  # Nothing else shows how rare a macro average's rarest label is.
        withheld |= {name for name in result.metrics if name.endswith("_macro")}
    for name, figure in result.metrics.items():
        if figure.percent and figure.n and is_too_few(result.n - figure.n) and name not in _OF_THE_ANSWERS:
            withheld.add(name)
    withheld.discard(result.primary)
    metrics = {name: figure for name, figure in result.metrics.items() if name not in withheld}
    return result.model_copy(update={"metrics": metrics, "lacks_metrics": bool(withheld), "groups": _groups(result)})


def screened(result: Aggregate, file: Path) -> Aggregate:
    """A result from this summary `file`, as it may stand on a board."""
    shared = _screened(result)
    if shared != result:
        _log.warning(
            "%s is an earlier Bedside's, and figures of %s on %s are withheld, since %s. Export its run again.",
            *(file, result.model.name, result.task, RULE),
        )
    return shared
