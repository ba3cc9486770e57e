"""A run's GPUs: planning on a machine that has none, and sharing them among models."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# A model's dtype, which identifies a run, follows from its device. No weights may be loaded while this is set.
gpus_elsewhere = ContextVar("gpus_elsewhere", default=False)


@dataclass(frozen=True)
class GpuShare:
    """What else is on a model's GPUs. By default it has them to itself."""

    # The bytes of each other model that is there at the same time, or 0 where that is not known.
    neighbours: tuple[int, ...] = ()
    # The part of a GPU that Ray has given the worker.
    fraction: float = 1.0


@contextmanager
def assuming_gpus(assumed: bool) -> Iterator[None]:
    """Within this block, `device=auto` means a CUDA GPU if `assumed`, whatever this machine has."""
    before = gpus_elsewhere.set(assumed)
    try:
        yield
    finally:
        gpus_elsewhere.reset(before)
