"""Products of blocks of rows with float matrices. Bytes take the exact int8 kernel, floats take float64."""

import numpy as np

from faceindex.kernels.products import products, signed, transposed
from faceindex.kernels.tile import SHIFT

_ROWS = 1024  # Rows at a time, so that the temporaries stay in cache.


class CentredProduct:
    """(rows − mean) @ matrix, for a matrix (d, k).

    For bytes, each column is rounded to `digits` base-256 digits, whose products are exact integers. So a
    row gets the same result in any batch, which BLAS does not give: its order of summation varies.
    """

    def __init__(self, mean: np.ndarray, matrix: np.ndarray, digits: int = 3) -> None:
        self._mean, self._matrix = mean, np.ascontiguousarray(matrix)
        peaks = np.abs(matrix).max(axis=0, initial=np.finfo(float).tiny * 256.0**digits)
        self._steps = peaks / (127 * 256.0 ** (digits - 1))
        whole = np.rint(matrix / self._steps).astype(np.int32).T.copy()
        self._offset = np.einsum("kd,d->k", whole, mean - SHIFT)
        planes = []
        for _ in range(digits):
            planes.append(whole.astype(np.int8))
            whole = (whole - planes[-1]) >> 8
        self._planes = np.concatenate(planes)
        self._digits = digits

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), len(self._steps)))
        for start in range(0, len(rows), _ROWS):
            out[start : start + _ROWS] = self._multiply(rows[start : start + _ROWS])
        return out

    def _multiply(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype != np.uint8:
            return (rows - self._mean) @ self._matrix
        *lower, total = np.split(products(signed(rows), self._planes), self._digits, axis=1)
        for plane in reversed(lower):
            total = total * 256.0 + plane
        return (total - self._offset) * self._steps


def weighted_sums(rows: np.ndarray, mean: np.ndarray, weights: np.ndarray, digits: int = 3) -> np.ndarray:
    """(rows − mean).T @ weights, for weights (n, k)."""
    if rows.dtype != np.uint8:
        return (rows - mean).T @ weights
    weigh = CentredProduct(np.zeros(len(rows)), weights, digits)
    # The mean must meet the weights as they were rounded, or it would not cancel.
    return weigh(transposed(rows)) - np.outer(mean, weigh(np.ones((1, len(rows)), np.uint8)))


def fix_signs(axes: np.ndarray) -> np.ndarray:
    """Make each column's leading large entry positive, since solvers return either sign."""
    sizes = np.abs(axes)
    # Symmetric data makes pairs of opposite entries, among which the very largest would be a toss-up.
    leading = np.argmax(sizes >= 0.9 * sizes.max(axis=0), axis=0)
    return axes * np.where(axes[leading, np.arange(axes.shape[1])] < 0, -1.0, 1.0)
