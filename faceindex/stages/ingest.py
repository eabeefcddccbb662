"""Bring an index's rows into line with a source."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.execution.rows import block_rows
from faceindex.execution.runner import task
from faceindex.settings import Alignment
from faceindex.sources import REJECT_SCHEMA, Listing, Loaded, check_kind, kind_of
from faceindex.sources.entries import DIGEST
from faceindex.stages.draft import Draft
from faceindex.stages.read import check_rejects, load_tasks
from faceindex.store.checkpoints import checkpoint_name, write_checkpoint
from faceindex.store.faces import write_segment
from faceindex.store.objects import Staging
from faceindex.store.snapshot import Segment, SourceRecord
from faceindex.store.tables import join, read_tables, to_parquet
from faceindex.store.training_set import fingerprints


@dataclass(frozen=True)
class _Read:
    segments: list[Segment]
    ids: pa.ChunkedArray
    rejects: pa.Table
    skipped: int


def ingest(
    draft: Draft, listing: Listing, source: SourceRecord, alignment: Alignment, prune: bool, revive: bool
) -> None:
    """Read what is new or changed. `revive` lets in again what `remove` erased."""
    if draft.snapshot.generation:
        check_kind(draft.snapshot.vector_length, listing.vector_length, listing.url)
    join(
        [draft.catalog.schema.empty_table(), listing.entries.schema.empty_table()]
    )  # Refuses a clash of types.
    entries = _admitted(draft, listing.entries, revive)
    held, url = draft.catalog, listing.url
    homes = np.repeat(
        [s.source for s in draft.snapshot.segments], [s.rows for s in draft.snapshot.segments]
    ).astype(object)
    own, listed = homes == url, _among(held["id"], entries["id"])
    _check_ids(held, homes, listed & ~own)
    pruned = own & ~listed if prune else np.zeros(len(held), bool)

    former = draft.snapshot.sources.get(url, source)
    realigned = alignment != draft.snapshot.alignment and not listing.vector_length
    fresh = (
        entries if realigned or former.detect != source.detect else entries.filter(~_unchanged(entries, held))
    )
    draft.change(alignment=alignment, vector_length=listing.vector_length)
    draft.change(sources=draft.snapshot.sources | {url: replace(source, rejects=former.rejects)})

    read = _read(draft, url, fresh)
    if len(entries):  # Or else all of the source has been erased.
        check_rejects(read.rejects, len(entries) - len(read.rejects) - read.skipped, url)
    segments, replaced = read.segments, _among(held["id"], read.ids)
    if realigned:
        segments = segments + _read_again(draft, held, homes, ~replaced & ~pruned, listed)
    draft.drop(np.ones(len(held), bool) if realigned else replaced | pruned)
    draft.change(segments=(*draft.snapshot.segments, *segments))
    draft.set_rejects(url, read.rejects)
    draft.changes |= {
        "added": len(read.ids) - int(replaced.sum()),
        "replaced": int(replaced.sum()),
        "pruned": int(pruned.sum()),
        "missing": int((own & ~listed & ~pruned).sum()),
        "kept_out": len(listing.entries) - len(entries),
        "skipped": listing.skipped + read.skipped,
    }


def _among(values: pa.ChunkedArray, choices: pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(values, choices).to_numpy(zero_copy_only=False)


def _admitted(draft: Draft, entries: pa.Table, revive: bool) -> pa.Table:
    if not draft.snapshot.erased:
        return entries
    marks = np.stack([fingerprints(entries, "subject"), fingerprints(entries, "id")])
    if revive and (count := np.isin(marks, draft.snapshot.erased).any(axis=0).sum()):
        logging.getLogger("faceindex").warning(f"enrolling {count:,} images that `remove` had erased")
        draft.change(erased=tuple(np.setdiff1d(draft.snapshot.erased, marks).tolist()))
    return entries.filter(~np.isin(marks, draft.snapshot.erased).any(axis=0))


def _check_ids(held: pa.Table, homes: np.ndarray, clashes: np.ndarray) -> None:
    if clashes.any():
        row = int(clashes.argmax())
        raise InputError(
            f"the id {held['id'][row].as_py()!r} already belongs to the source {homes[row]}: "
            "give this source an --id-prefix"
        )


def _unchanged(entries: pa.Table, held: pa.Table) -> np.ndarray:
    """Whether each entry is in the index with the same stamp and the same columns."""
    places = pc.index_in(entries["id"], held["id"])
    same = places.is_valid().to_numpy(zero_copy_only=False).copy()
    both = join([entries.filter(same), held.drop_columns(DIGEST).take(places.drop_null())])
    count = int(same.sum())
    agree = np.ones(count, bool)
    for column in both.columns:
        if not column[:count].equals(column[count:]):
            # As text, so that lists compare, and NaN equals NaN.
            texts = list(map(str, column.to_pylist()))
            agree &= [new == old for new, old in zip(texts[:count], texts[count:], strict=True)]
    same[same] = agree
    return same


def _store(
    staging: Staging, checkpoint: str, url: str, alignment: Alignment, batches: list[Loaded]
) -> dict[str, Any]:
    catalog = pa.concat_tables([batch.entries for batch in batches]).combine_chunks()
    result: dict[str, Any] = {
        "segment": None,
        "rejects": [reject for batch in batches for reject in batch.rejects.to_pylist()],
        "skipped": sum(batch.skipped for batch in batches),
    }
    if len(catalog):
        data = [batch.data for batch in batches]
        segment = write_segment(staging, url, kind_of(catalog).aspect(catalog, alignment), data, catalog)
        result["segment"] = asdict(segment)
        write_checkpoint(staging, checkpoint, result, segment.objects())
    return result


def _read(draft: Draft, url: str, entries: pa.Table) -> _Read:
    snapshot, staging = draft.snapshot, draft.staging
    alignment = replace(snapshot.alignment, detect=snapshot.alignment.detect or snapshot.sources[url].detect)
    step = block_rows(
        8 * snapshot.vector_length if snapshot.vector_length else alignment.size[0] * alignment.size[1]
    )
    pieces = [entries.slice(start, step) for start in range(0, len(entries), step)]
    plan = {
        checkpoint_name(staging, url, alignment, to_parquet(piece.combine_chunks())): piece
        for piece in pieces
    }
    done = draft.resume(list(plan))
    todo = {
        name: task(_store, staging, name, url, alignment, load_tasks(plan[name], alignment))
        for name in plan
        if name not in done
    }
    done |= dict(zip(todo, draft.runner.compute(list(todo.values()), "Reading"), strict=True))
    results = [done[name] for name in plan]
    segments = [Segment(**result["segment"]) for result in results if result["segment"]]
    ids = read_tables(staging.store, (segment.catalog for segment in segments), ["id"])
    return _Read(
        segments,
        pa.chunked_array([chunk for table in ids for chunk in table["id"].chunks], pa.string()),
        pa.Table.from_pylist([reject for result in results for reject in result["rejects"]], REJECT_SCHEMA),
        sum(result["skipped"] for result in results),
    )


def _read_again(
    draft: Draft, held: pa.Table, homes: np.ndarray, rows: np.ndarray, listed: np.ndarray
) -> list[Segment]:
    """Align rows anew from where they came, or refuse: a change of alignment must lose none."""
    segments, lost = [], held["id"].filter(rows & listed).to_pylist()
    for url in dict.fromkeys(homes[rows & ~listed]):
        entries = held.filter(rows & ~listed & (homes == url)).drop_columns(DIGEST)
        read = _read(draft, url, entries)
        segments += read.segments
        lost += entries["id"].filter(~_among(entries["id"], read.ids)).to_pylist()
    if lost:
        raise InputError(
            f"the new alignment would lose {len(lost):,} images that cannot be read with it, "
            f"such as {lost[0]!r}: restore them, remove them, or build a new index"
        )
    return segments
