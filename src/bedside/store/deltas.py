"""Deltas: a text or a list of messages, given as spans of an earlier one and what is new between them.

Each call of a conversation repeats the one before it. Written out whole, n turns would take n² of space.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import indexOf
from typing import Any, Generic, NamedTuple, TypeVar

_Name = TypeVar("_Name")
_Items = TypeVar("_Items", str, list[Any])

# A span of fewer characters saves nothing.
SHORTEST_SHARED = 48
# No later text builds on a shorter one.
SHORTEST_BASE = 200
# Exports and pages have this many of a role's calls in a case whole. The ward's agents make eleven.
WHOLE_CALLS = 12

# Each search passes over the base once, so this keeps the work linear in its length.
_MOST_SEARCHES = 64
_MOST_BASES = 16
# A base of which this much has been taken over has a successor, and is forgotten.
_SUCCEEDED = 0.9


class Span(NamedTuple):
    """The items of a base from `start` up to `end`."""

    start: int
    end: int


class Delta(NamedTuple, Generic[_Name]):
    """What something shares with the `base` of this name. `spans` are by their place in the new thing."""

    base: _Name
    spans: dict[int, Span]

    @property
    def shared(self) -> int:
        return sum(end - start for start, end in self.spans.values())

    def pieces(self, new: Sequence[Any]) -> Iterator[Any]:
        """The new thing in order: a `Span` for what the base has, and its own slice for the rest."""
        done = 0
        for place, span in self.spans.items():
            if place > done:
                yield new[done:place]
            yield span
            done = place + span.end - span.start
        if done < len(new):
            yield new[done:]


def _longest(most: int, agree: Callable[[int, int], bool]) -> int:
    """The length of the run in which two sequences `agree`. It compares slices, which is far quicker than items."""
    if agree(0, most):
        return most
    same, different = 0, most
    while different - same > 1:
        middle = (same + different) // 2
        same, different = (middle, different) if agree(same, middle) else (same, middle)
    return same


def _find(base: _Items, probe: _Items, start: int) -> int | None:
    """Where the base has the probe. Parts mostly keep their order, so it looks from `start` on first."""
    for begin in (start, 0) if start else (0,):
        try:
            if isinstance(base, str):
                return base.index(probe, begin)
            # Not `list.index`, whose error spells out the whole message.
            return begin + indexOf(islice(base, begin, None), probe[0])
        except ValueError:
            continue
    return None


def _widened(new: _Items, base: _Items, at: int, found: int, done: int) -> tuple[int, Span]:
    """The longest match in which `new[at]` is `base[found]`, and that begins no earlier than `done`."""
    before = _longest(min(at - done, found), lambda i, j: new[at - j : at - i] == base[found - j : found - i])
    after = _longest(
        min(len(new) - at, len(base) - found), lambda i, j: new[at + i : at + j] == base[found + i : found + j]
    )
    return at - before, Span(found - before, found + after)


def shared_spans(new: _Items, base: _Items) -> dict[int, Span]:
    """The spans of the base that recur in the new text or list, by their place there.

    After each miss it skips twice as far. It may so pass over a span, but only one that is shorter than the new
    material before it. `difflib` would find them all, in quadratic time.
    """
    shortest = SHORTEST_SHARED if isinstance(new, str) else 1
    spans: dict[int, Span] = {}
    at = done = last_end = shared = 0
    stride = shortest
    for _ in range(_MOST_SEARCHES):
        if at + shortest > len(new) or shared + shortest > len(base):
            break
        found = _find(base, new[at : at + shortest], last_end)
        if found is None:
            at, stride = at + stride, 2 * stride
            continue
        place, span = _widened(new, base, at, found, done)
        spans[place] = span
        shared += span.end - span.start
        at = done = place + span.end - span.start
        last_end, stride = span.end, shortest
    return spans


class Bases(Generic[_Name]):
    """The latest texts, or the latest lists of messages, of one case. Several conversations may take turns in it."""

    def __init__(self) -> None:
        self._latest: dict[_Name, Any] = {}

    def closest(self, new: _Items) -> Delta[_Name] | None:
        """The delta from the base that shares most with it, or None if none shares anything."""
        best, most = None, 0
        for name, base in sorted(self._latest.items(), key=lambda each: len(each[1]), reverse=True):
            if min(len(base), len(new)) <= most:
                break
            delta = Delta(name, shared_spans(new, base))
            if delta.shared > most:
                best, most = delta, delta.shared
        return best

    def add(self, name: _Name, new: _Items) -> Delta[_Name] | None:
        """Remember it, and return its delta from the `closest` of the earlier ones."""
        delta = self.closest(new) if self._latest else None
        if delta and delta.shared >= _SUCCEEDED * len(self._latest[delta.base]):
            del self._latest[delta.base]
        self._latest[name] = new
        if len(self._latest) > _MOST_BASES:
            del self._latest[next(iter(self._latest))]
        return delta
