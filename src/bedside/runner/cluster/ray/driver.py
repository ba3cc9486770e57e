"""The command's side of a run on Ray: joining the cluster, the privacy guard, and which models go to the workers."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bedside.analysis.results import Run
from bedside.core.errors import BedsideError, describe_bug, first_line_of, pluralize
from bedside.core.roles import CANDIDATE
from bedside.models import guard
from bedside.models.config import load_config, load_declarations
from bedside.models.extras import missing_extra
from bedside.models.model import Model, underlying_model, with_settings
from bedside.models.settings import ModelSettings
from bedside.runner.batch import Batch, PlannedRun, run_sequentially
from bedside.runner.cluster.ray.worker import ModelRecipe, Node, identity_of
from bedside.runner.cluster.settings import Ray, is_one_server
from bedside.runner.part import Part
from bedside.runner.runner import default_concurrency, models_of

_log = logging.getLogger("bedside")

if TYPE_CHECKING:
    from bedside.runner.cluster.ray.pool import WorkerPool

_CONNECT_SECONDS = 10


def _restricted_task(batch: Batch) -> str | None:
    """The name of a task whose data is restricted, if the batch has one."""
    return next((part.task.name for part in batch.parts if part.task.access != "open"), None)


def _hosts(batch: Batch) -> guard.Hosts:
    """The declarations for all the batch's tasks together, since they share the cluster and its models."""
    return load_declarations(place for part in batch.parts for place in part.places)


def check_fit(batch: Batch, cluster: Ray) -> None:
    """Refuse a model that cannot go to Ray, and a cluster that may not see the cases, without connecting to it."""
    for model in models_of(batch.parts):
        if model.identity().get("provider") == "encoder":
            raise BedsideError(f"{model.name} belongs to its task, and cannot go to Ray. Use --slurm, or one machine.")
        if model.identity().get("provider") == "vllm" and not cluster.gpus_per_worker:
            raise BedsideError(f"Each worker starts a vLLM for {model.name}, and needs GPUs. Add --gpus-per-worker N.")
    if cluster.address != "auto":
        guard.clear_cluster(cluster.address, (), _hosts(batch), _restricted_task(batch))


def run_on_ray(batch: Batch, cluster: Ray, *, progress: bool) -> Sequence[Run]:
    """Execute the runs in this process, with their models on the cluster's workers."""
    hosts, restricted = _hosts(batch), _restricted_task(batch)
    with connected(cluster.address) as ray:
        from bedside.runner.cluster.ray.pool import WorkerPool

        # On the head node, loopback is merely another way to reach a cluster that has an address of its own.
        is_indirect = cluster.address == "auto" or guard.is_loopback(cluster.address.rpartition(":")[0])
        address = ray.get_runtime_context().gcs_address if is_indirect else cluster.address
        nodes = [node for node in ray.nodes() if node["Alive"]]
        names = [(node["NodeManagerAddress"], node["NodeManagerHostname"]) for node in nodes]
        declaration = guard.clear_cluster(address, names, hosts, restricted)
        _require_room(nodes, cluster)

        def admit(node: Node) -> None:
            guard.clear_cluster(address, [(node.address, node.name)], hosts, restricted)

        placement = _Placement(batch, cluster, hosts, WorkerPool(cluster, admit), declaration)
        described = {"kind": "ray", "name": declaration["host"], "workers": cluster.workers}
        return run_sequentially([placement.placed(run) for run in batch.runs], progress=progress, cluster=described)


