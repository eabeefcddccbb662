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
from faceindex.settings import Admitting, Alignment
from faceindex.sources import REJECT_SCHEMA, Listing, Loaded, kind_of
from faceindex.sources.entries import CONTENT, DIGEST, among, without_signatures
from faceindex.stages.draft import Draft
from faceindex.stages.moves import superseded
from faceindex.stages.read import check_access, check_rejects, load_tasks
from faceindex.store.catalog import CATALOG_SCHEMA
from faceindex.store.checkpoints import checkpoint_name, write_checkpoint
from faceindex.store.erased import content_marks, is_marked, name_marks
from faceindex.store.faces import write_segment
from faceindex.store.objects import Staging
from faceindex.store.snapshot import Segment, SourceRecord
from faceindex.store.tables import join, read_tables, to_parquet


@dataclass(frozen=True)
class _Read:
    segments: list[Segment]
    catalog: pa.Table
    rejects: pa.Table
    skipped: int
    kept_out: int


def ingest(
    draft: Draft, listing: Listing, source: SourceRecord, alignment: Alignment, admitting: Admitting
) -> None:
    """Read what is new or changed, but for what `remove` erased."""
    before, held, homes, url = draft.snapshot, draft.catalog, draft.homes, listing.url
    join([held.schema.empty_table(), listing.entries.schema.empty_table()])  # Refuses a clash of types.
    named, barred = _name_marks(listing, before.erased), () if admitting.readmit else before.erased
    entries = listing.entries.filter(~is_marked(named, barred))
    own, listed = homes == url, among(held["id"], entries["id"])
    absent = own & ~listed & ~among(held["id"], pa.array(listing.unselected, pa.string()))

    former = before.sources.get(url, source)
    realigned = alignment != before.alignment and not listing.vector_length
    reread = realigned or former.detect != source.detect
    draft.change(alignment=alignment, vector_length=listing.vector_length)
    draft.change(sources=before.sources | {url: replace(source, rejects=former.rejects)})
    read = _read(draft, url, entries if reread else entries.filter(~_unchanged(entries, held)), barred)
    check_access(draft.runner, entries, read.rejects)
    if len(entries):  # Or else all of the source has been erased.
        check_rejects(read.rejects, len(entries) - len(read.rejects) - read.skipped, url)

    replaced, pruned = superseded(draft, url, read.catalog, own & ~absent), np.zeros(len(held), bool)
    absent &= ~replaced
    if admitting.prune:
        pruned[absent] = list(
            map(listing.is_gone, held.select(["id", "_location", "_stamp"]).filter(absent).to_pylist())
        )
    again = _read_again(draft, held, homes, ~replaced & ~pruned, listed) if realigned else []
    draft.drop(np.ones(len(held), bool) if realigned else replaced | pruned)
    draft.change(segments=(*draft.snapshot.segments, *read.segments, *again))
    draft.set_rejects(url, read.rejects)
    draft.forget_emptied(before, keep=url)
    if admitting.readmit:
        _readmit(draft, named, content_marks(read.catalog))
    draft.labelled_read = len(read.catalog) - read.catalog["subject"].null_count
    draft.changes |= {
        "added": max(len(read.catalog) - int(replaced.sum()), 0),
        "replaced": int(replaced.sum()),
        "pruned": int(pruned.sum()),
        "missing": int((absent & ~pruned).sum()),
        "kept_out": len(listing.entries) - len(entries) + read.kept_out,
        "skipped": listing.skipped + read.skipped,
    }


def _name_marks(listing: Listing, erased: tuple[int, ...]) -> np.ndarray:
    if not erased:
        return np.empty((len(listing.entries), 0), np.int64)
    return np.hstack([name_marks(listing.written, "subject"), name_marks(listing.entries["id"], "id")])


def _readmit(draft: Draft, *marks: np.ndarray) -> None:
    erased = draft.snapshot.erased
    if count := max(is_marked(each, erased).sum() for each in marks):
        logging.getLogger("faceindex").warning(f"enrolling {count:,} images that `remove` had erased")
        draft.change(erased=tuple(np.setdiff1d(erased, np.concatenate(marks, axis=None)).tolist()))


