"""Graphs stay bounded. Each stage is planned for 100 million faces, and nothing is run."""

from functools import partial

import numpy as np

from faceindex.curation.graph.neighbours import neighbours
from faceindex.execution.rows import Rows
from tests.planning import bounded


def test_neighbours():
    sizes, everyone = [4000] * 2500, np.arange(10**7, dtype=np.int32)  # `group` needs 22 GB for so many.
    codes = Rows([partial(int)] * len(sizes), sizes, 128, True)
    with bounded() as planner:
        planner.run(neighbours(planner, codes, everyone, everyone, 17, 1000, "exact").parts)
