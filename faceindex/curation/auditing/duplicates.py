"""Copies of one photo: the same pixels, or pixels that recompressing or resizing has changed a little."""

from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.neighbours import neighbours
from faceindex.curation.library import Library
from faceindex.execution.graphs import task
from faceindex.faces.descriptors import in_grey
from faceindex.fitting.identities import first_rows
from faceindex.store.faces import read_faces
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment

# Shares of the squared distance between strangers. Faces that are so near then have their pixels compared.
_FACE_REACH = 0.3
_VECTOR_REACH = 0.002
_CANDIDATES = 4
_PAIRS_A_TASK = 512
_STOPPING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
_SIDE = 48
_ALIKE = 0.99


class Copies(NamedTuple):
    numbers: np.ndarray  # For each row. They are equal for copies.
    widest: np.ndarray  # For each number, the greatest squared distance in it, or 0.


def find_copies(library: Library) -> Copies:
    contents = library.identities.duplicates
    distinct_rows = np.sort(first_rows(contents))
    pairs, squared = _near_pairs(library, distinct_rows)
    if not library.catalog.snapshot.vector_length and len(pairs):
        alike = _compare_pixels(library, pairs)
        pairs = pairs[alike]
        squared = squared[alike]

    ends = (contents[pairs[:, 0]], contents[pairs[:, 1]])
    graph = coo_array((np.ones(len(pairs), bool), ends), (len(distinct_rows), len(distinct_rows)))
    count, number_of_content = connected_components(graph, directed=False)
    widest = np.zeros(count)
    np.maximum.at(widest, number_of_content[ends[0]], np.maximum(squared, 1))
    return Copies(number_of_content[contents].astype(np.int32), widest)


def _near_pairs(library: Library, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of these rows whose codes are very near, as (n, 2), and their squared distances."""
    share = _VECTOR_REACH if library.catalog.snapshot.vector_length else _FACE_REACH
    reach = share * library.strangers.squared(0)
    parts = neighbours(library.runner, library.codes, rows, rows, _CANDIDATES, reach).parts
    edges = library.runner.run(task(Edges.join, parts))
    unordered = np.sort(np.column_stack([edges.probes, edges.neighbours]), axis=1)
    pairs, first_edges = np.unique(unordered, axis=0, return_index=True)
    return pairs, edges.squared[first_edges]


def _compare_pixels(library: Library, pairs: np.ndarray) -> np.ndarray:
    catalog = library.catalog
    batches = np.split(pairs, range(_PAIRS_A_TASK, len(pairs), _PAIRS_A_TASK))
    tasks = (task(_alike, catalog.store, *catalog.narrowed(rows)) for rows in batches)
    return np.concatenate(list(library.runner.stream(tasks, "Comparing", list(map(len, batches)), "pairs")))


def _alike(store: Store, segments: tuple[Segment, ...], rows: np.ndarray) -> np.ndarray:
    """Return whether each of (n, 2) rows of these segments are one picture."""
    details = map(_detail, in_grey(read_faces(store, segments, rows.ravel())))
    return np.array([_correlation(*pair) >= _ALIKE for pair in batched(details, 2, strict=True)])


def _detail(face: np.ndarray) -> np.ndarray:
    """Return a face without the lighting, which all faces share, and without the noise of compression."""
    small = cv2.resize(face, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 3)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Return the correlation at the best overlay, since a detector does not cut two copies quite alike."""
    margin = _SIDE // 8
    middle = one[margin:-margin, margin:-margin]
    start = np.array([[1, 0, margin], [0, 1, margin]], np.float32)
    no_mask = np.ones(other.shape, np.uint8)
    try:
        correlation, _ = cv2.findTransformECC(middle, other, start, cv2.MOTION_AFFINE, _STOPPING, no_mask, 1)
    except cv2.error:  # It finds no overlay.
        return 0.0
    return correlation
