"""How compared runs fare against each other in each group of cases, such as a hospital's departments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bedside.analysis.cases import CaseScores, common_cases
from bedside.analysis.comparable import shared_metrics
from bedside.core.metrics import Estimate, Tally
from bedside.core.undecided import UNDECIDED
from bedside.stats.intervals import spanning
from bedside.stats.win_rate import rank_points, win_rates


@dataclass(frozen=True)
class WinRates:
    """Each run's figure by metric: its share of the groups in which it is the best, or its mean points for rank."""

    by_run: Mapping[str, dict[str, Estimate]] = field(default_factory=dict)
    are_points: bool = False


NO_WIN_RATES = WinRates()


def _all_have(name: str, sides: Sequence[CaseScores]) -> bool:
    return all(name in shared_metrics(sides[0], side) and side.result.metrics[name].value is not None for side in sides)


def _bounded_win_rates(
    name: str, tallies: Sequence[Sequence[Tally]], groups: Sequence[Any], clusters: Sequence[str]
) -> list[Estimate]:
    """Each run's win rate, with an interval that holds however the undecided cases are settled."""
    values = np.array([[tally[name] for tally in own] for own in tallies]).T
    gains = np.array([[tally.get(UNDECIDED + name, 0) for tally in own] for own in tallies]).T
    rates = list(win_rates(values, groups, clusters))
    if gains.any():
        for place, alone in enumerate(np.eye(len(tallies))):
            extremes = (win_rates(values + gains * right, groups, clusters)[place] for right in (alone, 1 - alone))
            rates[place] = spanning(rates[place], *extremes)
    return rates


def win_rates_among(sides: Sequence[CaseScores]) -> WinRates:
    """The figures on the cases that all the runs have."""
    first, specs = sides[0], [side.part.spec.win_rate for side in sides if side.part.spec.win_rate]
    if not (specs and (cases := common_cases(*sides))):
        return NO_WIN_RATES
    tallies = [[side.cases[case].mean() for case in cases] for side in sides]
    groups = [first.cases[case].groups[specs[0].by] for case in cases]
    clusters = [first.cases[case].patient or case for case in cases]
    ranked = max((spec.ranked for spec in specs), key=len) if first.part.rules == "paper" else []
    rates = {}
    for name in ranked or specs[0].metrics:
        if not ranked:
            rates[name] = _bounded_win_rates(name, tallies, groups, clusters)
        elif _all_have(name, sides):
            rates[name] = rank_points(first.metrics[name], tallies, groups, clusters)
    by_run = {side.run: {name: each[place] for name, each in rates.items()} for place, side in enumerate(sides)}
    return WinRates(by_run, are_points=bool(ranked))
