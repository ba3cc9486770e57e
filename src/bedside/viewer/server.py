"""The viewer's socket, thread and routes."""

import asyncio
import logging
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from aiohttp import web

from bedside.core.errors import BedsideError
from bedside.models.model import in_daemon_thread
from bedside.review.rater_session import rater_sessions
from bedside.viewer.access import TOKEN, Access
from bedside.viewer.pages import PAGES
from bedside.viewer.passes import Pass
from bedside.viewer.rater_site import RaterSite
from bedside.viewer.rendering import View, asset_handlers, respond
from bedside.viewer.request import NotFoundError, PageRequest
from bedside.viewer.run_cache import RunCache

_HOST = "127.0.0.1"


def _no_such_page(_: PageRequest) -> tuple[str, dict[str, object]]:
    raise NotFoundError("There is no such page.")


def _application(cache: RunCache, access: Access) -> web.Application:
    # Pages share the cache's indexes, so they are made one at a time, and off the event loop.
    turn = asyncio.Lock()

    async def page(name: str, view: View, sent: web.Request) -> web.Response:
        query = [(key, value) for key, value in sent.query.items() if key != TOKEN and value]
        async with turn:
            status, html = await in_daemon_thread(
                lambda: respond(view, PageRequest(cache, access.owner.prefix, name, query))
            )
        return web.Response(status=status, text=html, content_type="text/html")

    app = web.Application()
    access.protect(app)
    handlers = asset_handlers()
    handlers.update({name: partial(page, name, view) for name, view in PAGES.items()})
    for name, handler in handlers.items():
        # With the token, an address needs no prefix, or may have that of an earlier viewer.
        for prefix in ("", "/{prefix:[0-9a-f]+}"):
            app.router.add_get(f"{prefix}/{name}", handler)
    app.router.add_get("/{rest:.*}", partial(page, "", _no_such_page))
    return app


def _listen(port: int) -> socket.socket:
    if not isinstance(port, int) or not 0 <= port <= 65535:
        raise BedsideError(f"The port {port!r} is not a number from 0 to 65535. Leave it out to take a free one.")
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise BedsideError(f"Port {port} cannot be used: {reason}. Give another --port, or leave it out.") from None


def _silent_log() -> logging.Logger:
    """A logger that writes nothing. aiohttp quotes a malformed request in its log, and so its token or search words."""
    log = logging.Logger(__name__)
    log.disabled = True
    return log


class Server:
    """The running viewer. Serves from a thread with its own event loop, so that it also works beside a notebook's."""

    def __init__(self, path: Path, port: int, raters: Sequence[str] = ()) -> None:
        access = Access()
        # The port comes first, so that a review does not wait for raters who were never given an address.
        listening = _listen(port)
        with ExitStack() as on_failure:
            on_failure.enter_context(listening)
            sessions = rater_sessions(path, raters)
            app = _application(RunCache(path), access)
            on_failure.pop_all()
        self.owner, self.guests = access.owner, {session.rater: Pass("rater") for session in sessions}
        self.standings = {session.rater: session.standing for session in sessions}
        for session in sessions:
            guest = self.guests[session.rater]
            access.invite(guest, RaterSite(session, guest.prefix))
        self.origin = f"http://{_HOST}:{listening.getsockname()[1]}/"
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(app, listening), daemon=True)
        self._thread.start()

    def url_of(self, holder: Pass) -> str:
        return f"{self.origin}?{TOKEN}={holder.token}"

    def _run(self, app: web.Application, listening: socket.socket) -> None:
        with listening, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(app, listening))

    async def _serve(self, app: web.Application, listening: socket.socket) -> None:
        runner = web.AppRunner(app, access_log=None, logger=_silent_log(), shutdown_timeout=0.2)
        await runner.setup()
        await web.SockSite(runner, listening).start()
        await self._closing.wait()
        await runner.cleanup()

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
