"""Flags and output that several commands have in common."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from bedside.core.errors import BedsideError

if TYPE_CHECKING:
    from bedside.analysis.results import Run

INCOMPLETE, BAD_INPUT, CHECK_FAILED, INTERRUPTED = 1, 2, 3, 130

_OPTION = re.compile(r"\+{0,2}([A-Za-z_][\w-]*)=(.*)", re.S)
_RULES = click.Choice(["corrected", "paper"])

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on standard output.")
data_flag = click.option("--data", metavar="PATH", help="The data set's folder or file.")
stratify_flag = click.option(
    "--stratify", metavar="FIELD", help="Keep each value's share of this field, or of `reference`, in the sample."
)
rules_flag = click.option("--rules", type=_RULES, help="Score under these rules instead of the run's own.")


def together(*flags: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator that adds all these flags, in this order."""

    def decorate(command: Any) -> Any:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


scoring_flag = click.option(
    "--rules", type=_RULES, default="corrected", help="Repair the original code's defects (the default), or keep them."
)
run_flags = together(
    data_flag,
    click.option("--out", metavar="RUN", help="The run folder. Without it, one under runs/ follows from the settings."),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Take the first N cases."),
    click.option("--sample", type=click.IntRange(1), metavar="N", help="Take N cases at random."),
    stratify_flag,
    click.option(
        "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed for samples, examples and sampling."
    ),
    json_flag,
)
server_flags = together(
    click.option("--base-url", metavar="URL", help="The model server's address."),
    click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Most calls in flight; 16 for a server."),
    click.option(
        "--max-cost", type=click.FloatRange(0), metavar="AMOUNT", help="Stop before the whole run costs more."
    ),
)
dry_run_flag = click.option("--dry-run", is_flag=True, help="Count cases, calls, tokens and cost; send nothing.")
asking_flags = together(
    click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Longest reply, reasoning included."),
    dry_run_flag,
)
model_flags = together(
    click.option(
        "--model", metavar="MODEL", help="hf/ORG/NAME, vllm/ORG/NAME, openai/NAME, a name from bedside.toml, ..."
    ),
    server_flags,
)


def split_arguments(arguments: Sequence[str], *, one_task: bool = False) -> tuple[list[str], dict[str, str]]:
    """Split a command's arguments into its tasks and its KEY=VALUE options."""
    tasks, options = [], {}
    for argument in arguments:
        option = _OPTION.fullmatch(argument)
        if option and not os.path.isfile(argument):  # noqa: PTH113
            key = option[1].replace("-", "_")
            if key in options:
                raise BedsideError(f"The option {key} is given twice. Keep one.")
            options[key] = option[2]
        else:
            tasks.append(argument)
    if not tasks or (one_task and len(tasks) > 1):
        raise BedsideError(
            f"Name {'one' if one_task else 'a'} task, and write options as KEY=VALUE. "
            "`bedside tasks` lists the built-in ones."
        )
    return tasks, options


def print_json(value: Any) -> None:
    from bedside.core.encoding import as_stored

    click.echo(json.dumps(as_stored(value), indent=1))


def finish(run: "Run", as_json: bool, *, fresh: bool = False, all_metrics: bool = False) -> None:
    """Print a run, and exit with the status that it calls for."""
    if as_json:
        print_json(run.to_dict())
    elif run.stopped and all(result.model.partition("/")[0] == "human" for result in run.results):
        # Scores would tell a person the answers so far, before the remaining cases.
        click.echo(f"{sum(r.n for r in run.results)} of {sum(r.selected for r in run.results)} cases are done.")
    elif any(result.outcomes for result in run.results) or not run.stopped:
        from bedside.output.terminal.runs import print_run

        print_run(run, all_metrics=all_metrics)
    if not run.complete:
        reason = f"Stopped: {run.stopped}" if run.stopped else "The run is incomplete."
        change = f", with --out {run.path} in the place of --fresh," if fresh else ""
        click.echo(f"{reason} Repeating the run's command{change} resumes it.", err=True)
        raise click.exceptions.Exit(INCOMPLETE)
