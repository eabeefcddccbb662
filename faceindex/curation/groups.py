"""Faces that have been sorted into groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

NO_GROUP = 0


class Groups(NamedTuple):
    rows: np.ndarray  # Of the faces, sorted.
    numbers: np.ndarray  # Each face's group, from 1 for the largest, or NO_GROUP.
    suggested: np.ndarray  # For each number, a labelled row of the subject that is suggested, or −1.

    @property
    def sizes(self) -> np.ndarray:
        """The faces that have each number."""
        return np.bincount(self.numbers, minlength=1)


def split_by(positions: np.ndarray, *keys: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Give each combination of the keys' values at these positions, and the positions that have it."""
    positions = positions[np.lexsort([key[positions] for key in reversed(keys)])]
    values = np.column_stack([key[positions] for key in keys])
    cuts = np.flatnonzero(np.diff(values, axis=0).any(axis=1)) + 1
    for start, own in zip([0, *cuts], np.split(positions, cuts), strict=True):
        if len(own):
            yield tuple(values[start].tolist()), own
