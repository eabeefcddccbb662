"""When a search in cells has found enough, judged by a sample of faces whose exact edges are known."""

import numpy as np

ENOUGH = 0.995
MOST_ROUNDS = 48
PASSES = 3  # Over each region, in a round.


def recall_of(probes: np.ndarray, is_found: np.ndarray) -> float:
    """Return the share of a probe's edges that were found, on average over the probes that have any."""
    if not len(probes):
        return 1.0
    _, probe_of_edge = np.unique(probes, return_inverse=True)
    shares = np.bincount(probe_of_edge, is_found) / np.bincount(probe_of_edge)
    return float(shares.mean())
