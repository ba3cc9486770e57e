"""The `bedside` command: parse, call the library, print. Each command imports what it needs when it runs."""

import atexit
import contextlib
import gc
import os
import signal
import sys
from typing import Any, NoReturn

import click

from bedside.catalog.registry import built_in_benchmarks
from bedside.cli import correct, data, results, review, run, serve, study, tasks, train
from bedside.cli.common import BAD_INPUT, INTERRUPTED
from bedside.core.errors import BedsideError
from bedside.core.version import __version__

# A little under the number of objects that the imports of a run make.
_OBJECTS_OF_IMPORTS = 120_000


class _Commands(click.Group):
    """The group of all commands. It turns an error or an interruption into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BedsideError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except OSError as error:
            # Even asking whether a path exists fails in a folder that is closed to the user.
            if error.filename is None:
                raise
            click.echo(f"Error: {error.filename}: {error.strerror}. Check the path and its permissions.", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The work so far is kept, and the same command resumes.", err=True)
            _exit_now(INTERRUPTED)


def _exit_now(status: int) -> NoReturn:
    """Exit without waiting for a thread that is downloading or loading weights. The journal is already closed."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bedside")
def commands() -> None:
    """Measure how well a language model or agent does clinical work.

    Exit status: 0 complete; 1 incomplete, and the same command resumes; 2 bad input or a refusal; 3 a --check did
    not pass; 130 interrupted.
    """


for command in (
    tasks.demo,
    tasks.tasks,
    run.run,
    run.score,
    study.study,
    train.train,
    run.contamination,
    results.show,
    results.compare,
    correct.correct,
    correct.doubtful,
    results.export,
    results.board,
    results.report,
    serve.serve,
    review.review,
    data.data,
    *(own for benchmark in built_in_benchmarks() for own in benchmark.commands()),
):
    commands.add_command(command)


def _freeze_imports(_phase: str, _details: object) -> None:
    """Take the place of the first search for garbage, which would go through all that was imported and find none."""
    gc.freeze()
    gc.callbacks.remove(_freeze_imports)
    # Looking for garbage after every 700 new objects takes a tenth of a run's CPU time.
    gc.set_threshold(20_000)


def _collect_once() -> None:
    """Collect garbage once, and freeze the rest. Python's exit would search all objects several times over."""
    gc.collect()
    gc.freeze()


def main() -> None:
    """The entry point of the `bedside` command. It tunes the process, which the library leaves alone."""
    gc.set_threshold(_OBJECTS_OF_IMPORTS)
    gc.callbacks.append(_freeze_imports)
    atexit.register(_collect_once)
    # NumPy starts a thread for each core, and each would spin for 2**28 cycles before it sleeps.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # So do torch's, which on a busy machine makes a model several times slower.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # A scheduler's SIGTERM ends a run as Ctrl-C does. A shell starts background jobs with SIGINT ignored.
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    commands(prog_name="bedside")
