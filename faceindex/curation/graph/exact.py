"""The exact graph, from blocks of codes that meet in pairs on the workers."""

import math
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.graph.edges import Edges, merge_keys, nearest_keys
from faceindex.curation.graph.regions import Stretch, region_rows, stretches
from faceindex.curation.graph.steps import NOT_KEPT, Steps
from faceindex.execution.graphs import task, tree_reduce
from faceindex.execution.rows import Block, Rows, stack
from faceindex.execution.runner import Runner
from faceindex.execution.shuffle import expand

_PROBE_ROWS = (2048, 32_768)  # The least and the most in a block of probes.
_PROBE_BLOCKS = 32
_SAMPLED_ROWS = 2048


class _Codes(NamedTuple):
    codes: np.ndarray
    rows: np.ndarray


def exact_neighbours(
    runner: Runner,
    codes: Rows,
    probes: np.ndarray,
    gallery: np.ndarray,
    k: int,
    reach: float,
    steps: Steps = NOT_KEPT,
) -> list[Delayed]:
    """Return edges, kept on the workers, to each probe's k nearest of the gallery within a squared distance.

    Both are sorted rows. A probe that is in the gallery counts among its own k. Ties go by row.
    """
    if not len(probes) or not len(gallery):
        return []
    least, most = _PROBE_ROWS
    probe_rows = min(max(math.ceil(len(probes) / _PROBE_BLOCKS), least), most)
    if len(gallery) > region_rows(codes.width) * runner.workers * runner.threads:
        probe_rows = most  # The gallery's blocks alone keep every core busy.
    probe_stretches = stretches(codes, probes, probe_rows)
    probe_blocks = runner.keep(map(_reading, probe_stretches))
    gallery_blocks = [_reading(each) for each in stretches(codes, gallery, region_rows(codes.width))]
    if len(probe_blocks) > 1:  # Otherwise each is needed once, and the workers need not hold them all.
        gallery_blocks = runner.keep(gallery_blocks)

    def search(probe_block: Delayed) -> Delayed:
        parts = [task(_keys, probe_block, block, k, int(reach), steps) for block in gallery_blocks]
        return task(_edges, tree_reduce(merge_keys, parts), probe_block)

    sizes = [len(each.rows) for each in probe_stretches]
    return runner.keep(map(search, probe_blocks), "Finding neighbours", sizes)


def sampled_edges(
    runner: Runner, codes: Rows, probes: np.ndarray, gallery: np.ndarray, k: int, reach: float, steps: Steps
) -> Edges:
    """Return the exact edges of a sample of the probes, by which a search in cells measures its recall."""
    count = min(len(probes), _SAMPLED_ROWS)
    sample = probes[np.sort(np.random.default_rng(0).choice(len(probes), count, replace=False))]
    parts = exact_neighbours(runner, codes, sample, gallery, k, reach, steps.of("sample"))
    return runner.run(task(Edges.join, parts))


def _reading(stretch: Stretch) -> Delayed:
    return task(_read, stretch.blocks, stretch.rows)


def _read(blocks: list[Block], rows: np.ndarray | range) -> _Codes:
    return _Codes(stack(blocks), expand(rows))


def _keys(probes: _Codes, gallery: _Codes, k: int, reach: int, steps: Steps) -> np.ndarray:
    step = steps.of(probes.rows, gallery.rows, k, reach)
    return step.once(nearest_keys, probes.codes, gallery.codes, gallery.rows, k, reach)


def _edges(keys: np.ndarray, probes: _Codes) -> Edges:
    return Edges.of_keys(keys, probes.rows)
