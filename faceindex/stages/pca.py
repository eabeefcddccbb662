"""Principal components of a tall matrix, out of core, by three solvers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from faceindex.execution.memory import check_memory, lanes_for
from faceindex.execution.rows import Block, Rows, load, on_block
from faceindex.execution.runner import Runner, shared, task, tree_reduce
from faceindex.kernels.products import MAX_GRAM_ROWS
from faceindex.subspace import eigen, moments
from faceindex.subspace.eigen import Pca, block_width, uses_lanczos
from faceindex.subspace.linear import MID_GREY, CentredProduct, rounded, weighted_sums

_FLOAT_GROUP = 32_768  # Rows a task. Fixed, since the grouping of float sums shows in their last bits.
_SMALL = 10**7  # Values in a matrix over which passes cost next to nothing.
_ANGLE, _SMALL_ANGLE = np.radians(0.3), 1e-6
_EXACT_SIDE = 8192  # The largest square matrix that `auto` forms.
_SAMPLE_BYTES = 128 << 20


def principal_components(runner: Runner, rows: Rows, count: int, solver: str) -> Pca:
    """Up to `count` axes."""
    solver = choose_solver(solver, len(rows), rows.width, count, runner.memory)
    if solver == "svd":
        return _svd(runner, rows, count)
    if solver == "subspace":
        return _subspace(runner, rows, count)
    return (_dual if len(rows) < rows.width else _covariance)(runner, rows, count)


def choose_solver(solver: str, rows: int, width: int, count: int, memory: float) -> str:
    """The solver to run, refused if it cannot fit. `auto` looks at the data alone, never at the cluster,
    so that the same input gives the same index anywhere."""
    if solver == "auto":
        exact, streaming = (_seconds(name, rows, width, count) for name in ("covariance", "subspace"))
        affordable = min(rows, width) <= _EXACT_SIDE and exact < max(2, streaming)
        solver = "covariance" if affordable else "subspace"
    check_memory(solver, rows, width, count, memory)
    return solver


def _seconds(solver: str, rows: int, width: int, count: int) -> float:
    """Rough seconds on two AVX2 cores, good enough to rank the solvers on any CPU."""
    side, block = min(rows, width), block_width(count)
    if solver == "subspace":
        return rows * width * (2.5e-11 * block + 1e-9) + 4e-9 * width * block**2
    eigen = 6e-10 * count * side**2 if uses_lanczos(side, count) else 1e-10 * side**3
    return rows * width * (2.5e-12 * side + 5e-10) + eigen


def _mean(rows: Rows) -> Any:
    sums = tree_reduce(sum, [on_block(moments.column_sums, block) for block in rows.blocks])
    return task(np.divide, sums, len(rows))


def _moments(blocks: list[Block], width: int, mean: np.ndarray | None) -> moments.Moments:
    loaded = map(load, blocks)
    return moments.byte_moments(loaded, width) if mean is None else moments.float_moments(loaded, mean)


def _solve_covariance(parts: list[moments.Moments], origin: Any, rows: int, count: int) -> Pca:
    offset, scatter = moments.scatter_matrix(parts, rows)
    return Pca.of(origin + offset, *eigen.leading(scatter, count), rows)


def _covariance(runner: Runner, rows: Rows, count: int) -> Pca:
    """The d × d scatter matrix, a wave of tasks at a time so that partial sums cannot pile up."""
    lanes = runner.workers * lanes_for(rows.width, runner.threads, runner.memory)
    if rows.is_bytes:
        # Integer sums are exact in any grouping, so these groups may follow the cluster's size.
        share = max(sum(rows.sizes[: -(-len(rows.sizes) // lanes)]), _FLOAT_GROUP // 4)
        mean, groups = None, list(rows.groups(min(share, MAX_GRAM_ROWS)))
    else:
        mean, groups = runner.result(_mean(rows)), list(rows.groups(_FLOAT_GROUP))
    parts: list[Any] = []
    for start in range(0, len(groups), lanes):
        if parts:
            parts = runner.persist([task(moments.merge_moments, parts)])
            runner.result(task(type, parts[0]))
        for group in groups[start : start + lanes]:
            parts = [task(moments.merge_moments, parts)] if len(parts) == 3 else parts
            parts.append(task(_moments, group.blocks, rows.width, mean))
    return runner.result(task(_solve_covariance, parts, MID_GREY if mean is None else mean, len(rows), count))


def _row_products(left: Block, right: Block, mean: np.ndarray) -> np.ndarray:
    return moments.row_products(load(left), load(right), mean)


def _solve_dual(tiles: list[list[np.ndarray]], count: int) -> eigen.Eigenpairs:
    return eigen.leading(moments.double_centre(tiles), count)


def _axes(block: np.ndarray, mean: np.ndarray, pairs: eigen.Eigenpairs, start: int) -> np.ndarray:
    return weighted_sums(block, mean, pairs[1][start : start + len(block)])


def _finish_dual(mean: np.ndarray, pairs: eigen.Eigenpairs, axes: np.ndarray, rows: int) -> Pca:
    return Pca.of(mean, pairs[0], axes, rows)


def _dual(runner: Runner, rows: Rows, count: int) -> Pca:
    """With fewer rows than columns: the n × n Gram matrix, whose eigenvectors weigh the rows."""
    rows = rows.coalesced()
    mean, blocks = _mean(rows), rows.blocks
    tiles = [
        [task(_row_products, left, right, mean) for right in blocks[: i + 1]] for i, left in enumerate(blocks)
    ]
    pairs = task(_solve_dual, tiles, count)
    starts = np.cumsum([0, *rows.sizes])
    axes = tree_reduce(
        sum, [on_block(_axes, block, mean, pairs, at) for block, at in zip(blocks, starts, strict=False)], 4
    )
    return runner.result(task(_finish_dual, mean, pairs, axes, len(rows)))


def _svd(runner: Runner, rows: Rows, count: int) -> Pca:
    import dask.array as da
    from dask_ml.decomposition import PCA

    floats = rows.map(partial(np.array, dtype=np.float64), rows.width)
    chunks = [
        da.from_delayed(block, (size, rows.width), np.float64)
        for block, size in zip(floats.blocks, floats.sizes, strict=True)
    ]
    # `tsqr` reduces as a tree only if a chunk has twice as many rows as columns.
    matrix = da.concatenate(chunks).rechunk((max(2 * rows.width, rows.sizes[0]), -1))
    with runner.as_default():
        fitted = PCA(count, svd_solver="full").fit(matrix)
    return Pca.of(np.asarray(fitted.mean_), fitted.singular_values_**2, fitted.components_.T, len(rows))


def _scatter_times(blocks: list[Block], mean: np.ndarray, project: CentredProduct, digits: int) -> np.ndarray:
    return sum(weighted_sums(block, mean, project(block), digits) for block in map(load, blocks))  # type: ignore[return-value]


def _times(
    runner: Runner, rows: Rows, mean: np.ndarray, digits: int, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One pass. Any directions serve as long as they are known exactly, so they get a digit less."""
    coarse = max(digits - 1, 1)
    directions = rounded(directions, coarse) if rows.is_bytes else directions
    project, groups = (
        shared(CentredProduct(mean, directions, coarse)),
        rows.groups(min(len(rows) // 8, _FLOAT_GROUP)),
    )
    parts = [task(_scatter_times, group.blocks, mean, project, digits) for group in groups]
    return directions, runner.result(tree_reduce(sum, parts))


def _sums_and_sample(block: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return moments.column_sums(block), block[places]


def _subspace(runner: Runner, rows: Rows, count: int) -> Pca:
    """Two or more passes in d × k memory, from a start that a sample of the rows gives cheaply."""
    digits, tolerance = (3, _SMALL_ANGLE) if len(rows) * rows.width <= _SMALL else (2, _ANGLE)
    step = max(6, len(rows) * rows.row_bytes // _SAMPLE_BYTES)
    places = [np.flatnonzero(mask) for mask in rows.split(np.arange(len(rows)) % step == 0)]
    read = runner.persist(
        [on_block(_sums_and_sample, *pair) for pair in zip(rows.blocks, places, strict=True)]
    )
    mean = runner.result(tree_reduce(sum, [pair[0] for pair in read])) / len(rows)
    sample = replace(rows, blocks=[pair[1] for pair in read], sizes=list(map(len, places)))
    quarter = sample.where(np.arange(len(sample)) % 4 == 0)
    start, width = np.empty((rows.width, 0)), min(block_width(count), rows.width)
    for part in (quarter, quarter, sample.where(np.ones(len(sample), bool))):
        start = eigen.warm_up(partial(_times, runner, part, mean, 1), start, width)
    del read, sample, quarter, part  # The workers can let go of them.
    pairs = eigen.iterate(partial(_times, runner, rows, mean, digits), start, count, tolerance)
    return Pca.of(mean, *pairs, len(rows))
