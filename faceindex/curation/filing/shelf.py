"""Codes that the workers hold in the order of their subjects. A face's *position* is its place in that order.

A large subject is dealt at random into *pieces*, so that each piece is a fair sample of it, and the work
within subjects grows only with their faces. Any other subject is one piece.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.graphs import PASS_TASKS, batched, task
from faceindex.execution.rows import Rows, Shuffled, rows_where, stack
from faceindex.execution.runner import Runner
from faceindex.execution.shuffle import compact, expand
from faceindex.fitting.search_tasks import code_block
from faceindex.kernels.top_k import FAR, split_keys
from faceindex.search.labelled import CodeBlock
from faceindex.search.nearest import nearest_mates

PIECE_ROWS = 4096
BLOCK_ROWS = 262_144
_LEAST_BLOCK_ROWS = 16_384
_BLOCKS = 16  # Past so many, blocks grow.
_FETCHED_BLOCKS = 4  # Whose results the client takes in at a time.


class Nearest(NamedTuple):
    """A face on the shelf for each probe, as int32."""

    squared: np.ndarray
    positions: np.ndarray  # −1 for none.

    @classmethod
    def none(cls, count: int) -> Nearest:
        return cls(np.full(count, FAR, np.int32), np.full(count, -1, np.int32))

    @classmethod
    def of_keys(cls, keys: np.ndarray) -> Nearest:
        squared, positions = split_keys(keys)
        return cls(squared.astype(np.int32), np.where(squared < FAR, positions, -1).astype(np.int32))

    def take(self, probes: np.ndarray) -> Nearest:
        return Nearest(self.squared[probes], self.positions[probes])

    def put(self, probes: np.ndarray | slice, found: Nearest) -> None:
        self.squared[probes] = found.squared
        self.positions[probes] = found.positions


class Block(NamedTuple):
    """Some whole pieces, on a worker."""

    faces: CodeBlock  # Its labels are subjects, and its rows are positions.
    sizes: np.ndarray  # Of each piece.
    is_first: np.ndarray  # Whether each piece is its subject's first.

    @property
    def by_piece(self) -> CodeBlock:
        """The faces, labelled with the numbers of their pieces in this block."""
        return self.faces._replace(labels=np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes))


class _Copies(NamedTuple):
    """The few of some faces that have a copy anywhere. A graph carries these, and no number for the rest."""

    places: np.ndarray  # Among those faces.
    numbers: np.ndarray  # Equal for copies.

    def among(self, places: np.ndarray) -> _Copies:
        """Return the copies among the faces at these places."""
        at = np.searchsorted(self.places, places)
        own = np.flatnonzero(at < len(self.places))
        own = own[self.places[at[own]] == places[own]]
        return _Copies(own.astype(np.int32), self.numbers[at[own]])

    def over(self, others: np.ndarray) -> np.ndarray:
        """Write the numbers over those of all the faces, which must be negative."""
        others[self.places] = self.numbers
        return others


class _Pieces(NamedTuple):
    subjects: np.ndarray
    sizes: np.ndarray
    is_first: np.ndarray

    @classmethod
    def of(cls, subject_sizes: np.ndarray) -> _Pieces:
        counts = -(-subject_sizes // PIECE_ROWS)
        subjects = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        first_pieces = counts.cumsum(dtype=np.int32) - counts
        ranks = np.arange(len(subjects), dtype=np.int32) - first_pieces[subjects]
        even_size, spare = np.divmod(subject_sizes[subjects], counts[subjects])
        return cls(subjects, even_size + (ranks < spare), ranks == 0)


@dataclass(frozen=True)
class Shelf:
    runner: Runner
    rows: np.ndarray  # Of the index, at each position.
    subjects: np.ndarray  # At each position.
    copies: _Copies  # Of all the rows of the index.
    blocks: list[Delayed]
    bounds: list[int]  # The position at which each block starts, and where the last ends.
    width: int

    @classmethod
    def of(
        cls,
        runner: Runner,
        codes: Rows | Shuffled,
        rows: np.ndarray,
        subjects: np.ndarray,
        duplicates: np.ndarray,
    ) -> Shelf:
        """Shelve some rows, at least one, which have these `subjects`. `duplicates` is of all the rows."""
        copied_rows = rows_where((np.bincount(duplicates) > 1)[duplicates])
        copies = _Copies(copied_rows, duplicates[copied_rows])
        subject_sizes = np.bincount(subjects).astype(np.int32)
        ordered = _in_order(rows, subjects, subject_sizes)
        pieces = _Pieces.of(subject_sizes)
        cuts, bounds = _cut_into_blocks(pieces.sizes)
        groups = np.split(ordered, bounds[1:-1])
        regrouped = (codes if isinstance(codes, Shuffled) else _bundled(codes)).regroup(groups)

        def shelving(number: int) -> Delayed:
            own_pieces = _Pieces(*(each[cuts[number] : cuts[number + 1]] for each in pieces))
            own_copies = copies.among(groups[number])
            return task(_block, regrouped.blocks[number], *own_pieces, *own_copies, bounds[number])

        blocks = runner.keep(map(shelving, range(len(groups))))
        subject_at = np.repeat(pieces.subjects, pieces.sizes)
        return cls(runner, ordered, subject_at, copies, blocks, bounds, regrouped.width)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def spans(self) -> list[slice]:
        """The positions of each block."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds)]

    @property
    def impostor_pairs(self) -> int:
        """How many pairs an exact search of every face for its impostors measures."""
        starts = np.flatnonzero(np.diff(self.subjects, prepend=-1))
        sizes = np.diff(starts, append=len(self))
        return len(self) ** 2 - int(sizes @ sizes)

    def each_block(self, tasks: Iterable[Delayed], label: str) -> Iterator[tuple[slice, Any]]:
        """Run a task for each block, and give the block's positions with the result."""
        held = self.runner.keep(tasks, label, np.diff(self.bounds).tolist())
        results = (*self.runner.run(few) for few in batched(held, _FETCHED_BLOCKS))
        return zip(self.spans, results, strict=True)

    def mates(self) -> Nearest:
        """Find each face's nearest mate in its piece."""
        mates = Nearest.none(len(self))
        for span, found in self.each_block((task(_mates, block) for block in self.blocks), "Finding mates"):
            mates.put(span, found)
        return mates

    def gathered(self, groups: list[np.ndarray], labels: list[np.ndarray]) -> list[Delayed]:
        """Return a task for each group of positions, which gives its probes. None may come twice."""
        wanted = np.sort(np.concatenate(groups))
        by_block = np.split(wanted, np.searchsorted(wanted, self.bounds[1:-1]))
        picking = [
            task(_codes_at, block, compact(own))
            for block, own in zip(self.blocks, by_block, strict=True)
            if len(own)
        ]
        picked = Rows(picking, [len(own) for own in by_block if len(own)], self.width, is_bytes=True)
        codes = picked.regroup([np.searchsorted(wanted, group).astype(np.int32) for group in groups])
        return [
            task(_probes, own_codes, own_labels, *self.copies.among(self.rows[group]))
            for own_codes, own_labels, group in zip(codes.blocks, labels, groups, strict=True)
        ]


