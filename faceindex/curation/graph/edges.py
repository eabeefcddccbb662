"""The edges of the graph, and the keys that a search gives for them."""

from typing import NamedTuple

import numpy as np

from faceindex.execution.shuffle import expand
from faceindex.kernels.top_k import FAR, ROW_BITS, split_keys
from faceindex.search.gallery import Gallery

NO_KEY = FAR << ROW_BITS  # Sorts after every neighbour.


class Edges(NamedTuple):
    """Between rows, as int32."""

    probes: np.ndarray
    neighbours: np.ndarray
    squared: np.ndarray

    @classmethod
    def join(cls, parts: list[Edges]) -> Edges:
        no_values = np.empty(0, np.int32)
        no_edges = cls(no_values, no_values, no_values)
        return cls(*map(np.concatenate, zip(no_edges, *parts, strict=True)))

    @classmethod
    def of_keys(cls, keys: np.ndarray, rows: np.ndarray | range) -> Edges:
        """Take the keys (probes, k) of these rows. No edge leads from a row to itself."""
        squared, found = split_keys(keys)
        probes = np.broadcast_to(expand(rows)[:, None], keys.shape)
        kept = (keys != NO_KEY) & (found != probes)
        return cls(*(values[kept].astype(np.int32) for values in (probes, found, squared)))

    def take(self, chosen: np.ndarray) -> Edges:
        return Edges(*(values[chosen] for values in self))


def nearest_keys(probes: np.ndarray, gallery: np.ndarray, rows: np.ndarray, k: int, reach: int) -> np.ndarray:
    """Return each probe's k nearest as keys that sort by distance, and then by the gallery's `rows`."""
    squared, positions = split_keys(Gallery(gallery).keys(probes, k, reach=reach))
    return np.where(squared <= reach, squared << ROW_BITS | rows[positions], NO_KEY)


def merge_keys(parts: list[np.ndarray]) -> np.ndarray:
    """Return each probe's k nearest, from several searches. A neighbour that two have found counts once."""
    k = parts[0].shape[1]
    keys = np.sort(np.hstack(parts), axis=1)
    later = keys[:, 1:]
    later[later == keys[:, :-1]] = NO_KEY
    keys.sort(axis=1)
    return keys[:, :k].copy()  # A view would keep all the parts alive.
