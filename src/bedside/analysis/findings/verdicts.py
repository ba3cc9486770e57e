"""Which system of a lineup is best and by how much, or which cannot be told apart and how many cases would tell."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Literal

from bedside.analysis.comparisons import CasesNeeded, Comparison
from bedside.analysis.error_costs import BESIDE_THE_PRIMARY
from bedside.analysis.findings.differences import Differences
from bedside.analysis.findings.lineups import Lineup, System
from bedside.analysis.sharing.denominators import is_over_all_cases
from bedside.analysis.unanswered import MOST_UNREMARKED
from bedside.core.metrics import Description, Estimate
from bedside.models.served_names import are_one_version
from bedside.stats.paired import Difference, cases_needed

LEVEL = 0.05
_POWER = 0.8

Reason = Literal[
    "incomplete",
    "left out",
    "spared",
    "verdicts missing",
    "stale",
    "model changed",
    "unlike",
    "other tasks",
    "unanswered",
]


@dataclass(frozen=True, kw_only=True)
class Lead:
    """How one system stands against a `rival`, on the `cases` that both scored."""

    rival: System
    points: Estimate
    """By how much it is better. It is negative if the rival is."""
    cases: int
    is_clear: bool
    """Whether the test finds a difference, with all the comparisons allowed for."""
    is_open: bool
    """Whether undecided cases can still move the difference."""
    needed: CasesNeeded | None
    """What would settle a difference that is not clear."""
    trade_offs: Sequence[tuple[Description, float]]
    """Each metric for a kind of mistake in which the rival is clearly better, and by how much. The largest lead."""
    rival_at_best: float | None
    """The rival's score if its missing answers had been right. None unless they are many."""

    @property
    def is_win(self) -> bool:
        return self.is_clear and (self.points.value or 0) > 0

    @property
    def is_loss(self) -> bool:
        return self.is_clear and not self.is_win


@dataclass(frozen=True)
class Caveat:
    """Something about one system's run that could overturn a verdict."""

    system: System
    reason: Reason


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What the comparisons say of a lineup."""

    lineup: Lineup
    ranked: Sequence[System]
    """The systems that could be put to use, from the best on. Those without a score come last."""
    leader: System | None = None
    """The highest scorer among those that none clearly beats. None if the scores or the comparisons allow none."""
    leads: Sequence[Lead] = ()
    """The leader against each other system that it was compared with, the closest first."""
    over_baseline: Lead | None = None
    comparisons: int = 0
    """The number of comparisons that the tests allow for."""
    caveats: Sequence[Caveat] = ()
    lost_tasks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a system's name, the tasks of a benchmark on which another clearly beats it."""
    of_one_patient: bool = False
    """Whether the task has further verdicts, on systems that had another simulated patient or none."""
    against_whole_history: Sequence[tuple[System, Lead]] = ()
    """Each of its systems that had to ask, against the same model when it was given the whole history."""

    @property
    def ties(self) -> list[Lead]:
        """The leads that could be chance."""
        return [lead for lead in self.leads if not lead.is_clear]

    @property
    def best(self) -> list[System]:
        """The leader, and the systems that cannot be told from it."""
        return [self.leader, *(lead.rival for lead in self.ties)] if self.leader else []

    @property
    def not_compared(self) -> list[System]:
        """The other systems, of which it is not known how they stand against the leader."""
        known = {self.leader, *(lead.rival for lead in self.leads)}
        return [system for system in self.ranked if system not in known]


def _is_clear(gap: Difference) -> bool:
    return gap.p_adjusted is not None and gap.p_adjusted < LEVEL


def _trade_offs(comparison: Comparison, rival: System, *, is_second: bool) -> Iterator[tuple[Description, float]]:
    for name, gap in comparison.metrics.items():
        if name == comparison.primary or not gap.difference or not _is_clear(gap):
            continue
        metric, is_higher = rival.evaluations[0].metrics[name], (gap.difference > 0) == is_second
        is_kind_of_mistake = name in BESIDE_THE_PRIMARY or (metric.scale == 100 and metric.direction(name) == "lower")
        if is_kind_of_mistake and metric.direction(name) == ("higher" if is_higher else "lower"):
            yield comparison.descriptions[name], abs(gap.difference)


