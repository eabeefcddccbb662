"""Exact nearest neighbours among int8 codes."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from faceindex.kernels.blas import one_blas_thread
from faceindex.kernels.tile import COLUMNS, as_words, has_tile, pack
from faceindex.retrieval import kernel
from faceindex.retrieval.kernel import FAR, NO_KEY, Labels, Shortlists

UNLABELLED = Labels(np.empty(0, np.int32), np.empty(0, np.int32))
BATCH = 256  # Probes whose shortlists stay in cache together.
_PAIRS_A_THREAD = 50_000  # Fewer are done before a thread has started.


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and rows."""
    return keys >> 32, keys & 0xFFFFFFFF


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Gallery:
    """Codes (n, length), laid out once for this CPU's kernel."""

    def __init__(self, codes: np.ndarray, labels: Labels = UNLABELLED) -> None:
        codes = np.ascontiguousarray(codes)
        self._labels = labels
        self._norms = kernel.squared_norms(codes)
        self._tiled = has_tile()
        self._layout = pack(codes) if self._tiled else codes
        self._bias = np.pad(-(self._norms >> 1), (0, -len(codes) % COLUMNS))

    def __len__(self) -> int:
        return len(self._norms)

    def shortlist(
        self,
        probes: np.ndarray,
        k: int,
        labels: Labels = UNLABELLED,
        enough: np.ndarray | None = None,
        span: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Sorted keys for each probe, padded with NO_KEY, among them those of its k nearest rows.

        With labels, mates and twins are left out, and the k nearest subjects' nearest rows are there too,
        as far as the squared distance `enough`. The nearest row is there in any case.
        """
        probes, span = np.ascontiguousarray(probes), span or (0, len(self))
        bounds = np.full(len(probes), FAR, np.int64)
        lists = Shortlists(
            keys=np.empty((len(probes), min(2 * k + 16, span[1] - span[0] + 1)), np.int64),
            counts=np.zeros(len(probes), np.int64),
            bounds=bounds,
            enough=bounds.copy() if enough is None else enough.astype(np.int64),
            k=k,
        )
        state = (self._norms, span, lists, labels, self._labels)
        if self._tiled:
            kernel.sweep_tiles(as_words(probes), self._layout, self._bias, *state)
        else:
            kernel.sweep_blas(probes, self._layout, *state)
        keys = lists.keys
        keys[np.arange(keys.shape[1]) >= lists.counts[:, None]] = NO_KEY
        keys.sort(axis=1)
        return keys

    def nearest(self, probes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and rows (probes, min(k, n)), nearest first, ties by row. Uses every core."""
        k = min(k, len(self))
        if not k or not len(probes):
            return split_keys(np.empty((len(probes), k), np.int64))
        threads = min(usable_cores(), 1 + len(probes) * len(self) // _PAIRS_A_THREAD)
        batches = np.array_split(probes, -(-len(probes) // BATCH))
        # A few probes cannot occupy the cores, so the gallery is cut as well.
        step = -(-len(self) // (-(-threads // len(batches)) * COLUMNS)) * COLUMNS
        spans = [(start, min(start + step, len(self))) for start in range(0, len(self), step)]
        with nullcontext() if self._tiled else one_blas_thread(), ThreadPoolExecutor(threads) as pool:
            parts = [
                [
                    pool.submit(lambda b, s: self.shortlist(b, k, span=s)[:, :k].copy(), batch, s)
                    for s in spans
                ]
                for batch in batches
            ]
        keys = np.block([[part.result() for part in row] for row in parts])
        return split_keys(np.sort(keys, axis=1)[:, :k])
