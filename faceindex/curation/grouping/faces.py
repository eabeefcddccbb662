"""The faces to be grouped, and the search that found their groups."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faceindex.curation.graph.neighbours import Search
from faceindex.curation.graph.regions import region_rows, stretches
from faceindex.curation.graph.steps import Steps
from faceindex.curation.grouping.linkage import Rule
from faceindex.execution.rows import Block, Rows, stack
from faceindex.execution.runner import Runner
from faceindex.execution.shuffle import expand
from faceindex.judging.blur import POOR


class StoredFaces(NamedTuple):
    """Some faces that are stored near one another, as a task gets them."""

    blocks: list[Block]
    rows: np.ndarray | range
    blur: np.ndarray | None  # None if all are sharp, which costs a graph nothing.

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return their codes and their blur."""
        blur = np.zeros(len(self.rows), np.float32) if self.blur is None else self.blur
        return stack(self.blocks), blur


@dataclass(frozen=True)
class Faces:
    runner: Runner
    rule: Rule
    steps: Steps
    rows: np.ndarray  # Those that may join a group, sorted.
    codes: Rows  # Of every row of the index,
    blur: np.ndarray  # and so is this.
    sighted_rows: np.ndarray  # Those of `rows` that share a photo with another,
    sighted_photos: np.ndarray  # and a number for each one's photo.

    def not_poor(self, rows: np.ndarray) -> np.ndarray:
        is_poor = self.blur > POOR
        return rows[~is_poor[rows]] if is_poor.any() else rows

    def stored(self, rows: np.ndarray) -> list[StoredFaces]:
        """Cut sorted rows into what a task can hold."""
        stored = []
        for blocks, own_rows in stretches(self.codes, rows, region_rows(self.codes.width)):
            blur = self.blur[expand(own_rows)]
            stored.append(StoredFaces(blocks, own_rows, blur if blur.any() else None))
        return stored


class Linked(NamedTuple):
    # For each row of the index, the row of a good face that stands for its group, or LEFT_OUT.
    leaders: np.ndarray
    search: Search
    recall: float
    searched: int  # The faces that were grouped anew. The rest kept their last groups.
    drift: int = 0  # The faces that have come since all were searched.
