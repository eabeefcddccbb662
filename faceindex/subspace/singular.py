"""The SVD of a tall matrix: its QR triangle, a block at a time, and that triangle's leading singular vectors.

Every step is orthogonal, and nothing is squared. So each singular value is right to about 1e-15 of the
largest, where a covariance loses those below 1e-8 of it.
"""

import ctypes
import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from faceindex.subspace.eigen import orthonormal_rows, uses_lanczos

_PANEL = 64  # Columns whose reflections are applied together.
_BAND_ROWS = 1024  # Turned into floats at a time.
_TOLERANCE = 1e-14  # Of a residual, as a share of the largest singular value.


class Singular(NamedTuple):
    values: np.ndarray  # In falling order.
    axes: np.ndarray  # The right singular vectors, as columns.


def triangle_of(blocks: Iterable[np.ndarray], mean: np.ndarray) -> np.ndarray:
    """Return R of the centred rows' QR, packed. Q is never formed."""
    triangle = np.zeros((len(mean), len(mean)), order="F")
    for block in blocks:
        for start in range(0, len(block), _BAND_ROWS):
            _absorb(triangle, np.subtract(block[start : start + _BAND_ROWS], mean, order="F"))
    return _packed(triangle)


def merge_triangles(parts: list[np.ndarray]) -> np.ndarray:
    """Return the packed triangle of all the rows that these packed triangles stand for."""
    triangle = unpacked(parts[0])
    for part in parts[1:]:
        _absorb(triangle, unpacked(part), is_triangle=True)
    return _packed(triangle)


def _packed(triangle: np.ndarray) -> np.ndarray:
    """Leave out the zeros, which halves what the workers hold and send."""
    packed, _ = lapack.dtrttp(triangle)
    return packed


def unpacked(packed: np.ndarray) -> np.ndarray:
    triangle, _ = lapack.dtpttr(math.isqrt(2 * len(packed)), packed)
    return triangle


def _absorb(triangle: np.ndarray, rows: np.ndarray, is_triangle: bool = False) -> None:
    """Reflect rows into a triangle, in place, which destroys them. Both are float64, in Fortran order."""
    count, width = rows.shape
    panel = min(_PANEL, width)
    reflectors = np.empty(panel * width)
    work = np.empty(panel * width)
    sizes = (count, width, count if is_triangle else 0, panel)
    matrices = (triangle, width, rows, count, reflectors, panel, work)
    status = 0
    _dtpqrt()(*map(_reference, (*sizes, *matrices, status)))


@cache
def _dtpqrt() -> Callable[..., None]:
    """Return LAPACK's QR of a triangle above more rows. SciPy's own wrapper would hold the GIL."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dtpqrt")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 12)(address)


def _reference(argument: np.ndarray | int) -> object:
    return argument.ctypes if isinstance(argument, np.ndarray) else ctypes.byref(ctypes.c_int(argument))


def leading(matrix: np.ndarray, count: int) -> Singular:
    """Return the leading singular values and right vectors, to machine precision."""
    if uses_lanczos(min(matrix.shape), count) and matrix.any():
        found = _golub_kahan(matrix, count)
        if found is not None:
            return found
    _, values, axes = np.linalg.svd(matrix, full_matrices=False)
    return Singular(values[:count], axes[:count].T)


def _golub_kahan(matrix: np.ndarray, count: int) -> Singular | None:
    """Grow a basis on each side until the leading vectors converge. Return None if that does not pay.

    This is `eigen`'s block Lanczos, with the matrix and its transpose applied one at a time.
    """
    random = np.random.default_rng(0)
    step = 16 if count < 256 else 32  # The rows of a block.
    most = min(matrix.shape) * 4 // 5  # Past so many rows in a basis, a whole SVD is taken.
    # Below rounding error. It gives a block directions where the matrix has no more.
    noise = 1e-18 * max(matrix.max(), -matrix.min())
    left = np.empty((most, matrix.shape[0]))
    right = np.empty((most, matrix.shape[1]))
    projected = np.zeros((0, 0))  # left @ matrix @ right.T
    block = random.standard_normal((step, matrix.shape[1]))
    known = 0
    while True:
        end = int(max(2.5 * count + 128, 1.25 * known)) // step * step
        if end > most:
            return None
        projected = np.pad(projected, (0, end - known))
        for start in range(known, end, step):
            own = slice(start, start + step)
            right[own] = _new_directions(block + noise * random.standard_normal(block.shape), right[:start])
            image = right[own] @ matrix.T
            left[own] = _new_directions(image + noise * random.standard_normal(image.shape), left[:start])
            projected[: own.stop, own] = left[: own.stop] @ image.T
            block = left[own] @ matrix
        known = end

        left_rotation, values, right_rotation = np.linalg.svd(projected)
        # All that the right basis lacks of the left vectors' products lies in the last block.
        lacking = block - (block @ right[:known].T) @ right[:known]
        residuals = np.linalg.norm(left_rotation[-step:, :count].T @ lacking, axis=1)
        if (residuals <= _TOLERANCE * values[0]).all():
            found = Singular(values[:count], (right_rotation[:count] @ right[:known]).T)
            return None if _has_many_ties(found.values, step) else found


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return orthonormal rows for what a block adds to a basis, or any others where it adds nothing."""
    for _ in range(2):  # The second pass takes out what rounding left of the basis.
        block = orthonormal_rows(block - (block @ basis.T) @ basis)
    return block


def _has_many_ties(values: np.ndarray, step: int) -> bool:
    """Say whether a value comes as often as a block has rows. It may then have copies that were not found."""
    real = values[values > _TOLERANCE * values[0]]
    first, last = real[: 1 - step], real[step - 1 :]
    return bool((first - last <= 1e-9 * first).any())
