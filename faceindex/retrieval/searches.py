"""Labelled searches of a block of probes against a block of whole subjects. Distances here are squared."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from faceindex.retrieval.gallery import BATCH, Gallery, split_keys
from faceindex.retrieval.kernel import FAR, Labels
from faceindex.retrieval.metrics import Histogram

_PAIRS = 1 << 20  # Pairs listed at a time.


class Coded(NamedTuple):
    """Codes sorted by owner, which is a number for each subject and for each unlabelled image."""

    codes: np.ndarray
    owners: np.ndarray
    twins: np.ndarray  # Equal for byte-identical images, which are never compared.
    rows: np.ndarray  # Each image's row in its catalog.


class References(NamedTuple):
    """What probes are compared with: each image, or each subject's mean, as an exact sum over members."""

    sums: np.ndarray
    starts: np.ndarray  # Reference i is of members starts[i] to starts[i + 1].
    owners: np.ndarray
    rows: np.ndarray
    member_twins: np.ndarray

    @classmethod
    def of(cls, gallery: Coded, match: str) -> "References":
        if match == "nearest":
            return cls(
                gallery.codes, np.arange(len(gallery.codes) + 1), gallery.owners, gallery.rows, gallery.twins
            )
        owners, starts = np.unique(gallery.owners, return_index=True)
        sums = np.add.reduceat(gallery.codes, starts, dtype=np.int64)
        return cls(sums, np.append(starts, len(gallery.codes)), owners, gallery.rows[starts], gallery.twins)


class Mates(NamedTuple):
    distances: np.ndarray  # (probes, up to max rank), nearest first, padded with infinity.
    rows: np.ndarray  # The nearest mate, or −1.
    pairs: Histogram


class Impostors(NamedTuple):
    """Counts are exact below the maximum rank, and add up over gallery blocks."""

    subjects_ahead: np.ndarray  # Other subjects at least as close as the nearest mate.
    ahead: np.ndarray  # For each mate, other subjects' references at least as close.
    distances: np.ndarray  # To the nearest one.
    rows: np.ndarray


