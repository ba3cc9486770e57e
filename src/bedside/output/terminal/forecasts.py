"""A dry run's forecast in a terminal."""

from bedside.core.errors import pluralize
from bedside.output.tables.forecasts import cost_range, forecast_table
from bedside.output.terminal import print_notes, print_table, say
from bedside.output.terminal.narrow import print_sections, say_wrapped
from bedside.runner.dry_run import Forecast, RoleForecast
from bedside.runner.studies.study import Study


def _row(role: str, plan: RoleForecast) -> list[str]:
    tokens_in = f"about {plan.input_tokens:,}" if plan.estimated else f"{plan.input_tokens:,}"
    tokens_out = "no limit" if plan.max_output_tokens is None else f"up to {plan.max_output_tokens:,}"
    return [role, plan.model, f"{plan.calls:,}", tokens_in, tokens_out, cost_range(plan)]


def _to_do(forecast: Forecast) -> str:
    to_do = f"{pluralize(forecast.cases, 'case')} to run"
    if forecast.finished:
        to_do += f"; {forecast.finished:,} more are already in the journal"
    return to_do


def print_forecast(forecast: Forecast) -> None:
    say(f"Dry run: {_to_do(forecast)}. Nothing was sent or written.", "bold")
    rows = [_row(role, plan) for role, plan in forecast.roles.items()]
    print_table(["Role", "Model", "Calls", "Tokens in", "Tokens out", "Cost"], rows, right=[2, 3, 4, 5])
    print_notes(forecast.notes)
    say(f"Run: {forecast.path}")


def print_study_forecast(study: Study, total: Forecast) -> None:
    say_wrapped(
        f"Dry run of {pluralize(len(study.forecasts), 'run')}: {_to_do(total)}. Nothing was sent or written.", "bold"
    )
    print_sections(forecast_table(study))
    say()
    if any(plan.estimated for plan in total.roles.values()):
        say_wrapped("The tokens in are estimates.", "dim")
    for note in total.notes:
        say_wrapped(f"Note: {note}", "yellow")
    say(f"Study: {study.path}")
