"""How much memory is left. A GPU raises an error when it runs out, but Linux kills the process, so we look first."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil  # type: ignore[import-untyped]
import torch

# With less than this, the memory that the allocator holds on to matters.
_PLENTY = 2**30
_OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "bad_alloc",
    "CUBLAS_STATUS_ALLOC_FAILED",
    # oneDNN's words for it name no cause.
    "create a primitive",
    "execute a primitive",
)
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# The files of limit and use, and the prefix in memory.stat, under cgroups version 2 and version 1.
_LAYOUTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error of PyTorch, on any device, means a lack of memory."""
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY)


@cache
def _limited_groups() -> list[tuple[Path, int, str, str]]:
    """The control groups that limit this process's memory.

    Slurm and containers set their limit on its own group, or on one above it.
    """
    groups = []
    with suppress(OSError):
        for _, controller, own in (line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()):
            if controller in _LAYOUTS:
                limit_file, *rest = _LAYOUTS[controller]
                for path in (Path(own.lstrip("/")), *Path(own.lstrip("/")).parents):
                    folder = _GROUPS / controller / path
                    with suppress(OSError, ValueError):  # No such file, or "max".
                        if (limit := int((folder / limit_file).read_text())) < psutil.virtual_memory().total:
                            groups.append((folder, limit, rest[0], rest[1]))
    return groups


def _left_in_groups() -> Iterator[int]:
    for folder, limit, use_file, prefix in _limited_groups():
        with suppress(OSError, ValueError):
            counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            cached_files = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            yield limit - int((folder / use_file).read_text()) + cached_files


def _left_under_ulimit() -> Iterator[int]:
    """The bytes left under each `ulimit` on memory.

    Some schedulers limit a job this way. An allocation then fails, but not every library survives that.
    """
    if sys.platform == "linux":
        import resource

        for kind, measure in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), measure)


def free_main_memory() -> int:
    """The bytes that this process may still take, under the tightest limit."""
    return max(min([int(psutil.virtual_memory().available), *_left_in_groups(), *_left_under_ulimit()]), 0)


def free_memory(device: torch.device) -> int:
    """The bytes that new tensors may take on a device. Apple's GPUs share the main memory."""
    if device.type == "cuda":
        # The driver counts what PyTorch's allocator has set aside as used. Its wholly empty segments can serve again.
        counts = torch.cuda.memory_stats(device)
        reserved, active, scraps = (
            int(counts.get(f"{kind}_bytes.all.current", 0)) for kind in ("reserved", "active", "inactive_split")
        )
        return torch.cuda.mem_get_info(device)[0] + reserved - active - scraps
    if (free := free_main_memory()) >= _PLENTY:
        return free
    release_memory(device)
    return free_main_memory()


def release_memory(device: torch.device) -> None:
    """Return freed memory to the system. Allocators hold on to it otherwise, in pieces that may be too small."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()
    elif sys.platform == "linux":
        with suppress(AttributeError):  # Another C library than glibc.
            ctypes.CDLL(None).malloc_trim(0)
