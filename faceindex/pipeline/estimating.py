"""The fit, on an array that the caller holds and on whatever Dask scheduler is current."""

from contextlib import nullcontext
from functools import partial

import dask.array as da
import numpy as np

from faceindex.errors import InputError
from faceindex.kernels.blas import one_blas_thread
from faceindex.machine import usable_cores, usable_memory
from faceindex.pipeline.fitting import Fitter, Training
from faceindex.pipeline.rows import Rows, block_rows
from faceindex.pipeline.runner import Runner, on_threads, task
from faceindex.settings import Recipe
from faceindex.subspace.design import Design
from faceindex.subspace.eigen import Pca
from faceindex.subspace.linear import CentredProduct

Matrix = np.ndarray | da.Array


def _finite(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        raise InputError("X holds NaN or infinity")
    return np.ascontiguousarray(block)


def _as_bytes(matrix: np.ndarray) -> np.ndarray:
    """Pixels often come as floats. The integer kernels give them the same fit, far sooner."""
    if matrix.dtype == np.uint8 or matrix.min() < 0 or matrix.max() > 255:
        return matrix
    narrow = matrix.astype(np.uint8)
    return narrow if all(map(np.array_equal, narrow, matrix)) else matrix


def _chunked(matrix: Matrix) -> Rows:
    """Blocks that depend on the shape alone, so that the caller's chunking changes nothing."""
    count, width = matrix.shape
    is_bytes = matrix.dtype == np.uint8
    step = block_rows(width * (1 if is_bytes else 8))
    starts = range(0, count, step)
    if isinstance(matrix, da.Array):
        blocks = [task(_finite, block) for block in matrix.rechunk((step, width)).to_delayed().ravel()]
    else:
        blocks = [partial(np.ascontiguousarray, matrix[start : start + step]) for start in starts]
    return Rows(blocks, [min(step, count - start) for start in starts], width, is_bytes)


def fit_matrix(matrix: Matrix, labels: np.ndarray, recipe: Recipe) -> tuple[Design, Pca, np.ndarray]:
    """The dimensions, the PCA, and the whole projection (d, code length)."""
    matrix = _as_bytes(matrix) if isinstance(matrix, np.ndarray) else matrix
    training = Training(_chunked(matrix), labels, precision=np.float64)
    # An array that is here already is not worth sending to a cluster.
    lazy, memory = isinstance(matrix, da.Array), usable_memory()
    place = nullcontext(Runner(memory=memory)) if lazy else on_threads(usable_cores(), memory)
    with one_blas_thread(), place as runner:
        fitter = Fitter(runner, training, recipe)
        design, after_pca = fitter.solve()
        return design, fitter.space().pca, fitter.space().with_pca(after_pca).matrix


def _transform(block: np.ndarray, product: CentredProduct) -> np.ndarray:
    return product(_finite(block))


def transform_matrix(matrix: Matrix, mean: np.ndarray, axes: np.ndarray) -> Matrix:
    product = CentredProduct(mean, axes)
    if not isinstance(matrix, da.Array):
        return product(matrix)
    rows = matrix.rechunk({1: -1})
    return rows.map_blocks(_transform, product, chunks=(rows.chunks[0], axes.shape[1]), meta=np.empty((0, 0)))
