"""The report's opening section: its findings, in sentences that follow from the statistics by rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bedside.analysis.findings.costs_and_errors import Cost, cost_of, missing_answers
from bedside.analysis.findings.findings import Findings
from bedside.analysis.findings.lineups import System
from bedside.analysis.findings.verdicts import Verdict
from bedside.analysis.findings.weak_groups import GroupTest
from bedside.analysis.unanswered import counts_in_words
from bedside.core.errors import pluralize
from bedside.interviews.options import PATIENT
from bedside.output.document import Block, Point, Section, Text, Topics
from bedside.output.formatting import money
from bedside.output.redaction import shareable_options
from bedside.output.report import choice, failures
from bedside.output.report.evidence import Evidence
from bedside.output.report.wording import first_figures, listed

# More would not fit on the first screen.
_MOST_SYSTEMS = 4
_CASES_PRICED = 1000
_NO_GROUPS = "No groups of patients were checked, since the cases have no age or sex. --by FIELD names any other field."


def _failure_of(system: System, verdict: Verdict, findings: Findings) -> Point | None:
    stressed, on_groups = failures.on_weak_groups(system, verdict.ranked, findings)
    mistakes = failures.on_mistakes(system, findings, verdict.lost_tasks.get(system.name, ()))
    if not on_groups:
        if not mistakes:
            return None
        on_groups = f" {mistakes.pop(0)}."
    subject = f"Overall, {system.name}" if stressed else "It"
    return Point(" ".join([on_groups, *(f"{subject} {each}." for each in mistakes)]), lead=system.name + stressed)


def _weak_groups_in_brief(systems: Sequence[System], findings: Findings) -> Iterator[str]:
    """The weakest group of each of these systems that has one. Those with the same group share a sentence."""
    by_group = defaultdict[str, dict[str, GroupTest]](dict)
    for system in systems:
        for test in failures.weak_groups(system, findings)[:1]:
            by_group[failures.where_it_is_weak(system, test)][system.name] = test
    for where, tests in list(by_group.items())[:_MOST_SYSTEMS]:
        (name, test), *others = tests.items()
        if others:
            yield f"{listed(tests, _MOST_SYSTEMS)} do worse {where}."
        else:
            yield f"{name} does worse {where}: {failures.score_in_group(test)} there."
    if len(by_group) > _MOST_SYSTEMS:
        yield "The section on groups marks more."


def _to_describe(ranked: Sequence[System]) -> Sequence[System]:
    """The systems for which there is room. If not all fit, each model's best variant stands for it."""
    best_variants: dict[str, System] = {}
    for system in ranked:
        best_variants.setdefault(system.model, system)
    are_chosen = len(ranked) > _MOST_SYSTEMS and len(best_variants) > 1
    return (list(best_variants.values()) if are_chosen else ranked)[:_MOST_SYSTEMS]


def _failures(verdict: Verdict, findings: Findings) -> Iterator[Point]:
    described = _to_describe(verdict.ranked)
    rest = [system for system in verdict.ranked if system not in described]
    yield from filter(None, (_failure_of(system, verdict, findings) for system in described))
    if weak := " ".join(_weak_groups_in_brief(rest, findings)):
        yield Point("", lead=weak)
    if verdict.ranked and (notes := " ".join(failures.on_unchecked_groups(verdict.ranked, findings))):
        yield Point(notes)
    if not findings.groupings and len(findings.verdicts) == 1:
        yield Point(_NO_GROUPS)


def _price(of_one_case: float) -> str:
    amount = of_one_case * _CASES_PRICED
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else money(amount)


def _cheapest_of_ties(verdict: Verdict, costs: dict[System, Cost]) -> Iterator[str]:
    tied = verdict.best
    prices = {system: cost.money for system in tied if (cost := costs.get(system)) and cost.money is not None}
    if len(prices) == len(tied) > 1:
        least, second, *_ = sorted(prices, key=prices.__getitem__)
        if _price(prices[least]) != _price(prices[second]):
            yield f"Of those that cannot be told apart, {least.name} costs least."


def _costs(verdict: Verdict) -> Iterator[str]:
    costs = {system: cost for system in verdict.ranked if (cost := cost_of(system))}
    priced = [f"{_price(cost.money)} for {system.name}" for system, cost in costs.items() if cost.money is not None]
    unpriced = [f"{cost.tokens:,.0f} for {system.name}" for system, cost in costs.items() if cost.money is None]
    if priced:
        yield f"At the prices given, {_CASES_PRICED:,} cases cost {first_figures(priced, _MOST_SYSTEMS)}."
        yield from _cheapest_of_ties(verdict, costs)
    if unpriced:
        yield f"Without prices, the cost is known only in tokens a case: {first_figures(unpriced, _MOST_SYSTEMS)}."
    if any(cost.is_estimated for cost in costs.values()):
        yield "Some counts of tokens are estimates."
    if unknown := [system.name for system in verdict.ranked if system not in costs]:
        yield f"No cost is known for {listed(unknown, _MOST_SYSTEMS, 'or')}." if costs else "None is known."


