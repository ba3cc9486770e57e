"""The pool of Ray workers: which of them gets a call, what happens when one is lost, and a model's proxy for them."""

import asyncio
import logging
import os
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from bedside.core.benchmark_task import Limits
from bedside.core.calls import Reply, Request, Slot
from bedside.core.errors import BedsideError, CallFailedError, RunStoppedError, SessionLostError
from bedside.core.version import __version__
from bedside.models.devices import GpuShare
from bedside.models.model import Destination, Model
from bedside.models.settings import ModelSettings
from bedside.runner.cluster.ray.worker import Node, Response, ServerEndedError, Worker
from bedside.runner.cluster.settings import Ray

_log = logging.getLogger("bedside")


# A worker that is lost this often with no reply in between is not started again.
_STARTS = 3
# A call that was with this many lost workers may be what kills them.
_LOSSES_OF_A_CALL = 3
_REMEMBERED_CASES = 100_000
_PATIENCE_SECONDS = 60
_CLOSING_SECONDS = 60
_LOG_ON_WORKER = re.compile(r"/dev/fd/\d+")


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkerModel:
    """One model, as every worker is to hold it. `on_response` gets each response, with the worker's number."""

    key: int
    recipe: bytes
    slots: int
    on_response: Callable[[int, Response], None]
    gpu_share: Callable[[], GpuShare]


@dataclass(kw_only=True, eq=False)
class _Actor:
    """One start of a worker, as the pool knows it."""

    number: int
    actor: Any
    node: Node | None = None
    has_answered: bool = False
    lost: asyncio.Event = field(default_factory=asyncio.Event)
    slot_freed: asyncio.Event = field(default_factory=asyncio.Event)
    cause: str = ""
    # By model: the request to make it, and the number of its calls in flight.
    made: dict[WorkerModel, asyncio.Future[Response]] = field(default_factory=dict)
    load: Counter[WorkerModel] = field(default_factory=Counter)

    def __str__(self) -> str:
        return f"Worker {self.number} on {self.node.name}" if self.node else f"Worker {self.number}"


def _cause_of(error: Exception) -> str:
    """Why a worker was lost, in a few words. Ray's own message is many lines of ids."""
    if isinstance(error, ServerEndedError):
        return "its model's server ended"
    words = str(error)
    if "No module named" in words:
        return f"it has no module named{words.rpartition('No module named')[2].splitlines()[0]}; install it there"
    return "its node ran out of memory" if "low on memory" in words else "its process or its node ended"


