"""`data list`, `data fetch` and `data check`."""

import click

from bedside.cli.shared import data_flag, json_flag, print_json, split_arguments
from bedside.core.errors import counted


@click.group()
def data() -> None:
    """List, download and check data sets."""


@data.command("list")
@json_flag
def list_sets(as_json: bool) -> None:
    """List the open data sets."""
    from bedside import data as library
    from bedside.publish.terminal import print_table, say

    sets = library.list()
    if as_json:
        print_json({"data_sets": sets})
        return
    rows = [(each.name, each.licence, "yes" if each.downloaded else "no", each.description) for each in sets]
    print_table(["Data set", "Licence", "Downloaded", "What it holds"], rows)
    say("\n".join([*(each.credit for each in sets), f"Downloads are kept in {sets[0].folder.parent}."]))


@data.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--out", metavar="FOLDER", help="Where to put it; by default, the cache.")
def fetch(names: tuple[str, ...], out: str | None) -> None:
    """Download data sets, and check them against their sha256."""
    from bedside import data as library

    for name in names:
        click.echo(library.fetch(name, out=out))


@data.command()
@click.argument("arguments", nargs=-1, metavar="TASK [KEY=VALUE]...")
@data_flag
@json_flag
def check(arguments: tuple[str, ...], data: str | None, as_json: bool) -> None:
    """Validate a task's data and show the first prompt, without a model."""
    from bedside import data as library
    from bedside.publish.terminal import say

    (task,), options = split_arguments(arguments, one_task=True)
    checks = library.check(task, data=data, options=options)
    if as_json:
        print_json({"checks": checks})
    for found in () if as_json else checks:
        patients = f" of {counted(found.patients, 'patient')}" if found.patients else ""
        say(f"{found.task}: {counted(found.cases, 'case')}{patients}, all valid; {found.access} data.", "bold")
        if found.labels:
            say(f"References: {', '.join(f'{label} {count:,}' for label, count in found.labels.items())}.")
        say(f"Metrics: {', '.join(found.metrics)}.")
        for note in found.notes:
            say(f"Note: {note}", "yellow")
        say(f"\nThe first prompt (case {found.first_id}):", "bold")
        for message in found.messages:
            say(f"[{message['role']}]", "cyan")
            say(message["content"])
        say()