def _missing(systems: Sequence[System]) -> Iterator[str]:
    known = {system.name: missing for system in systems if (missing := missing_answers(system))}
    lacking = [(name, each) for name, each in known.items() if each.count]
    for name, each in lacking[:_MOST_SYSTEMS]:
        share = f"{each.count / each.asked:.1%}" if each.count * 1000 >= each.asked else "under 0.1%"
        answers = pluralize(each.asked, "answer")
        yield f"{name} lacks {each.count:,} of {answers} ({share}): {counts_in_words(each.ways)}."
    if more := lacking[_MOST_SYSTEMS:]:
        yield f"Some are missing from {listed((name for name, _ in more), _MOST_SYSTEMS)} too."
    if unfinished := [name for name, each in known.items() if not (each.is_complete or each.count)]:
        yield f"Not all cases were finished for {listed(unfinished, _MOST_SYSTEMS)}."
    partial = [(name, each) for name, each in known.items() if each.left_out]
    for name, each in partial[:_MOST_SYSTEMS]:
        yield f"The outputs of {name} leave out {each.left_out:,} of the {each.cases:,} cases, which are not scored."
    if more := partial[_MOST_SYSTEMS:]:
        yield f"Those of {listed((name for name, _ in more), _MOST_SYSTEMS)} leave some out too."
    whole = [name for name, each in known.items() if each.is_complete and not (each.count or each.left_out)]
    if whole and len(whole) == len(systems):
        yield "None is missing."
    elif len(whole) > 2:
        yield f"None is missing from {len(whole):,} other systems."
    elif whole:
        yield f"None is missing from {listed(whole, last_word='or')}."


def _topics(verdict: Verdict, findings: Findings) -> Topics:
    def paragraph(sentences: Iterator[str]) -> list[Point]:
        return [Point(text)] if (text := " ".join(sentences)) else []

    points = {
        "The evidence": choice.reasons(verdict),
        "Bear in mind": paragraph(choice.cautions(verdict)),
        "Where it fails" if len(verdict.ranked) == 1 else "Where each fails": list(_failures(verdict, findings)),
        "Cost": paragraph(_costs(verdict)),
        "Missing answers": paragraph(_missing(verdict.ranked)),
    }
    return Topics({topic: own for topic, own in points.items() if own})


def _headline(verdict: Verdict, findings: Findings, evidence: Evidence) -> str:
    """The verdict, which never names a system as the best without what speaks most against it."""
    model = evidence.names[verdict.leader.evaluations[0].part].model if verdict.leader else ""
    against = [
        *choice.unbeaten_floor(verdict, findings),
        *_weak_groups_in_brief(verdict.best, findings),
        *choice.weightier_trade_off(verdict),
    ]
    if unchecked := [system.name for system in verdict.best if failures.is_unchecked(system, findings)]:
        against.append(f"{listed(unchecked, _MOST_SYSTEMS)} could not be checked for weak groups.")
    return choice.headline(verdict, model) + (f" But {' '.join(against)}" if against else "")


def _in_brief(verdict: Verdict, findings: Findings, evidence: Evidence) -> Point:
    """A task's headline, with the weak groups of the systems that it does not name."""
    others = [system for system in verdict.ranked if system not in verdict.best]
    sentences = list(_weak_groups_in_brief(others, findings))
    if verdict.caveats:
        sentences.insert(0, "This is provisional.")
    return Point("".join(f" {each}" for each in sentences), lead=_headline(verdict, findings, evidence))


def _title(verdict: Verdict) -> str:
    if not verdict.of_one_patient:
        return verdict.lineup.task
    evaluation = verdict.lineup.systems[0].evaluations[0]
    if not evaluation.patient:
        return f"{verdict.lineup.task}, with the whole history"
    return f"{verdict.lineup.task}, in an interview of {shareable_options(evaluation.part.spec)[PATIENT]}"


def findings_section(findings: Findings, evidence: Evidence) -> Section:
    """One task's findings, or those of several, which then begin with a line on each."""
    if len(findings.verdicts) == 1:
        (verdict,) = findings.verdicts
        headline = Text(_headline(verdict, findings, evidence), "headline")
        return Section(f"Findings on {verdict.lineup.task}", [headline, _topics(verdict, findings)])
    in_brief = defaultdict[str, list[Point]](list)
    for verdict in findings.verdicts:
        in_brief[_title(verdict)].append(_in_brief(verdict, findings, evidence))
    blocks: list[Block] = [Topics(in_brief)]
    if not findings.groupings:
        blocks.append(Text(_NO_GROUPS))
    for verdict in findings.verdicts:
        blocks += [Text(_title(verdict), "heading"), _topics(verdict, findings)]
    return Section("Findings", blocks)
