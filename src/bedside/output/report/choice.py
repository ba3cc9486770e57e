"""A verdict in words: which system to choose and by how much, or why none can be named."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import Lineup, System
from bedside.analysis.findings.verdicts import Lead, Reason, Verdict
from bedside.analysis.groups import SMALL
from bedside.core.errors import pluralize
from bedside.output.document import Point
from bedside.output.report.wording import (
    first_figures,
    in_metric,
    interval_of,
    is_out_of_100,
    listed,
    metric_name,
    points_of,
    quoted,
    rounded_up,
    score_name,
    score_of,
    value_of,
)
from bedside.scoring.judging.item_rubric import item_metrics
from bedside.scoring.judging.verdicts import PREFIX

_MOST_NAMED = 3
_MOST_GAINS = 2
_BASELINE = "always giving the commonest answer"
# Each goes on from "since".
_REASONS: dict[Reason, str] = {
    "incomplete": "not all cases were finished for {}",
    "left out": "the outputs of {} leave out cases that another system answered",
    "spared": "the score does not fully count missing answers against {}",
    "verdicts missing": "the judge gave no readable verdict on some answers of {}",
    "stale": "the scores of {} are out of date",
    "model changed": "the server changed the model behind {} during the run",
    "unlike": "the input or the scoring was not the same for {}",
    "other tasks": "the scored tasks are not the same for {}",
    "unanswered": "missing answers alone could account for the lead over {}",
}


def _names(systems: Sequence[System]) -> str:
    return listed((system.name for system in systems), _MOST_NAMED)


def _score(lineup: Lineup, system: System) -> str:
    assert system.score
    return score_of(system.score, lineup.description)


def _in_what(lineup: Lineup) -> str:
    return "overall" if lineup.is_benchmark else in_metric(lineup.description)


def _score_with_interval(lineup: Lineup, system: System) -> str:
    assert system.score
    return _score(lineup, system) + interval_of(system.score, lineup.description)


def _points(lineup: Lineup, lead: Lead, sign: str = "") -> str:
    return points_of(lead.points.value or 0, lineup.description, sign) + interval_of(
        lead.points, lineup.description, sign
    )


def _cases(system: System) -> int:
    return sum(each.result.n for each in system.evaluations if each.has_score)


def _where(leader: System, lead: Lead) -> str:
    """The cases of a comparison, if they are not all that either system scored."""
    is_on_all = lead.cases == _cases(leader) == _cases(lead.rival)
    return "" if is_on_all else f" on the {pluralize(lead.cases, 'case')} that both scored"


def _only_variants_tie(verdict: Verdict, leader: System) -> bool:
    """Whether the leader beats every other model, and ties only with variants of its own."""
    others = [lead for lead in verdict.leads if lead.rival.model != leader.model]
    return bool(others) and all(lead.is_win for lead in others) and not verdict.not_compared


def _without_a_leader(verdict: Verdict) -> str:
    lineup, scored = verdict.lineup, [system for system in verdict.ranked if system.score]
    if not verdict.ranked:
        return "There is no system to choose, since only a baseline or an oracle was run."
    if not scored:
        return "No system can be named best, since none has a score that this report may give."
    if len(verdict.ranked) == 1:
        return f"{scored[0].name} scores {_score(lineup, scored[0])} {_in_what(lineup)}."
    if lineup.better is None:
        return f"No system can be named best, since {metric_name(lineup.description)} does not say what is better."
    return "No system can be named best, since their runs could not be set against each other."


def headline(verdict: Verdict, model_name: str) -> str:
    """The verdict in one sentence. `model_name` is what the report calls the leader's model."""
    lineup, leader, baseline = verdict.lineup, verdict.leader, verdict.over_baseline
    if leader is None:
        return _without_a_leader(verdict)
    score = _score(lineup, leader)
    if baseline and not baseline.is_win:
        if not verdict.leads:
            how = "does worse than" if baseline.is_loss else "is not shown to do better than"
            return f"{leader.name} {how} {_BASELINE}, {_in_what(lineup)}."
        return f"Not even {leader.name} is shown to do better than {_BASELINE}, {_in_what(lineup)}."
    if not verdict.leads:
        return f"{leader.name} scores {score} {_in_what(lineup)}."
    if verdict.ties:
        if _only_variants_tie(verdict, leader) and not verdict.caveats:
            return f"{model_name} is the best model {_in_what(lineup)}, and its best variants cannot be told apart."
        if len(verdict.ties) == 1:
            return f"{_names(verdict.best)} cannot be told apart {_in_what(lineup)}."
        return f"{leader.name} cannot be told apart from {_names(verdict.best[1:])} {_in_what(lineup)}."
    closest = verdict.leads[0]
    standing = "leads for now" if verdict.caveats else "is best"
    if verdict.not_compared:
        standing += " of those compared"
    metric, margin = score_name(lineup.description), points_of(closest.points.value or 0, lineup.description)
    return f"{leader.name} {standing}: its {metric} is {score}, ahead of {closest.rival.name} by {margin}."


