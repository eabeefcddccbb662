"""Blocks of labelled codes, and the squared distances of their pairs.

A labelled search compares a block of probes with the references of a block of whole subjects.
`mates` searches each probe's own subject, and `impostors` the others.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faceindex.kernels.compiling import compiled
from faceindex.kernels.sweep_loop import squared_distance
from faceindex.metrics.rates import Histogram

_CHUNK_PAIRS = 1 << 20  # Pairs listed at a time.


class CodeBlock(NamedTuple):
    """Codes sorted by label, which is a number for each subject and for each unlabelled image."""

    codes: np.ndarray
    labels: np.ndarray
    duplicates: np.ndarray  # Equal for byte-identical images, which are never compared.
    rows: np.ndarray  # Each image's row number in its catalog.

    def slice(self, start: int, stop: int) -> CodeBlock:
        return CodeBlock(*(array[start:stop] for array in self))

    def take(self, chosen: np.ndarray) -> CodeBlock:
        return CodeBlock(*(array[chosen] for array in self))


class References(NamedTuple):
    """What probes are compared with: each image, or each subject's mean, as an exact sum of its members."""

    sums: np.ndarray
    starts: np.ndarray  # The members of reference i are the images from starts[i] up to starts[i + 1].
    labels: np.ndarray
    rows: np.ndarray  # The row number of each reference's first member.
    member_duplicates: np.ndarray

    @classmethod
    def of(cls, gallery: CodeBlock, match: str) -> References:
        """Make a reference of each image if `match` is "nearest", and otherwise of each subject."""
        image_count = len(gallery.codes)
        if match == "nearest":
            starts = np.arange(image_count + 1)
            return cls(gallery.codes, starts, gallery.labels, gallery.rows, gallery.duplicates)
        labels, firsts = np.unique(gallery.labels, return_index=True)
        sums = np.add.reduceat(gallery.codes, firsts, dtype=np.int64)
        starts = np.append(firsts, image_count)
        return cls(sums, starts, labels, gallery.rows[firsts], gallery.duplicates)

    @property
    def are_means(self) -> bool:
        return self.sums.dtype != np.int8


class Pairs(NamedTuple):
    """For each pair, the position of its probe and of its reference in their blocks."""

    probes: np.ndarray
    references: np.ndarray


class ReferenceRanges(NamedTuple):
    """For each probe, a range of consecutive references to compare it with."""

    starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_own_subject(cls, probes: CodeBlock, references: References | CodeBlock) -> ReferenceRanges:
        starts = np.searchsorted(references.labels, probes.labels, "left")
        stops = np.searchsorted(references.labels, probes.labels, "right")
        return cls(starts, stops - starts)

    def each_pair(self) -> Iterator[Pairs]:
        """Yield the pairs in order, a chunk of whole probes at a time."""
        longest = self.counts.max(initial=1)
        step = max(1, _CHUNK_PAIRS // longest)
        for first in range(0, len(self.counts), step):
            counts = self.counts[first : first + step]
            probes = np.repeat(np.arange(first, first + len(counts)), counts)
            first_pairs = counts.cumsum() - counts
            offsets = np.arange(len(probes)) - np.repeat(first_pairs, counts)
            yield Pairs(probes, self.starts[probes] + offsets)


@compiled
def pair_distances(
    probes: CodeBlock, references: References, probe_positions: np.ndarray, reference_positions: np.ndarray
) -> np.ndarray:
    """Return the squared distance of each pair.

    The probe's duplicates are left out of the reference. If that leaves no member, the distance is infinite.
    """
    codes = probes.codes
    sums = references.sums
    starts = references.starts
    duplicates = references.member_duplicates
    distances = np.empty(len(probe_positions))
    for pair in range(len(probe_positions)):
        probe = probe_positions[pair]
        reference = reference_positions[pair]
        members = starts[reference + 1] - starts[reference]
        counted = members
        for member in range(starts[reference], starts[reference + 1]):
            counted -= duplicates[member] == probes.duplicates[probe]
        # A duplicate has the probe's own code, so it adds nothing to members × probe − sum.
        if members == 1:
            total = squared_distance(codes[probe], sums[reference])
        else:
            total = 0
            for axis in range(codes.shape[1]):
                total += (members * codes[probe, axis] - sums[reference, axis]) ** 2
        distances[pair] = total / counted**2 if counted else np.inf
    return distances


def each_genuine_pair(probes: CodeBlock, references: References) -> Iterator[Pairs]:
    """Yield every pair of a probe and a reference of its own subject, a chunk at a time."""
    return ReferenceRanges.of_own_subject(probes, references).each_pair()


def each_impostor_pair(
    probes: CodeBlock, references: References, share: float, seed: list[int]
) -> Iterator[Pairs]:
    """Yield pairs of different subjects, a chunk at a time: all of them, or a seeded share."""
    probe_count = len(probes.codes)
    reference_count = len(references.labels)
    random = np.random.default_rng(seed)
    takes_all = share == 1
    total = probe_count * reference_count if takes_all else math.ceil(share * probe_count * reference_count)
    for start in range(0, total, _CHUNK_PAIRS):
        numbers = np.arange(start, min(start + _CHUNK_PAIRS, total))
        probe_positions = numbers * probe_count // total
        if takes_all:
            reference_positions = numbers % reference_count
        else:
            reference_positions = random.integers(reference_count, size=len(numbers))
        differ = probes.labels[probe_positions] != references.labels[reference_positions]
        yield Pairs(probe_positions[differ], reference_positions[differ])


def impostor_pairs(probes: CodeBlock, references: References, share: float, seed: list[int]) -> Histogram:
    """Count the distances of the pairs that `each_impostor_pair` yields."""
    histograms = []
    for pairs in each_impostor_pair(probes, references, share, seed):
        distances = pair_distances(probes, references, *pairs)
        histograms.append(count_distances(distances))
    return Histogram.merge(histograms)


def count_distances(distances: np.ndarray) -> Histogram:
    """Count the finite distances. Those to a subject's mean are rounded up to whole numbers."""
    finite = distances[np.isfinite(distances)]
    return Histogram.of(np.ceil(finite))


def subject_distances(probes: CodeBlock, references: References) -> np.ndarray:
    """Return the distance from each probe to each subject's nearest reference, as (probes, subjects)."""
    probe_count = len(probes.codes)
    reference_count = len(references.labels)
    _, subject_starts = np.unique(references.labels, return_index=True)
    everything = ReferenceRanges(np.zeros(probe_count, np.int64), np.full(probe_count, reference_count))
    chunks = []
    for pairs in everything.each_pair():
        table = pair_distances(probes, references, *pairs).reshape(-1, reference_count)
        chunks.append(np.minimum.reduceat(table, subject_starts, axis=1))
    return np.concatenate(chunks)
