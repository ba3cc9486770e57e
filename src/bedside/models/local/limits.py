"""How much work one forward pass takes on: by the kind of device, and less after a fault."""

from typing import NamedTuple

_REPLIES_BEFORE_GROWING = 32


class PassSizes(NamedTuple):
    """The sizes of passes that suit a kind of device."""

    # The default for the most replies that are generated at once.
    batch_size: int
    # The most tokens in a pass that reads one prompt, and in one that reads several.
    chunk_tokens: int
    group_tokens: int
    # Reading this many tokens takes about as long as the least that any pass takes.
    overhead_tokens: int


# A few hundred tokens keep a CPU busy. Beyond that, padding only costs it the unmasked attention kernel.
_SIZES = {
    "cpu": PassSizes(batch_size=8, chunk_tokens=2048, group_tokens=512, overhead_tokens=16),
    "mps": PassSizes(batch_size=32, chunk_tokens=2048, group_tokens=2048, overhead_tokens=32),
    "cuda": PassSizes(batch_size=256, chunk_tokens=8192, group_tokens=8192, overhead_tokens=256),
}


def pass_sizes(device: str) -> PassSizes:
    """The sizes for a device such as cuda:1."""
    return _SIZES[device.partition(":")[0]]


class AdaptiveLimit:
    """A limit that halves after a fault, and doubles again after a stretch without one.

    So one long prompt slows no whole run.
    """

    def __init__(self, largest: int) -> None:
        self.largest = self.now = largest
        self._patience = _REPLIES_BEFORE_GROWING
        self._replies = 0
        self._on_trial = False

    def halve(self, failed_at: int) -> None:
        if self._on_trial:
            self._patience *= 2
        self.now, self._replies, self._on_trial = failed_at // 2, 0, False

    def count_reply(self) -> None:
        self._replies += 1
        if self._replies < self._patience:
            return
        self._replies, self._on_trial = 0, self.now < self.largest
        if not self._on_trial:
            self._patience = _REPLIES_BEFORE_GROWING
        self.now = min(2 * self.now, self.largest)