class WorkerPool:
    """The workers of one command, which start with its first call. `admit` raises if a node may not see the cases."""

    def __init__(self, cluster: Ray, admit: Callable[[Node], None]) -> None:
        self._cluster = cluster
        self._admit = admit
        self._ready: list[_Actor] = []
        self._supervisors: list[asyncio.Task[None]] = []
        self._worker_of_session = OrderedDict[str, _Actor]()
        self._worker_of_case: dict[Hashable, _Actor] = {}
        self._waiting: defaultdict[WorkerModel, deque[asyncio.Future[None]]] = defaultdict(deque)
        self._error: BedsideError | RunStoppedError | None = None
        self._in_service = cluster.workers

    async def ask(
        self, model: WorkerModel, method: str, *arguments: Any, case: Hashable = None, session: str = ""
    ) -> Any:
        """Call a method of the model on a worker, and on another if that one is lost.

        A call in a `session` goes only to the worker that began it, which may hold the agent's state.
        """
        if not self._supervisors:
            numbers = range(1, self._cluster.workers + 1)
            self._supervisors = [asyncio.create_task(self._supervise(number)) for number in numbers]
        for _ in range(_LOSSES_OF_A_CALL):
            worker = await (self._home_of(model, session) if session else self._worker_for(model, case))
            worker.load[model] += 1
            try:
                return await self._ask(worker, model, method, *arguments)
            except (RayError, ServerEndedError) as error:
                self._lose(worker, error)
            finally:
                worker.load[model] -= 1
                worker.slot_freed.set()
                self._wake_one(model)
        raise CallFailedError(
            f"{_LOSSES_OF_A_CALL} workers were lost while they had it ({worker.cause}); "
            "with --concurrency 1, only a case that causes this fails"
        )

    async def _ask(self, worker: _Actor, model: WorkerModel, method: str, *arguments: Any) -> Any:
        if model not in worker.made:
            share = replace(model.gpu_share(), fraction=min(self._cluster.gpus_per_worker or 1, 1))
            worker.made[model] = asyncio.ensure_future(worker.actor.make.remote(model.key, model.recipe, share))
        making = worker.made[model]
        response = making.result() if making.done() else await asyncio.shield(making)
        if not response.error:
            response = await worker.actor.ask.remote(model.key, method, *arguments)
            model.on_response(worker.number, response)
        if isinstance(response.error, BedsideError | RunStoppedError):
            raise type(response.error)(f"{worker}: {response.error}")
        if response.error:
            raise response.error
        worker.has_answered = True
        if isinstance(response.value, Reply) and response.value.session:
            self._worker_of_session[response.value.session] = worker
            if len(self._worker_of_session) > _REMEMBERED_CASES:
                self._worker_of_session.popitem(last=False)
        return response.value

    async def _worker_for(self, model: WorkerModel, case: Hashable) -> _Actor:
        """Wait for a worker with a free slot. A case prefers its last worker, whose cache has its earlier turns."""
        while not self._error:
            free = [worker for worker in self._ready if worker.load[model] < model.slots]
            if free:
                home = self._worker_of_case.get(case)
                worker = home if home and home in free else min(free, key=lambda each: each.load[model])
                if case is not None:
                    if len(self._worker_of_case) > _REMEMBERED_CASES:
                        self._worker_of_case.clear()
                    self._worker_of_case[case] = worker
                return worker
            turn = asyncio.get_running_loop().create_future()
            self._waiting[model].append(turn)
            await turn
        raise self._error

    async def _home_of(self, model: WorkerModel, session: str) -> _Actor:
        """Wait until the session's worker has a free slot."""
        home = self._worker_of_session.get(session)
        while home and home in self._ready and not self._error:
            if home.load[model] < model.slots:
                return home
            await home.slot_freed.wait()
            home.slot_freed.clear()
        raise self._error or SessionLostError("the worker that had its session was lost")

    def _wake_one(self, model: WorkerModel) -> None:
        while self._waiting[model]:
            turn = self._waiting[model].popleft()
            if not turn.cancelled():
                turn.set_result(None)
                return

    def _wake(self) -> None:
        for model, waiting in self._waiting.items():
            while waiting:
                self._wake_one(model)

    def _lose(self, worker: _Actor, error: Exception) -> None:
        if not worker.lost.is_set():
            worker.cause = _cause_of(error)
            worker.lost.set()
            worker.slot_freed.set()
            self._ready = [each for each in self._ready if each is not worker]

    def _start_actor(self, number: int) -> _Actor:
        options = {
            "num_cpus": self._cluster.cpus_per_worker,
            "num_gpus": self._cluster.gpus_per_worker,
            "scheduling_strategy": "SPREAD",
            "max_concurrency": 20_000,
            "enable_task_events": False,
            # Ray would kill the process that stops a worker's server, and so leave the server on its GPUs.
            "runtime_env": {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "0"}},
        }
        return _Actor(number=number, actor=ray.remote(Worker).options(**options).remote())

    async def _supervise(self, number: int) -> None:
        """Start one worker, and another each time that it is lost."""
        starts_without_reply = 0
        while starts_without_reply < _STARTS:
            worker = self._start_actor(number)
            try:
                await self._await_arrival(worker)
                await worker.lost.wait()
            except RayError as error:
                self._lose(worker, error)
            except BedsideError as error:
                self._error = self._error or error
                self._wake()
                return
            finally:
                ray.kill(worker.actor)
            starts_without_reply = 0 if worker.has_answered else starts_without_reply + 1
            what_follows = "Another is started" if starts_without_reply < _STARTS else "It is not started again"
            _log.warning("%s is lost: %s. %s, and its calls go to the others.", worker, worker.cause, what_follows)
        self._in_service -= 1
        if not self._in_service:
            self._error = self._error or RunStoppedError(f"All workers are lost. The last: {worker.cause}.")
            self._wake()

    async def _await_arrival(self, worker: _Actor) -> None:
        """Wait until the worker has started, check its version and its node, and put it into service."""
        arrival = asyncio.ensure_future(worker.actor.node.remote())
        try:
            await asyncio.wait([arrival], timeout=_PATIENCE_SECONDS)
            if not arrival.done():
                _log.info("%s has yet to start. `ray status` shows what holds the cluster's resources.", worker)
            worker.node = node = await arrival
        finally:
            arrival.cancel()
        if node.version != __version__:
            raise BedsideError(f"{worker} has Bedside {node.version}, and this is {__version__}. Install the same.")
        self._admit(node)
        self._ready.append(worker)
        self._wake()

    async def close(self, model: WorkerModel) -> None:
        """Free a model on every worker."""
        closings = [
            asyncio.ensure_future(self._close_on(worker, model)) for worker in self._ready if model in worker.made
        ]
        if closings:
            await asyncio.wait(closings, timeout=_CLOSING_SECONDS)

    async def _close_on(self, worker: _Actor, model: WorkerModel) -> None:
        try:
            if not (await worker.made.pop(model)).error:
                model.on_response(worker.number, await worker.actor.ask.remote(model.key, "close"))
        except RayError as error:
            self._lose(worker, error)


