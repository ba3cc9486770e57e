"""The KV cache of the running batch, which rows join and leave without a copy of the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import torch

from bedside.models.local.memory import release_memory

# The keys and values of one sequence: a tensor for each block, shaped [planes, heads, positions, head size].
KVStates = list[torch.Tensor]

_BLOCKS = 8
_SMALLEST_MARGIN = 64
# A copy of the whole cache is not worth fewer new rows than this.
_LEAST_GROWTH = 1.25


class _Block(NamedTuple):
    """Planes that share one tensor. A plane is one layer's keys, or its values."""

    planes: int
    heads: int
    head_size: int
    dtype: torch.dtype
    device: torch.device

    @property
    def bytes_per_position(self) -> int:
        return self.planes * self.heads * self.head_size * self.dtype.itemsize


@dataclass(frozen=True)
class KVLayout:
    """The shapes and devices of a network's keys and values, in a few blocks.

    With a tensor for each plane, copying a row would launch hundreds of kernels. With one tensor for all of them,
    resizing would need twice the memory.
    """

    blocks: tuple[_Block, ...]

    @classmethod
    def of(cls, planes: Sequence[torch.Tensor]) -> "KVLayout":
        """The layout of these planes, each shaped [rows, heads, positions, head size]."""
        most = -(-len(planes) // _BLOCKS)
        blocks = []
        for kind, alike in groupby(planes, lambda plane: (plane.shape[1], plane.shape[3], plane.dtype, plane.device)):
            count = len(list(alike))
            blocks += [_Block(min(most, count - first), *kind) for first in range(0, count, most)]
        return cls(tuple(blocks))

    @property
    def bytes_per_position(self) -> Counter[torch.device]:
        sizes = Counter[torch.device]()
        for block in self.blocks:
            sizes[block.device] += block.bytes_per_position
        return sizes

    @property
    def resizing_share(self) -> float:
        """The share of a device's cache that exists twice while it is resized."""
        sizes = self.bytes_per_position
        return max(block.bytes_per_position / sizes[block.device] for block in self.blocks)


def _margin(longest: int) -> int:
    """The spare columns on each side: on the left for a longer row to join, and on the right for the next steps."""
    return max(_SMALLEST_MARGIN, longest // 8)


def columns_for(longest: int) -> int:
    """The width that a cache gets when it is resized for a row of this length."""
    return longest + 2 * _margin(longest)


class BatchCache:
    """The keys and values of the running sequences, padded on the left as in transformers' batched `generate`.

    Every row ends at the same column, so a decoding step writes one column in place. Rows are kept next to each other,
    so a forward pass works on a view. The whole cache is copied only by `resize`.
    """

    def __init__(self, layout: KVLayout) -> None:
        self._layout = layout
        self.clear()

    def clear(self) -> None:
        """Drop every row, and give up the memory."""
        # Each is shaped [planes, rows, heads, columns, head size].
        self._blocks: list[torch.Tensor] = []
        self.lengths: list[int] = []
        # The rows that it has memory for, or that a resize has failed to get.
        self.rows = 0
        self._columns = self._end = 0

    @property
    def positions(self) -> int:
        """The positions that it has memory for."""
        return self.rows * self._columns

    def holds(self, rows: int, longest: int) -> bool:
        """Whether this many rows, of at most this length, can take a step without a resize."""
        return rows <= self.rows and longest < self._end < self._columns

    def most_rows(self, longest: int, positions: int) -> int:
        """How many rows of at most this length it can have, if it may take memory for this many positions."""
        if_resized = positions // columns_for(longest)
        if self.holds(1, longest) and if_resized < _LEAST_GROWTH * self.rows:
            return self.rows
        return if_resized

    def resize(self, rows: int, longest: int) -> None:
        """Move into memory for this many rows of at most this length. If that fails, only `clear` may follow."""
        columns, end = columns_for(longest), longest + _margin(longest)
        count, width = len(self.lengths), max(self.lengths, default=0)
        old, self._blocks, self.rows = self._blocks, [], rows
        for block in self._layout.blocks:
            shape = (block.planes, rows, block.heads, columns, block.head_size)
            self._blocks.append(torch.zeros(shape, dtype=block.dtype, device=block.device))
            if old:
                self._blocks[-1][:, :count, :, end - width : end] = self._last(old.pop(0), width)[:, :count]
                release_memory(block.device)
        self._columns, self._end = columns, end

    def add(self, length: int, prefix: KVStates) -> None:
        """Add a row of this length that begins with `prefix`. A prefill must write the rest."""
        row, start = len(self.lengths), self._end - length
        for block in self._blocks:
            # A mask gives padding no weight, but a NaN that an earlier row left would spread all the same.
            block[:, row, :, :start].zero_()
        if prefix:
            for block, states in zip(self._blocks, prefix, strict=True):
                block[:, row, :, start : start + states.shape[2]] = states
        self.lengths.append(length)

    def remove(self, row: int) -> None:
        """Drop a row. The last row takes its place."""
        length = self.lengths.pop()
        if row < (last := len(self.lengths)):
            self.lengths[row] = length
            for block in self._blocks:
                block[:, row, :, : self._end] = block[:, last, :, : self._end]

    def extend(self) -> None:
        """Lengthen every row by one position, which a decoding step must write."""
        self._end += 1
        self.lengths = [length + 1 for length in self.lengths]

    def states(self, row: int) -> KVStates:
        """Views of a row's keys and values. They last until the rows next change."""
        return [self._last(block, self.lengths[row])[:, row] for block in self._blocks]

    def planes(self, rows: slice, width: int, unwritten: int) -> Iterator[torch.Tensor]:
        """Views of each plane: of these rows, the last `width` columns but for the last `unwritten`."""
        for block in self._blocks:
            yield from block[:, rows, :, self._end - width : self._end - unwritten].unbind()

    def _last(self, block: torch.Tensor, width: int) -> torch.Tensor:
        return block[:, :, :, self._end - width : self._end]
