"""The table of a study's dry run."""

from collections import defaultdict
from collections.abc import Sequence

from bedside.core.roles import CANDIDATE
from bedside.output.document import Column, Row, Table
from bedside.output.formatting import money
from bedside.output.tables.studies import MODEL, SECTION
from bedside.runner.dry_run import RoleForecast
from bedside.runner.studies.study import Study
from bedside.runner.studies.totals import total_of_roles

_CALLS = Column("Calls", "count")
_TOKENS_IN, _TOKENS_OUT = Column("Tokens in", "count"), Column("Tokens out, at most", "count")
_COST = Column("Cost", "money")


def cost_range(plan: RoleForecast) -> str:
    """From the cost of the prompts alone to that with every reply at its limit."""
    if plan.input_cost is None:
        return money(None)
    return f"{money(plan.input_cost)} to {'?' if plan.cost is None else money(plan.cost)}"


def _row(section: str, name: str, plans: Sequence[RoleForecast]) -> Row:
    plan = total_of_roles(plans)
    return {
        SECTION: section,
        MODEL: name,
        _CALLS: plan.calls,
        _TOKENS_IN: plan.input_tokens,
        _TOKENS_OUT: "no limit" if plan.max_output_tokens is None else plan.max_output_tokens,
        _COST: cost_range(plan),
    }


def forecast_table(study: Study) -> Table:
    """What each model would be asked in each part of the study, and the total."""
    parts = {name: defaultdict[str, list[RoleForecast]](list) for name in study.parts.values()}
    for run, forecast in study.forecasts.items():
        for role, plan in forecast.roles.items():
            name = plan.model if role == CANDIDATE else f"{plan.model} as {role.partition(' ')[0]}"
            parts[study.parts[run]][name].append(plan)
    rows = [_row(part, name, plans) for part, models in parts.items() for name, plans in models.items()]
    if rows:
        every = [plan for forecast in study.forecasts.values() for plan in forecast.roles.values()]
        rows.append(_row("All parts" if len(parts) > 1 else next(iter(parts)), "Total", every))
    return Table("forecast", "Calls, tokens and cost", rows)