@njit(cache=True, nogil=True)
def pair_distances(probes: Coded, references: References, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """From probes[left] to references[right] less the probe's twins; infinite if nothing else is in it."""
    codes, sums, starts, twins = probes.codes, references.sums, references.starts, references.member_twins
    distances = np.empty(len(left))
    for pair in range(len(left)):
        probe, reference = left[pair], right[pair]
        members = others = starts[reference + 1] - starts[reference]
        for member in range(starts[reference], starts[reference + 1]):
            others -= twins[member] == probes.twins[probe]
        # A twin has the probe's own code, so it adds nothing to members × probe − sum.
        if members == 1:
            narrow = np.int32(0)  # Several times faster, where it cannot overflow.
            for place in range(codes.shape[1]):
                gap = np.int16(codes[probe, place] - sums[reference, place])
                narrow = np.int32(narrow + np.int32(gap) * np.int32(gap))
            total = int(narrow)
        else:
            total = 0
            for place in range(codes.shape[1]):
                total += (members * codes[probe, place] - sums[reference, place]) ** 2
        distances[pair] = total / others**2 if others else np.inf
    return distances


def _runs(starts: np.ndarray, counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each probe with its run of references, a chunk at a time: probes, references, places in the run."""
    step = max(1, _PAIRS // max(counts.max(initial=0), 1))
    for first in range(0, len(counts), step):
        sizes = counts[first : first + step]
        left = np.repeat(np.arange(first, first + len(sizes)), sizes)
        places = np.arange(len(left)) - np.repeat(sizes.cumsum() - sizes, sizes)
        yield left, starts[left] + places, places


def find_mates(probes: Coded, references: References, max_rank: int) -> Mates:
    """Compare each probe with all of its own subject's references."""
    starts = np.searchsorted(references.owners, probes.owners)
    counts = np.searchsorted(references.owners, probes.owners, "right") - starts
    nearest = np.full((len(counts), max(1, min(max_rank, counts.max(initial=0)))), np.inf)
    rows, pairs = np.full(len(counts), -1), Histogram.of(np.empty(0))
    for left, right, places in _runs(starts, counts):
        distances = pair_distances(probes, references, left, right)
        order = np.lexsort((distances, left))
        distances, right = distances[order], right[order]
        kept, real = places < max_rank, np.isfinite(distances)
        nearest[left[kept], places[kept]] = distances[kept]
        rows[left[real & (places == 0)]] = references.rows[right[real & (places == 0)]]
        pairs = Histogram.merge([pairs, Histogram.of(np.ceil(distances[real]))])
    return Mates(nearest, rows, pairs)


def impostor_pairs(probes: Coded, references: References, share: float, seed: list[int]) -> Histogram:
    """Distances between different subjects: of all pairs, or of a seeded sample of that share."""
    count, size = len(probes.codes), len(references.owners)
    random, total, parts = np.random.default_rng(seed), round(share * count * size), []
    for start in range(0, total, _PAIRS):
        places = np.arange(start, min(start + _PAIRS, total))
        left = places * count // total
        right = places % size if share == 1 else random.integers(size, size=len(places))
        other = probes.owners[left] != references.owners[right]
        distances = pair_distances(probes, references, left[other], right[other])
        parts.append(Histogram.of(np.ceil(distances[np.isfinite(distances)])))
    return Histogram.merge(parts)


def subject_distances(probes: Coded, references: References) -> np.ndarray:
    """(probes, owners): the distance to each subject."""
    count, size = len(probes.codes), len(references.owners)
    starts = np.unique(references.owners, return_index=True)[1]
    chunks = _runs(np.zeros(count, np.int64), np.full(count, size))
    tables = (pair_distances(probes, references, left, right).reshape(-1, size) for left, right, _ in chunks)
    return np.concatenate([np.minimum.reduceat(table, starts, axis=1) for table in tables])


def find_impostors(probes: Coded, references: References, mates: np.ndarray, max_rank: int) -> Impostors:
    """Count what comes ahead of each probe's `mates`, and find its nearest impostor."""
    search = _ImageSearch(references) if references.sums.dtype == np.int8 else _MeanSearch(references)
    enough = np.where(np.isfinite(mates), mates, -1).max(axis=1)
    parts = []
    for start in range(0, len(mates), BATCH):
        batch = slice(start, start + BATCH)
        distances, found = search(Coded(*(array[batch] for array in probes)), max_rank, enough[batch])
        ahead = _count_ahead(distances, references.owners[found], mates[batch])
        nearest = np.where(np.isfinite(distances[:, 0]), references.rows[found[:, 0]], -1)
        parts.append((*ahead, distances[:, 0].copy(), nearest))
    return Impostors(*map(np.concatenate, zip(*parts, strict=True)))


def merge_impostors(parts: list[Impostors]) -> Impostors:
    subjects, ahead, distances, rows = map(np.stack, zip(*parts, strict=True))
    nearest = distances.argmin(axis=0), np.arange(distances.shape[1])
    return Impostors(subjects.sum(axis=0), ahead.sum(axis=0), distances[nearest], rows[nearest])


@njit(cache=True, nogil=True)
def _count_ahead(
    distances: np.ndarray, owners: np.ndarray, mates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    subjects, ahead = np.zeros(len(mates), np.int32), np.zeros(mates.shape, np.int32)
    lowest = owners.min()
    last_seen_by = np.full(owners.max() - lowest + 1, -1, np.int32)
    for probe in range(len(mates)):
        place = 0
        for mate in range(mates.shape[1]):
            if np.isinf(mates[probe, mate]):
                break
            while place < distances.shape[1] and distances[probe, place] <= mates[probe, mate]:
                owner = owners[probe, place] - lowest
                subjects[probe] += mate == 0 and last_seen_by[owner] != probe
                last_seen_by[owner] = probe
                place += 1
            ahead[probe, mate] = place
    return subjects, ahead


class _ImageSearch:
    """Sorted distances to the nearest other subjects' images, and which they are."""

    def __init__(self, references: References) -> None:
        self._gallery = Gallery(references.sums, Labels(references.owners, references.member_twins))

    def __call__(self, probes: Coded, k: int, enough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = self._gallery.shortlist(probes.codes, k, Labels(probes.owners, probes.twins), enough)
        distances, found = split_keys(keys)
        return np.where(distances < FAR, distances, np.inf), found


class _MeanSearch:
    """The same for subjects' means. The kernel shortlists rounded means, which are then measured exactly."""

    def __init__(self, references: References) -> None:
        means = references.sums / np.diff(references.starts)[:, None]
        rounded = np.rint(means)
        self._references = references
        self._slack = np.linalg.norm(means - rounded, axis=1).max() + 1e-6
        self._gallery = Gallery(rounded.astype(np.int8))

    def __call__(self, probes: Coded, k: int, enough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, length = len(self._gallery), 2 * k + 8
        while True:
            length = min(length, size)
            rough, found = split_keys(self._gallery.shortlist(probes.codes, length)[:, :length])
            left = np.repeat(np.arange(len(found)), length)
            distances = pair_distances(probes, self._references, left, found.ravel()).reshape(found.shape)
            distances[self._references.owners[found] == probes.owners[:, None]] = np.inf
            order = np.argsort(distances, axis=1, kind="stable")[:, :k]
            distances, found = np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)
            needed = np.maximum(np.minimum(distances[:, -1], enough), distances[:, 0])
            # By the triangle inequality, no mean that is off the shortlist can be closer than this.
            if length == size or (np.sqrt(rough[:, -1]) - self._slack > np.sqrt(needed)).all():
                return distances, found
            length *= 3
