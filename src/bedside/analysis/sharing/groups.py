"""The groups of one output, field after field: how they are joined, and which of their scores may be shared."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bedside.analysis.groups import Group
from bedside.analysis.sharing.cohort import Cohort
from bedside.analysis.sharing.denominators import counts_answers
from bedside.analysis.sharing.joining import joined_names
from bedside.analysis.sharing.metrics import bases, shareable_metrics, stand_in_for
from bedside.analysis.sharing.overlap import exposed_cell
from bedside.core.metrics import Estimate, Metric

# By each value of a field, the name of the group in which it is shared.
Joins = Mapping[str, str]

# It divides by each label's cases, so it tells where a cost of errors would give away a rare label.
_OF_EACH_LABEL = "recall_macro"


def joins_for(cohort: Cohort) -> list[Joins]:
    """The joins for each of the cohort's fields. An earlier field is joined less than a later one that overlaps it."""
    joins: list[Joins] = []
    earlier: list[list[str]] = []
    fields = [values.tolist() for values in cohort.values]
    for place, values in enumerate(fields):
        names = joined_names(cohort.patient.tolist(), values, earlier, fields[place + 1 :])
        joins.append(names)
        if len(set(names.values())) > 1:
            earlier.append([names[value] for value in values])
    return joins


# Metrics that a group gets together or not at all.
_Tier = tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    """For each tier of metrics, the groups that do not get it. A group that lacks one lacks all the later ones."""

    withheld: dict[_Tier, set[str]]

    def names_for(self, group: str) -> list[str]:
        return [name for tier, groups in self.withheld.items() if group not in groups for name in tier]


class SharedGroups:
    """Screens one result's groups. It remembers each field that it has passed, since the next can be set against it.

    `metrics` are all the result's, and `whole` has those of its scores that are shared. The `primary` one is shared
    wherever it can be, and those `beside` it together. If some group cannot have it, the groups get the `stand_in`.
    """

    def __init__(
        self,
        cohort: Cohort,
        metrics: Mapping[str, Metric],
        whole: Mapping[str, Estimate],
        primary: str,
        beside: Sequence[str],
    ) -> None:
        self._cohort, self._primary = cohort, primary
        self._whole = {name: score.value for name, score in whole.items() if score.value is not None}
        self._beside = tuple(name for name in beside if name in self._whole and name != primary)
        self.stand_in = stand_in_for(
            cohort, primary, {name: metrics[name] for name in self._whole if name not in beside}
        )
        names = primary, self.stand_in, *self._beside, _OF_EACH_LABEL
        self._metrics = {name: metrics[name] for name in names if name in metrics}
        self._fields: list[list[str]] = []
        # For each tier: each earlier field's group of each row, as far as it has a score.
        self._scored_fields = defaultdict[_Tier, list[list[str]]](list)

    def is_whole(self, group: Group) -> bool:
        """Whether a screened group has all the scores that were asked for."""
        return group.metrics.keys() >= {self._primary, *self._beside}

    def _exposes_a_denominator(self, names: Sequence[str], fields: Sequence[Sequence[str]]) -> bool:
        """Whether two groups that differ in enough patients may differ in too few of those whom a metric counts."""
        for name in names:
            for rows in bases(self._cohort, name, self._metrics[name]):
                within = [np.array(field, dtype=object)[rows] for field in fields]
                if exposed_cell(self._cohort.patient[rows].tolist(), within):
                    return True
        return False

    def _withheld(
        self, tier: _Tier, foremost: str | None, field: Sequence[str], rows: Mapping[str, list[int]], already: set[str]
    ) -> set[str]:
        """The groups that get no score on these metrics. `rows` has first the groups that are missed least."""

        def may_share(groups: Iterable[str]) -> bool:
            cohort = self._cohort.where([row for group in groups for row in rows[group]])
            return shareable_metrics(cohort, self._metrics, foremost).issuperset(tier)

        withheld = already | {group for group in rows if not may_share([group])}
        # Together, the withheld groups can be worked out from the whole.
        for group in [group for group in rows if group not in withheld]:
            if not withheld or may_share(withheld):
                break
            withheld.add(group)
        earlier = self._scored_fields[tier]
        if earlier and self._exposes_a_denominator(tier, [*earlier, _as_scored(field, withheld)]):
            return set(rows)
        return withheld

    def _plan(self, tiers: Sequence[_Tier], groups: Sequence[Group], field: Sequence[str]) -> _Plan:
        """Which groups get these tiers, of which the first is a single metric."""
        tiers = [tier for tier in tiers if tier]
        (leading,) = tiers[0]
        telling = self._primary if self._primary in self._whole else leading

        def distance_from_the_whole(group: Group) -> float:
            value = group.metrics[telling].value
            return 0.0 if value is None else abs(value - self._whole[telling])

        # If one more group must go, it is the most ordinary one, so that a group on which the system fails stays.
        rows: dict[str, list[int]] = {group.value: [] for group in sorted(groups, key=distance_from_the_whole)}
        for row, group_name in enumerate(field):
            rows[group_name].append(row)

        def plan(foremost: str | None) -> _Plan:
            withheld, so_far = {}, set[str]()
            for tier in tiers:
                withheld[tier] = so_far = self._withheld(tier, foremost, field, rows, so_far)
            return _Plan(withheld)

        usual = plan(leading)
        # The groups that lack scores can be worked out together. That shows it if they all got the same answer.
        lacking = self._cohort.where([row for group in usual.withheld[tiers[-1]] for row in rows[group]])
        return plan(None) if self._cohort.has_one_answer() or lacking.has_one_answer() else usual

    def _best_plan(self, groups: Sequence[Group], field: Sequence[str]) -> _Plan:
        primary = (self._primary,) if self._primary in self._whole else ()
        plan = self._plan([primary, self._beside], groups, field) if primary else _Plan({})
        if not self.stand_in or (primary and not plan.withheld[primary]):
            return plan
        # A predictive value on too few answers is no secret, and so must not take the others with it.
        others = [self._beside, primary] if counts_answers(self._metrics[self._primary]) else [primary, self._beside]
        return self._plan([(self.stand_in,), *others], groups, field)

    def screened(self, groups: Sequence[Group], field: list[str]) -> list[Group]:
        """One field's joined groups with the scores that may be shared, or none if they would single out patients.

        `field` has the group of each of the cohort's rows.
        """
        has_a_score = self._primary in self._whole or self.stand_in
        if not has_a_score or exposed_cell(self._cohort.patient.tolist(), [*self._fields, field]):
            return []
        self._fields.append(field)
        plan = self._best_plan(groups, field)
        for tier, withheld in plan.withheld.items():
            self._scored_fields[tier].append(_as_scored(field, withheld))

        def shared(group: Group) -> Group:
            names = plan.names_for(group.value)
            gaps = {name: group.gaps[name] for name in names if name in group.gaps}
            return replace(group, metrics={name: group.metrics[name] for name in names}, gaps=gaps, calibration=None)

        return [shared(group) for group in groups]


def _as_scored(field: Sequence[str], withheld: set[str]) -> list[str]:
    """Each row's group as a reader knows it, to whom those without a score are one."""
    return ["" if group in withheld else f"={group}" for group in field]
