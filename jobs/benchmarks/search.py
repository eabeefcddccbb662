"""Exact top-10 for 5,000 probes among 200,000 codes."""

import numpy as np

import faceindex
from jobs.benchmarks.common import faiss_flat, random_index, scratch, timed, versus


def measure(length):
    with scratch() as folder:
        url, codes = random_index(folder, 200_000, length)
        index, flat, probes = faceindex.Index.open(url), faiss_flat(codes), codes[::40]
    floats = probes.astype(np.float32)
    ours, found = timed(lambda: index.search_codes(probes, 10))
    theirs, (squared, _) = timed(lambda: flat.search(floats, 10))
    assert np.array_equal(np.rint(found["distance"].to_numpy() ** 2), squared.ravel())
    versus(f"{length} dimensions", ours, "FAISS flat", theirs, 3, "same distances")


def run():
    measure(48)
    measure(128)
