"""Keeping an index's number of subjects up to date, without reading every catalog."""

import numpy as np
import pyarrow as pa

from faceindex.execution.graphs import task
from faceindex.execution.runner import Runner
from faceindex.execution.tables import Tables, join
from faceindex.schema import SUBJECT_KEY
from faceindex.store.snapshot import Snapshot
from faceindex.workspace.catalog import FEW_ROWS, Catalog, short_keys_in
from faceindex.workspace.draft import Draft


def count_subjects(runner: Runner, keys: Tables, key: str = SUBJECT_KEY) -> int:
    """Count the distinct subjects in a column of keys."""
    return sum(runner.run(join(_count_in_share, key, [keys], key)))


def recount(draft: Draft, before: Snapshot) -> None:
    """Update the number of subjects from the segments that have come and gone since `before`."""
    if draft.has_counted_subjects:
        return
    catalog = draft.catalog
    earlier_catalog = Catalog(draft.runner, draft.store, before)
    segments_now = _labelled_segments(draft.snapshot)
    segments_before = _labelled_segments(before)
    added = [number for name, number in segments_now.items() if name not in segments_before]
    removed = [number for name, number in segments_before.items() if name not in segments_now]
    kept = {number for name, number in segments_now.items() if name in segments_before}

    added_keys = catalog.tables([SUBJECT_KEY], added)
    removed_keys = earlier_catalog.tables([SUBJECT_KEY], removed)
    changed_rows = len(added_keys) + len(removed_keys)
    if not changed_rows:
        return
    if kept and changed_rows <= FEW_ROWS:
        # Only a subject who is on one side alone can change the count, so only their segments are read.
        added_subjects = short_keys_in(added_keys, [SUBJECT_KEY])
        removed_subjects = short_keys_in(removed_keys, [SUBJECT_KEY])
        on_one_side = task(np.setxor1d, added_subjects, removed_subjects)
        kept &= set(catalog.segments_holding(on_one_side))

    kept_keys = catalog.tables([SUBJECT_KEY], sorted(kept))
    gains = draft.runner.run(join(_gain_in_share, SUBJECT_KEY, [added_keys, removed_keys, kept_keys]))
    draft.change(subjects=before.subjects + sum(gains))


def _labelled_segments(snapshot: Snapshot) -> dict[str, int]:
    """Return the number of each segment that has a labelled row, by its catalog's name."""
    return {segment.catalog: number for number, segment in enumerate(snapshot.segments) if segment.labelled}


def _count_in_share(table: pa.Table | None, key: str) -> int:
    return _count_distinct(key, table)


def _gain_in_share(added: pa.Table | None, removed: pa.Table | None, kept: pa.Table | None) -> int:
    return _count_distinct(SUBJECT_KEY, added, kept) - _count_distinct(SUBJECT_KEY, removed, kept)


def _count_distinct(column: str, *tables: pa.Table | None) -> int:
    keys = [table[column].to_numpy() for table in tables if table is not None]
    if not keys:
        return 0
    return int(np.count_nonzero(np.unique(np.concatenate(keys))))  # An unlabelled row's key is 0.
