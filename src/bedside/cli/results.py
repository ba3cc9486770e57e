"""`show`, `compare`, `export`, `board` and `report`."""

from typing import Any

import click

import bedside
from bedside.cli.common import CHECK_FAILED, finish, json_flag, print_json, rules_flag
from bedside.cli.study import finish_study


def _edges(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")] if text else []
    except ValueError:
        raise click.BadParameter("give rising numbers with commas between them, as in 18,40,65.") from None


groups_flag = click.option("--groups", metavar="FILE", help="A table with an id column and more fields for --by.")
bands_flag = click.option("--bands", metavar="N,N", callback=_edges, help="Divide a number at these edges.")
costs_flag = click.option("--costs", metavar="FILE", help="A table of what each mistake costs, for a weighted score.")
metric_flag = click.option("--metric", metavar="NAME", help="Put this metric in the place of the primary one.")
margin_flag = click.option(
    "--margin", type=float, metavar="POINTS", help="Test that a later run is not worse by this much."
)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@rules_flag
@click.option("--by", metavar="FIELD", help="Also score each group of this field, and its gap to the rest.")
@groups_flag
@bands_flag
@costs_flag
@click.option("--task", metavar="NAME", help="Show only this task, with all its metrics.")
@click.option("--all-metrics", is_flag=True, help="Show every metric, and what each means.")
@json_flag
def show(runs: tuple[str, ...], as_json: bool, all_metrics: bool, **flags: Any) -> None:
    """Show the scores of a run, of a study, or of several runs side by side."""
    shown = bedside.show(*runs, **flags)
    if isinstance(shown, bedside.Run):
        finish(shown, as_json, all_metrics=all_metrics or bool(flags["task"]))
    else:
        finish_study(shown, as_json, in_full=True, by=flags["by"], task=flags["task"], all_metrics=all_metrics)


@click.command()
@click.argument("runs", nargs=-1, metavar="RUN RUN...")
@rules_flag
@metric_flag
@margin_flag
@click.option("--check", is_flag=True, help="End with status 3 unless the second run is complete and non-inferior.")
@click.option("--changed", metavar="FILE", help="Write the cases that got better or worse.")
@click.option("--detect", type=float, metavar="POINTS", help="Say how many cases would show this difference.")
@click.option("--all-pairs", is_flag=True, help="Compare every run with every other.")
@costs_flag
@json_flag
def compare(runs: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Compare each later run with the first, on their common cases."""
    from bedside.output.terminal.comparisons import print_comparisons

    comparisons = bedside.compare(*runs, **flags)
    if as_json:
        lists = {"comparisons": comparisons, "overall": comparisons.overall}
        printed: dict[str, Any] = {name: [each.to_dict() for each in listed] for name, listed in lists.items()}
        if comparisons.check:
            printed["check"] = {"passed": comparisons.check.passed, **vars(comparisons.check)}
        print_json(printed)
    else:
        print_comparisons(comparisons)
    if comparisons.check and not comparisons.check.passed:
        raise click.exceptions.Exit(CHECK_FAILED)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--format",
    metavar="FORMAT",
    help="jsonl, csv, xlsx, parquet, summary, facts, inspect, bridge, clinicallab or code-check. "
    "The default is the ending of --out.",
)
@click.option(
    "--out", required=True, metavar="PATH", help="The file to write, or the folder for a submission or for logs."
)
@rules_flag
@click.option("--sample", type=click.IntRange(1), metavar="N", help="code-check: the diagnoses to draw; 100.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="code-check: the seed of the draw.")
@click.option("--hospital", metavar="NAME", help="summary: the name under which it stands on a leaderboard.")
def export(runs: tuple[str, ...], **flags: Any) -> None:
    """Write a run, a study or several runs with one row a case, or as a benchmark's submission."""
    click.echo(f"Wrote {bedside.export(*runs, **flags)}", err=True)


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--out", required=True, metavar="SITE", help="The folder to write.")
@click.option("--published", metavar="PATH", help="BRIDGE's own leaderboard files, to show as reference rows.")
@click.option("--title", default="Bedside leaderboard", metavar="TEXT", help="The site's name.")
@click.option("--hospital", metavar="NAME", help="The name of your own runs' hospital, beside others' summaries.")
def board(paths: tuple[str, ...], **flags: Any) -> None:
    """Write a static leaderboard from runs, folders of runs and summaries. It holds aggregates only."""
    click.echo(f"Wrote {bedside.board(*paths, **flags)}", err=True)


@click.command()
@click.argument("runs", nargs=-1, metavar="RUN...")
@click.option("--out", required=True, metavar="DIR", help="The folder to write.")
@click.option("--title", default="Evaluation report", metavar="TEXT", help="The report's heading.")
@rules_flag
@click.option("--by", multiple=True, metavar="FIELD", help="Check the groups of each such field; else age and sex.")
@groups_flag
@bands_flag
@costs_flag
@metric_flag
@margin_flag
@click.option(
    "--name", "names", nargs=2, multiple=True, metavar="OLD NEW", help="Call a model, a variant or a run by this name."
)
@click.option("--private", is_flag=True, help="Hide no small group or figure. The report is then restricted.")
def report(runs: tuple[str, ...], names: tuple[tuple[str, str], ...], **flags: Any) -> None:
    """Write a report with findings, tables, figures and methods, as a page and for Word. It holds aggregates only.

    RUN is a run, a study or a review. The systems of each task are compared with one another.
    """
    click.echo(f"Wrote {bedside.report(*runs, names=dict(names), **flags)}", err=True)
