"""Each probe's nearest mate, or its nearest impostor, where nothing is ranked or counted.

The answers are keys, for `split_keys`, of a squared distance and one of the gallery's `rows`.
A probe's duplicates are never found.
"""

from collections.abc import Iterator

import numpy as np

from faceindex.kernels.choice import chosen_tile
from faceindex.kernels.compiling import compiled
from faceindex.kernels.sweep import Sweeper
from faceindex.kernels.sweep_loop import squared_distance
from faceindex.kernels.tally import RowIdentities, Tally
from faceindex.kernels.top_k import FAR, ROW_BITS, split_keys
from faceindex.search.labelled import CodeBlock, ReferenceRanges

NOT_FOUND = FAR << ROW_BITS  # Sorts after every key.
_SWEPT_PAIRS = 40_000  # Fewer are measured one by one before a sweep has started.
_SWEPT_PROBES = 16  # Fewer do not repay laying out the gallery.
_CROWD = 512  # The kernel stops at each mate that it meets, so a subject of more faces is cut out first.


def nearest_mates(probes: CodeBlock, gallery: CodeBlock) -> np.ndarray:
    """Return the key of each probe's nearest face with the same label."""
    keys = np.full(len(probes.rows), NOT_FOUND)
    starts, counts = ReferenceRanges.of_own_subject(probes, gallery)
    for run in _runs(probes.labels, _SWEPT_PROBES):
        start = starts[run.start]
        count = counts[run.start]
        if count * (run.stop - run.start) >= _SWEPT_PAIRS:
            own = gallery.slice(start, start + count)
            keys[run] = _sweep(_unlabelled(probes.slice(run.start, run.stop)), _unlabelled(own), FAR)
            counts[run] = 0
    _measure_ranges(probes, gallery, starts, counts, keys)
    return keys


def nearest_impostors(probes: CodeBlock, gallery: CodeBlock, reach: int) -> np.ndarray:
    """Return the key of each probe's nearest face with another label, within a squared distance."""
    keys = np.full(len(probes.rows), NOT_FOUND)
    pending = np.ones(len(keys), bool)
    for crowd in _runs(gallery.labels, _CROWD):
        label = gallery.labels[crowd.start]
        own = probes.labels == label
        if np.count_nonzero(own) >= _SWEPT_PROBES:
            keys[own] = _sweep(probes.take(own), gallery.take(gallery.labels != label), reach)
            pending &= ~own
    keys[pending] = _sweep(probes.take(pending), gallery, reach)
    return keys


def _runs(labels: np.ndarray, least: int) -> Iterator[slice]:
    """Give each run of one label that is at least so long."""
    bounds = np.r_[0, np.flatnonzero(np.diff(labels)) + 1, len(labels)]
    for run in np.flatnonzero(np.diff(bounds) >= least):
        yield slice(bounds[run], bounds[run + 1])


def _unlabelled(block: CodeBlock) -> CodeBlock:
    """Give each image a label of its own, so that a sweep passes over nothing but duplicates."""
    return block._replace(labels=block.duplicates)


def _sweep(probes: CodeBlock, gallery: CodeBlock, reach: int) -> np.ndarray:
    count = len(probes.rows)
    if not count or not len(gallery.rows):
        return np.full(count, NOT_FOUND)
    tally = Tally.empty(
        probes=RowIdentities(probes.labels, probes.duplicates),
        gallery=RowIdentities(gallery.labels, gallery.duplicates),
        mates=np.full((count, 1), np.inf),
        max_rank=1,
        bounds=np.full(count, min(reach, FAR)),
    )
    Sweeper(chosen_tile(), gallery.codes).sweep(probes.codes, tally)
    squared, positions = split_keys(tally.nearest)
    return np.where(squared < FAR, squared << ROW_BITS | gallery.rows[positions], NOT_FOUND)


@compiled
def _measure_ranges(
    probes: CodeBlock, gallery: CodeBlock, starts: np.ndarray, counts: np.ndarray, keys: np.ndarray
) -> None:
    """Lower each probe's key to that of the nearest face in its range of the gallery."""
    for probe in range(len(keys)):
        for face in range(starts[probe], starts[probe] + counts[probe]):
            if gallery.duplicates[face] != probes.duplicates[probe]:
                squared = squared_distance(probes.codes[probe], gallery.codes[face])
                keys[probe] = min(keys[probe], squared << ROW_BITS | gallery.rows[face])