def _gains(lead: Lead, most: int) -> str:
    gains = (f"{in_metric(metric)}, by {points_of(size, metric)}" for metric, size in lead.trade_offs[:most])
    return f"{lead.rival.name} does better {', and '.join(gains)}"


def weightier_trade_off(verdict: Verdict) -> Iterator[str]:
    """The kind of mistake in which another system gains most, if that is more points than the leader is ahead by."""
    outweighing = [
        lead
        for lead in verdict.leads
        for metric, size in lead.trade_offs[:1]
        if is_out_of_100(metric) and is_out_of_100(verdict.lineup.description) and size > (lead.points.value or 0)
    ]
    if outweighing:
        yield f"{_gains(max(outweighing, key=lambda lead: lead.trade_offs[0][1]), 1)}."


def unbeaten_floor(verdict: Verdict, findings: Findings) -> Iterator[str]:
    """What the commonest answer would score, if no baseline says so and the leader's interval does not clear it."""
    leader = verdict.leader
    if leader and leader.score and not verdict.over_baseline and leader.evaluations[0] in findings.commonest:
        label, accuracy = findings.commonest[leader.evaluations[0]]
        if accuracy >= (leader.score.low or 0):
            yield f"always answering {quoted(label)} would score {value_of(accuracy, verdict.lineup.description)}."


def _chance(verdict: Verdict) -> str:
    """An interval allows for one comparison alone, so it can leave out 0 where the test of them all finds nothing."""
    return "could be chance" + (f" among {verdict.comparisons:,} comparisons" if verdict.comparisons > 1 else "")


def _on_ties(verdict: Verdict, leader: System) -> Iterator[str]:
    lineup, closest = verdict.lineup, verdict.ties[0]
    yield f"{closest.rival.name} scores {_score(lineup, closest.rival)}."
    if closest.points.value:
        yield f"The lead of {_points(lineup, closest, '+')}{_where(leader, closest)} {_chance(verdict)}."
    else:
        yield f"The difference is {_points(lineup, closest)}{_where(leader, closest)}."
    if closest.is_open:
        yield "Undecided cases can still move that difference, so settle them first."
    elif needed := closest.needed:
        size = points_of(needed.difference, lineup.description)
        yield f"It would take about {rounded_up(needed.cases)} cases to show a true difference of {size}."
    if others := [lead.rival for lead in verdict.ties[1:]]:
        yield f"Nor is {leader.name} shown to beat {listed((each.name for each in others), _MOST_NAMED, 'or')}."


def _on_wins(verdict: Verdict, leader: System) -> Iterator[str]:
    wins = [lead for lead in verdict.leads if lead.is_win]
    phrases = [f"{each.rival.name} by {_points(verdict.lineup, each)}{_where(leader, each)}" for each in wins[:2]]
    if rest := len(wins[2:]):
        phrases.append(f"{pluralize(rest, 'other system')} by at least as much")
    if phrases:
        yield f"{leader.name if verdict.ties else 'It'} beats {listed(phrases)}."


def _on_baseline(verdict: Verdict, leader: System, baseline: Lead) -> str:
    lineup = verdict.lineup
    floor = f"{_BASELINE.capitalize()} scores {_score(lineup, baseline.rival)}"
    if baseline.is_win:
        return f"{floor}, which {leader.name} beats by {_points(lineup, baseline)}{_where(leader, baseline)}."
    chance = "" if baseline.is_loss else f", which {_chance(verdict)}"
    return f"{floor}. The lead of {leader.name} over that is {_points(lineup, baseline, '+')}{chance}."


