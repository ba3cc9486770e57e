"""`study`."""

from typing import TYPE_CHECKING, Any

import click

import bedside
from bedside.cli.clusters import cluster_flags, cluster_in
from bedside.cli.common import (
    INCOMPLETE,
    asking_flags,
    data_flag,
    json_flag,
    print_json,
    server_flags,
    split_arguments,
    stratify_flag,
)
from bedside.core.errors import some_of

if TYPE_CHECKING:
    from bedside.runner.studies.study import Study


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="STUDY [KEY=VALUE]...")
@click.option("--model", "models", multiple=True, metavar="MODEL", help="In place of the file's; once for each model.")
@server_flags
@asking_flags
@click.option("--rules", type=click.Choice(["corrected", "paper"]), help="In place of the file's.")
@data_flag
@click.option(
    "--out", metavar="FOLDER", help="The study's folder. Without it, one under runs/ follows from the settings."
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Take the first N cases.")
@click.option("--sample", type=int, metavar="N", help="Take N cases at random; 0 takes all.")
@stratify_flag
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Seed for the sample.")
@json_flag
@cluster_flags
def study(arguments: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Run models on tasks under grids of options, and compare them in one table.

    STUDY is a .toml file, or one of cdm/planner, cdm/order, cdm/quantity, cdm/wording, cdm/abnormal-labs,
    cdm/interview, agentclinic/interview and craft-md/interview.
    """
    (file,), options = split_arguments(arguments, one_task=True)
    flags["cluster"] = cluster_in(flags)
    finish_study(bedside.study(file, options=options, **flags), as_json)


def finish_study(done: "Study", as_json: bool, **layout: Any) -> None:
    """Print a study or several runs, and exit with the status that they call for."""
    from bedside.output.terminal.studies import print_study

    if as_json:
        print_json(done.to_dict())
    else:
        print_study(done, **layout)
    if not done.complete and not done.forecasts:
        stopped = next((run.stopped for run in done.runs.values() if run.stopped), "")
        sentences = ["The study is incomplete.", stopped, "Repeating the study's command resumes it."]
        if not done.is_study:
            names = some_of(name for name, run in done.runs.items() if not run.complete)
            sentences = [f"Incomplete: {names}.", "Repeating a run's command resumes it."]
        click.echo(" ".join(filter(None, sentences)), err=True)
        raise click.exceptions.Exit(INCOMPLETE)
