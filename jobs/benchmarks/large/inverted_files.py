"""FAISS's inverted files, as a peer for the graph of neighbours. Each is tuned to reach a given recall."""

import math
import time

import numpy as np

from jobs.benchmarks.common import timed

# Four-bit product codes are scanned many times faster than flat or 8-bit ones, and are then refined exactly.
# Each kind has how many times as many candidates as neighbours it refines.
KINDS = {"IVF4096,PQ32x4fs,RFlat": 48, "IVF16384,PQ64x4fs,RFlat": 6}
TRAINING_ROWS_A_LIST = 40
TUNING_PROBES = 2048
_ADDED_ROWS = 500_000


def recall_of(is_found, counts):
    """The share of each probe's edges that count and are found, on average over those that have any."""
    has_edges = counts.any(axis=1)
    return np.mean((is_found & counts).sum(axis=1)[has_edges] / counts.sum(axis=1)[has_edges])


def built(kind, codes):
    import faiss

    index = faiss.index_factory(codes.shape[1], kind)
    lists = faiss.extract_index_ivf(index)
    lists.cp.niter = 4  # More steps take minutes, and gain no recall here.
    index.train(codes[-TRAINING_ROWS_A_LIST * lists.nlist :].astype(np.float32))
    for start in range(0, len(codes), _ADDED_ROWS):
        index.add(codes[start : start + _ADDED_ROWS].astype(np.float32))
    return index, lists


def fewest_lists(index, lists, probes, nearest, counts, wanted):
    """Set the fewest lists to probe, to within a tenth, at which the recall is reached."""
    low = 1
    high = lists.nlist
    while high > 1.1 * low + 1:
        lists.nprobe = round(math.sqrt(low * high))
        _, found = index.search(probes, nearest.shape[1] + 1)
        is_found = (nearest[:, :, None] == found[:, None]).any(axis=2)
        if recall_of(is_found, counts) >= wanted:
            high = lists.nprobe
        else:
            low = lists.nprobe
    lists.nprobe = high


def best_inverted_file(codes, nearest, counts, recall, kinds=KINDS):
    """The best one's name, and its time to build and to search every code, projected from the first few."""
    times = {}
    probes = codes[: len(nearest)].astype(np.float32)
    for kind, k_factor in kinds.items():
        start = time.perf_counter()
        index, lists = built(kind, codes)
        building = time.perf_counter() - start
        index.k_factor = k_factor
        few = slice(TUNING_PROBES)
        fewest_lists(index, lists, probes[few], nearest[few], counts[few], recall)
        seconds, _ = timed(lambda index=index: index.search(probes, nearest.shape[1] + 1), 1)
        searching = seconds * len(codes) / len(probes)
        print(f"    {kind}, {lists.nprobe} probed: {building:.0f} s to build, {searching:.0f} s to search")
        times[kind] = building + searching
    return min(times.items(), key=lambda item: item[1])
