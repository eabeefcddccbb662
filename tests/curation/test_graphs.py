"""Graphs stay bounded. Each stage is planned for 100 million faces, and nothing is run."""

import math
from functools import partial

import numpy as np

from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.neighbours import neighbours
from faceindex.curation.graph.regions import REGION_ROWS
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.curation.grouping.faces import Faces
from faceindex.curation.grouping.in_cells import link_in_cells
from faceindex.curation.grouping.in_region import Joins
from faceindex.curation.grouping.linkage import Rule
from faceindex.execution.rows import Rows
from tests.planning import ROWS, bounded


def unread_codes(rows):
    sizes = [4000] * (rows // 4000)
    return Rows([partial(int)] * len(sizes), sizes, 128, True)


def test_the_exact_graph_of_two_million():
    everyone = np.arange(2_000_000, dtype=np.int32)
    with bounded() as planner:
        neighbours(planner, unread_codes(len(everyone)), everyone, everyone, 17, 1000)


def test_a_round_of_grouping_in_cells():
    """In the worst round no face has joined another, and every block has faces for every region."""
    everyone = np.arange(ROWS, dtype=np.int32)
    none = everyone[:0]
    sharp = np.broadcast_to(np.float32(0), ROWS)
    regions = math.ceil(ROWS / REGION_ROWS)

    def counts(block):
        size = min(260_000, ROWS - 260_000 * block)
        return np.diff(np.linspace(0, size, regions + 1).astype(int))

    answers = (int, lambda _: Edges.join([]), lambda _: Joins(none, none), counts)
    with bounded(*answers) as planner:
        rule = Rule(0.0, 0.1, 1e5, 5.0, 0.8)
        link_in_cells(Faces(planner, rule, NOT_KEPT, everyone, unread_codes(ROWS), sharp, none, none))
    assert max(planner.backend.graph_sizes) < 4000  # As the manual says.
