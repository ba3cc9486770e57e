"""A server that Bedside starts, waits for and stops."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from yarl import URL

from bedside.core.errors import BedsideError
from bedside.models.remote import watchdog
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.faults import FaultError
from bedside.models.remote.transport import Transport

_log = logging.getLogger("bedside")

# From the lines of a server that did not start, the one that says why, and the remedy.
Explain = Callable[[Sequence[str]], tuple[str, str]]

_KEPT_LINES = 5000


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _last_line(lines: Sequence[str]) -> tuple[str, str]:
    return lines[-1] if lines else "", "Correct its `serve` command."


class ManagedServer:
    """The process of a model's server, run under the watchdog. It can be started again after it was stopped."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        folder: Path,
        endpoint: Endpoint,
        *,
        environment: Mapping[str, str] | None = None,
        explain: Explain = _last_line,
    ) -> None:
        self._name = name
        self._command = [part.replace("{port}", str(endpoint.url.port)) for part in command]
        self._folder = folder
        self._endpoint = endpoint
        self._process: asyncio.subprocess.Process | None = None
        self._copying: asyncio.Task[None] | None = None
        self._environment, self._explain = environment, explain
        self._lines = deque[str](maxlen=_KEPT_LINES)
        self.log: Path | None = None

    @property
    def has_ended(self) -> bool:
        return self._process is not None and (self._process.returncode is not None or self.ending.done())

    @property
    def ending(self) -> asyncio.Task[None]:
        """What is done once a server that was started is gone."""
        assert self._copying
        return self._copying

    async def start(self, transport: Transport, log: Path, seconds: float) -> None:
        """Start the server, and wait at most `seconds` until it is ready."""
        if not self._endpoint.socket:
            await self._require_free_port()
        self.log = log
        self._lines.clear()
        _log.info("Starting the server of %s; its output goes to %s.", self._name, log)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", watchdog.__file__, *self._command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=self._folder,
            env=self._environment,
            start_new_session=True,
        )
        assert self._process.stdout
        self._copying = asyncio.create_task(self._copy(self._process.stdout, log))
        deadline = time.monotonic() + seconds
        while not await self._is_ready(transport):
            if self._copying.done():
                raise self._failure("ended before it was ready", *self._explain(self._lines))
            if time.monotonic() > deadline:
                late = f"was not ready within serve_timeout={seconds:g} seconds"
                raise self._failure(late, _last_line(self._lines)[0], "If it was still loading, raise serve_timeout.")
            await asyncio.sleep(0.2)

    def _failure(self, how: str, line: str, remedy: str) -> BedsideError:
        # No case has been sent yet, so the line cannot quote one.
        return BedsideError(
            f"The server of {self._name} {how}. It said: {line[:400] or '(nothing)'}\n"
            f"{remedy} All its output is in {self.log}."
        )

    async def _require_free_port(self) -> None:
        """Refuse a port that is in use, since the answers would come from whichever model is already there."""
        url = self._endpoint.url
        with contextlib.suppress(OSError):
            _, writer = await asyncio.wait_for(asyncio.open_connection(url.raw_host, url.port), 2)
            writer.close()
            raise BedsideError(
                f"Port {url.port} is already in use, so the server of {self._name} cannot start there.\n"
                "Stop the other server, or remove base_url and write {port} in the `serve` command."
            )

    async def _is_ready(self, transport: Transport) -> bool:
        async def status(url: URL) -> int:
            return (await asyncio.wait_for(transport.send(url, None), 5)).status

        try:
            health = await status(self._endpoint.url.with_path("/health"))
            return (await status(self._endpoint.at("/models")) if health == 404 else health) < 500
        except (FaultError, TimeoutError):
            return False

    async def _copy(self, output: asyncio.StreamReader, log: Path) -> None:
        """Copy the server's output to the log.

        This goes by whole lines, so that a key among its printed arguments can be hidden.
        """
        pending = b""
        while chunk := await output.read(1 << 16):
            lines, newline, pending = (pending + chunk).rpartition(b"\n")
            self._write(log, lines + newline)
        self._write(log, pending)

    def _write(self, log: Path, lines: bytes) -> None:
        text = self._endpoint.secrets.hide(lines.decode(errors="replace"))
        self._lines.extend(filter(None, map(str.strip, text.splitlines())))
        # A full disk must not block the server on its output.
        with (
            contextlib.suppress(OSError),
            open(log, "ab", opener=lambda p, flags: os.open(p, flags, 0o600)) as file,
        ):
            file.write(text.encode())

    async def stop(self) -> None:
        if self._process and self._process.stdin and self._copying:
            self._process.stdin.close()
            await asyncio.wait([self._copying], timeout=2 * watchdog.GRACE_SECONDS)
            self._copying.cancel()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), watchdog.GRACE_SECONDS)
