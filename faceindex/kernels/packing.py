"""Laying matrices out as a tile reads them: its rows as words, and its columns as panels."""

import cv2
import numpy as np

from faceindex.kernels.tiles import Tile

_LINE = 64  # Bytes in a cache line.


def whole(count: int, multiple: int) -> int:
    """The count, rounded up."""
    return count + -count % multiple


def transposed(block: np.ndarray) -> np.ndarray:
    """A contiguous transpose, which NumPy makes many times more slowly."""
    return cv2.transpose(block)


def padded(matrix: np.ndarray, down: int, across: int, kind: type) -> np.ndarray:
    """Contiguous, with zeros up to a multiple of rows and of columns."""
    count, depth = matrix.shape
    if not count % down and not depth % across:
        return np.ascontiguousarray(matrix, kind)
    out: np.ndarray = np.zeros((whole(count, down), whole(depth, across)), kind)
    out[:count, :depth] = matrix
    return out


def as_words(tile: Tile, rows: np.ndarray) -> np.ndarray:
    """int8 (n, k), shifted, as an int32 for each step. What pads a row meets zeros in the panels."""
    count, depth = rows.shape
    size = np.dtype(tile.operand).itemsize
    # An odd number of cache lines keeps a tile's rows out of one another's sets in the cache.
    width = (whole(depth * size, _LINE) | _LINE) // size
    words: np.ndarray = np.empty((whole(count, tile.rows), width), tile.operand)
    np.add(rows, np.array(tile.shift).astype(tile.operand), out=words[:count, :depth])
    words[count:] = 0
    # For narrow sums a step takes half a word, so it is there twice.
    return words.view(tile.sums).repeat(2, axis=1).view(np.int32) if not tile.exact else words.view(np.int32)


def as_panels(tile: Tile, columns: np.ndarray) -> np.ndarray:
    """(n, k) as (n / the tile's columns, steps, the tile's columns), starting on a cache line."""
    groups: np.ndarray = padded(columns, tile.columns, tile.group, tile.operand).view(tile.sums)
    groups = groups.reshape(-1, tile.columns, groups.shape[1]).transpose(0, 2, 1)
    memory = np.empty(groups.nbytes + _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    panels: np.ndarray = memory[start : start + groups.nbytes].view(tile.sums).reshape(groups.shape)
    panels[...] = groups
    return panels
