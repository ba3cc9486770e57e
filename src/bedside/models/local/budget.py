"""Dividing the free memory between the running batch and the prefix cache."""

from bedside.models.local.kv_cache import KVLayout
from bedside.models.local.memory import free_memory

_CACHE_SHARE = 0.25
# Kept for the activations of a pass and the scores of a step, though never more than half of what is free.
_HEADROOM = {"cuda": 4 * 2**30}
_HEADROOM_ELSEWHERE = 256 * 2**20


class KVBudget:
    """The memory for keys and values, counted in positions, on whichever of the network's devices has the least.

    Free memory is measured anew each time, since another model or another program may take some.
    """

    def __init__(self, layout: KVLayout, cache_gb: float | None) -> None:
        self._sizes = layout.bytes_per_position
        self._resizing = 1 + layout.resizing_share
        self._headroom = {
            device: min(_HEADROOM.get(device.type, _HEADROOM_ELSEWHERE), free_memory(device) // 2)
            for device in self._sizes
        }
        self.cache_limit = None if cache_gb is None else int(cache_gb * 1e9 / self._sizes.total())

    def total(self, held: int) -> int:
        """The positions that there is memory for, with the `held` that have it already."""
        return held + min((free_memory(each) - self._headroom[each]) // size for each, size in self._sizes.items())

    def for_batch(self, total: int) -> int:
        """The batch's part. It leaves the prefix cache enough for conversations to go on, and itself room to resize."""
        reserved = _CACHE_SHARE * total if self.cache_limit is None else min(_CACHE_SHARE * total, self.cache_limit)
        return max(int((total - reserved) / self._resizing), 0)

    def for_cache(self, total: int, batch: int) -> int:
        """The prefix cache's part, beside a batch of this many positions."""
        wanted = _CACHE_SHARE * total if self.cache_limit is None else self.cache_limit
        return int(min(wanted, total - batch * self._resizing))
