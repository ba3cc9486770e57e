"""What vllm/ and llamacpp/ share: a server that only this user can reach, and that lives as long as it is needed."""

import asyncio
import os
import re
import secrets
import shutil
import sys
import tempfile
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from pydantic import SecretStr
from yarl import URL

from bedside.core.benchmark_task import Limits
from bedside.core.calls import Reply, Request, Slot
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError
from bedside.models.managed.programs import Program
from bedside.models.managed.server_args import ServerArgs
from bedside.models.model import Destination, in_daemon_thread
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.model import RemoteModel
from bedside.models.remote.retry import Retrier
from bedside.models.remote.server import ManagedServer, free_port
from bedside.models.remote.watchdog import ENDED_BY_SIGNAL
from bedside.models.settings import ModelSettings

SET_BY_BEDSIDE = "Bedside sets that itself. To write the whole command, use openai/NAME with serve=."

# A long reply from a full batch, or on a CPU, takes longer than a hosted model's.
_TIMEOUT = 3600
# A socket's path has at most 103 bytes, and vLLM makes its own in the same folder.
_LONGEST_TEMPORARY_FOLDER = 45
# The lines of a start that goes well, which speak of running out of memory too.
_ADVICE = re.compile(r"\b(INFO|WARNING)\b|^[\d.]+ [IW] ")
# Servers start one at a time, since each sizes itself by the memory that it finds free.
_STARTING: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class ManagedModel(RemoteModel):
    """A model whose server's command Bedside writes.

    The server listens on a Unix socket in a private folder. A port on loopback would be open to everyone on a shared
    node, and vLLM answers /invocations without its key. Windows gets such a port, since asyncio has no Unix sockets
    there.
    """

    takes_gpus = True

    provider: ClassVar[str]
    program: ClassVar[Program]
    # The flags that server_args may not hold, with what to do instead.
    refused_flags: ClassVar[Mapping[str, str]]
    # The flags that say where or how fast the model runs, and so are no part of its identity.
    placing_flags: ClassVar[frozenset[str]]
    # A pattern for each line of the server's output that shows why it did not start, with the remedy.
    remedies: ClassVar[Sequence[tuple[str, str]]]

    def __init__(
        self, name: str, served_name: str, revision: str, context: int | None, settings: ModelSettings, folder: Path
    ) -> None:
        if settings.api == "responses":
            raise BedsideError(f"api=responses is for openai/ and azure/, and not for {self.provider}/. Leave it out.")
        super().__init__(name, "openai", served_name, settings, folder)
        self._revision, self._context, self._folder = revision, context, folder
        self._args = ServerArgs(settings.server_args, self.refused_flags)
        self._identifying_args = self._args.identity(self.placing_flags, folder)
        self._private_folder: Path | None = None

    @abstractmethod
    def _arguments(self, endpoint: Endpoint) -> list[str]:
        """All that follows the program in its command. This may read files and ask the hub."""

    @abstractmethod
    def _environment(self, inherited: Mapping[str, str], endpoint: Endpoint) -> dict[str, str]:
        """The server's variables. The key goes among them, since any user can read a command line."""

    def _address(self) -> URL:
        return URL("http://127.0.0.1/v1")

    def identity(self) -> dict[str, Any]:
        identity = super().identity() | {"provider": self.provider, "revision": self._revision}
        identity |= self.settings.changed("dtype", "context_length")
        return identity | ({"server_args": self._identifying_args} if self._identifying_args else {})

    def limits(self) -> Limits | None:
        limits = super().limits()
        return limits and replace(limits, context=self._context)

    @property
    def starts_server(self) -> bool:
        return True

    def destinations(self) -> Sequence[Destination]:
        return ()

    def variables(self) -> Sequence[str]:
        return (self.program.variable,)

    def runtime_info(self) -> dict[str, Any]:
        # It has no address to keep watch on: its identity holds the weights.
        return {"server": self.program.command}

    def _new_endpoint(self) -> Endpoint:
        own: dict[str, Any] = {"api_key": SecretStr(secrets.token_urlsafe(32))}
        if "timeout" not in self.settings.model_fields_set:
            own["timeout"] = _TIMEOUT
        settings = self.settings.model_copy(update=own)
        if sys.platform == "win32":
            return Endpoint.of(self._address().with_port(free_port()), settings, ())
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
        self._private_folder = Path(tempfile.mkdtemp(prefix="bedside-", dir=None if is_short else "/tmp"))
        return replace(Endpoint.of(self._address(), settings, ()), socket=self._private_folder / "server.sock")

    def _program_path(self) -> Path:
        return self.program.require(self.settings.server_env, self._folder, self.name)

    def require_program(self) -> None:
        self._program_path()

    async def _start(self) -> Retrier:
        program = self._program_path()
        self._endpoint = endpoint = self._new_endpoint()
        arguments = await in_daemon_thread(lambda: self._arguments(endpoint))
        # As if its environment were activated: vLLM runs the compilers that were installed with it.
        inherited = {**os.environ, "PATH": os.pathsep.join([str(program.parent), *os.get_exec_path()])}
        self._server = ManagedServer(
            self.name,
            [str(program), *arguments],
            self._folder,
            endpoint,
            environment=self._environment(inherited, endpoint),
            explain=self._explain,
        )
        async with _STARTING.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            return await super()._start()

    def _explain(self, lines: Sequence[str]) -> tuple[str, str]:
        """The line that shows why the server did not start, which is seldom its last, and the remedy."""
        lines = [line for line in lines if not _ADVICE.search(line)] or list(lines)
        for pattern, remedy in self.remedies:
            for line in lines:
                if found := re.search(pattern, line, re.I):
                    return line, found.expand(remedy) + self._note_on_neighbours(line)
        errors = [line for line in lines if re.search(r"\w(Error|Exception): |\berror\b.*:|ASSERT", line)]
        if not errors and lines and lines[-1].startswith(ENDED_BY_SIGNAL):
            return lines[-1], (
                "The likely cause is too little main memory. Lower context_length= or concurrency=, use smaller "
                "weights, or ask the cluster for more."
            )
        return next(iter(errors or lines[-1:]), ""), "Check the model's files, and any server_args."

    def _note_on_neighbours(self, line: str) -> str:
        if not (self.gpu_share.neighbours and re.search("memory|alloc", line, re.I)):
            return ""
        return (
            " Another model of this run needs the same GPUs at the same time, and has its share of their memory. "
            "You can also serve that one elsewhere, and name it as openai/NAME in bedside.toml."
        )

    async def complete(self, request: Request, slot: Slot) -> Reply:
        await self._started()
        assert self._server
        # Retrying is of no use once the server is gone.
        answering = asyncio.ensure_future(self._complete(request, slot))
        try:
            await asyncio.wait([answering, self._server.ending], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                return answering.result()
        except (CallFailedError, RunStoppedError):
            if not self.server_has_ended:
                raise
        finally:
            answering.cancel()
        raise RunStoppedError(
            f"The server of {self.name} ended in mid-run, as it does when it runs out of memory. "
            f"Its output is in {self._server.log}."
        )

    async def _complete(self, request: Request, slot: Slot) -> Reply:
        return await super().complete(request, slot)

    async def close(self) -> None:
        await super().close()
        if self._private_folder:
            shutil.rmtree(self._private_folder, ignore_errors=True)
            self._private_folder = None
