"""What a fit will take in time and memory, worked out before it starts."""

from dask.utils import format_bytes

from faceindex.errors import InputError
from faceindex.subspace.eigen import block_width, uses_lanczos

_IDLE_BYTES = 400e6  # A worker with its libraries loaded and a block in hand.
_USABLE = 0.8  # Dask pauses a worker above this share of its limit.
_EXACT_SIDE = 8192  # The largest square matrix that `auto` forms.


def peak_bytes(solver: str, rows: int, width: int, count: int) -> float:
    """The most that one worker holds during PCA."""
    side = min(rows, width)
    if solver == "covariance":
        # Up to three partial sums and their total, or else LAPACK's copy, vectors and workspace.
        work = (28 if uses_lanczos(side, count) else 48) * side**2
    elif solver == "svd":
        work = 64 * min(rows, 2 * width) * width
    else:
        work = 144 * width * block_width(count)
    return _IDLE_BYTES + work + 32 * width * count


def _seconds(solver: str, rows: int, width: int, count: int) -> float:
    """Rough seconds on two AVX2 cores, good enough to rank the solvers on any CPU."""
    side, block = min(rows, width), block_width(count)
    if solver == "subspace":
        return rows * width * (2.5e-11 * block + 1e-9) + 4e-9 * width * block**2
    eigen = 6e-10 * count * side**2 if uses_lanczos(side, count) else 1e-10 * side**3
    return rows * width * (2.5e-12 * side + 5e-10) + eigen


def choose_solver(solver: str, rows: int, width: int, count: int, memory: float) -> str:
    """The solver to run, refused if it cannot fit. `auto` looks at the data alone, never at the cluster,
    so that the same input gives the same index anywhere."""
    if solver == "auto":
        exact, streaming = (_seconds(name, rows, width, count) for name in ("covariance", "subspace"))
        affordable = min(rows, width) <= _EXACT_SIDE and exact < max(2, streaming)
        solver = "covariance" if affordable else "subspace"
    if (need := peak_bytes(solver, rows, width, count)) > _USABLE * memory:
        fits = peak_bytes("subspace", rows, width, count) <= _USABLE * memory
        raise InputError(
            f"--solver {solver} on {rows:,} rows of {width:,} values needs workers of "
            f"{format_bytes(int(need / _USABLE))}, over their limit of {format_bytes(int(memory))}: "
            f"use {'--solver subspace' if fits else 'fewer --pca-dims'}, "
            "a smaller --size or a higher --memory-limit"
        )
    return solver


def lanes(width: int, threads: int, memory: float) -> int:
    """How many partial covariances one worker may form at once."""
    spare = _USABLE * memory - _IDLE_BYTES - 16 * width**2
    return int(max(1, min(threads, spare / (12 * width**2))))
