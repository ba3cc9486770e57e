"""`data list`, `data fetch`, `data check` and `data build`."""

from typing import TYPE_CHECKING

import click

from bedside.cli.common import INTERRUPTED, data_flag, json_flag, print_json, split_arguments
from bedside.core.errors import pluralize, some_of

if TYPE_CHECKING:
    from bedside.data import DataBuild, DataCheck

_MOST_METRICS = 12
_WHY_DROPPED = {
    "no_patient": "No subject_id",
    "no_text": "No text",
    "no_diagnoses": "No diagnosis code for the admission",
    "no_key_section": "No chief complaint, present illness or past history",
    "in_no_list": "In no split list",
    "superseded": "The admission has a later note",
}


@click.group()
def data() -> None:
    """List, download, check and build data sets."""


@data.command("list")
@json_flag
def list_sets(as_json: bool) -> None:
    """List the open data sets."""
    from bedside import data as library
    from bedside.output.terminal import print_table, say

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

    (task,), options = split_arguments(arguments, one_task=True)
    checks = library.check(task, data=data, options=options)
    if as_json:
        print_json({"checks": checks})
    else:
        for found in checks:
            _print_check(found)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _print_check(found: "DataCheck") -> None:
    from bedside.output.terminal import say

    patients = f" of {pluralize(found.patients, 'patient')}" if found.patients else ""
    say(f"{found.task}: {pluralize(found.cases, 'case')}{patients}, all valid; {found.access} data.", "bold")
    if found.labels:
        say(f"References: {_counted(found.labels)}.")
    if found.unlabelled:
        say(f"Without a reference: {pluralize(found.unlabelled, 'case')}.")
    if found.blank_unlabelled:
        say(f"Blank cells that are not labelled yet, and are not scored: {_counted(found.blank_unlabelled)}.")
    if found.blank_none:
        say(f'Blank cells where "none" is the right answer: {_counted(found.blank_none)}.')
    say(f"Metrics: {some_of(found.metrics, _MOST_METRICS)}.")
    for note in found.notes:
        say(f"Note: {note}", "yellow")
    say(f"\nThe first prompt (case {found.first_id}):", "bold")
    for message in found.messages:
        say(f"[{message['role']}]", "cyan")
        say(message["content"])
    say()


@data.command()
@click.argument("name")
@click.option("--from", "source", required=True, metavar="FOLDER", help="MIMIC-IV, as downloaded.")
@click.option("--out", required=True, metavar="FOLDER", help="Where to write the data set.")
@click.option("--notes", metavar="FOLDER", help="MIMIC-IV-Note, if it is not under --from.")
@click.option("--splits", metavar="FOLDER", help="The original split lists. Without them, patients are split.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed for the split by patient.")
@json_flag
def build(name: str, source: str, out: str, notes: str | None, splits: str | None, seed: int, as_json: bool) -> None:
    """Build clinibench from your own copy of MIMIC-IV."""
    from bedside import data as library

    try:
        built = library.build(name, source=source, out=out, notes=notes, splits=splits, seed=seed)
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The same command builds again from the start.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    if as_json:
        print_json(built)
    else:
        _print_build(built, seed)


def _print_build(built: "DataBuild", seed: int) -> None:
    from bedside.output.terminal import print_table, say

    rows = sum(sum(splits.values()) for splits in built.partitions.values())
    say(f"{built.name}: {pluralize(rows, 'row')} from {pluralize(built.notes, 'note')}, in {built.folder}.", "bold")
    sizes = [(name, *(f"{count:,}" for count in splits.values())) for name, splits in built.partitions.items()]
    print_table(["Partition", "Train", "Dev", "Test"], sizes, right=(1, 2, 3))
    if dropped := [(_WHY_DROPPED[reason], f"{count:,}") for reason, count in built.dropped.items() if count]:
        print_table(["Dropped", "Notes"], dropped, right=(1,))
    else:
        say("No note was dropped.")
    empty = [(name, f"{count:,}", f"{count / rows:.1%}") for name, count in built.empty_sections.items()]
    print_table(["Section", "Empty in", "Of rows"], empty, right=(1, 2))
    if built.split == "original":
        missing = built.listed_without_note
        say(f"Split by the given lists. Listed admissions without a note: {missing:,}.", "yellow" if missing else "")
    else:
        say(f"Split by patient, with seed {seed}. Only the original lists (--splits) give the published test sets.")
    say("The folder holds restricted patient text.")