def _on_leader(verdict: Verdict, leader: System) -> Iterator[str]:
    lineup = verdict.lineup
    cases = pluralize(_cases(leader), "case")
    if lineup.is_benchmark:
        cases += f" of {pluralize(len(leader.scored_tasks), 'task')}"
    direction = ", where lower is better" if lineup.better == "lower" else ""
    yield f"On {cases}, {leader.name} scores {_score_with_interval(lineup, leader)}{direction}."
    if verdict.ties:
        yield from _on_ties(verdict, leader)
    yield from _on_wins(verdict, leader)
    if len(verdict.ranked) == 1:
        yield "No other model was run to compare it with."
    if verdict.over_baseline:
        yield _on_baseline(verdict, leader, verdict.over_baseline)


def _on_having_to_ask(verdict: Verdict) -> Iterator[str]:
    for system, lead in verdict.against_whole_history[:_MOST_NAMED]:
        chance = "" if lead.is_clear else f", which {_chance(verdict)}"
        yield (
            f"With the whole history, {lead.rival.name} scores {_score(verdict.lineup, lead.rival)}, and "
            f"having to ask changes that by {_points(verdict.lineup, lead, '+')}{_where(system, lead)}{chance}."
        )


def _on_scores(lineup: Lineup, systems: Sequence[System]) -> Iterator[str]:
    """The scores alone, where no comparison orders them."""
    scored = [f"{_score_with_interval(lineup, each)} for {each.name}" for each in systems if each.score]
    if scored:
        yield f"The {score_name(lineup.description)} is {first_figures(scored, _MOST_NAMED)}."


def _on_unscored(systems: Sequence[System]) -> Iterator[str]:
    by_reason = defaultdict[str, list[System]](list)
    for system in systems:
        if not system.score and (reason := system.evaluations[0].result.withheld):
            by_reason[reason].append(system)
    for reason, own in by_reason.items():
        yield f"The score of {_names(own)} is withheld, since {reason}."
        for system in own[:_MOST_NAMED]:
            if name := (result := system.evaluations[0].result).stand_in:
                metric, score = result.descriptions[name], result.metrics[name]
                figure = score_of(score, metric) + interval_of(score, metric)
                yield f"The {score_name(metric)} of {system.name} is {figure}."


def reasons(verdict: Verdict) -> list[Point]:
    """The figures behind the headline."""
    if verdict.leader:
        sentences = list(_on_leader(verdict, verdict.leader))
    else:
        sentences = list(_on_scores(verdict.lineup, verdict.ranked or verdict.lineup.systems))
    sentences += [*_on_having_to_ask(verdict), *_on_unscored(verdict.ranked or verdict.lineup.systems)]
    return [Point(" ".join(sentences))] if sentences else []


def _is_judged(system: System) -> bool:
    return any(
        each.result.primary.startswith(PREFIX)
        or each.result.primary in item_metrics(each.part.spec.item_rubrics, each.part.spec.settings.repeats)
        for each in system.evaluations
    )


def cautions(verdict: Verdict) -> Iterator[str]:
    """What the verdict leaves out, and what could overturn it."""
    by_reason = defaultdict[Reason, list[System]](list)
    for caveat in verdict.caveats:
        by_reason[caveat.reason].append(caveat.system)
    if by_reason:
        why = ", and ".join(_REASONS[reason].format(_names(systems)) for reason, systems in by_reason.items())
        yield f"This result is provisional, since {why}."
    leader = verdict.leader
    for lead in [lead for lead in verdict.leads if lead.trade_offs][:_MOST_NAMED]:
        yield f"{_gains(lead, _MOST_GAINS)}, which may matter more."
    if not leader and verdict.lineup.better and len([system for system in verdict.ranked if system.score]) > 1:
        yield "Do not rank these scores. The section on differences says what kept the runs apart."
    if leader and verdict.not_compared:
        yield f"{_names(verdict.not_compared)} could not be compared with {leader.name}, and may be better."
    if oracles := [each for each in verdict.lineup.systems if not (each.is_eligible or each.is_baseline)]:
        yield f"{_names(oracles)} used the references, and so cannot be chosen."
    scored = [system for system in verdict.ranked if system.score]
    if any(map(_is_judged, scored)):
        yield "The scores are a judge model's ratings, and clinicians may rate otherwise."
    if any(each.result.open_cases for system in scored for each in system.evaluations):
        yield "A score with two ends takes the undecided cases as wrong at one, and as right at the other."
    if leader and _cases(leader) < SMALL:
        yield f"Under {SMALL} cases say little of any system."
