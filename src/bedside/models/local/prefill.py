"""Choosing the prompts that one forward pass reads together."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bedside.models.local.forward import PADDING
from bedside.models.local.generation import Generation
from bedside.models.local.jobs import Job
from bedside.models.local.prefix_cache import longest_match, packed

# How many prompts may be looked up in the prefix cache and then passed over. The device is idle meanwhile.
_MOST_PASSED_OVER = 32
_PADDING_SHARE = 0.05
# Two prompts that begin with this many uncached tokens in common are read in turn, so that the second finds them.
_WORTH_SHARING = 16
# The memory of attention grows with the cached positions too. A pass may have this many for each token of its limit.
_POSITIONS_PER_TOKEN = 16


@dataclass(eq=False)
class Call:
    """A job that has begun. It outlives a pass that fails, so that its reply goes on from the last token."""

    job: Job
    generation: Generation
    # The most tokens of it in one pass. It halves whenever the call runs out of memory with no other in the batch.
    chunk_tokens: int
    # The tokens that a prefill must cover, but for the last, which goes through the network in any case.
    reusable: bytes = field(init=False)

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Prepare for a prefill, which also covers the reply so far."""
        self.reusable = packed(self.tokens[:-1])

    @property
    def tokens(self) -> list[int]:
        return self.generation.prompt + self.generation.tokens

    @property
    def length(self) -> int:
        return len(self.generation.prompt) + len(self.generation.tokens)

    def last_tokens(self, count: int) -> list[int]:
        """The last tokens, padded on the left if there are too few."""
        return [PADDING] * (count - self.length) + self.tokens[-count:]


def choose_group(
    first: Call,
    others: Sequence[Call],
    *,
    cached: Callable[[Call], int],
    most_rows: Callable[[int], int],
    most_tokens: int,
    free_padding: int,
) -> list[Call]:
    """`first`, and those of the others that can be read with it at little cost in padding.

    `cached` gives the length of a call's known prefix, and `most_rows` how many new rows fit if one has a given length.
    """
    group, longest = [first], first.length
    widest = useful = first.length - cached(first)
    passed_over = 0
    tried = most_rows(longest) + _MOST_PASSED_OVER
    for call in heapq.nsmallest(tried, others, key=lambda call: (-call.job.turn, abs(call.length - first.length))):
        rows = len(group) + 1
        if rows * widest > most_tokens or rows > most_rows(longest) or passed_over == _MOST_PASSED_OVER:
            break
        known = cached(call)
        unread, length = call.length - known, max(longest, call.length)
        tokens = rows * max(widest, unread)
        if (
            tokens <= min(most_tokens, (useful + unread) * (1 + _PADDING_SHARE) + free_padding)
            and rows * length <= _POSITIONS_PER_TOKEN * most_tokens
            and rows <= most_rows(length)
            and longest_match(call.reusable, [each.reusable for each in group]).length < known + _WORTH_SHARING
        ):
            group.append(call)
            longest, widest, useful = length, max(widest, unread), useful + unread
        else:
            passed_over += 1
    return group
