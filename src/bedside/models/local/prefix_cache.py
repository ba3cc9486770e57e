"""The prefix cache, which lets a prompt reuse the keys and values of a reply that has ended."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Prefix

from bedside.models.local.kv_cache import KVStates

# A template may write the end of a prompt differently once the reply follows it.
_REWRITTEN_TOKENS = 32
_TOKEN_BYTES = array("i").itemsize


def packed(tokens: Sequence[int]) -> bytes:
    """Tokens as bytes, which can be compared a hundred times as fast as a list."""
    return array("i", tokens).tobytes()


class Match(NamedTuple):
    """The sequence that shares the longest prefix with another, and the length of that prefix."""

    length: int
    place: int


def longest_match(tokens: bytes, others: Sequence[bytes]) -> Match:
    """Of sequences that match equally far, the first is taken."""
    best = process.extractOne(tokens, others, scorer=Prefix.similarity)
    return Match(int(best[1]) // _TOKEN_BYTES, best[2]) if best else Match(0, 0)


class _Entry(NamedTuple):
    states: KVStates
    prompt_length: int


class PrefixCache:
    """The keys and values of finished replies, by their packed tokens. The oldest is evicted first."""

    def __init__(self) -> None:
        self._entries: dict[bytes, _Entry] = {}
        self.positions = 0

    def match(self, tokens: bytes) -> int:
        """How many of the first tokens are known."""
        return longest_match(tokens, list(self._entries)).length

    def states(self, tokens: bytes) -> KVStates:
        """The keys and values that share the longest prefix with these tokens. There must be a match."""
        return list(self._entries.values())[longest_match(tokens, list(self._entries)).place].states

    def evict_last_turn(self, tokens: bytes) -> None:
        """Evict the entry whose conversation these tokens continue, since their row now holds all that is of use."""
        newest_first = list(reversed(self._entries))
        shared, place = longest_match(tokens, newest_first)
        if shared and shared >= self._entries[newest_first[place]].prompt_length - _REWRITTEN_TOKENS:
            self._evict(newest_first[place])

    def add(self, tokens: bytes, states: KVStates, prompt_length: int, *, most: int, positions: int) -> None:
        """Keep a copy of `states`, and evict others so that at most `most` are left, within this many positions."""
        length = len(tokens) // _TOKEN_BYTES
        if length > positions or tokens in self._entries:
            return
        self.shrink(positions - length)
        while len(self._entries) >= most:
            self._evict(next(iter(self._entries)))
        self._entries[tokens] = _Entry([block.clone() for block in states], prompt_length)
        self.positions += length

    def shrink(self, positions: int) -> None:
        """Evict until at most this many positions are left."""
        while self._entries and self.positions > positions:
            self._evict(next(iter(self._entries)))

    def _evict(self, tokens: bytes) -> None:
        del self._entries[tokens]
        self.positions -= len(tokens) // _TOKEN_BYTES
