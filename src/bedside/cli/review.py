"""`review draw`, and the commands that hand a review out, take it back and give its results."""

import os
import shlex
from typing import TYPE_CHECKING, Any

import click

from bedside.cli.common import INCOMPLETE, json_flag, print_json
from bedside.core.errors import pluralize

if TYPE_CHECKING:
    from bedside.analysis.ratings import ReviewResult


class _DrawByDefault(click.Group):
    """A group in which `bedside review RUN` means `bedside review draw RUN`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names_a_run = args and args[0] not in self.commands and os.path.isdir(args[0])  # noqa: PTH112
        return super().parse_args(ctx, ["draw", *args] if names_a_run else args)


def _tell_how_to_correct(result: "ReviewResult") -> None:
    from bedside.review.folder import read_review
    from bedside.review.verdict_sheet import commands_for

    if result.only:
        click.echo("Once they are rated, to correct the runs:", err=True)
        for command in commands_for(result.path, read_review(result.path)):
            click.echo(f"  {command}", err=True)


@click.group(cls=_DrawByDefault)
def review() -> None:
    """Have clinicians rate a blinded sample of answers."""


@review.command()
@click.argument("runs", nargs=-1, metavar="RUN...")
@click.option("--out", required=True, metavar="REVIEW", help="The folder to write.")
@click.option(
    "--rubric",
    metavar="NAME",
    help="clinical, answer, diagnosis, criteria, facts, code-check or a .toml file; by default, the task's.",
)
@click.option("--choice", is_flag=True, help="Choose between two answers instead of rating each.")
@click.option("--task", metavar="NAME", help="The task, where the runs have several.")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Cases to draw, 50; for code-check, diagnoses, 100."
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed of the draw.")
@click.option("--no-reference", is_flag=True, help="Do not show raters the reference.")
@click.option("--hide", multiple=True, metavar="WORD", help="Mask this word too. May be repeated.")
@click.option(
    "--remove-opening",
    "remove_openings",
    multiple=True,
    metavar="TEXT",
    help="Take these words off the start of the answers. May be repeated.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="KINDS",
    help="Draw only these answers, to correct the runs: any of wrong,unreadable,undecided. It gives no score.",
)
def draw(runs: tuple[str, ...], no_reference: bool, **flags: Any) -> None:
    """Draw a seeded sample from runs of one task, and blind it."""
    from bedside import review as library
    from bedside.output.terminal import print_notes
    from bedside.output.terminal.reviews import print_standing

    result = library.show(library.draw(*runs, reference=not no_reference, **flags))
    print_standing(result)
    print_notes(result.notes)
    folder = shlex.quote(str(result.path))
    click.echo(
        f"To rate in a browser:     bedside serve {folder} --rater rater-1 --rater rater-2\n"
        f"To rate in a spreadsheet: bedside review sheet {folder} --rater rater-3 --out rater-3.xlsx",
        err=True,
    )
    _tell_how_to_correct(result)


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.option("--rater", required=True, metavar="NAME", help="Whose sheet it is.")
@click.option("--out", required=True, metavar="FILE", help="The .xlsx or .csv file to write.")
def sheet(folder: str, **flags: Any) -> None:
    """Write a spreadsheet for one rater."""
    from bedside import review as library

    click.echo(f"Wrote {library.sheet(folder, **flags)}", err=True)


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.argument("sheets", nargs=-1, metavar="SHEET...")
@click.option("--rater", metavar="NAME", help="Who filled them in, if not the rater that they name.")
@click.option("--replace", is_flag=True, help="Where a rating differs from the stored one, take the sheet's.")
def read(folder: str, sheets: tuple[str, ...], **flags: Any) -> None:
    """Read filled spreadsheets back."""
    from bedside import review as library
    from bedside.output.terminal.reviews import print_standing

    click.echo(f"Read new ratings for {pluralize(library.read(folder, *sheets, **flags), 'item')}.", err=True)
    print_standing(library.show(folder))


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.argument("raters", nargs=-1, metavar="RATER...")
def excuse(folder: str, raters: tuple[str, ...]) -> None:
    """Stop waiting for raters who will not finish. Their ratings still count."""
    from bedside import review as library
    from bedside.output.terminal.reviews import print_standing

    library.excuse(folder, *raters)
    print_standing(library.show(folder))


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.option("--comments", is_flag=True, help="Print comments and marked sentences of restricted data too.")
@json_flag
def show(folder: str, comments: bool, as_json: bool) -> None:
    """Show the scores, each rater's mean, disagreements, comments, and the judges' scores corrected."""
    from bedside import review as library
    from bedside.output.terminal.reviews import print_review

    result, feedback = library.show(folder), library.feedback(folder)
    # What a terminal prints often ends up in a log.
    quote = comments or result.access == "open"
    if as_json:
        print_json(result.to_dict() | {"feedback": feedback.to_dict() | ({} if quote else {"comments": None})})
    else:
        print_review(result, feedback, quote=quote)
        _tell_how_to_correct(result)
    if not result.complete:
        raise click.exceptions.Exit(INCOMPLETE)


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.option("--out", required=True, metavar="FILE", help="The .csv or .jsonl file to write.")
def export(folder: str, out: str) -> None:
    """Write every rating and comment, with its system's name."""
    from bedside import review as library

    click.echo(f"Wrote {library.export(folder, out=out)}", err=True)


@review.command()
@click.argument("folder", metavar="REVIEW")
@click.argument("run")
@click.option("--out", required=True, metavar="FILE", help="The .xlsx or .csv file to write.")
def corrections(folder: str, run: str, out: str) -> None:
    """Write the verdicts of a review drawn with --only, as a sheet for `bedside correct`."""
    from bedside import review as library

    written = library.corrections(folder, run, out=out)
    click.echo(
        f"Wrote {written}. Check it, and apply it with: {shlex.join(['bedside', 'correct', run, str(written)])}",
        err=True,
    )
