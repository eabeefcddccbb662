"""Copies of one photo: the same pixels, or pixels that recompressing or resizing has changed a little."""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faceindex.curation.auditing.findings import Finding, Searched
from faceindex.curation.auditing.overlay import are_one_picture
from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.neighbours import Graph, choose_search, neighbours
from faceindex.curation.graph.steps import Steps
from faceindex.curation.groups import split_by
from faceindex.curation.library import Library
from faceindex.execution.graphs import task
from faceindex.faces.descriptors import in_grey
from faceindex.fitting.identities import first_rows
from faceindex.fitting.naming import number_pairs
from faceindex.store.faces import read_faces
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment

# Shares of the squared distance between strangers. Faces that are so near then have their pixels compared.
_FACE_REACH = 0.3
_VECTOR_REACH = 0.002
_CANDIDATES = 4
_EXACT_PAIRS = 50_000**2  # Copies are so near that cells soon find them all.
_ROWS_AT_ONCE = 500_000  # Whose candidates the client holds.
_PAIRS_A_TASK = (256, 2048)  # The least and the most.
_NEARBY_ROWS = 1024
_COMPARING_TASKS = 16
_IDENTICAL = 99.0  # The certainty of faces with the same pixels.


def find_copies(library: Library, asked: str, steps: Steps) -> Searched:
    """Find the copies, by the search that `--search` has `asked` for.

    From then on they are duplicates in the library's identities, so that none vouches for another.
    """
    numbers = library.identities.duplicates
    graph = _near_codes(library, asked, steps)
    links = Edges.join([_links(library, graph, start) for start in range(0, len(numbers), _ROWS_AT_ONCE)])
    _merge(numbers, numbers[links.probes], numbers[links.neighbours])

    widest = dict.fromkeys(numbers[links.probes].tolist(), 1)
    for number, squared in zip(numbers[links.probes].tolist(), links.squared.tolist(), strict=True):
        widest[number] = max(widest[number], squared)
    return Searched(_findings(library, numbers, widest), graph.search, graph.recall)


def _near_codes(library: Library, asked: str, steps: Steps) -> Graph:
    """Return the graph of the distinct faces whose codes are very near."""
    rows = np.sort(first_rows(library.identities.duplicates))
    share = _VECTOR_REACH if library.catalog.snapshot.vector_length else _FACE_REACH
    reach = share * library.strangers.squared(0)
    search = choose_search(asked, len(rows) ** 2, _EXACT_PAIRS)
    return neighbours(library.runner, library.codes, rows, rows, _CANDIDATES, reach, search, steps)


def _links(library: Library, graph: Graph, start: int) -> Edges:
    """Return the edges between copies, of which the first lies in the span of rows from `start`."""
    parts = [task(_starting_in, part, start, start + _ROWS_AT_ONCE) for part in graph.parts]
    pairs = library.runner.run(task(_each_once, parts))
    if library.catalog.snapshot.vector_length or not len(pairs.probes):
        return pairs
    return pairs.take(_compare_pixels(library, np.column_stack([pairs.probes, pairs.neighbours])))


def _starting_in(edges: Edges, start: int, stop: int) -> Edges:
    """Turn each edge to lead from its lower row, and return those that then start in a span."""
    lower = np.minimum(edges.probes, edges.neighbours)
    higher = np.maximum(edges.probes, edges.neighbours)
    return Edges(lower, higher, edges.squared).take((lower >= start) & (lower < stop))


def _each_once(parts: list[Edges]) -> Edges:
    """Return the distinct edges by row, but those that leap last, so that most tasks read few segments."""
    edges = Edges.join(parts)
    _, firsts = np.unique(number_pairs(edges.probes, edges.neighbours), return_index=True)
    leaps = edges.neighbours[firsts] - edges.probes[firsts] > _NEARBY_ROWS
    return edges.take(firsts[np.argsort(leaps, kind="stable")])


def _compare_pixels(library: Library, pairs: np.ndarray) -> np.ndarray:
    catalog = library.catalog
    least, most = _PAIRS_A_TASK
    step = min(max(math.ceil(len(pairs) / _COMPARING_TASKS), least), most)
    batches = np.split(pairs, range(step, len(pairs), step))
    tasks = (task(_alike, catalog.store, *catalog.narrowed(rows)) for rows in batches)
    return np.concatenate(list(library.runner.stream(tasks, "Comparing", list(map(len, batches)), "pairs")))


def _alike(store: Store, segments: tuple[Segment, ...], pairs: np.ndarray) -> np.ndarray:
    """Return whether each of (n, 2) rows of these segments are one picture."""
    rows, positions = np.unique(pairs, return_inverse=True)
    return are_one_picture(in_grey(read_faces(store, segments, rows)), positions)


def _merge(numbers: np.ndarray, ones: np.ndarray, others: np.ndarray) -> None:
    """Replace each number with the lowest that it is linked to, by these pairs of numbers."""
    if not len(ones):
        return
    linked, ends = np.unique([ones, others], return_inverse=True)
    graph = coo_array((np.ones(len(ones), bool), tuple(ends)), (len(linked), len(linked)))
    _, components = connected_components(graph, directed=False)
    lowest = np.arange(numbers.max() + 1, dtype=np.int32)
    lowest[linked] = linked[first_rows(components)][components]
    numbers[:] = lowest[numbers]


def _findings(library: Library, numbers: np.ndarray, widest: dict[int, int]) -> list[Finding]:
    """`widest` has the greatest squared distance that links a number's copies, unless all are identical."""
    is_repeated = np.bincount(numbers) > 1
    findings = []
    for (number,), rows in split_by(np.flatnonzero(is_repeated[numbers]), numbers):
        subjects = library.identities.subjects[rows]
        distinct_subjects = tuple(dict.fromkeys(subjects[subjects >= 0].tolist()))
        certainty = float(library.strangers.nearness(widest[number])) if number in widest else _IDENTICAL
        findings.append(Finding("duplicate", rows, distinct_subjects, certainty))
    return findings
