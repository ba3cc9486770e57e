"""Where to ask a vendor to cache a prompt, for the APIs that cache only on request.

Writing a prefix costs a quarter more than reading it afresh, and each later use saves nine tenths. So a prefix is
marked only if the requests so far suggest that it will come again.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from bedside.core.encoding import to_json

_BREAK_EVEN = 0.25 / 0.9
_WEIGHT_OF_LATEST = 1 / 16
_MOST_REMEMBERED = 50_000


class _Place:
    """A place in requests, such as their end, and how often a later request has begun with all that precedes it."""

    def __init__(self, reuse: float) -> None:
        self.prefixes: set[int] = set()
        self._reuse = reuse

    def pays(self, prefixes: Sequence[int], place: int) -> bool:
        """Take note of a request, and say whether to mark its prefix that ends at `place`."""
        if self.prefixes:
            self._reuse += ((not self.prefixes.isdisjoint(prefixes)) - self._reuse) * _WEIGHT_OF_LATEST
        self.prefixes.add(prefixes[place])
        return self._reuse > _BREAK_EVEN


class CachePlanner:
    """Chooses the cache breakpoints of one model's requests."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._seen: set[int] = set()
        self._chosen: dict[int, list[int]] = {}
        # Most tasks share all but their last message. The first call goes alone, so it can write that for the rest.
        self._before_last = _Place(reuse=_BREAK_EVEN + 0.01)
        self._last = _Place(reuse=0.0)

    def breakpoints(self, parts: Sequence[Any], *, goes_on: bool = False) -> list[int]:
        """The indexes of the parts that a breakpoint should follow, of which there are three at most.

        `parts` are the tools with the system text, and then each turn. A conversation `goes_on` if it is sure to.
        """
        if len(parts) < 2:
            return []
        if len(self._seen) > _MOST_REMEMBERED:
            self._start_afresh()
        prefixes = list(accumulate((hash(to_json(part)) for part in parts), lambda before, part: hash((before, part))))
        # A retry or a repeat says nothing of what different requests share.
        if prefixes[-1] not in self._chosen:
            self._chosen[prefixes[-1]] = self._choose(prefixes, goes_on=goes_on)
        return self._chosen[prefixes[-1]]

    def _choose(self, prefixes: Sequence[int], *, goes_on: bool) -> list[int]:
        last = len(prefixes) - 1
        longest_shared = [place for place in range(last) if prefixes[place] in self._seen][-1:]
        self._seen.update(prefixes)
        chosen = set(longest_shared)
        if self._before_last.pays(prefixes, last - 1):
            chosen.add(last - 1)
        if self._last.pays(prefixes, last) or goes_on:
            chosen.add(last)
        return sorted(chosen)
