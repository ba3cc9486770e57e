"""`correct` and `doubtful`."""

import click

import bedside
from bedside.cli.common import finish, json_flag, print_json
from bedside.cli.study import finish_study
from bedside.core.errors import BedsideError


def _list_corrections(run: str, as_json: bool) -> None:
    from bedside.api.correct import run_folders
    from bedside.output.terminal.corrections import print_corrections
    from bedside.store.run import open_run

    parts = [part for folder in run_folders([run]) for part in open_run(folder).parts()]
    if not as_json:
        print_corrections(parts)
        return
    listed = [
        {"run": str(part.run.folder), "task": part.task, **each.to_dict()}
        for part in parts
        for each in part.spec.manual_corrections
    ]
    print_json({"manual_corrections": listed})


@click.command()
@click.argument("run")
@click.argument("file", required=False)
@click.option("--by", metavar="NAME", help="Who made the corrections; your login name.")
@click.option("--undo", is_flag=True, help="Take back the corrections that the file names.")
@json_flag
def correct(run: str, file: str | None, by: str | None, undo: bool, as_json: bool) -> None:
    """Apply a person's corrections to a run, or without FILE list them.

    FILE is a sheet with `id`, and any of `reference`, `answer`, `right` and `why`. RUN may be a study.
    """
    if file is None and (undo or by):
        raise BedsideError("Name the sheet of corrections after the run. To undo, it needs only the column `id`.")
    if file is None:
        _list_corrections(run, as_json)
    elif isinstance(corrected := bedside.correct(run, file, by=by, undo=undo), bedside.Run):
        finish(corrected, as_json)
    else:
        finish_study(corrected, as_json)


@click.command()
@click.argument("runs", nargs=-1, metavar="RUN...")
@click.option("--out", required=True, metavar="FILE", help="The sheet to write: .xlsx or .csv.")
def doubtful(runs: tuple[str, ...], out: str) -> None:
    """Write a sheet of the labels that several runs agree against, for `correct` to read back.

    RUN is a run or a study.
    """
    bedside.doubtful(*runs, out=out)
    click.echo(
        f"Wrote {out}. Fill in `reference` where the label is wrong, and give it to `bedside correct`.", err=True
    )
