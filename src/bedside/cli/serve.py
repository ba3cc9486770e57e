"""`serve`."""

import contextlib
import time

import click

import bedside


@click.command()
@click.argument("path", default="runs")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port; by default, a free one.")
@click.option(
    "--rater", "raters", multiple=True, metavar="NAME", help="Let this rater rate the review PATH. May be repeated."
)
def serve(path: str, port: int, raters: tuple[str, ...]) -> None:
    """Browse runs and reviews, or have a review rated, on loopback and behind a token."""
    with contextlib.suppress(KeyboardInterrupt), bedside.serve(path, port=port, raters=raters) as viewer:
        click.echo(viewer.url)
        click.echo(
            "Open this address, and keep it to yourself: it shows case text. "
            f"After signing out, your passcode is {viewer.passcode}. Ctrl-C ends the viewer.",
            err=True,
        )
        if raters:
            click.echo(
                "\nGive each rater their own address and passcode. They name no system. "
                "The passcode is for coming back to a browser that someone else has used since.",
                err=True,
            )
        for rater, url in viewer.rater_urls.items():
            click.echo(f"{rater}\t{url}")
            click.echo(
                f"    Passcode {viewer.rater_passcodes[rater]}. {rater}: {viewer.rater_standings[rater]}.", err=True
            )
        while True:
            time.sleep(3600)