def _unchanged(entries: pa.Table, held: pa.Table) -> np.ndarray:
    """Whether each entry is in the index with the same stamp and the same columns."""
    places = pc.index_in(entries["id"], held["id"])
    same = places.is_valid().to_numpy(zero_copy_only=False).copy()
    both = join(
        [
            without_signatures(entries.filter(same)),
            held.drop_columns([CONTENT, DIGEST]).take(places.drop_null()),
        ]
    )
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
    staging: Staging,
    checkpoint: str,
    url: str,
    alignment: Alignment,
    barred: np.ndarray,
    batches: list[Loaded],
) -> dict[str, Any]:
    # An erased photo is known by its content, so it has to be read. It is never written.
    masks = [~is_marked(content_marks(batch.entries), barred) for batch in batches]
    catalog = (
        pa.concat_tables([batch.entries for batch in batches]).filter(np.concatenate(masks)).combine_chunks()
    )
    result: dict[str, Any] = {
        "segment": None,
        "rejects": [reject for batch in batches for reject in batch.rejects.to_pylist()],
        "skipped": sum(batch.skipped for batch in batches),
        "kept_out": sum(map(len, masks)) - len(catalog),
    }
    if len(catalog):
        data = [
            batch.data if mask.all() else batch.data[mask] for batch, mask in zip(batches, masks, strict=True)
        ]
        aspect = kind_of(catalog).aspect(catalog, alignment)
        segment = write_segment(staging, url, aspect, data, without_signatures(catalog))
        result["segment"] = asdict(segment)
        if not any(batch.doubtful for batch in batches):
            write_checkpoint(staging, checkpoint, result, segment.objects())
    return result


def _read(draft: Draft, url: str, entries: pa.Table, erased: tuple[int, ...]) -> _Read:
    snapshot, staging, alignment = draft.snapshot, draft.staging, draft.alignment_of(url)
    barred = np.array(erased, np.int64)
    step = block_rows(
        8 * snapshot.vector_length if snapshot.vector_length else alignment.size[0] * alignment.size[1]
    )
    pieces = [entries.slice(start, step) for start in range(0, len(entries), step)]
    plan = {
        checkpoint_name(
            staging, url, alignment, barred.tobytes(), to_parquet(without_signatures(piece).combine_chunks())
        ): piece
        for piece in pieces
    }
    done = draft.resume(list(plan))
    todo = {
        name: task(_store, staging, name, url, alignment, barred, load_tasks(plan[name], alignment))
        for name in plan
        if name not in done
    }
    done |= dict(zip(todo, draft.runner.compute(list(todo.values()), "Reading"), strict=True))
    results = [done[name] for name in plan]
    segments = [Segment(**result["segment"]) for result in results if result["segment"]]
    catalogs = read_tables(staging.store, (segment.catalog for segment in segments), CATALOG_SCHEMA.names)
    return _Read(
        segments,
        join([CATALOG_SCHEMA.empty_table(), *catalogs]),
        pa.Table.from_pylist([reject for result in results for reject in result["rejects"]], REJECT_SCHEMA),
        sum(result["skipped"] for result in results),
        sum(result["kept_out"] for result in results),
    )


def _read_again(
    draft: Draft, held: pa.Table, homes: np.ndarray, rows: np.ndarray, listed: np.ndarray
) -> list[Segment]:
    """Align rows anew from where they came, or refuse: a change of alignment must lose none."""
    segments, lost = [], held["id"].filter(rows & listed).to_pylist()
    for url in dict.fromkeys(homes[rows & ~listed]):
        entries = held.filter(rows & ~listed & (homes == url)).drop_columns([CONTENT, DIGEST])
        read = _read(draft, url, entries, ())
        segments += read.segments
        lost += entries["id"].filter(~among(entries["id"], read.catalog["id"])).to_pylist()
    if lost:
        raise InputError(
            f"the new alignment would lose {len(lost):,} images that cannot be read with it, "
            f"such as {lost[0]!r}: restore them, remove them, or build a new index"
        )
    return segments
