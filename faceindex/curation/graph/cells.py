"""Searching in cells: codes are sorted by their nearest k-means centre, and meet only those in their cell.

Near codes often share a cell. Those that miss each other get another chance under other centres.
"""

import math
from collections.abc import Iterator

import numpy as np

from faceindex.curation.graph.edges import NO_KEY, nearest_keys
from faceindex.kernels.top_k import split_keys
from faceindex.search.gallery import Gallery

CELL_ROWS = 2048  # On average. To search a cell then costs about as much as to sort the codes into cells.
SAMPLES_A_CENTRE = 48
_ITERATIONS = 3
_MOST_CELL_ROWS = 4 * CELL_ROWS  # No centre can divide identical codes, so their cell is cut.


def train_centres(sample: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return at most so many centres, by a few steps of k-means. They are integers, so any CPU agrees."""
    centres = sample[random.choice(len(sample), min(count, len(sample)), replace=False)]
    for _ in range(_ITERATIONS):
        cells = nearest_centres(sample, centres)
        order = np.argsort(cells, kind="stable")
        _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
        sums = np.add.reduceat(sample[order], starts, dtype=np.int32)
        centres = np.rint(sums / sizes[:, None]).astype(np.int8)
    return centres


def nearest_centres(codes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return each code's cell, in 16 bits, which sort quickly."""
    _, cells = split_keys(Gallery(centres).keys(codes, 1)[:, 0])
    return cells.astype(np.uint16)


def keys_in_cells(
    codes: np.ndarray,
    rows: np.ndarray,
    is_probe: np.ndarray,
    is_gallery: np.ndarray,
    k: int,
    reach: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Draw new cells, and return the keys (codes, k) of each probe's nearest gallery rows in its cell."""
    keys = np.full((len(codes), k), NO_KEY)
    for members in _members_of_cells(codes, random):
        members = members[np.argsort(rows[members])]  # So that ties go by row.
        probes = members[is_probe[members]]
        gallery = members[is_gallery[members]]
        if len(probes) and len(gallery):
            keys[probes] = nearest_keys(codes[probes], codes[gallery], rows[gallery], k, reach)
    return keys


def _members_of_cells(codes: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    count = math.ceil(len(codes) / CELL_ROWS)
    if count < 2:
        yield np.arange(len(codes))
        return
    sample = codes[random.integers(len(codes), size=count * SAMPLES_A_CENTRE)]
    cells = nearest_centres(codes, train_centres(sample, count, random))
    order = np.argsort(cells, kind="stable")
    for members in np.split(order, np.cumsum(np.bincount(cells))[:-1]):
        if len(members) > _MOST_CELL_ROWS:
            yield from np.array_split(random.permutation(members), math.ceil(len(members) / CELL_ROWS))
        else:
            yield members
