"""Each face's nearest neighbours, by the search that suits their number."""

from typing import Literal, NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.graph.approximate import neighbours_in_cells
from faceindex.curation.graph.exact import exact_neighbours
from faceindex.curation.graph.steps import NOT_KEPT, Steps
from faceindex.execution.rows import Rows
from faceindex.execution.runner import Runner

type Search = Literal["exact", "cells"]
EXACT_PAIRS = 2_000_000**2  # So many take half an hour on two cores.


class Graph(NamedTuple):
    parts: list[Delayed]  # Each gives `Edges`, which the workers hold.
    search: Search
    recall: float  # On a sample. An exact search has 1.


def choose_search(asked: str, pairs: int, exact_pairs: int = EXACT_PAIRS) -> Search:
    """Return the search that `--search` asks for. `auto` is exact for up to `exact_pairs`."""
    is_exact = pairs <= exact_pairs if asked == "auto" else asked == "exact"
    return "exact" if is_exact else "cells"


def neighbours(
    runner: Runner,
    codes: Rows,
    probes: np.ndarray,
    gallery: np.ndarray,
    k: int,
    reach: float,
    search: Search | None = None,
    steps: Steps = NOT_KEPT,
) -> Graph:
    """Find each probe's k nearest of the gallery within a squared distance.

    Both are sorted rows. A probe that is in the gallery counts among its own k, but has no edge to itself.
    """
    pairs = len(probes) * len(gallery)
    search = search or choose_search("auto", pairs)
    if search == "exact" or not pairs:
        return Graph(exact_neighbours(runner, codes, probes, gallery, k, reach, steps), search, 1.0)
    own_steps = steps.of(probes, gallery)
    parts, recall = neighbours_in_cells(runner, codes, probes, gallery, k, reach, own_steps)
    return Graph(parts, search, recall)