class Replicas(Model):
    """A model as the runner sees it when its copies are on the workers.

    `planned` is never started. It tells what the model is, and counts tokens where it can.
    """

    def __init__(
        self, planned: Model, settings: ModelSettings, pool: WorkerPool, key: int, recipe: bytes, slots: int
    ) -> None:
        super().__init__(planned.name, settings)
        self._planned = planned
        self._pool = pool
        self._on_workers = WorkerModel(
            key=key, recipe=recipe, slots=slots, on_response=self._on_response, gpu_share=lambda: self.gpu_share
        )
        self._log: Path | None = None
        self.tokenizer, self.takes_tokens = planned.tokenizer, planned.takes_tokens
        self.gives_probabilities, self.takes_token_limit = planned.gives_probabilities, planned.takes_token_limit
        self.takes_gpus = planned.takes_gpus

    def identity(self) -> dict[str, Any]:
        return self._planned.identity()

    def limits(self) -> Limits | None:
        return self._planned.limits()

    def destinations(self) -> Sequence[Destination]:
        return self._planned.destinations()

    @property
    def starts_server(self) -> bool:
        return self._planned.starts_server

    def size_on_gpus(self) -> int:
        return self._planned.size_on_gpus()

    def runtime_info(self) -> dict[str, Any]:
        return self._planned.runtime_info()

    def prepare(self, *, log: Path | None, restricted: bool) -> None:
        self._log = log

    async def complete(self, request: Request, slot: Slot) -> Reply:
        reply: Reply = await self._pool.ask(
            self._on_workers, "complete", request, slot, case=(slot.case, slot.repeat), session=request.session
        )
        return reply

    async def count_tokens(self, text: str) -> int | None:
        if self.tokenizer or not (self.destinations() or self.starts_server):
            return self.count_offline(text)
        count: int | None = await self._pool.ask(self._on_workers, "count_tokens", text)
        return count

    async def close(self) -> None:
        await self._pool.close(self._on_workers)

    def _on_response(self, worker: int, response: Response) -> None:
        """Pass on a worker's log messages, and save its server's output in the run folder."""
        if not (self._log and (response.server_output or response.messages or response.error)):
            return
        log = self._log.with_stem(f"{self._log.stem}-worker-{worker}")
        if response.server_output:
            with suppress(OSError), open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(response.server_output)
        for level, message in response.messages:
            _log.log(level, "Worker %d: %s", worker, _LOG_ON_WORKER.sub(lambda _: str(log), message))
        if isinstance(response.error, BedsideError):
            response.error = BedsideError(_LOG_ON_WORKER.sub(lambda _: str(log), str(response.error)))
