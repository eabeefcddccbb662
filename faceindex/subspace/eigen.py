"""Leading eigenvectors of a scatter matrix that is in memory. `iteration` finds those of one that is not."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faceindex.errors import TooFewImagesError
from faceindex.subspace.linear import fix_signs

NOISE = 1e-12  # A variance below this share of the largest is rounding error.
_BAND = 256  # Rows of a matrix that stay in cache.


class Eigenpairs(NamedTuple):
    values: np.ndarray  # In falling order.
    vectors: np.ndarray  # As columns.

    @classmethod
    def from_rising(cls, values: np.ndarray, vectors: np.ndarray, count: int) -> Eigenpairs:
        """Take the leading pairs of what `np.linalg.eigh` returns."""
        return cls(values[::-1][:count], vectors[:, ::-1][:, :count])


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (d, m)
    variances: np.ndarray  # (m,)

    @classmethod
    def of(cls, mean: np.ndarray, scatters: np.ndarray, axes: np.ndarray, count: int) -> Pca:
        """Keep the axes along which `count` rows really vary, at unit length and with fixed signs."""
        largest = scatters[:1].sum()
        rounding_of_mean = NOISE * count * float(mean @ mean)
        is_real = scatters > NOISE * max(largest, rounding_of_mean)
        if not is_real.any():
            raise TooFewImagesError("the images are all identical, so there is nothing to learn from them")
        axes = axes[:, is_real]
        unit_axes = axes / np.linalg.norm(axes, axis=0)
        return cls(mean, fix_signs(unit_axes), scatters[is_real] / (count - 1))

    def completed(self, count: int) -> Pca:
        """Add seeded axes of no variance, up to `count`, since rows that come later may vary along any."""
        known = self.axes.shape[1]
        if known >= count:
            return self
        orthonormal, _ = np.linalg.qr(filled(self.axes, count))
        axes = np.hstack([self.axes, orthonormal[:, known:]])
        return Pca(self.mean, axes, np.pad(self.variances, (0, count - known)))


def filled(vectors: np.ndarray, width: int) -> np.ndarray:
    """Return `width` columns: the leading vectors, and seeded directions where there are too few."""
    size, count = vectors.shape
    if count >= width:
        return vectors[:, :width]
    seeded = np.random.default_rng(count).standard_normal((size, width - count))
    return np.hstack([vectors, seeded / np.sqrt(size)])


def uses_lanczos(size: int, count: int) -> bool:
    """Return whether so few eigenpairs of so large a matrix are worth finding without the rest."""
    return size > max(1024, 5 * count)


def leading(upper: np.ndarray, count: int) -> Eigenpairs:
    """Return the leading eigenpairs, to machine precision, of a symmetric matrix.

    Only its upper triangle is read. The lower one may be overwritten.
    """
    if uses_lanczos(len(upper), count) and upper.diagonal().any():
        pairs = _block_lanczos(_mirror_upper(upper), count)
        if pairs is not None:
            return pairs
    return Eigenpairs.from_rising(*np.linalg.eigh(upper, UPLO="U"), count)


def _mirror_upper(matrix: np.ndarray) -> np.ndarray:
    """Copy the upper triangle over the lower, in place."""
    for start in range(0, len(matrix), _BAND):
        band = slice(start, start + _BAND)
        matrix[band, :start] = matrix[:start, band].T
        on_diagonal = matrix[band, band]
        matrix[band, band] = np.triu(on_diagonal) + np.triu(on_diagonal, 1).T
    return matrix


def _block_lanczos(matrix: np.ndarray, count: int) -> Eigenpairs | None:
    """Grow a Krylov basis until the leading pairs converge. Return None if they need most of the space.

    It grows by blocks of rows, so that nearly all the work is matrix products.
    """
    size = len(matrix)
    random = np.random.default_rng(0)
    step = 16 if count < 256 else 32
    noise = 1e-16 * matrix.diagonal().max()
    basis = np.empty((size * 4 // 5 + step, size))
    projected = np.zeros((0, 0))  # The lower triangle of the matrix in that basis.
    block = random.standard_normal((step, size))
    known = 0
    while True:
        wanted = max(2.5 * count + 128, 1.15 * known)
        end = int(wanted) // step * step
        if end + step > len(basis):
            return None
        projected = np.pad(projected, (0, end - known))
        for start in range(known, end, step):
            own = slice(start, start + step)
            recent = slice(max(start - step, 0), start + step)
            # The noise gives new directions where the matrix's rank has run out.
            block = orthonormal_rows(block + noise * random.standard_normal(block.shape))
            block -= (block @ basis[:start].T) @ basis[:start]
            basis[own] = orthonormal_rows(block)
            block = basis[own] @ matrix
            projected[own, recent] = block @ basis[recent].T
            block -= projected[own, recent] @ basis[recent]
        known = end

        values, rotation = Eigenpairs.from_rising(*np.linalg.eigh(projected), count)
        # All that the basis lacks of the pairs' products lies in the last block.
        residuals = np.linalg.norm(np.linalg.qr(block.T, mode="r") @ rotation[-step:], axis=0)
        if (residuals <= 1e-9 * values + 1e-13 * values[0]).all():
            return Eigenpairs(values, basis[:known].T @ rotation)


def orthonormal_rows(rows: np.ndarray) -> np.ndarray:
    columns, _ = np.linalg.qr(rows.T)
    return columns.T
