"""Running a coroutine from plain code, also where an event loop is already running, as in a notebook."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def run_to_end(work: Coroutine[Any, Any, _Value]) -> _Value:
    """On a loop and thread of its own. Ctrl-C cancels the work, lets it clean up, and is raised here."""
    started: Future[asyncio.Task[_Value]] = Future()
    ended: Future[_Value] = Future()

    async def main() -> _Value:
        started.set_result(asyncio.ensure_future(work))
        return await started.result()

    def run() -> None:
        try:
            ended.set_result(asyncio.run(main()))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="bedside-run", daemon=True).start()
    try:
        while not ended.done():
            wait([ended], timeout=0.2)  # On Windows an endless wait cannot be interrupted.
    except KeyboardInterrupt:
        task = started.result()
        with contextlib.suppress(RuntimeError):  # The loop has just closed.
            task.get_loop().call_soon_threadsafe(task.cancel)
        wait([ended])
        raise
    return ended.result()