class _Placement:
    """Puts proxies in the place of the models that go to the workers.

    The candidate goes there, as does every model that is loaded or started. Others are called from this process.
    """

    def __init__(self, batch: Batch, cluster: Ray, hosts: guard.Hosts, pool: "WorkerPool", declaration: dict[str, Any]):
        self._batch = batch
        self._workers = cluster.workers
        self._config = load_config()
        self._hosts = hosts
        self._pool = pool
        self._declaration = declaration
        self._candidates = {underlying_model(part.models[CANDIDATE]) for part in batch.parts}
        self._slots = max(map(self._slots_of, batch.runs))
        self._proxies: dict[Model, Model] = {}

    @staticmethod
    def _slots_of(run: PlannedRun) -> int:
        return run.settings.concurrency or default_concurrency(run.parts)

    def placed(self, run: PlannedRun) -> PlannedRun:
        settings = run.settings.model_copy(update={"concurrency": self._slots_of(run) * self._workers})
        return replace(run, parts=[self._placed_part(part) for part in run.parts], settings=settings)

    def _placed_part(self, part: Part) -> Part:
        def placed(models: Mapping[str, Model]) -> dict[str, Model]:
            return {role: self._proxy(model) for role, model in models.items()}

        declarations = dict(part.declarations)
        for role, model in part.models.items():
            if self._proxy(model) is not model:
                declarations[role] = [*declarations[role], self._declaration]
        return replace(
            part,
            solvers=placed(part.solvers),
            jury=part.jury and replace(part.jury, judges=placed(part.jury.judges)),
            reader=part.reader and replace(part.reader, model=self._proxy(part.reader.model)),
            declarations=declarations,
        )

    def _proxy(self, model: Model) -> Model:
        """What the runner calls in place of this model. It is the model itself if that stays here."""
        if model not in self._proxies:
            self._proxies[model] = self._new_proxy(model)
        return self._proxies[model]

    def _new_proxy(self, model: Model) -> Model:
        from bedside.runner.cluster.ray.pool import Replicas

        loaded = underlying_model(model)
        if loaded is not model:
            return with_settings(self._proxy(loaded), model.name, self._for_all_workers(model))
        origin = self._batch.pool.origin_of(model)
        if origin is None:
            _log.info("%s needs no worker, and runs in this process.", model.name)
            return model
        if is_one_server(model) and model not in self._candidates:
            return model
        slots = min(model.settings.concurrency or self._slots, self._slots)
        recipe = self._recipe(model, *origin)
        return Replicas(model, self._for_all_workers(model), self._pool, len(self._proxies), recipe, slots)

    def _for_all_workers(self, model: Model) -> ModelSettings:
        """The model's settings, with the concurrency of all its copies together."""
        if (own := model.settings.concurrency) and not is_one_server(model):
            return model.settings.model_copy(update={"concurrency": own * self._workers})
        return model.settings

    def _recipe(self, model: Model, spec: Any, typed: Mapping[str, Any]) -> bytes:
        """What a worker needs to make the model, pickled."""
        from ray import cloudpickle

        # Of bedside.toml, only this model: another's entry may hold a key.
        named = {name: entry for name, entry in self._config.models.items() if name == spec}
        recipe = ModelRecipe(
            spec=spec,
            name=model.name,
            typed=typed,
            config=replace(self._config, models=named),
            hosts=self._hosts,
            variables={name: os.environ[name] for name in model.variables() if name in os.environ},
            workers=self._workers,
            directory=Path.cwd(),
            identity=identity_of(model),
            restricted_task=_restricted_task(self._batch),
        )
        try:
            return bytes(cloudpickle.dumps(recipe))
        except Exception as error:  # A user's object can raise anything when it is pickled.
            raise BedsideError(
                f"{model.name} cannot be sent to a worker: {describe_bug(error, quote=isinstance(error, TypeError))}.\n"
                "Let the function open its connections, locks and files when it is first called."
            ) from None


def _import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise missing_extra("Running on a Ray cluster", "ray") from None
    return ray


def _require_listener(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would try it for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, OverflowError):
        raise BedsideError(
            f"No Ray cluster answers at {address}. No request was sent.\n"
            "Give the address that `ray start --head` printed, and run the command on one of the cluster's nodes."
        ) from None


@contextmanager
def _keeping_handlers() -> Iterator[None]:
    """Undo Ray's taking over of SIGTERM, which must go on ending a run as Ctrl-C does."""
    terminate, hook = signal.getsignal(signal.SIGTERM), sys.excepthook
    try:
        yield
    finally:
        sys.excepthook = hook
        if terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, terminate)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Join the cluster, and yield the `ray` module. A connection that the caller has made is used, and left open."""
    ray = _import_ray()
    if ray.is_initialized():
        joined = ray.get_runtime_context().gcs_address
        if address not in ("auto", joined):
            raise BedsideError(f'This program has joined the Ray cluster at {joined}. Give that address, or "auto".')
        yield ray
        return
    named = os.environ.get("RAY_ADDRESS", "")
    if address != "auto":
        _require_listener(address)
    elif named == "local" or "://" in named:
        raise BedsideError("RAY_ADDRESS is not a HOST:PORT. Give the cluster's address to --ray.")
    try:
        with _keeping_handlers():
            # What workers print may quote a case.
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # Ray has no base error for this.
        ray.shutdown()
        raise BedsideError(
            f"The Ray cluster at {address} cannot be joined: {first_line_of(error)[:300]}\n"
            "Start it, and run the command on one of its nodes, with the same versions of Ray and Python."
        ) from None
    with redirect_stdout(sys.stderr):  # Ray prints there when a worker dies, which would spoil --json.
        try:
            yield ray
        finally:
            ray.shutdown()


def _require_room(nodes: Sequence[Mapping[str, Any]], cluster: Ray) -> None:
    """Refuse workers that fit on no node, which Ray would keep waiting for ever."""
    needs: dict[str, float] = {"CPU": cluster.cpus_per_worker}
    if cluster.gpus_per_worker:
        needs["GPU"] = cluster.gpus_per_worker
    wanted = " and ".join(f"1 {kind}" if amount == 1 else f"{amount:g} {kind}s" for kind, amount in needs.items())
    room = sum(
        min(int(node["Resources"].get(kind, 0) / amount + 1e-9) for kind, amount in needs.items()) for node in nodes
    )
    if not room:
        raise BedsideError(
            f"No node of the Ray cluster has {wanted} for a worker. No request was sent.\n"
            "Lower --gpus-per-worker or --cpus-per-worker. If the cluster scales by itself, keep one such node running."
        )
    if room < cluster.workers:
        _log.warning(
            "The cluster has room for %s with %s. The others start if it grows.", pluralize(room, "worker"), wanted
        )
