"""The solvers that decompose a whole matrix: the covariance, the Gram matrix, or the rows themselves."""

import math
import threading
from functools import cache

import numpy as np

from faceindex.execution.graphs import Pass, batched, consecutive, shared, task, tree_reduce
from faceindex.execution.memory import lanes_for
from faceindex.execution.rows import Block, Rows, load, load_each, on_block
from faceindex.execution.runner import Runner
from faceindex.kernels.products import MAX_GRAM_ROWS
from faceindex.subspace import eigen, moments
from faceindex.subspace.eigen import Eigenpairs, Pca
from faceindex.subspace.linear import MID_GREY, weighted_sums
lazy from faceindex.subspace import singular

TASK_ROWS = 32_768  # Fixed, since the grouping of float sums shows in their last bits.
_QR_TASKS = 16  # Fewer rows are still cut into so many tasks, where the merges allow.


def _mean(runner: Runner, rows: Rows) -> np.ndarray:
    bundles = rows.bundles()
    sums = [task(_column_sums, bundle.blocks) for bundle in bundles]
    total = runner.run(tree_reduce(sum, sums), Pass("mean", sums, [len(bundle) for bundle in bundles]))
    return total / len(rows)


def _column_sums(blocks: list[Block]) -> np.ndarray:
    return np.sum([moments.column_sums(block) for block in load_each(blocks)], axis=0)


def by_covariance(runner: Runner, rows: Rows, count: int) -> Pca:
    """Decompose the d × d scatter matrix, which is formed from partial sums that merge as a tree."""
    lanes = lanes_for(rows.width, runner.threads, runner.memory)
    mean = None if rows.is_bytes else _mean(runner, rows)  # Bytes are summed exactly, about mid-grey.
    bundles = rows.bundles(_covariance_task_rows(runner, rows, lanes))
    parts = []
    for bundle in bundles:
        spans = consecutive(bundle.sizes, MAX_GRAM_ROWS)
        parts.append(task(_moments, [bundle.blocks[span] for span in spans], rows.width, mean, lanes))
    # The last merge happens where the matrix is solved, which saves a copy of it.
    halves = batched(parts, math.ceil(len(parts) / 2))
    merged_halves = [tree_reduce(moments.merge_moments, half, fan_in=2) for half in halves]
    origin = MID_GREY if mean is None else mean
    solved = task(_solve_covariance, merged_halves, origin, len(rows), count)
    return runner.run(solved, Pass("covariance", parts, [len(bundle) for bundle in bundles]))


def _covariance_task_rows(runner: Runner, rows: Rows, lanes: int) -> int:
    if not rows.is_bytes:
        return TASK_ROWS
    # Integer sums are exact in any grouping. So each of our threads can take one share, but a cluster's
    # shares stay small, for the workers that may yet join.
    blocks_each = math.ceil(len(rows.sizes) / (runner.workers * lanes))
    even_share = max(sum(rows.sizes[:blocks_each]), TASK_ROWS // 4)
    return min(even_share, TASK_ROWS) if runner.client else even_share


@cache
def _lanes(count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


def _moments(spans: list[list[Block]], width: int, mean: np.ndarray | None, lanes: int) -> moments.Moments:
    """Sum the moments of some spans of blocks, each short enough for the integer kernel."""

    def of_span(blocks: list[Block]) -> moments.Moments:
        if mean is None:
            return moments.byte_moments(load_each(blocks), width)
        return moments.float_moments(load_each(blocks), mean)

    with _lanes(lanes):  # A worker forms only as many at once as its memory allows.
        total = of_span(spans[0])
        for blocks in spans[1:]:
            total = moments.merge_moments([total, of_span(blocks)])
        return total


def _solve_covariance(parts: list[moments.Moments], origin: np.ndarray | int, rows: int, count: int) -> Pca:
    offset, scatter = moments.scatter_matrix(parts, rows)
    values, axes = eigen.leading(scatter, count)
    return Pca.of(origin + offset, values, axes, rows)


def by_gram_matrix(runner: Runner, rows: Rows, count: int) -> Pca:
    """Decompose the n × n Gram matrix, for fewer rows than columns. Its eigenvectors weigh the rows."""
    rows = rows.coalesced()
    mean = shared(_mean(runner, rows))
    lower_tiles = [
        [task(_row_products, left, right, mean) for right in rows.blocks[: i + 1]]
        for i, left in enumerate(rows.blocks)
    ]
    pairs = task(_solve_gram, lower_tiles, count)
    starts = np.cumsum([0, *rows.sizes[:-1]])
    weighted = [
        on_block(_weighted_rows, block, mean, pairs, start)
        for block, start in zip(rows.blocks, starts, strict=True)
    ]
    axes = tree_reduce(sum, weighted, fan_in=4)
    return runner.run(task(_finish_gram, mean, pairs, axes, len(rows)))


def _row_products(left: Block, right: Block, mean: np.ndarray) -> np.ndarray:
    return moments.row_products(load(left), load(right), mean)


def _solve_gram(lower_tiles: list[list[np.ndarray]], count: int) -> Eigenpairs:
    return eigen.leading(moments.double_centre(lower_tiles), count)


def _weighted_rows(block: np.ndarray, mean: np.ndarray, pairs: Eigenpairs, start: int) -> np.ndarray:
    """Return one block's share of the axes. Its first row has the number `start`."""
    _, weights = pairs
    return weighted_sums(block, mean, weights[start : start + len(block)])


def _finish_gram(mean: np.ndarray, pairs: Eigenpairs, axes: np.ndarray, rows: int) -> Pca:
    values, _ = pairs
    return Pca.of(mean, values, axes, rows)


def by_svd(runner: Runner, rows: Rows, count: int) -> Pca:
    """Take the SVD of the centred rows, through a tall-skinny QR whose triangles merge as a tree."""
    mean = _mean(runner, rows)
    if len(rows) <= rows.width:  # A triangle would be larger than the rows.
        return runner.run(task(_solve_wide, rows.blocks, mean, count))
    bundles = rows.bundles(_qr_task_rows(rows))
    triangles = [task(_triangle, bundle.blocks, mean) for bundle in bundles]
    merged = tree_reduce(singular.merge_triangles, triangles, fan_in=2)
    solved = task(_solve_triangle, merged, mean, len(rows), count)
    return runner.run(solved, Pass("QR", triangles, [len(bundle) for bundle in bundles]))


def _qr_task_rows(rows: Rows) -> int:
    """Size the tasks by the data alone. A merge costs as much as d / 3 rows, so a task has many more."""
    even_share = min(len(rows) // _QR_TASKS, TASK_ROWS)
    return max(even_share, 2 * rows.width)


def _triangle(blocks: list[Block], mean: np.ndarray) -> np.ndarray:
    return singular.triangle_of(load_each(blocks), mean)


def _solve_triangle(triangle: np.ndarray, mean: np.ndarray, rows: int, count: int) -> Pca:
    values, axes = singular.leading(singular.unpacked(triangle), count)
    return Pca.of(mean, values**2, axes, rows)


def _solve_wide(blocks: list[Block], mean: np.ndarray, count: int) -> Pca:
    centred = np.concatenate(list(load_each(blocks))) - mean
    values, axes = singular.leading(centred, count)
    return Pca.of(mean, values**2, axes, len(centred))
