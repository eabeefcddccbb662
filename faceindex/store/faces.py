"""A segment's faces and their features: written, filtered and read."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from faceindex.faces.descriptors import Descriptor
from faceindex.store.arrays import read_array, write_array
from faceindex.store.objects import CATALOGS, DESCRIPTORS, IMAGES, Staging, Store
from faceindex.store.snapshot import Segment
from faceindex.store.tables import read_table, write_table

_SAMPLED_SEGMENTS = 4


def write_segment(
    staging: Staging, source: str, aspect: float | None, data: list[np.ndarray], catalog: pa.Table
) -> Segment:
    # The names go first, so that `remove` can find whatever pixels an interrupted job has left.
    names = write_table(staging, CATALOGS, catalog)
    return Segment(len(catalog), source, aspect, write_array(staging, IMAGES, *data), names)


def filter_segment(staging: Staging, segment: Segment, keep: np.ndarray) -> Segment:
    """A copy with some of the rows, and as yet no codes."""
    store = staging.store
    images = write_array(staging, IMAGES, read_array(store, segment.images)[keep])
    catalog = write_table(staging, CATALOGS, read_table(store, segment.catalog).filter(keep))
    descriptors = segment.descriptors and write_array(
        staging, DESCRIPTORS, read_array(store, segment.descriptors)[keep]
    )
    return Segment(int(keep.sum()), segment.source, segment.aspect, images, catalog, descriptors)


def read_features(store: Store, segment: Segment, descriptor: Descriptor) -> np.ndarray:
    if segment.descriptors:
        return read_array(store, segment.descriptors)
    return descriptor.describe(read_array(store, segment.images))


def read_faces(store: Store, segments: Sequence[Segment], rows: np.ndarray) -> np.ndarray:
    """The faces at some rows of the index, which must not be none."""
    starts = np.cumsum([0, *(segment.rows for segment in segments)])
    homes = np.searchsorted(starts, rows, "right") - 1
    parts = [
        read_array(store, segments[home].images)[rows[homes == home] - starts[home]]
        for home in np.unique(homes)
    ]
    return np.concatenate(parts)[np.argsort(np.argsort(homes, kind="stable"))]


def sample_rows(segments: Sequence[Segment], count: int) -> np.ndarray:
    """Seeded rows from a few segments, so that reading them costs the same for any size of index."""
    sizes = np.array([segment.rows for segment in segments])
    random = np.random.default_rng(0)
    wanted = max(_SAMPLED_SEGMENTS, int(np.ceil(count / sizes.mean())))
    chosen = random.choice(len(sizes), min(wanted, len(sizes)), replace=False, p=sizes / sizes.sum())
    rows = np.concatenate([np.arange(sizes[i]) + sizes[:i].sum() for i in sorted(chosen)])
    return np.sort(random.permutation(rows)[:count])