def _needed(comparison: Comparison, comparisons: int) -> CasesNeeded | None:
    """The cases that would show the difference that was seen, in a study with as many `comparisons` as this one.

    A difference near 0 would need cases without end, so the smallest of the usual ones takes its place.
    """
    gap = comparison.metrics[comparison.primary]
    seen = abs(gap.difference or 0)
    plan = min(comparison.cases_needed, key=lambda each: each.difference, default=None)
    if seen and (plan is None or seen > plan.difference):
        cases = cases_needed(gap, comparison.n, seen)
        plan = CasesNeeded(difference=seen, cases=cases) if cases else None
    if plan is None:
        return None
    quantile = NormalDist().inv_cdf
    alone, among_all = (quantile(1 - LEVEL / 2 / tests) + quantile(_POWER) for tests in (1, comparisons))
    cases = math.ceil(plan.cases * (among_all / alone) ** 2)
    return CasesNeeded(difference=plan.difference, cases=cases) if cases > comparison.n else None


def _leads(lineup: Lineup, differences: Differences, family: Sequence[Comparison]) -> dict[System, list[Lead]]:
    """Each system that has a score, against every other such that it was compared with."""
    systems = {system.name: system for system in lineup.systems if system.score}
    leads: dict[System, list[Lead]] = {system: [] for system in systems.values()}
    for each in family:
        gap = each.metrics[each.primary]
        if (each.task, each.primary) != (lineup.task, lineup.metric):
            continue
        first, second = (systems.get(differences.name_of(side, each.task)) for side in (each.first, each.second))
        if not (first and second) or gap.difference is None or gap.low is None or gap.high is None:
            continue
        is_clear, is_open = _is_clear(gap), gap.least is not None
        needed = None if is_clear or is_open else _needed(each, len(family) + lineup.pairs_left_out())
        towards_second = -1 if lineup.better == "lower" else 1
        for system, rival, sign in ((second, first, towards_second), (first, second, -towards_second)):
            points = Estimate(sign * gap.difference, *sorted((sign * gap.low, sign * gap.high)))
            trade_offs = sorted(_trade_offs(each, rival, is_second=rival is second), key=lambda gain: -gain[1])
            side = each.second if rival is second else each.first
            leads[system].append(
                Lead(
                    rival=rival,
                    points=points,
                    cases=each.n,
                    is_clear=is_clear,
                    is_open=is_open,
                    needed=needed,
                    trade_offs=trade_offs,
                    rival_at_best=side.best_score if side.unanswered_share > MOST_UNREMARKED else None,
                )
            )
    return leads


def _largest_compared_set(leads: Mapping[System, Sequence[Lead]]) -> set[System]:
    """The most systems that comparisons connect. One that cannot be compared with them may not lead by its score."""
    sets: list[set[System]] = []
    for system, own in leads.items():
        linked = {system, *(lead.rival for lead in own)}
        sets = [*(each for each in sets if not each & linked), linked.union(*(each for each in sets if each & linked))]
    return max(sets, key=len, default=set())


def _caveats_on_run(system: System) -> Iterator[Reason]:
    results = [each.result for each in system.evaluations]
    if any(result.spared for result in results):
        yield "spared"
    if any(result.undecided > result.open_cases for result in results):
        yield "verdicts missing"
    if any(result.stale or result.outdated_scoring for result in results):
        yield "stale"
    if not all(are_one_version(names) for result in results for names in result.served_by.values()):
        yield "model changed"


def _lost_by_silence(leader: System, lead: Lead) -> bool:
    """Whether the rival has so many missing answers that it would have caught up if those had been right."""
    return bool(lead.is_win and lead.rival_at_best and leader.score and lead.rival_at_best >= (leader.score.value or 0))


def _holds_whatever_is_unfinished(leader: System, lead: Lead) -> bool:
    """Whether a lead would be left if all the cases that either run has yet to score went to the rival."""
    if not lead.is_win or len(leader.evaluations) > 1 or len(lead.rival.evaluations) > 1:
        return False
    (own,), (rival,) = leader.evaluations, lead.rival.evaluations
    metric = own.metrics[own.result.primary]
    unfinished = [each.result.selected - each.result.n for each in (own, rival) if not each.result.complete]
    is_share = metric.scale == 100 and is_over_all_cases(metric) and not metric.clipped
    at_stake = sum(unfinished) + own.cases_left_out
    return is_share and all(unfinished) and (lead.points.low or 0) * lead.cases > 100 * at_stake


