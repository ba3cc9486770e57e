"""`run`, `score` and `contamination`."""

from typing import TYPE_CHECKING, Any

import click

import bedside
from bedside.catalog.registry import built_in_benchmarks
from bedside.cli.clusters import cluster_flags, cluster_in
from bedside.cli.common import (
    asking_flags,
    dry_run_flag,
    finish,
    model_flags,
    print_json,
    run_flags,
    scoring_flag,
    server_flags,
    split_arguments,
    together,
)
from bedside.core.errors import BedsideError

if TYPE_CHECKING:
    from bedside.runner.dry_run import Forecast

_original_flags = together(
    *(click.option(f"--{name}", hidden=True) for each in built_in_benchmarks() for name in each.original_flags)
)


def _translate_original_flags(flags: dict[str, Any], options: dict[str, str]) -> None:
    """Replace the flags of the benchmarks' original code by Bedside's flags and options."""
    for benchmark in built_in_benchmarks():
        given = {name: value for name in benchmark.original_flags if (value := flags.pop(name)) is not None}
        if given:
            benchmark.translate_flags(given, flags, options)


def _one_model(flag: str | None, options: dict[str, str]) -> str:
    """The model, from --model or from the option model=, which is how Hydra's users write it."""
    named = list(filter(None, [flag, options.pop("model", None)]))
    if len(named) != 1:
        raise BedsideError("Name one model, with --model MODEL or model=MODEL.")
    return named[0]


def _print_dry_run(forecast: "Forecast", as_json: bool) -> None:
    from bedside.output.terminal.forecasts import print_forecast

    if as_json:
        print_json(forecast.to_dict())
    else:
        print_forecast(forecast)


@click.command()
@click.argument("arguments", nargs=-1, metavar="TASK... [KEY=VALUE]...")
@model_flags
@asking_flags
@click.option("--fresh", is_flag=True, help="Ask every case again, into a new run with the date in its name.")
@scoring_flag
@run_flags
@cluster_flags
@_original_flags
def run(arguments: tuple[str, ...], model: str | None, as_json: bool, dry_run: bool, **flags: Any) -> None:
    """Run a model on tasks. The same command resumes."""
    tasks, options = split_arguments(arguments)
    _translate_original_flags(flags, options)
    flags["cluster"] = cluster_in(flags)
    model = _one_model(model, options)
    if dry_run:
        _print_dry_run(bedside.run(tasks, model, dry_run=True, options=options, **flags), as_json)
    else:
        finish(bedside.run(tasks, model, options=options, **flags), as_json, fresh=flags["fresh"])


@click.command()
@click.argument("arguments", nargs=-1, metavar="TASK [KEY=VALUE]...")
@click.option(
    "--predictions",
    required=True,
    metavar="PATH",
    help="Rows with `id` and `output`, or the benchmark's own result files.",
)
@click.option("--by-position", is_flag=True, help="Match rows to cases by their order instead of their ids.")
@click.option(
    "--model",
    "model_name",
    metavar="NAME",
    help="What to call the system that made them, or which of several to score.",
)
@server_flags
@dry_run_flag
@scoring_flag
@run_flags
def score(arguments: tuple[str, ...], predictions: str, as_json: bool, dry_run: bool, **flags: Any) -> None:
    """Score outputs made elsewhere, and write them as a run."""
    (task,), options = split_arguments(arguments, one_task=True)
    if dry_run:
        _print_dry_run(bedside.score(task, predictions, dry_run=True, options=options, **flags), as_json)
    else:
        finish(bedside.score(task, predictions, options=options, **flags), as_json)


@click.command()
@click.argument("arguments", nargs=-1, metavar="TASK... [KEY=VALUE]...")
@model_flags
@run_flags
def contamination(arguments: tuple[str, ...], model: str | None, as_json: bool, **flags: Any) -> None:
    """Check whether a model has memorised the tasks' texts.

    Each case is probed k=5 times: the model gets its first 10, 15, ... tokens, and must give the next ngram=5.
    """
    tasks, options = split_arguments(arguments)
    model = _one_model(model, options)
    finish(bedside.contamination(tasks, model, options=options, **flags), as_json)
