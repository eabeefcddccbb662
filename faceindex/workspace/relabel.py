"""Giving rows other subjects, ids or decisions. It rewrites those columns of their catalogs and codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.execution.graphs import batched, task
from faceindex.execution.tables import ROW_NUMBER
from faceindex.schema import CATALOG_SCHEMA, DECISIONS, ID_KEY, PHOTO_SUBJECT, PHOTO_SUBJECT_KEY, SUBJECT_KEY
from faceindex.store.catalog import SHOWN_FROM, carried_names
from faceindex.store.codes import with_names_of
from faceindex.store.faces import by_segment, row_counts
from faceindex.store.keys import text_keys
from faceindex.store.objects import CATALOGS, CODES, Staging, Store
from faceindex.store.snapshot import Segment
from faceindex.store.splicing.columns import StoredTable
from faceindex.store.tables import to_parquet
from faceindex.system.paths import is_remote
from faceindex.system.threads import map_on_threads
from faceindex.tables import changed_columns, unite, with_columns
from faceindex.workspace.draft import Draft

_SEGMENTS_A_TASK = 32
_WRITERS = 2  # Threads that wait for a disk, while their task's own makes the next files.


class _Job(NamedTuple):
    segment: Segment
    rows: np.ndarray
    values: pa.Table  # With their keys.
    carried: Sequence[str]


class _Rewritten(NamedTuple):
    """A segment, and its new files, which have yet to be stored."""

    segment: Segment
    catalog: bytes
    codes: bytes | None


def relabel(draft: Draft, labels: pa.Table) -> None:
    """Store new values in some rows. The table has `ROW_NUMBER`, and the catalog's columns that change.

    `subject` comes with `PHOTO_SUBJECT`: the subject that the face's photo is filed under, or null.
    """
    labels = labels.sort_by(ROW_NUMBER).combine_chunks()
    values = with_keys(labels.drop_columns(ROW_NUMBER))
    carried = carried_names(draft.store, draft.snapshot)
    segments = list(draft.snapshot.segments)
    jobs = {}
    start = 0
    for number, rows in by_segment(segments, labels[ROW_NUMBER].to_numpy()).items():
        stop = start + len(rows)
        own_values = values.take(np.arange(start, stop))  # A slice would send the whole table to each task.
        jobs[number] = _Job(segments[number], rows, own_values, carried)
        start = stop

    # There are no checkpoints, since to resume from one would cost as much as the work.
    batches = batched(list(jobs.values()), _SEGMENTS_A_TASK)
    sizes = [sum(job.segment.rows for job in batch) for batch in batches]
    draft.runner.expect(sum(sizes))
    tasks = (task(partial(_relabel_each, draft.staging, batch), named=relabel_segment) for batch in batches)
    relabelled = chain.from_iterable(draft.runner.stream(tasks, "Labelling", sizes))
    for number, segment in zip(jobs, relabelled, strict=True):
        segments[number] = segment
    draft.change(segments=tuple(segments))


def relabel_segment(
    staging: Staging, segment: Segment, rows: np.ndarray, labels: pa.Table, carried: Sequence[str] = ()
) -> Segment:
    """Store new values in these sorted rows of one segment. Ids may change only before it has codes.

    `carried` names the columns of its codes that came from a source.
    """
    return _store(staging, _rewrite(staging.store, _Job(segment, rows, with_keys(labels), carried)))


def with_keys(labels: pa.Table) -> pa.Table:
    """Add the keys that follow from the columns."""
    keys = {}
    if "id" in labels.column_names:
        keys[ID_KEY] = text_keys(labels["id"], "id")
    if "subject" in labels.column_names:
        keys[SUBJECT_KEY] = text_keys(labels["subject"], "subject")
        keys[PHOTO_SUBJECT_KEY] = text_keys(pc.coalesce(labels[PHOTO_SUBJECT], labels["subject"]), "subject")
    return pa.table(dict(zip(labels.column_names, labels.columns, strict=True)) | keys)


def _relabel_each(staging: Staging, jobs: list[_Job]) -> list[Segment]:
    store = staging.store
    rewrite = partial(_rewrite, store)
    if is_remote(store.url):
        return store.overlapped(lambda job: _store(staging, rewrite(job)), jobs)
    return list(map_on_threads(partial(_store, staging), map(rewrite, jobs), _WRITERS))


def _rewrite(store: Store, job: _Job) -> _Rewritten:
    segment, rows, values, carried = job
    stored = _whole_catalog(store, segment)
    catalog = stored.read(list({*values.column_names, *SHOWN_FROM, *DECISIONS}))
    changed = changed_columns(catalog, rows, values)
    catalog = with_columns(catalog, changed)
    segment = replace(segment, **row_counts(catalog))
    if "subject" in values.column_names:
        segment = replace(segment, key_file=None, slot=0)  # The key file lacks the new names' keys.
    codes = None
    if segment.codes and not changed.keys().isdisjoint(SHOWN_FROM):
        codes = with_names_of(StoredTable(*store.read(segment.codes)), catalog, carried)
    return _Rewritten(segment, stored.with_columns(changed), codes)


def _store(staging: Staging, rewritten: _Rewritten) -> Segment:
    segment, catalog, codes = rewritten
    segment = replace(segment, catalog=staging.write(CATALOGS, "parquet", catalog))
    return replace(segment, codes=staging.write(CODES, "parquet", codes)) if codes else segment


def _whole_catalog(store: Store, segment: Segment) -> StoredTable:
    """Return a segment's catalog, with any columns that were added after it was written."""
    stored = StoredTable(*store.read(segment.catalog))
    if set(CATALOG_SCHEMA.names) <= set(stored.schema.names):
        return stored
    return StoredTable(to_parquet(unite([CATALOG_SCHEMA.empty_table(), stored.read()])))
