"""A Ray worker: the actor on a node, which makes the models again and answers calls. It writes no case to a file."""

import asyncio
import logging
import os
import platform
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bedside.core.calls import Reply
from bedside.core.diff import changed_values
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError, describe_bug
from bedside.core.options import validate
from bedside.core.version import __version__
from bedside.models import guard
from bedside.models.config import Config
from bedside.models.devices import GpuShare
from bedside.models.function import FunctionModel
from bedside.models.model import Model
from bedside.models.registry import find_model
from bedside.models.settings import ModelSettings
from bedside.runner.cluster.settings import divide_limits
from bedside.runner.model_pool import ModelSpec

_SERVER_CHECK_SECONDS = 1.0


class ServerEndedError(Exception):
    """The server that a worker started is gone, which makes the worker as good as lost."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """The machine that a worker has started on, with its version of Bedside."""

    address: str
    name: str
    version: str


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelRecipe:
    """What a worker needs to make a model, and the identity that the model must have. It can hold API keys."""

    spec: ModelSpec
    name: str
    typed: Mapping[str, Any]
    config: Config
    hosts: guard.Hosts
    variables: Mapping[str, str]
    workers: int
    directory: Path
    identity: Mapping[str, Any]
    restricted_task: str | None


@dataclass(kw_only=True)
class Response:
    """What a worker sends back for a call.

    An error comes back as a value, since Ray would keep a raised one, which may quote a case, in its logs.
    """

    value: Any = None
    error: Exception | None = None
    server_output: bytes = b""
    messages: list[tuple[int, str]] = field(default_factory=list)


def identity_of(model: Model) -> dict[str, Any]:
    return {**model.identity(), "address": model.address}


def _model_from(recipe: ModelRecipe) -> Model:
    """Make the model on this node, and check that it is the one that was planned."""
    with suppress(OSError):  # Without a shared file system, only absolute paths are found.
        os.chdir(recipe.directory)
    os.environ.update(recipe.variables)
    if isinstance(recipe.spec, str):
        model = find_model(recipe.spec, recipe.typed, recipe.config)
    else:
        model = FunctionModel(recipe.spec, recipe.name, validate(ModelSettings, recipe.typed, "Model settings"))
    # A function is the very one that was sent.
    if isinstance(recipe.spec, str) and (changes := list(changed_values(recipe.identity, identity_of(model)))):
        raise BedsideError(
            f"{recipe.name} is not the model that was planned ({'; '.join(changes)}). No case was sent to it.\n"
            "Give every node the same files and variables. If the devices differ, name a dtype=."
        )
    # This node may have a proxy that the command's machine has not.
    guard.clear("worker", model, recipe.hosts, recipe.restricted_task)
    divide_limits(model, recipe.workers)
    return model


async def _is_still_running(work: asyncio.Future[Any]) -> bool:
    await asyncio.wait([work], timeout=_SERVER_CHECK_SECONDS)
    return not work.done()


class _Messages(logging.Handler):
    """Keeps the worker's log messages until the next response takes them to the command."""

    def __init__(self) -> None:
        super().__init__()
        self.unsent: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.unsent.append((record.levelno, record.getMessage()))


class _Replica:
    """A model on this worker. Its server's output goes to a file without a name, and on to the command."""

    def __init__(self, recipe: ModelRecipe, gpu_share: GpuShare) -> None:
        self.model = _model_from(recipe)
        self.model.gpu_share = gpu_share
        self.is_open = recipe.restricted_task is None
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._sent = 0
        self.log = Path(f"/dev/fd/{self._output.fileno()}")
        self.model.prepare(log=self.log, restricted=not self.is_open)

    def new_output(self) -> bytes:
        output = os.pread(self._output.fileno(), 1 << 20, self._sent) if self.model.starts_server else b""
        self._sent += len(output)
        return output

    async def call(self, method: str, *arguments: Any) -> Any:
        started = time.monotonic()
        work = asyncio.ensure_future(getattr(self.model, method)(*arguments))
        watched = self.model.starts_server and method != "close"
        while watched and await _is_still_running(work):
            # A server that ends before it is ready has its own error, which takes a moment.
            if self.model.server_has_ended and await _is_still_running(work):
                work.cancel()
                raise ServerEndedError
        try:
            value = await work
        except (CallFailedError, RunStoppedError):
            if watched and self.model.server_has_ended:
                raise ServerEndedError from None
            raise
        if isinstance(value, Reply) and not value.seconds:
            # It is timed here, so that the wait for a worker does not count as the model's.
            return replace(value, seconds=time.monotonic() - started)
        return value


def _portable(error: Exception, *, quote: bool) -> Exception:
    """The error in a form that can be sent to the command, without its cause and its traceback."""
    if isinstance(error, CallFailedError) and (cause := error.__cause__):
        message = f"{str(error).removesuffix(type(cause).__name__).strip()} {describe_bug(cause, quote=quote)}"
        return CallFailedError(message, detail=error.detail or str(cause)[:2000], usage=error.usage)
    if isinstance(error, BedsideError | RunStoppedError | CallFailedError | ServerEndedError):
        return error
    return CallFailedError(f"reading the reply raised {type(error).__name__}")


class Worker:
    """The Ray actor. It holds a replica of each model, by the model's key."""

    def __init__(self) -> None:
        self._replicas: dict[int, _Replica] = {}
        self._messages = _Messages()
        logger = logging.getLogger("bedside")
        logger.handlers, logger.propagate = [self._messages], False
        logger.setLevel(logging.INFO)

    async def node(self) -> Node:
        import ray

        return Node(address=ray.util.get_node_ip_address(), name=platform.node(), version=__version__)

    async def make(self, key: int, packed: bytes, gpu_share: GpuShare) -> Response:
        from ray import cloudpickle

        try:
            self._replicas[key] = _Replica(cloudpickle.loads(packed), gpu_share)
        except BedsideError as error:
            return Response(error=error)
        except Exception as error:  # A user's function can need anything.
            bug = describe_bug(error, quote=isinstance(error, ImportError | OSError))
            return Response(
                error=BedsideError(f"The model cannot be made: {bug}.\nInstall what it needs on every node.")
            )
        return Response()

    async def ask(self, key: int, method: str, *arguments: Any) -> Response:
        replica = self._replicas[key]
        response = Response()
        try:
            response.value = await replica.call(method, *arguments)
        except Exception as error:
            response.error = _portable(error, quote=replica.is_open)
        if method == "close":
            del self._replicas[key]
        response.server_output = replica.new_output()
        response.messages, self._messages.unsent = self._messages.unsent, []
        return response
