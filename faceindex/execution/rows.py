"""A tall matrix as blocks of rows, which tasks read only when they need them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.runner import task

# An array, a task that gives one, or a function that reads one. A task can go through many of the last kind
# while it holds only one.
Block = Any
_BLOCK_ROWS, _BLOCK_BYTES = 4096, 32 << 20


def block_rows(row_bytes: int) -> int:
    return int(np.clip(_BLOCK_BYTES // row_bytes, 1, _BLOCK_ROWS))


def load(block: Block) -> np.ndarray:
    return block() if callable(block) else block


def _call(function: Callable[..., Any], block: Block, *arguments: Any) -> Any:
    return function(load(block), *arguments)


def on_block(function: Callable[..., Any], block: Block, *arguments: Any) -> Delayed:
    """The task `function(rows, *arguments)`."""
    return task(_call, function, block, *arguments, named=function)


def _lazily(function: Callable[..., np.ndarray], blocks: list[Block], *arguments: Any) -> Block:
    if any(isinstance(block, Delayed) for block in blocks):
        return task(function, blocks, *arguments)
    return partial(function, blocks, *arguments)


def _stack(blocks: list[Block]) -> np.ndarray:
    return load(blocks[0]) if len(blocks) == 1 else np.concatenate([load(block) for block in blocks])


def _take(blocks: list[Block], places: np.ndarray) -> np.ndarray:
    return _stack(blocks)[places]


@dataclass(frozen=True)
class Rows:
    blocks: list[Block]
    sizes: list[int]
    width: int
    is_bytes: bool

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def row_bytes(self) -> int:
        return self.width * (1 if self.is_bytes else 8)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """A value for each row, cut as the blocks are."""
        return np.split(values, np.cumsum(self.sizes, dtype=int))[:-1]

    def map(self, function: Callable[..., np.ndarray], width: int, *arguments: Any) -> "Rows":
        return Rows(
            [on_block(function, block, *arguments) for block in self.blocks], self.sizes, width, False
        )

    def groups(self, most_rows: int) -> Iterator["Rows"]:
        """Runs of whole blocks, each of at most so many rows if its first block allows."""
        start = total = 0
        for end, size in enumerate([*self.sizes, np.inf]):
            if total and total + size > most_rows:
                yield replace(self, blocks=self.blocks[start:end], sizes=self.sizes[start:end])
                start, total = end, 0
            total += size  # type: ignore[assignment]

    def coalesced(self) -> "Rows":
        """The same rows, with small blocks joined."""
        groups = list(self.groups(block_rows(self.row_bytes)))
        blocks = [_lazily(_stack, group.blocks) if group.blocks[1:] else group.blocks[0] for group in groups]
        return replace(self, blocks=blocks, sizes=[len(group) for group in groups])

    def where(self, keep: np.ndarray) -> "Rows":
        kept = [
            (block, mask) for block, mask in zip(self.blocks, self.split(keep), strict=True) if mask.any()
        ]
        blocks = [
            block if mask.all() else _lazily(_take, [block], np.flatnonzero(mask)) for block, mask in kept
        ]
        return replace(self, blocks=blocks, sizes=[int(mask.sum()) for _, mask in kept]).coalesced()

    def regroup(self, groups: Sequence[np.ndarray]) -> "Rows":
        """New blocks of the given rows, in the given order. The old ones should be tasks, to be read once."""
        starts = np.cumsum([0, *self.sizes])
        blocks = []
        for rows in groups:
            order = np.argsort(rows, kind="stable")
            cuts = np.searchsorted(rows[order], starts)
            pieces = [
                block if high - low == size else task(_take, [block], rows[order[low:high]] - start)
                for block, size, start, (low, high) in zip(
                    self.blocks, self.sizes, starts, itertools.pairwise(cuts), strict=False
                )
                if high > low
            ]
            in_order = (np.diff(rows) > 0).all()
            blocks.append(task(_stack, pieces) if in_order else task(_take, pieces, np.argsort(order)))
        return replace(self, blocks=blocks, sizes=[len(rows) for rows in groups])


@dataclass(frozen=True)
class Shuffled:
    """Rows that are held in another order."""

    held: Rows
    places: np.ndarray  # Where each row is among them.

    def regroup(self, groups: Sequence[np.ndarray]) -> Rows:
        return self.held.regroup([self.places[rows] for rows in groups])


def by_subject(labels: np.ndarray, about: int) -> list[np.ndarray]:
    """All rows in the order of their labels, cut into groups of about that many that split no subject."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    cuts = np.arange(about, len(order), about)
    cuts = np.where(ordered[cuts] < 0, cuts, np.searchsorted(ordered, ordered[cuts]))
    return np.split(order, np.unique(cuts[cuts > 0]))
