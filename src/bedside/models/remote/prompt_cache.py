"""Where to ask a vendor to cache a prompt, for the APIs that cache only on request.

Writing a prefix costs a quarter more than reading it afresh, and each later use saves nine tenths. So a prefix is
marked only if the requests so far suggest that it will come again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from rapidfuzz.distance import Prefix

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


# About the 512 tokens below which no model caches anything.
_SHORTEST_OPENING = 2048
_MOST_OPENINGS = 256
_WRITES_ON_TRUST = 8


@dataclass(slots=True)
class _Opening:
    """The text that some messages have all begun with, and how much of it the vendor has cached."""

    shared: str
    cached: int = 0
    # The message that is on its way to have `pending` characters cached.
    writer: str | None = None
    pending: int = 0


class OpeningPlanner:
    """Finds the long opening that different messages share, such as the instructions before each case.

    An entry can be read only once the request that writes it is answered. Until then the others go unmarked, since
    each would pay to write it again.
    """

    def __init__(self) -> None:
        self._openings: dict[int, _Opening] = {}
        # What reads have saved, less what writes have cost, in writes.
        self._credit = float(_WRITES_ON_TRUST)

    def length_to_cache(self, before: Any, text: str) -> int:
        """How much of a message to mark, up to the end of a line, or 0. `before` is all that precedes it."""
        if len(text) <= _SHORTEST_OPENING:
            return 0
        key = hash((to_json(before), text[:_SHORTEST_OPENING]))
        opening = self._openings[key] = self._openings.pop(key, _Opening(text))
        if len(self._openings) > _MOST_OPENINGS:
            del self._openings[next(iter(self._openings))]
        opening.shared = text[: Prefix.similarity(opening.shared, text)]
        length = opening.shared.rfind("\n") + 1
        if opening.shared == text or 2 * length < _SHORTEST_OPENING or not text[length:].strip():
            return 0
        if length == opening.cached:
            self._credit += 1 / _BREAK_EVEN
            return length
        if opening.writer is not None or self._credit < 1:
            return 0
        self._credit -= 1
        opening.writer, opening.pending = text, length
        return length

    def after_call(self, text: str) -> None:
        """Take note that the request with this message has ended."""
        for opening in self._openings.values():
            if opening.writer == text:
                opening.writer, opening.cached = None, opening.pending
