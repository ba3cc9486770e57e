"""Failures that have a meaning of their own."""

import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import PurePath

from bedside.core.calls import Usage


class BedsideError(Exception):
    """Bad usage, bad input or a refusal. The message names the cause and the remedy."""


class RunStoppedError(Exception):
    """The run cannot go on now, but the same command resumes it later."""


class CallFailedError(Exception):
    """A model call brought no reply, so its case stays unscored.

    The message is safe to print. `detail` may quote the case, and goes to the journal alone.
    """

    def __init__(self, message: str, *, detail: str = "", usage: Usage | None = None) -> None:
        super().__init__(message)
        self.detail = detail
        self.usage = usage or Usage()


class SessionLostError(CallFailedError):
    """An agent that keeps state may no longer be where its conversation is, so the case must begin again."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word, led by a space; empty if none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.6)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items and a count of the rest, for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_bug(error: BaseException, *, quote: bool) -> str:
    """An exception in a user's code, with its place there. Its message may hold case text, hence `quote`."""
    if isinstance(error, SyntaxError):
        return f"SyntaxError in {PurePath(error.filename or '').name}, line {error.lineno}: {error.msg}"
    libraries = (str(PurePath(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib")))
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    place = f" in {PurePath(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}" + (f": {str(error)[:300]}" if quote and str(error) else "")


def first_line_of(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
