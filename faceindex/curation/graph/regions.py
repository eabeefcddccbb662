"""Regions: the coarse cells that one task holds. Each round of a search shuffles the codes into new ones.

A row here is a code followed by the bytes of a few other values, its *extras*, so that they travel together.
The workers route the rows, and the client sees only how many go where.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faceindex.curation.graph.cells import SAMPLES_A_CENTRE, nearest_centres, train_centres
from faceindex.execution.graphs import bundles, task
from faceindex.execution.rows import Block, Rows
from faceindex.execution.runner import Runner
from faceindex.execution.shuffle import Routed, compact, shuffle

REGION_ROWS = 262_144
_REGION_BYTES = 32 << 20  # Of codes. Longer codes come fewer to a region.
_SAMPLES_A_REGION = 4 * SAMPLES_A_CENTRE
_OVERSIZE = 1.5  # A region of more than so many times the usual rows is cut.


class Stretch(NamedTuple):
    """Some chosen rows that are stored near one another."""

    blocks: list[Block]  # Of their codes.
    rows: np.ndarray | range


def region_rows(code_length: int) -> int:
    return min(REGION_ROWS, _REGION_BYTES // code_length)


def stretches(codes: Rows, rows: np.ndarray, about: int) -> list[Stretch]:
    """Cut sorted rows into stretches of about so many, as they are stored."""
    is_chosen = np.zeros(len(codes), bool)
    is_chosen[rows] = True
    chosen = codes.where(is_chosen, coalesce=False)
    starts = np.cumsum([0, *chosen.sizes])
    return [
        Stretch(chosen.blocks[span], compact(rows[starts[span.start] : starts[span.stop]]))
        for span in bundles(chosen.sizes, about)
    ]


def with_extras(codes: np.ndarray, extras: np.ndarray) -> np.ndarray:
    """Return rows of the codes, each followed by its record from a structured array."""
    return np.hstack([codes, extras.view(np.int8).reshape(len(extras), extras.itemsize)])


def split_extras(rows: np.ndarray, record: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Undo `with_extras`. The codes are a view, and the extras a copy."""
    return rows[:, : -record.itemsize], rows[:, -record.itemsize :].copy().view(record).ravel()


def into_regions(runner: Runner, held: Rows, code_length: int, seed: int) -> Rows:
    """Start to shuffle rows that the workers hold into regions, around centres that the seed draws.

    The workers drop each old block when it has been used, if the caller has let go of `held`.
    """
    usual_rows = region_rows(code_length)
    count = math.ceil(len(held) / usual_rows)
    if count == 1:
        return replace(held, blocks=runner.keep([task(np.concatenate, held.blocks)]), sizes=[len(held)])

    share = _SAMPLES_A_REGION * count / len(held)
    samples = [task(_sample, block, code_length, share, seed) for block in held.blocks]
    centres = task(_centres, samples, count, seed)
    cells = runner.keep([task(_cells, block, code_length, centres) for block in held.blocks])
    counts = np.array(runner.run([task(_count, each, count) for each in cells]))  # (blocks, cells)

    # Cell by cell, and within a cell block by block, the rows are laid end to end.
    ends = np.cumsum(counts.T).reshape(count, -1).T
    starts = ends - counts
    bounds = _bounds(counts.sum(axis=0), usual_rows)
    is_reached = np.array([_regions_reached(*own, bounds) for own in zip(starts, ends, strict=True)])
    parts = [task(_route, *own) for own in zip(held.blocks, cells, starts, strict=True)]
    regions = runner.keep(shuffle(parts, is_reached, bounds))
    return replace(held, blocks=regions, sizes=np.diff(bounds).tolist())


def _bounds(cell_sizes: np.ndarray, usual_rows: int) -> list[int]:
    """Return where each region starts, and then the number of rows."""
    bounds = [0]
    for size in cell_sizes[cell_sizes > 0].tolist():
        pieces = math.ceil(size / (_OVERSIZE * usual_rows))
        start = bounds[-1]
        bounds += [start + size * piece // pieces for piece in range(1, pieces + 1)]
    return bounds


def _regions_reached(starts: np.ndarray, ends: np.ndarray, bounds: list[int]) -> np.ndarray:
    """Say for each region whether it has a position in one of these sorted spans."""
    rows_before = np.clip(np.array(bounds)[:, None] - starts, 0, ends - starts).sum(axis=1)
    return np.diff(rows_before) > 0


def _sample(rows: np.ndarray, code_length: int, share: float, seed: int) -> np.ndarray:
    is_drawn = np.random.default_rng([seed, len(rows)]).random(len(rows)) < share
    return rows[is_drawn, :code_length]


def _centres(samples: list[np.ndarray], count: int, seed: int) -> np.ndarray:
    return train_centres(np.concatenate(samples), count, np.random.default_rng(seed))


def _cells(rows: np.ndarray, code_length: int, centres: np.ndarray) -> np.ndarray:
    return nearest_centres(rows[:, :code_length], centres)


def _count(cells: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(cells, minlength=count)


def _route(rows: np.ndarray, cells: np.ndarray, starts: np.ndarray) -> Routed:
    """Give each row its position. `starts` has that of the block's first row in each cell."""
    sizes = np.bincount(cells, minlength=len(starts))
    shifts = starts - (np.cumsum(sizes) - sizes)
    positions = np.empty(len(rows), np.int32)
    positions[np.argsort(cells, kind="stable")] = np.arange(len(rows)) + np.repeat(shifts, sizes)
    return positions, rows
