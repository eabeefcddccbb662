"""Leading eigenvectors of scatter matrices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faceindex.errors import InputError
from faceindex.subspace.linear import fix_signs

Eigenpairs = tuple[np.ndarray, np.ndarray]  # Values in falling order, and vectors as columns.
_NOISE = 1e-12  # A variance below this share of the largest is rounding error.
_MAX_PASSES = 60


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (d, m)
    variances: np.ndarray  # (m,)

    @classmethod
    def of(cls, mean: np.ndarray, scatters: np.ndarray, axes: np.ndarray, count: int) -> "Pca":
        """Keeps the axes along which the rows really vary, at unit length and with fixed signs."""
        real = scatters > _NOISE * max(scatters[0], _NOISE * count * float(mean @ mean))
        if not real.any():
            raise InputError("the images are all identical, so there is nothing to learn from them")
        axes = axes[:, real]
        return cls(mean, fix_signs(axes / np.linalg.norm(axes, axis=0)), scatters[real] / (count - 1))


def uses_lanczos(size: int, count: int) -> bool:
    return size > max(512, 12 * count)


def leading(upper: np.ndarray, count: int) -> Eigenpairs:
    """The leading eigenpairs, to machine precision, of a symmetric matrix given by its upper triangle."""
    if uses_lanczos(len(upper), count) and upper.diagonal().any():
        return _lanczos(upper, count)
    values, vectors = np.linalg.eigh(upper, UPLO="U")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _lanczos(upper: np.ndarray, count: int) -> Eigenpairs:
    from scipy.linalg.blas import dsymv
    from scipy.sparse.linalg import LinearOperator, eigsh

    lower = np.asfortranarray(upper.T)
    operator = LinearOperator(upper.shape, lambda vector: dsymv(1.0, lower, vector, lower=True), dtype=float)
    start = np.random.default_rng(0).standard_normal(len(upper))
    values, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-11)
    return values[::-1], vectors[:, ::-1]


def block_width(count: int) -> int:
    """Axes carried while iterating. The spare ones widen the gap on which convergence depends."""
    return count + max(46, count // 2)


def iterate(
    multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, count: int, tolerance: float
) -> Eigenpairs:
    """Leading eigenpairs by restarted block Krylov iteration, each `multiply` being a pass over the data.

    Stops when the angle to the exact axes, estimated as residual over spectral gap, is within `tolerance`.
    """
    size, width = start.shape
    basis = images = np.empty((size, 0))
    directions = start
    for _ in range(_MAX_PASSES):
        directions = directions[:, : size - basis.shape[1]]
        for _ in range(3):  # Where the directions are mostly rounding error, once is not enough.
            directions = orthonormal(directions - basis @ (basis.T @ directions))
            if np.abs(basis.T @ directions).max(initial=0) < 1e-11:
                break
        basis, images = np.hstack([basis, directions]), np.hstack([images, multiply(directions)])
        values, rotation = leading(basis.T @ images, width)
        vectors, products = basis @ rotation, images @ rotation
        directions = products - vectors * values
        allowed = tolerance * (values - values[-1]) + 1e-7 * values[0]
        if basis.shape[1] == size or (np.linalg.norm(directions, axis=0) <= allowed)[:count].all():
            return _refined(values, products, count)
        if basis.shape[1] >= 4 * width:
            basis, images = vectors, products
    raise InputError(f"--solver subspace did not converge in {_MAX_PASSES} passes: use --solver covariance")


def _refined(values: np.ndarray, products: np.ndarray, count: int) -> Eigenpairs:
    """The Nyström approximation's eigenpairs: half a pass more, from the products already at hand."""
    real = values > 1e-6 * values[0]
    if not real.all():  # The block spans the data, and dividing would only magnify rounding.
        return values[:count], orthonormal(products)[:, :count]
    factor = products / np.sqrt(values)
    values, rotation = leading(factor.T @ factor, count)
    return values, factor @ rotation


def orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns)[0]
