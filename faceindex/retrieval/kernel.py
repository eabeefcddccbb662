"""The one distance kernel: sweep a gallery, and keep each probe's closest rows.

A row is kept as a key, squared distance << 32 | row, so that keys sort by distance and then by row.
Each probe has a bound, and only rows within it reach its shortlist. A full shortlist is trimmed, which
tightens the bound.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from faceindex.kernels.tile import COLUMNS, ROWS, SHIFT, lowest_bit, screen

FAR = 1 << 27  # Beyond any squared distance between codes.
NO_KEY = FAR << 32
_SLAB = 512  # Gallery rows that stay in cache while the probes pass them.


class Labels(NamedTuple):
    """What evaluation knows of each row. A plain search passes empty arrays."""

    owners: np.ndarray  # int32: the subject. A gallery's rows are sorted by it.
    twins: np.ndarray  # int32: equal for byte-identical images.


class Shortlists(NamedTuple):
    """The state of a sweep, a row for each probe."""

    keys: np.ndarray  # int64 (probes, capacity), in gallery order.
    counts: np.ndarray
    bounds: np.ndarray
    enough: np.ndarray  # Past this squared distance, only the very nearest row matters.
    k: int


@njit(cache=True, nogil=True)
def squared_norms(codes: np.ndarray) -> np.ndarray:
    norms = np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        total = np.int32(0)
        for place in range(codes.shape[1]):
            total = np.int32(total + np.int32(codes[row, place]) * np.int32(codes[row, place]))
        norms[row] = total
    return norms


@njit(cache=True, nogil=True)
def _kth(keys: np.ndarray, count: int, k: int) -> int:
    """A key with exactly k of keys[:count] at or below it. Counting has no branches to mispredict."""
    if count < k:
        return NO_KEY
    low, high = NO_KEY, 0
    for place in range(count):
        low, high = min(low, keys[place]), max(high, keys[place])
    while low < high:
        middle, below = (low + high) >> 1, 0
        for place in range(count):
            below += keys[place] <= middle
        if below == k:
            return middle
        low, high = (middle + 1, high) if below < k else (low, middle)
    return low


@njit(cache=True, nogil=True)
def _trim(lists: Shortlists, probe: int, owners: np.ndarray, leaders: np.ndarray) -> None:
    """Keep the k nearest rows and, where rows have owners, the nearest row of the k nearest owners."""
    keys, count = lists.keys[probe], lists.counts[probe]
    row_limit = limit = _kth(keys, count, lists.k)
    groups, previous, nearest = 0, -1, NO_KEY
    if len(owners):
        for place in range(count):
            key = keys[place]
            owner = owners[key & 0xFFFFFFFF]
            groups += owner != previous
            leaders[groups - 1] = key if owner != previous else min(key, leaders[groups - 1])
            previous, nearest = owner, min(nearest, key)
        limit = min(_kth(leaders, groups, lists.k), max((lists.enough[probe] + 1) << 32, nearest))
    leaders[groups] = -1
    kept = group = 0
    for place in range(count):
        key = keys[place]
        leads = key == leaders[group]
        group += leads
        keys[kept] = key
        kept += (key <= limit) & (leads | (key <= row_limit))
    lists.counts[probe] = kept
    # Rows come in order, so a later one that ties with the limit cannot displace anything.
    lists.bounds[probe] = min(lists.bounds[probe], (limit >> 32) - 1)


@njit(cache=True, nogil=True)
def _admit(hits: np.ndarray, lists: Shortlists, probes: Labels, gallery: Labels, scratch: np.ndarray) -> None:
    """Put each hit (probe, row, squared distance) on its shortlist, but for mates and twins."""
    keys, counts, bounds = lists.keys, lists.counts, lists.bounds
    owners, twins = gallery
    own, twin = probes
    for hit in range(len(hits)):
        probe, row, distance = hits[hit, 0], hits[hit, 1], hits[hit, 2]
        if distance > bounds[probe]:
            continue
        if len(owners) and (owners[row] == own[probe] or twins[row] == twin[probe]):
            continue
        keys[probe, counts[probe]] = np.int64(distance) << 32 | row
        counts[probe] += 1
        if counts[probe] == keys.shape[1]:
            _trim(lists, probe, owners, scratch)


@njit(cache=True, nogil=True)
def sweep_tiles(
    words: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    norms: np.ndarray,
    span: tuple[int, int],
    lists: Shortlists,
    probes: Labels,
    gallery: Labels,
) -> None:
    """The sweep on the register tile. `bias` is −(norm // 2), and `span` starts on a panel."""
    # distance = base − 2 (tile's product + bias) + the norm's last bit
    codes = words.view(np.int8)
    base = squared_norms(codes)
    for probe in range(len(codes)):
        for place in range(codes.shape[1]):
            base[probe] += 2 * SHIFT * codes[probe, place]
    bounds = lists.bounds
    floors = np.full(len(words), 4 * FAR, np.int32)
    out = np.zeros((ROWS + 1, COLUMNS), np.int32)
    margins, masks = out.reshape(-1), out[ROWS].view(np.int64)
    hits, scratch = np.empty((ROWS * _SLAB, 3), np.int32), np.empty(lists.keys.shape[1] + 1, np.int64)
    for slab in range(span[0], span[1], _SLAB):
        end = min(slab + _SLAB, span[1])
        for first in range(0, len(words), ROWS):
            for probe in range(first, min(first + ROWS, len(bounds))):
                floors[probe] = (base[probe] - bounds[probe] + 1) >> 1
            found = 0
            for panel in range(slab // COLUMNS, (end + COLUMNS - 1) // COLUMNS):
                if not screen(words, first, panels, panel, bias, floors, out):
                    continue
                for word in range(ROWS * COLUMNS // 64):
                    mask = masks[word]
                    while mask:
                        place = 64 * word + lowest_bit(mask)
                        mask &= mask - 1
                        probe, row = first + place // COLUMNS, panel * COLUMNS + place % COLUMNS
                        if row < end:
                            hits[found, 0], hits[found, 1] = probe, row
                            hits[found, 2] = base[probe] - 2 * (margins[place] + floors[probe])
                            hits[found, 2] += norms[row] & 1
                            found += 1
            if found:
                _admit(hits[:found], lists, probes, gallery, scratch)


@njit(cache=True, nogil=True)
def sweep_blas(
    probe_codes: np.ndarray,
    codes: np.ndarray,
    norms: np.ndarray,
    span: tuple[int, int],
    lists: Shortlists,
    probes: Labels,
    gallery: Labels,
) -> None:
    """The same sweep on float32 BLAS, which is exact for codes of up to 1,024 bytes."""
    base, floats, bounds = squared_norms(probe_codes), probe_codes.astype(np.float32), lists.bounds
    hits, scratch = np.empty((_SLAB, 3), np.int32), np.empty(lists.keys.shape[1] + 1, np.int64)
    partial = np.empty(_SLAB, np.int32)
    for slab in range(span[0], span[1], _SLAB):
        size = min(_SLAB, span[1] - slab)
        slab_norms = norms[slab : slab + size]
        dots = np.dot(floats, codes[slab : slab + size].astype(np.float32).T)
        for probe in range(len(floats)):
            least = np.int32(FAR)
            for place in range(size):
                value = np.int32(slab_norms[place] - 2 * np.int32(dots[probe, place]))
                partial[place], least = value, min(least, value)
            limit, found = bounds[probe] - base[probe], 0
            if least <= limit:
                for place in range(size):
                    if partial[place] <= limit:
                        hits[found, 0], hits[found, 1] = probe, slab + place
                        hits[found, 2] = partial[place] + base[probe]
                        found += 1
                _admit(hits[:found], lists, probes, gallery, scratch)