def _bundled(codes: Rows) -> Rows:
    """Read stored codes a block's worth at a time, which leaves the shuffle far fewer pieces."""
    parts = codes.bundles(_block_rows(len(codes)))
    return replace(codes, blocks=[partial(stack, part.blocks) for part in parts], sizes=list(map(len, parts)))


def _block_rows(faces: int) -> int:
    usual = min(max(math.ceil(faces / _BLOCKS), _LEAST_BLOCK_ROWS), BLOCK_ROWS)
    return max(usual, math.ceil(faces / PASS_TASKS))


def _in_order(rows: np.ndarray, subjects: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sort the rows by subject, and shuffle those of each subject that has several pieces."""
    ordered = rows[np.argsort(subjects, kind="stable")]
    stops = sizes.cumsum()
    random = np.random.default_rng(0)
    for subject in np.flatnonzero(sizes > PIECE_ROWS):
        random.shuffle(ordered[stops[subject] - sizes[subject] : stops[subject]])
    return ordered


def _cut_into_blocks(piece_sizes: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the piece and the position at which each block starts, and where the last ends."""
    starts = np.r_[0, piece_sizes.cumsum()]
    faces = int(starts[-1])
    cuts = np.unique(np.searchsorted(starts, [*range(0, faces, _block_rows(faces)), faces]))
    return cuts.tolist(), starts[cuts].tolist()


def _block(
    codes: np.ndarray,
    subjects: np.ndarray,
    sizes: np.ndarray,
    is_first: np.ndarray,
    copied: np.ndarray,
    numbers: np.ndarray,
    start: int,
) -> Block:
    positions = range(start, start + len(codes))
    own_numbers = -2 - expand(positions)  # For those without a copy: all distinct, and none is a probe's −1.
    duplicates = _Copies(copied, numbers).over(own_numbers)
    return Block(code_block(codes, np.repeat(subjects, sizes), duplicates, positions), sizes, is_first)


def _probes(codes: np.ndarray, labels: np.ndarray, copied: np.ndarray, numbers: np.ndarray) -> CodeBlock:
    """Give those without a copy the number −1, which no face on a shelf has."""
    duplicates = _Copies(copied, numbers).over(np.full(len(codes), -1, np.int32))
    return code_block(codes, labels, duplicates, range(len(codes)))


def _mates(block: Block) -> Nearest:
    faces = block.by_piece
    return Nearest.of_keys(nearest_mates(faces, faces))


def _codes_at(block: Block, positions: np.ndarray | range) -> np.ndarray:
    return block.faces.codes[expand(positions) - block.faces.rows[0]]
