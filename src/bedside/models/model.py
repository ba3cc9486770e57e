"""What the runner needs from any model."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from bedside.core.benchmark_task import Limits
from bedside.core.calls import Reply, Request, Slot
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError
from bedside.models.devices import GpuShare
from bedside.models.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A host that case text would pass through."""

    host: str
    port: int
    kind: str = "server"


# Raises BedsideError if restricted cases may not go on to the host. The flag says whether one has gone there already.
RelayGuard = Callable[[Destination, bool], None]

# Where the server applies the chat template: more than the common templates add.
_TEMPLATE_TOKENS, _MESSAGE_TOKENS = 32, 6


class Model(ABC):
    """A source of replies: a server, weights in this process, a function or a file of outputs.

    Making one is cheap and sends no case text: weights and servers start with the first call.
    """

    default_concurrency = 16
    # False where replies are given and not generated, so that decoding settings mean nothing.
    generates = True
    # True where a request's tokens are read as such, and the reply gives its own.
    takes_tokens = False
    # True where `max_tokens` limits its replies.
    takes_token_limit = False
    is_person = False
    # True where every reply has the probabilities of its labels.
    gives_probabilities = False
    # True where Bedside lays it out over the GPUs, within its `gpu_share`.
    takes_gpus = False
    gpu_share = GpuShare()

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.name = name
        self.settings = settings
        # A Hugging Face tokenizer, where one is at hand.
        self.tokenizer: Any = None
        # One for each restricted task that it is cleared for, in case its server turns out to pass requests on.
        self.relay_guards: list[RelayGuard] = []

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """What decides the replies besides the request, for the manifest. Never an address, a key or a limit."""

    @abstractmethod
    async def complete(self, request: Request, slot: Slot) -> Reply:
        """Answer one request.

        Raises CallFailedError for one call, and BedsideError or RunStoppedError for a fault that all would meet.
        """

    def limits(self) -> Limits | None:
        """The model's context and reply limits, or None if it reads no prompt as tokens."""
        return Limits(
            context=self.settings.context_length,
            max_tokens=self.settings.max_tokens,
            framing=lambda messages: _TEMPLATE_TOKENS + _MESSAGE_TOKENS * messages,
            continues=self.settings.api == "completions",
        )

    def release(self) -> None:  # noqa: B027
        """Free what is held for one part, once that part has no more calls to make."""

    def destinations(self) -> Sequence[Destination]:
        """The hosts that case text would pass through, for the privacy guard."""
        return ()

    @property
    def starts_server(self) -> bool:
        """Whether Bedside starts a server for it, so that each worker of a cluster has its own."""
        return bool(self.settings.serve)

    def size_on_gpus(self) -> int:
        """The bytes that it needs at the least, or 0 if that is not known."""
        return 0

    @property
    def server_has_ended(self) -> bool:
        """True once a server that Bedside started for it is gone."""
        return False

    def variables(self) -> Sequence[str]:
        """The environment variables that hold its key and its address."""
        return ()

    def runtime_info(self) -> dict[str, Any]:
        """Where it ran, for the manifest."""
        return {}

    @property
    def address(self) -> str | None:
        """Where it is served, in words that hold no key. None for a model in this process."""
        return self.runtime_info().get("address")

    def prepare(self, *, log: Path | None, restricted: bool) -> None:  # noqa: B027
        """Say where a managed server's output goes, and whether the cases are restricted.

        Called once the guard has agreed. Without a `log` file, nothing will be sent.
        """

    def require_program(self) -> None:  # noqa: B027
        """Raise BedsideError if this machine lacks the program that is to serve it."""

    def count_offline(self, text: str) -> int | None:
        """The text's length in tokens by a tokenizer in this process, or None if there is none."""
        return len(self._encoded(text)) if self.tokenizer else None

    def _encoded(self, text: str) -> list[int]:
        return list(self._required_tokenizer().encode(well_formed(text), add_special_tokens=False))

    def _required_tokenizer(self) -> Any:
        if self.tokenizer is None:
            raise BedsideError(
                f"The tokens of {self.name} are needed, and its server does not give them.\n"
                "Name the model's tokenizer with tokenizer=, as a Hugging Face name or a folder."
            )
        return self.tokenizer

    async def tokenize(self, text: str) -> list[int]:
        return self._encoded(text)

    async def detokenize(self, tokens: list[int]) -> str:
        return str(self._required_tokenizer().decode(tokens, clean_up_tokenization_spaces=False))

    async def count_tokens(self, text: str) -> int | None:
        """The text's length in tokens, which may take a request. None if nothing can count them."""
        return self.count_offline(text)

    async def close(self) -> None:  # noqa: B027
        """Release connections, servers and weights."""


class _View:
    """A loaded model under another name and other decoding settings."""

    def __init__(self, model: Model, name: str, settings: ModelSettings) -> None:
        self.loaded, self.name, self.settings = model, name, settings

    def limits(self) -> Limits | None:
        limits = self.loaded.limits()
        return limits and replace(limits, max_tokens=self.settings.max_tokens)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loaded, name)


def with_settings(model: Model, name: str, settings: ModelSettings) -> Model:
    """The same model with other decoding settings. They travel with each request, so nothing is loaded again."""
    return cast(Model, _View(model, name, settings))


def underlying_model(model: Model) -> Model:
    """The model behind a view from `with_settings`, or else the model itself."""
    return getattr(model, "loaded", model)


_Value = TypeVar("_Value")


async def in_daemon_thread(work: Callable[[], _Value]) -> _Value:
    """Run blocking work on a thread of its own.

    Unlike the default executor's threads, this one does not hold up Ctrl-C.
    """
    future: Future[_Value] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                # asyncio cannot pass StopIteration on, and would wait for ever.
                future.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def ends_run(error: BaseException) -> bool:
    """Whether what came out of a user's code is the run's own interruption, and so must pass.

    Anything else fails one case. If that code's `sys.exit(0)` passed, the command would seem to have succeeded, and if
    a cancellation of its own did, the case would vanish without a record.
    """
    if isinstance(error, asyncio.CancelledError):
        return (task := asyncio.current_task()) is not None and task.cancelling() > 0
    return not isinstance(error, Exception | SystemExit)
