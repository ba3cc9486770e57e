"""The GPUs that a server will see, and how a model is spread over them. No driver is loaded into this process."""

import os
import subprocess
from dataclasses import dataclass
from itertools import takewhile

from bedside.models.devices import GpuShare

# NVIDIA's, and then AMD's.
_VISIBILITY = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_QUERY = ("nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits")
# The rest is left for each process's own CUDA context.
_USABLE = 0.9


@dataclass(frozen=True)
class Gpus:
    """The number of visible GPUs, and the bytes of the smallest, or 0 where that is not known."""

    count: int
    memory_each: int = 0


def _installed() -> list[tuple[str, int]]:
    """Each NVIDIA GPU's UUID and bytes."""
    try:
        listing = subprocess.run(_QUERY, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = (line.partition(", ") for line in listing.splitlines() if line.startswith("GPU-"))
    return [(uuid, int(mebibytes) << 20 if mebibytes.isdigit() else 0) for uuid, _, mebibytes in rows]


def visible_gpus() -> Gpus:
    """The GPUs of this machine, or those of them that Slurm, Ray or the user has named."""
    installed = _installed()
    named = next((os.environ[variable] for variable in _VISIBILITY if variable in os.environ), None)
    if named is None:
        return Gpus(len(installed), min((memory for _, memory in installed), default=0))
    if named.startswith("MIG-"):  # A process can use only one slice of a divided GPU.
        return Gpus(1)

    def memory_of(device: str) -> int | None:
        """None for a name that stands for no GPU."""
        if not installed:
            return 0 if device.isdigit() or device.startswith("GPU-") else None
        for index, (uuid, memory) in enumerate(installed):
            if device == str(index) or (device.startswith("GPU-") and uuid.startswith(device)):
                return memory
        return None

    # CUDA reads the list up to the first name that it does not know.
    memories = list(takewhile(lambda memory: memory is not None, map(memory_of, map(str.strip, named.split(",")))))
    return Gpus(len(memories), min((memory or 0 for memory in memories), default=0))


def tensor_parallel_size(gpus: int, heads: int, key_value_heads: int) -> int:
    """The most GPUs over which each layer can be split. Pipeline stages make use of the others.

    Each GPU needs as many heads as the next, and a key-value head is either whole on one or copied to several. It is
    a power of two, since the other dimensions of a network seldom divide by anything else.
    """

    def fits(size: int) -> bool:
        return gpus % size == heads % size == 0 and (key_value_heads % size == 0 or size % key_value_heads == 0)

    size = 1
    while fits(2 * size):
        size *= 2
    return size


def memory_share(size: int, share: GpuShare, gpus: Gpus) -> float | None:
    """The share of each GPU's memory for a model of `size` bytes, or None if it has the GPUs to itself.

    Each model gets room for its weights, and an equal part of the rest.
    """
    if share == GpuShare():
        return None
    usable, sizes, total = _USABLE * share.fraction, (size, *share.neighbours), gpus.count * gpus.memory_each
    if not all(sizes):
        return usable / len(sizes)
    if sum(sizes) >= usable * total:  # They may still fit, if they are loaded with fewer bits than they are stored.
        return usable * size / sum(sizes)
    return size / total + (usable - sum(sizes) / total) / len(sizes)
