"""The memory that a fit will take, worked out before it starts."""

from dask.utils import format_bytes

from faceindex.errors import InputError
from faceindex.subspace.eigen import uses_lanczos
from faceindex.subspace.iteration import block_width

_IDLE_BYTES = 400e6  # A worker with its libraries loaded and a block in hand.
_USABLE = 0.8  # Dask pauses a worker above this share of its limit.


def peak_bytes(solver: str, rows: int, width: int, count: int) -> float:
    """Return the most that one worker holds while it finds `count` principal axes."""
    side = min(rows, width)
    if solver == "svd":
        work = (32 if uses_lanczos(side, count) else 64) * side * width
    elif solver != "covariance":
        work = 144 * width * block_width(count)
    elif uses_lanczos(side, count):
        work = 28 * side**2 + 400 * count**2  # Up to three partial sums, and their total.
    else:
        work = 48 * side**2  # LAPACK's copy, vectors and workspace.
    axes = 32 * width * count
    return _IDLE_BYTES + work + axes


def check_memory(solver: str, rows: int, width: int, count: int, memory: float) -> None:
    """Refuse a PCA that would not fit in a worker with so many bytes."""
    usable = _USABLE * memory
    needed = peak_bytes(solver, rows, width, count)
    if needed <= usable:
        return
    subspace_fits = peak_bytes("subspace", rows, width, count) <= usable
    remedy = "--solver subspace" if subspace_fits else "fewer --pca-dims"
    raise InputError(
        f"--solver {solver} on {rows:,} rows of {width:,} values needs workers of "
        f"{format_bytes(int(needed / _USABLE))}, over their limit of {format_bytes(int(memory))}: "
        f"use {remedy}, a smaller --size or a higher --memory-limit"
    )


def lanes_for(width: int, threads: int, memory: float) -> int:
    """Return how many partial covariances one worker may form at once."""
    spare = _USABLE * memory - _IDLE_BYTES - 16 * width**2
    affordable = spare / (12 * width**2)
    return int(max(1, min(threads, affordable)))
