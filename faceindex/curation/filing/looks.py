"""A *look* is some faces of one piece that are all near their centre, which stands for them in a search.

A tidy subject has one look. A face that is misfiled there founds another.
"""

import math
from typing import NamedTuple

import numpy as np

from faceindex.curation.filing.shelf import Block
from faceindex.kernels.compiling import compiled, inner
from faceindex.kernels.sweep_loop import squared_distance
from faceindex.subspace.projection import CODE_PEAK


class Looks(NamedTuple):
    """Those of one block."""

    numbers: np.ndarray  # Each face's look.
    subjects: np.ndarray  # Each look's.
    is_first: np.ndarray  # Whether each look is of its subject's first piece.


def sort_into_looks(block: Block, reach: int, diameter: float | None) -> tuple[Looks, np.ndarray]:
    """Return the looks, and their centres as codes. A face joins a centre within the squared `reach`."""
    faces = block.by_piece
    numbers = np.empty(len(faces.codes), np.int32)
    centres = np.empty_like(faces.codes)
    length = math.sqrt(diameter) / 2 if diameter else 0.0
    _join_nearest_centres(faces.codes, block.sizes, reach, length, numbers, centres)
    _, founders = np.unique(numbers, return_index=True)
    looks = Looks(numbers, block.faces.labels[founders], block.is_first[faces.labels[founders]])
    return looks, centres[: len(founders)].copy()


@compiled
def _join_nearest_centres(
    codes: np.ndarray,
    piece_sizes: np.ndarray,
    reach: int,
    length: float,
    numbers: np.ndarray,
    centres: np.ndarray,
) -> None:
    """Give each face in turn to the nearest look of its piece, or to a new one."""
    sums = np.empty((piece_sizes.max(), codes.shape[1]), np.int32)
    members = np.empty(piece_sizes.max(), np.int32)
    start = 0
    first_look = 0
    for size in piece_sizes:
        looks = 0
        for face in range(start, start + size):
            look = _nearest_within(codes[face], centres[first_look : first_look + looks], reach)
            if look == looks:
                looks += 1
                sums[look] = 0
                members[look] = 0
            members[look] += 1
            _add_to_centre(codes[face], sums[look], members[look], length, centres[first_look + look])
            numbers[face] = first_look + look
        start += size
        first_look += looks


@inner
def _nearest_within(code: np.ndarray, centres: np.ndarray, reach: int) -> int:
    """Return the nearest centre within reach, or else the number of centres."""
    nearest = len(centres)
    least = reach + 1
    for number in range(len(centres)):
        squared = squared_distance(code, centres[number])
        if squared < least:
            nearest = number
            least = squared
    return nearest


@inner
def _add_to_centre(
    code: np.ndarray, sums: np.ndarray, members: int, length: float, centre: np.ndarray
) -> None:
    """Add a code to a look's sums, and make the centre their mean, stretched to any `length` but 0.

    A mean lies inside the codes' sphere, where it would be too near to everyone.
    """
    squared_length = 0
    for axis in range(len(code)):
        sums[axis] += code[axis]
        squared_length += sums[axis] * sums[axis]
    scale = length / math.sqrt(squared_length) if length and squared_length and members > 1 else 1 / members
    for axis in range(len(code)):
        centre[axis] = min(max(np.rint(sums[axis] * scale), -CODE_PEAK), CODE_PEAK)
