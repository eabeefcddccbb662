"""Principal components of a tall matrix, out of core: the choice of a solver, and each solver's graphs.

The maths is in `subspace.eigen`, `subspace.moments` and `subspace.singular`.
"""

import numpy as np

from faceindex.execution.memory import check_memory
from faceindex.execution.rows import Rows, on_block
from faceindex.execution.runner import Runner
from faceindex.fitting.pca.exact import by_covariance, by_gram_matrix, by_svd
from faceindex.fitting.pca.iterative import by_subspace_iteration
from faceindex.subspace.eigen import Pca, uses_lanczos
from faceindex.subspace.iteration import block_width

_EXACT_SIDE = 8192  # The largest square matrix that `auto` forms.
_NEGLIGIBLE_SECONDS = 2


def principal_components(runner: Runner, rows: Rows, count: int, solver: str) -> Pca:
    """Find up to `count` principal axes of the rows."""
    if len(rows) == 1:
        (row,) = runner.run(on_block(np.array, rows.blocks[0]))
        return Pca(row.astype(np.float64), np.empty((rows.width, 0)), np.empty(0))
    solver = choose_solver(solver, len(rows), rows.width, count, runner.memory)
    if solver == "svd":
        return by_svd(runner, rows, count)
    if solver == "subspace":
        return by_subspace_iteration(runner, rows, count)
    if len(rows) < rows.width:
        return by_gram_matrix(runner, rows, count)
    return by_covariance(runner, rows, count)


def choose_solver(solver: str, rows: int, width: int, count: int, memory: float) -> str:
    """Return the solver to run, and refuse one that cannot fit in a worker's memory.

    `auto` looks at the data alone, never at the cluster, so that one input gives the same index anywhere.
    """
    if solver == "auto":
        small_enough = min(rows, width) <= _EXACT_SIDE
        seconds_to_beat = max(_subspace_seconds(rows, width, count), _NEGLIGIBLE_SECONDS)
        fast_enough = _covariance_seconds(rows, width, count) < seconds_to_beat
        solver = "covariance" if small_enough and fast_enough else "subspace"
    check_memory(solver, rows, width, count, memory)
    return solver


def _covariance_seconds(rows: int, width: int, count: int) -> float:
    """Estimate the time on two AVX2 cores, which is good enough to rank the solvers on any CPU."""
    side = min(rows, width)
    products = 2 * count + 200 if uses_lanczos(side, count) else side
    forming = rows * width * (2.5e-12 * side + 5e-10)
    solving = 1e-10 * side**2 * products
    return forming + solving


def _subspace_seconds(rows: int, width: int, count: int) -> float:
    block = block_width(count)
    passes = rows * width * (2.5e-11 * block + 1e-9)
    between_passes = 4e-9 * width * block**2
    return passes + between_passes
