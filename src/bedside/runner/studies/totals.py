"""The sum of the forecasts of a study's runs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from bedside.core.errors import some_of
from bedside.runner.dry_run import Forecast, RoleForecast


def _sum_if_known(values: Sequence[float | None]) -> float | None:
    return None if None in values or not values else sum(filter(None, values))


def total_of_roles(plans: Sequence[RoleForecast]) -> RoleForecast:
    """Their sum. Its cost is that of the models that have prices."""
    priced = [plan for plan in plans if plan.input_cost is not None]
    output = _sum_if_known([plan.max_output_tokens for plan in plans])
    return RoleForecast(
        model=", ".join(dict.fromkeys(plan.model for plan in plans)),
        calls=sum(plan.calls for plan in plans),
        input_tokens=sum(plan.input_tokens for plan in plans),
        max_output_tokens=None if output is None else int(output),
        estimated=any(plan.estimated for plan in plans),
        input_cost=_sum_if_known([plan.input_cost for plan in priced]),
        cost=_sum_if_known([plan.cost for plan in priced]),
    )


def total_of_forecasts(folder: Path, forecasts: Collection[Forecast]) -> Forecast:
    """What is left to do in all of a study's runs, by role."""
    by_role = defaultdict[str, list[RoleForecast]](list)
    for forecast in forecasts:
        for role, plan in forecast.roles.items():
            by_role[role].append(plan)
    notes = list(dict.fromkeys(note for forecast in forecasts for note in forecast.notes))
    plans = [plan for own in by_role.values() for plan in own]
    unpriced = dict.fromkeys(plan.model for plan in plans if plan.input_cost is None and plan.input_tokens)
    if unpriced and any(plan.input_cost is not None for plan in plans):
        notes.insert(0, f"The total cost leaves out {some_of(unpriced)}, for lack of prices.")
    return Forecast(
        path=folder,
        cases=sum(forecast.cases for forecast in forecasts),
        finished=sum(forecast.finished for forecast in forecasts),
        roles={role: total_of_roles(own) for role, own in by_role.items()},
        notes=notes,
    )
