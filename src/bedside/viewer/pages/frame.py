"""What the pages of a part have in common."""

from typing import Any

import numpy as np

from bedside.analysis.results import Result
from bedside.catalog.glossary import descriptions_of
from bedside.viewer.activity import ENDED
from bedside.viewer.groups import groups_to_offer
from bedside.viewer.part_index import PartIndex
from bedside.viewer.parts import RULES
from bedside.viewer.progress import Progress, activity_of, part_status
from bedside.viewer.request import PageRequest
from bedside.viewer.search import SCOPES


def has_matrix(index: PartIndex) -> bool:
    first = np.flatnonzero(index.table.scored)[:1]
    return any(index.part.view.has_matrix(index.case(int(unit))) for unit in first)


def frame(request: PageRequest, index: PartIndex, result: Result | None = None) -> dict[str, Any]:
    part, table = request.part, index.table
    progress = Progress.of(part, table.outcomes.counts(), result)
    is_catching_up = index.behind and activity_of(request, part.run) == ENDED
    return {
        "part": part,
        "progress": progress,
        "status": "reading" if is_catching_up else part_status(request, part.run, progress),
        "rule_sets": [rules for rules in RULES if part.under(rules).exists],
        "metrics": index.metrics,
        "descriptions": (descriptions := descriptions_of(index.metrics, part.spec.scorer_kind)),
        "labels": {name: each.label for name, each in descriptions.items()},
        "groups": groups_to_offer(table),
        "has_labels": any(metric.labels for metric in index.metrics.values()) or has_matrix(index),
        "scopes": SCOPES,
        "behind": index.behind,
        "waiting": int(table.waiting.sum()),
    }
