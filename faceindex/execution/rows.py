"""A tall matrix as blocks of rows, which tasks read only when they need them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.graphs import PASS_TASKS, bundles, consecutive, task
from faceindex.execution.shuffle import Routed, compact, shuffle
from faceindex.system.threads import map_on_threads

# An array or a table, a task that gives one, or a function that reads one. A task can go through many of the
# last kind while it holds only one.
type Block = Any
_USUAL_ROWS = 4096
_BLOCK_BYTES = 32 << 20  # Long rows come fewer to a block, to stay under this.
_LEAST_BYTES = 4 << 20  # Short rows come more, to reach this,
_BLOCK_ROWS = 32_768  # but never more than so many.


def block_rows(row_bytes: int) -> int:
    """Return how many rows of this size make a full block."""
    rows = min(_USUAL_ROWS, _BLOCK_BYTES // row_bytes)
    rows = max(rows, _LEAST_BYTES // row_bytes, 1)
    return min(rows, _BLOCK_ROWS)


def load(block: Block) -> Any:
    """Return a block's contents. This runs on a worker, where a task has become its result."""
    return block() if callable(block) else block


def load_each(blocks: Sequence[Block]) -> Iterator[Any]:
    """Give each block's contents. The next is read while one is used, which hides the storage's delay."""
    if len(blocks) < 2 or not callable(blocks[1]):
        return map(load, blocks)
    return map_on_threads(load, blocks, threads=1, ahead=1)


def on_block(function: Callable[..., object], block: Block, *arguments: object) -> Delayed:
    """Return the task `function(rows, *arguments)`."""
    return task(_call, function, block, *arguments, named=function)


@dataclass(frozen=True)
class Rows:
    """A description of a matrix. Its methods plan tasks, and read nothing."""

    blocks: list[Block]
    sizes: list[int]  # The rows in each block.
    width: int
    is_bytes: bool

    def __len__(self) -> int:
        return sum(self.sizes)

    def __getitem__(self, blocks: slice) -> Rows:
        return replace(self, blocks=self.blocks[blocks], sizes=self.sizes[blocks])

    @property
    def row_bytes(self) -> int:
        return self.width if self.is_bytes else 8 * self.width

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with a value for each row as the blocks are cut."""
        ends = np.cumsum(self.sizes, dtype=int)
        return np.split(values, ends)[:-1]

    def bundles(self, rows: int = 0) -> list[Rows]:
        """Return what each task of one pass reads: a block, up to so many rows, or more of very many."""
        return [self[span] for span in bundles(self.sizes, rows)]

    def map(self, function: Callable[..., np.ndarray], width: int, *arguments: object) -> Rows:
        """Apply `function(rows, *arguments)`, which must treat each row alone and give rows of that width."""
        parts = self.bundles()
        blocks = [task(_map, function, part.blocks, *arguments, named=function) for part in parts]
        return Rows(blocks, [len(part) for part in parts], width, is_bytes=False)

    def coalesced(self) -> Rows:
        """Return the same rows, with small blocks joined."""
        most_rows = min(block_rows(self.row_bytes), _USUAL_ROWS)
        parts = [self[span] for span in consecutive(self.sizes, most_rows)]
        blocks = [_derived(stack, part.blocks) if len(part.blocks) > 1 else part.blocks[0] for part in parts]
        return replace(self, blocks=blocks, sizes=[len(part) for part in parts])

    def where(self, keep: np.ndarray, coalesce: bool = True) -> Rows:
        """Return the rows for which `keep` is true."""
        blocks = []
        sizes = []
        for block, mask in zip(self.blocks, self.split(keep), strict=True):
            if not mask.any():
                continue
            blocks.append(block if mask.all() else _derived(_take, [block], _smallest_index(mask)))
            sizes.append(int(mask.sum()))
        rows = replace(self, blocks=blocks, sizes=sizes)
        return rows.coalesced() if coalesce else rows

    def regroup(self, groups: Sequence[np.ndarray]) -> Rows:
        """Return a block for each group of row numbers, in the order given. No row may come twice."""
        sizes = [len(group) for group in groups]
        bounds = np.cumsum([0, *sizes]).tolist()
        positions = positions_in(groups, len(self))
        parts = []
        reach = []  # For each part, which groups it has a row of.
        start = 0
        for bundle in self.bundles():
            own_positions = positions[start : start + len(bundle)]
            start += len(bundle)
            wanted = np.sort(own_positions[own_positions >= 0])
            if len(wanted):
                parts.append(task(_route, bundle.blocks, compact(own_positions)))
                rows_of_each_group = np.diff(np.searchsorted(wanted, bounds))
                reach.append(rows_of_each_group > 0)
        return replace(self, blocks=shuffle(parts, np.array(reach), bounds), sizes=sizes)


@dataclass(frozen=True)
class Shuffled:
    """Rows that are held in another order."""

    held: Rows
    positions: np.ndarray  # Where each row is among them.

    def regroup(self, groups: Sequence[np.ndarray]) -> Rows:
        return self.held.regroup([self.positions[rows] for rows in groups])


def positions_in(groups: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Return where each of so many rows comes when the groups are laid end to end, or −1."""
    positions = np.full(count, -1, np.int32)
    start = 0
    for rows in groups:
        positions[rows] = np.arange(start, start + len(rows), dtype=np.int32)
        start += len(rows)
    return positions


def rows_where(flags: np.ndarray) -> np.ndarray:
    """Do what `np.flatnonzero` does, in half the memory."""
    return np.arange(len(flags), dtype=np.int32)[flags]


def by_subject(labels: np.ndarray, about: int) -> list[np.ndarray]:
    """Sort all row numbers by label, and cut them into groups of about that many that split no subject."""
    order = np.argsort(labels, kind="stable").astype(np.int32)
    sorted_labels = labels[order]
    step = max(about, math.ceil(len(labels) / PASS_TASKS))
    even_cuts = np.arange(step, len(order), step)
    label_at_cut = sorted_labels[even_cuts]
    # Each cut moves back to its subject's first row. Unlabelled rows may be cut anywhere.
    cuts = np.where(label_at_cut < 0, even_cuts, np.searchsorted(sorted_labels, label_at_cut))
    return np.split(order, np.unique(cuts[cuts > 0]))


def _smallest_index(mask: np.ndarray) -> np.ndarray:
    """Return whichever takes less room in a graph: the mask, or the numbers of its true rows."""
    return np.flatnonzero(mask) if 8 * np.count_nonzero(mask) < len(mask) else mask


def _derived(function: Callable[..., np.ndarray], blocks: list[Block], *arguments: object) -> Block:
    """Return the block `function(blocks, *arguments)`. It is a task only if one of those is."""
    if any(isinstance(block, Delayed) for block in blocks):
        return task(function, blocks, *arguments)
    return partial(function, blocks, *arguments)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _call[Result](function: Callable[..., Result], block: Block, *arguments: object) -> Result:
    return function(load(block), *arguments)


def _map(function: Callable[..., np.ndarray], blocks: list[Block], *arguments: object) -> np.ndarray:
    return _joined([function(rows, *arguments) for rows in load_each(blocks)])


def stack(blocks: list[Block]) -> np.ndarray:
    """Read blocks, and lay them end to end."""
    return _joined(list(load_each(blocks)))


def _take(blocks: list[Block], index: np.ndarray) -> np.ndarray:
    return stack(blocks)[index]


def _route(blocks: list[Block], positions: np.ndarray | range) -> Routed:
    return positions, stack(blocks)
