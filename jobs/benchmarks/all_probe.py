"""All-probe evaluation of 100,000 codes with every metric, as indexed, cluster start included."""

import numpy as np
import pyarrow.parquet as pq

import faceindex
from jobs.benchmarks.common import faiss_flat, random_index, scratch, timed, versus


def measure(length):
    with scratch() as folder:
        url, codes = random_index(folder, 100_000, length)
        subjects = np.array(pq.read_table(url / "codes")["subject"].to_pylist())
        ours, result = timed(lambda: faceindex.evaluate(url, as_indexed=True), 2)
    flat, floats = faiss_flat(codes), codes.astype(np.float32)
    theirs, (_, rows) = timed(lambda: flat.search(floats, 100), 2)
    rank1 = (subjects[rows[:, 1]] == subjects).mean()
    assert abs(rank1 - result["rank1"]) < 1e-3  # FAISS breaks ties by row, not against the probe.
    versus(
        f"{length} dimensions",
        ours,
        "FAISS top-100 alone",
        theirs,
        2,
        f"rank-1 {result['rank1']:.4f} and {rank1:.4f}",
    )


def run():
    measure(48)
    measure(128)
