"""`--metric`: a metric that a user puts in the place of the primary one."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bedside.analysis.error_costs import COST_METRICS, ErrorCosts
from bedside.analysis.results import scoring_of
from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.scoring.judging.verdicts import PREFIX
from bedside.store.run import StoredPart

_log = logging.getLogger("bedside")

_MOST_NAMED = 20


def _remedy(metric: str) -> str:
    if metric.startswith(PREFIX):
        return " A judge's metric needs the same judge= and rubric= in every run."
    return " That metric needs --costs FILE." if metric in COST_METRICS else ""


def led_by(
    metric: str | None, runs: Sequence[Sequence[StoredPart]], costs: ErrorCosts | None
) -> list[Sequence[StoredPart]]:
    """Each run's parts, with `metric` as the primary one of every task that has it.

    Raises BedsideError if no task has it, or if only some runs of a task do.
    """
    if metric is None:
        return list(runs)
    known: dict[str, None] = {}
    having, lacking = defaultdict[str, list[StoredPart]](list), defaultdict[str, list[StoredPart]](list)
    for part in (part for parts in runs for part in parts):
        names = scoring_of(part, costs).header["metrics"]
        known |= dict.fromkeys(names)
        (having if metric in names else lacking)[part.task].append(part)
    if not having:
        raise BedsideError(
            f'No run here has the metric "{metric}".{did_you_mean(metric, known)}{_remedy(metric)}\n'
            f"Give --metric one of: {some_of(known, _MOST_NAMED)}."
        )
    for task, parts in lacking.items():
        if task in having:
            raise BedsideError(
                f"On {task}, {having[task][0].run.folder} has {metric}, and {parts[0].run.folder} does not."
                f"{_remedy(metric)}\nChoose a metric that all the runs have."
            )
    if lacking:
        _log.warning("These tasks have no %s, and keep their own primary metric: %s.", metric, some_of(lacking))
    return [[replace(part, chosen_metric=metric) if part.task in having else part for part in parts] for parts in runs]
