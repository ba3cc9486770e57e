"""How many of each label's cases a system finds, beside how many it finds of all the other labels."""

from collections.abc import Mapping
from dataclasses import replace

from bedside.analysis.groups import MOST_WITH_GAPS, SMALL, Group
from bedside.core.metrics import Metric
from bedside.stats.intervals import estimate, gap
from bedside.stats.metrics import pooled
from bedside.stats.units import Units

LABEL, RECALL = "label", "recall"
MEAN_RECALL = "recall_macro"


def recall_of_each_label(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """By label, the metric that is its recall. It is empty for a task without labels, or with too many to list."""
    mean = metrics.get(MEAN_RECALL)
    if mean is None or not mean.labels or len(mean.labels) > MOST_WITH_GAPS:
        return {}
    return {label: pooled(replace(mean, labels=(label,), if_undefined=None)) for label in mean.labels}


def label_groups(metrics: Mapping[str, Metric], units: Units, repeats: int) -> list[Group]:
    """A group for each label that some case has, with its recall."""
    recalls, groups = recall_of_each_label(metrics), []
    for label, recall in recalls.items():
        patients = int(units.counts @ (units.per_unit(recall.bottom) > 0))
        if not patients:
            continue
        others = tuple(each for each in recalls if each != label)
        of_others = pooled(replace(metrics[MEAN_RECALL], labels=others, if_undefined=None))
        score, rest = estimate({"own": recall, "others": of_others}, units).values()
        groups.append(
            Group(
                field=LABEL,
                value=label,
                n=round(units.total(recall.bottom) / repeats),
                metrics={RECALL: score},
                patients=patients,
                small=patients < SMALL,
                gaps={RECALL: gap(score, rest)},
            )
        )
    return groups