def _caveats(leader: System, leads: Sequence[Lead], differences: Differences) -> Iterator[Caveat]:
    at_stake = [lead.rival for lead in leads if not _holds_whatever_is_unfinished(leader, lead)]
    if at_stake or not leads:
        at_stake.insert(0, leader)
    for system in at_stake:
        if not all(each.result.complete for each in system.evaluations):
            yield Caveat(system, "incomplete")
    left_out = sum(each.cases_left_out for each in leader.evaluations)
    if any(sum(each.cases_left_out for each in system.evaluations) < left_out for system in at_stake):
        yield Caveat(leader, "left out")
    for system in (leader, *(lead.rival for lead in leads)):
        yield from (Caveat(system, reason) for reason in _caveats_on_run(system))
    unlike = [
        {first.name, second.name} for first, second in differences.unlike if first.part.task in leader.scored_tasks
    ]
    for lead in leads:
        if {leader.name, lead.rival.name} in unlike:
            yield Caveat(lead.rival, "unlike")
        if lead.rival.scored_tasks != leader.scored_tasks:
            yield Caveat(lead.rival, "other tasks")
        if _lost_by_silence(leader, lead):
            yield Caveat(lead.rival, "unanswered")


def _lost_tasks(lineup: Lineup, differences: Differences) -> dict[str, list[str]]:
    eligible = {system.name for system in lineup.systems if system.is_eligible}
    tasks = {each.part.task for system in lineup.systems for each in system.evaluations}
    lost: dict[str, dict[str, None]] = {}
    for each in differences.by_task:
        if each.task in tasks and each.better and _is_clear(each.metrics[each.primary]):
            first, second = (differences.name_of(side, each.task) for side in (each.first, each.second))
            second_won = ((each.metrics[each.primary].difference or 0) > 0) == (each.better == "higher")
            if {first, second} <= eligible:
                lost.setdefault(first if second_won else second, {})[each.task] = None
    return {name: list(own) for name, own in lost.items()}


def _verdict_on(lineup: Lineup, differences: Differences) -> Verdict:
    eligible = [system for system in lineup.systems if system.is_eligible]
    if lineup.better is None:
        return Verdict(lineup=lineup, ranked=eligible)
    family = differences.overall if lineup.is_benchmark else differences.by_task
    every_lead = _leads(lineup, differences, family)
    leads = {
        system: [lead for lead in every_lead[system] if lead.rival.is_eligible] for system in eligible if system.score
    }
    compared = _largest_compared_set(leads)
    # Scores on other cases can mislead, so the paired comparisons go first.
    ranked = sorted(
        leads, key=lambda each: (each not in compared, any(lead.is_loss for lead in leads[each]), -lineup.merit(each))
    )
    ranked += [system for system in eligible if not system.score]
    lost_tasks = _lost_tasks(lineup, differences) if lineup.is_benchmark else {}
    if not leads or (len(leads) > 1 and len(compared) == 1) or any(lead.is_loss for lead in leads[ranked[0]]):
        return Verdict(lineup=lineup, ranked=ranked, lost_tasks=lost_tasks)
    leader = ranked[0]
    own = sorted(leads[leader], key=lambda lead: lead.points.value or 0)
    return Verdict(
        lineup=lineup,
        ranked=ranked,
        leader=leader,
        leads=own,
        over_baseline=next((lead for lead in every_lead[leader] if lead.rival.is_baseline), None),
        comparisons=len(family) + lineup.pairs_left_out(),
        caveats=list(_caveats(leader, own, differences)),
        lost_tasks=lost_tasks,
    )


def verdicts_on(lineup: Lineup, differences: Differences) -> list[Verdict]:
    """The verdict on a lineup, or one for each of its simulated patients."""
    verdicts = [_verdict_on(each, differences) for each in lineup.by_patient()]
    if len(verdicts) == 1:
        return verdicts
    leads = _leads(lineup, differences, differences.overall if lineup.is_benchmark else differences.by_task)

    def against_whole_history(systems: Sequence[System]) -> Iterator[tuple[System, Lead]]:
        for system in systems:
            if system.evaluations[0].patient:
                own = (lead for lead in leads.get(system, ()) if lead.rival.model == system.model)
                yield from ((system, lead) for lead in own if not lead.rival.evaluations[0].patient)

    return [
        replace(each, of_one_patient=True, against_whole_history=list(against_whole_history(each.ranked)))
        for each in verdicts
    ]
