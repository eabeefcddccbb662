"""The graph from rounds of search in cells. Each code carries its nearest so far from region to region."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.graph.cells import keys_in_cells
from faceindex.curation.graph.edges import NO_KEY, Edges, merge_keys
from faceindex.curation.graph.exact import sampled_edges
from faceindex.curation.graph.recall import ENOUGH, MOST_ROUNDS, PASSES, recall_of
from faceindex.curation.graph.regions import (
    into_regions,
    region_rows,
    split_extras,
    stretches,
    with_extras,
)
from faceindex.curation.graph.steps import Steps
from faceindex.execution.graphs import shared, task
from faceindex.execution.rows import Block, Rows, rows_where, stack
from faceindex.execution.runner import Runner
from faceindex.execution.shuffle import expand
from faceindex.kernels.top_k import ROW_BITS

_PROBE = 1  # The bits of a row's role.
_GALLERY = 2
_LEAST_ROUNDS = 2  # The sample may have no edge at all, where the whole has a few.


class _Wanted(NamedTuple):
    """The k nearest within a squared distance."""

    k: int
    reach: int

    @property
    def record(self) -> np.dtype:
        """A row's extras. Its keys are those of its nearest so far."""
        return np.dtype([("row", np.int32), ("role", np.int32), ("keys", np.int64, (self.k,))])


def neighbours_in_cells(
    runner: Runner, codes: Rows, probes: np.ndarray, gallery: np.ndarray, k: int, reach: float, steps: Steps
) -> tuple[list[Delayed], float]:
    """Return most of the edges that `exact_neighbours` gives, and their recall on a sample."""
    wanted = _Wanted(k, int(reach))
    sample = sampled_edges(runner, codes, probes, gallery, k, reach, steps)
    sampled_rows = shared(np.unique(sample.probes))
    held = _as_stored(runner, codes, probes, gallery, wanted)
    for number in range(1, MOST_ROUNDS + 1):
        held = _start_round(runner, held, wanted, number, steps)
        tasks = [task(_edges, block, wanted, sampled_rows) for block in held.blocks]
        found = Edges.join(list(runner.stream(tasks, f"Searching cells, round {number}", held.sizes)))
        del tasks  # They would keep this round's rows on the workers through the next.
        # Of neighbours at one distance, any will do.
        is_found = np.isin(_distance_keys(sample), _distance_keys(found))
        recall = recall_of(sample.probes, is_found)
        if recall >= ENOUGH and number >= _LEAST_ROUNDS:
            break
    return runner.keep([task(_edges, block, wanted, None) for block in held.blocks]), recall


def _as_stored(runner: Runner, codes: Rows, probes: np.ndarray, gallery: np.ndarray, wanted: _Wanted) -> Rows:
    roles = np.zeros(len(codes), np.int8)
    roles[probes] |= _PROBE
    roles[gallery] |= _GALLERY
    stored = stretches(codes, rows_where(roles > 0), region_rows(codes.width))
    tasks = [task(_read, each.blocks, each.rows, roles[expand(each.rows)], wanted) for each in stored]
    sizes = [len(each.rows) for each in stored]
    return Rows(runner.keep(tasks), sizes, codes.width + wanted.record.itemsize, is_bytes=True)


def _start_round(runner: Runner, held: Rows, wanted: _Wanted, number: int, steps: Steps) -> Rows:
    regions = into_regions(runner, held, held.width - wanted.record.itemsize, seed=number)
    tasks = [
        task(_search, block, wanted, [number, region], steps) for region, block in enumerate(regions.blocks)
    ]
    return replace(regions, blocks=runner.keep(tasks))


def _distance_keys(edges: Edges) -> np.ndarray:
    return edges.probes.astype(np.int64) << ROW_BITS | edges.squared


def _read(blocks: list[Block], rows: np.ndarray | range, roles: np.ndarray, wanted: _Wanted) -> np.ndarray:
    extras = np.empty(len(rows), wanted.record)
    extras["row"] = expand(rows)
    extras["role"] = roles
    extras["keys"] = NO_KEY
    return with_extras(stack(blocks), extras)


def _search(region: np.ndarray, wanted: _Wanted, seed: list[int], steps: Steps) -> np.ndarray:
    codes, extras = split_extras(region, wanted.record)
    extras["keys"] = steps.of(wanted, seed).once(_nearest_so_far, codes, extras, wanted, seed)
    return with_extras(codes, extras)


def _nearest_so_far(codes: np.ndarray, extras: np.ndarray, wanted: _Wanted, seed: list[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    is_probe = extras["role"] & _PROBE > 0
    is_gallery = extras["role"] & _GALLERY > 0
    keys = extras["keys"]
    for _ in range(PASSES):
        found = keys_in_cells(codes, extras["row"], is_probe, is_gallery, wanted.k, wanted.reach, random)
        keys = merge_keys([keys, found])
    return keys


def _edges(region: np.ndarray, wanted: _Wanted, only_rows: np.ndarray | None) -> Edges:
    _, extras = split_extras(region, wanted.record)
    if only_rows is not None:
        extras = extras[np.isin(extras["row"], only_rows)]
    return Edges.of_keys(extras["keys"], extras["row"])
