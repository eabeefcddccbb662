"""Exact products of int8 matrices."""

from collections.abc import Iterable

import cv2
import numpy as np
from numba import njit

from faceindex.kernels.tile import COLUMNS, ROWS, SHIFT, accumulate, as_words, has_tile, pack

MAX_DEPTH = 131_071  # Terms of up to 128² that an int32 can sum.
_CACHE_BYTES = 384 << 10  # Panels that stay in the second-level cache while all rows pass them.


def signed(values: np.ndarray) -> np.ndarray:
    """uint8 values less 128, as int8."""
    return (values ^ np.uint8(SHIFT)).view(np.int8)


def transposed(block: np.ndarray) -> np.ndarray:
    """A contiguous transpose of bytes, which NumPy makes many times more slowly."""
    return cv2.transpose(block)


@njit(cache=True, nogil=True)
def _multiply(words: np.ndarray, panels: np.ndarray, out: np.ndarray, upper: bool) -> None:
    offsets = np.empty(len(words), np.int32)
    values = words.view(np.int8)
    for row in range(len(words)):
        total = np.int32(0)
        for place in range(values.shape[1]):
            total = np.int32(total + values[row, place])
        offsets[row] = -SHIFT * total
    span = max(1, _CACHE_BYTES // (values.shape[1] * COLUMNS))
    for first in range(0, len(panels), span):
        for row in range(0, len(words), ROWS):
            for panel in range(max(first, row // COLUMNS if upper else 0), min(first + span, len(panels))):
                accumulate(words, row, panels, panel, offsets, out)


def _zeros(rows: int, columns: int) -> np.ndarray:
    return np.zeros((rows + -rows % ROWS, columns + -columns % COLUMNS), np.int32)


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left (p, k) @ right (n, k).T as integers."""
    if left.shape[1] > MAX_DEPTH:
        half = left.shape[1] // 2
        head = products(left[:, :half], right[:, :half]).astype(np.int64)
        return head + products(left[:, half:], right[:, half:])
    if not has_tile():
        import numkong

        packed = numkong.dots_pack(np.ascontiguousarray(right))
        return np.asarray(numkong.dots_packed(np.ascontiguousarray(left), packed))
    out = _zeros(len(left), len(right))
    _multiply(as_words(left), pack(right), out, False)
    return out[: len(left), : len(right)]


def gram(blocks: Iterable[np.ndarray], width: int) -> np.ndarray:
    """The sum of block.T @ block over at most MAX_DEPTH rows in all. Only the upper triangle is valid."""
    out = _zeros(width, width)
    for block in blocks:
        columns = transposed(block)
        if has_tile():
            _multiply(as_words(columns), pack(columns), out, True)
        else:
            import numkong

            out[:width, :width] += np.asarray(numkong.dots_symmetric(columns))
    return out[:width, :width]
