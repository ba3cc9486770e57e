"""The settings of a Ray or Slurm cluster, and how a server's limits are divided among its workers."""

import re
import shlex
from dataclasses import KW_ONLY, dataclass

from bedside.core.errors import BedsideError
from bedside.models.model import Model

_MOST_WORKERS = 512
_SLURM_TIME = r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE"
_GPUS = r"-G.*|--gpus.*|(--gres=)?(.*,)?gpu:.*|--gres=gpu"
_OTHER_CLUSTER = r"-M.*|--clusters?(=.*)?"


def _require_count(name: str, value: object, most: int = 100_000) -> None:
    if type(value) is not int or not 1 <= value <= most:
        raise BedsideError(f"--{name} is a whole number from 1 to {most:,}. Correct it.")


@dataclass(frozen=True)
class Ray:
    """A Ray cluster that is already running, at HOST:PORT or `auto`. Each worker holds a copy of the models."""

    address: str
    _: KW_ONLY
    workers: int
    gpus_per_worker: float = 0
    cpus_per_worker: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.address, str) and re.fullmatch(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):\d+", self.address)):
            raise BedsideError(
                "--ray takes the HOST:PORT that `ray start --head` printed, or `auto`. Bedside starts no cluster.\n"
                "In place of a ray:// or http:// address, run the command on a node, as with `ray job submit`."
            )
        _require_count("workers", self.workers, _MOST_WORKERS)
        _require_count("cpus-per-worker", self.cpus_per_worker)
        gpus = self.gpus_per_worker
        if not isinstance(gpus, int | float) or not (0.001 <= gpus < 1 or (gpus >= 0 and gpus % 1 == 0)):
            raise BedsideError("On Ray, --gpus-per-worker is a whole number, or a share of one GPU such as 0.5.")


@dataclass(frozen=True, kw_only=True)
class Slurm:
    """A job array of `workers`, and a job that merges and scores. `sbatch` holds more of that command's flags."""

    workers: int
    gpus_per_worker: int | str = 0
    cpus_per_worker: int | None = None
    partition: str | None = None
    merge_partition: str | None = None
    time: str | None = None
    sbatch: str = ""
    wait: bool = True

    def __post_init__(self) -> None:
        _require_count("workers", self.workers, _MOST_WORKERS)
        if self.cpus_per_worker is not None:
            _require_count("cpus-per-worker", self.cpus_per_worker)
        if not re.fullmatch(r"0|([\w.-]+:)?[1-9]\d*", str(self.gpus_per_worker)):
            raise BedsideError("On Slurm, --gpus-per-worker is a whole number, or a type and a number, as in a100:2.")
        if self.time is not None and not re.fullmatch(_SLURM_TIME, str(self.time), re.I):
            raise BedsideError("--time is in minutes, or is HOURS:MINUTES:SECONDS or DAYS-HOURS. Correct it.")
        try:
            flags = shlex.split(self.sbatch)
        except (ValueError, AttributeError):
            raise BedsideError('--sbatch is one text, such as "--account=lab --mem=64G". Check its quotes.') from None
        if any(re.fullmatch(_GPUS, flag) for flag in flags):
            raise BedsideError(
                "The job that merges would get the GPUs of --sbatch too. Use --gpus-per-worker for them."
            )
        if {"-W", "--wait"}.intersection(flags):
            raise BedsideError("Bedside waits for its jobs by itself. Leave --wait out of --sbatch.")
        if any(re.fullmatch(_OTHER_CLUSTER, flag) for flag in flags):
            raise BedsideError("Bedside cannot follow jobs on another cluster. Leave out --clusters, and log in there.")


Cluster = Ray | Slurm


def is_one_server(model: Model) -> bool:
    """Whether all the workers call one server for this model, and do not each load or start a copy."""
    return bool(model.destinations()) and not model.starts_server


def divide_limits(model: Model, workers: int) -> None:
    """Give one worker its share of a server's rate and concurrency. This must come before the model's first call."""
    if is_one_server(model):
        rate, concurrency = model.settings.requests_per_minute, model.settings.concurrency
        own = {
            "requests_per_minute": rate and rate / workers,
            "concurrency": concurrency and max(concurrency // workers, 1),
        }
        model.settings = model.settings.model_copy(update=own)
