"""An index's rows in the order of their ids, and bringing those up to date without sorting them again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.querying.rows import Rows, read_rows
from faceindex.search.subsets import GONE
from faceindex.store.catalog import SHOWN_COLUMNS
from faceindex.store.faces import read_accepted
from faceindex.store.objects import Store
from faceindex.store.snapshot import FORMAT, Segment, Snapshot
from faceindex.store.tables import read_table, with_large_strings
from faceindex.system.threads import map_on_threads
from faceindex.tables import changed_columns, with_columns, without_unused_categories


@dataclass(frozen=True)
class SortedRows:
    snapshot: Snapshot
    rows: Rows
    positions: np.ndarray  # Where each row of the snapshot is among them.
    # Where each of the rows that these were made from is now. None if nothing made from those may be kept.
    moves: np.ndarray | None = None

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot, code_length: int) -> SortedRows:
        return cls.of(snapshot, read_rows(store, snapshot, code_length, snapshot.segments))

    @classmethod
    def of(cls, snapshot: Snapshot, rows: Rows) -> SortedRows:
        order = pc.sort_indices(rows.names["id"]).to_numpy().astype(np.int32)
        return cls(snapshot, rows.take(order), _inverse(order))

    @cached_property
    def row_numbers(self) -> np.ndarray:
        """Each one's number in the snapshot."""
        return _inverse(self.positions)

    def updated(self, store: Store, snapshot: Snapshot, code_length: int) -> SortedRows:
        """Return the rows of another generation. Only the new faces have their codes read, and are sorted."""
        if not _have_like_parts(self.snapshot, snapshot):
            return self.read(store, snapshot, code_length)
        # The name of a segment's faces stands for their ids too, and no decision changes it.
        held = {segment.images: self.positions[span] for segment, span in self.snapshot.spans}
        kept = [segment for segment in snapshot.segments if segment.images in held]
        has_twins = len(held) < len(self.snapshot.segments)
        if not kept or has_twins:
            return self.read(store, snapshot, code_length)

        parts = {segment.codes for segment in self.snapshot.segments}
        relabelled = {segment: held[segment.images] for segment in kept if segment.codes not in parts}
        rows = _with_new_names(store, self.rows, relabelled) if relabelled else self.rows
        positions = np.concatenate([held[segment.images] for segment in kept])
        if len(kept) == len(snapshot.segments) == len(held):
            return SortedRows(snapshot, rows, positions, np.arange(len(positions), dtype=np.int32))

        new_segments = tuple(segment for segment in snapshot.segments if segment.images not in held)
        if new_segments:
            new_rows = read_rows(store, snapshot, code_length, new_segments)
        else:
            new_rows = rows.take(positions[:0])
        new = self.of(replace(snapshot, segments=new_segments), new_rows)
        return _merged(snapshot, rows, positions, new)


def _have_like_parts(one: Snapshot, other: Snapshot) -> bool:
    """Say whether a face that is in both has the same code, and the same columns."""
    is_same_model = one.model_id == other.model_id != ""
    return is_same_model and one.columns == other.columns and one.format == other.format == FORMAT


def _with_new_names(store: Store, rows: Rows, relabelled: dict[Segment, np.ndarray]) -> Rows:
    """Read again the columns that a decision can change. Each segment comes with its rows' positions."""

    def read_names(segment: Segment) -> tuple[pa.Table, np.ndarray]:
        assert segment.codes
        return read_table(store, segment.codes, SHOWN_COLUMNS), read_accepted(store, segment)

    tables, accepted = zip(*map_on_threads(read_names, relabelled, store.readers), strict=True)
    positions = np.concatenate(list(relabelled.values()))
    shown = with_large_strings(pa.concat_tables(tables))
    is_accepted = rows.is_accepted.copy()
    is_accepted[positions] = np.concatenate(accepted)
    names = with_columns(rows.names, changed_columns(rows.names, positions, shown))
    return rows._replace(names=names, is_accepted=is_accepted)


def _merged(snapshot: Snapshot, rows: Rows, kept: np.ndarray, new: SortedRows) -> SortedRows:
    """Return the rows that are at the `kept` positions, with the new ones sorted in among them."""
    count = len(rows.codes)
    is_kept = np.zeros(count, bool)
    is_kept[kept] = True
    new_ids = new.rows.names["id"].combine_chunks()
    gaps = pc.search_sorted(rows.names["id"], new_ids).to_numpy().astype(int)
    # For each row to come, its position in a table of the old rows and then the new.
    sources = np.insert(np.arange(count, dtype=np.int32), gaps, count + np.arange(len(new_ids)))
    sources = sources[np.insert(is_kept, gaps, True)]
    moves = np.full(count + len(new_ids), GONE, np.int32)
    moves[sources] = np.arange(len(sources))

    new_segments = set(new.snapshot.segments)
    is_new_segment = [segment in new_segments for segment in snapshot.segments]
    is_new = np.repeat(is_new_segment, [segment.rows for segment in snapshot.segments])
    positions = np.empty(len(sources), np.int32)
    positions[~is_new] = moves[kept]
    positions[is_new] = moves[count + new.positions]

    names = pa.concat_tables([rows.names, new.rows.names]).take(sources)
    arrays = (_picked(old, fresh, sources) for old, fresh in zip(rows[1:], new.rows[1:], strict=True))
    merged = Rows(without_unused_categories(names), *arrays)
    # A face that has left may have been erased, and its code must then stay nowhere.
    none_has_left = _are_among(rows, np.flatnonzero(~is_kept), new.rows)
    return SortedRows(snapshot, merged, positions, moves[:count] if none_has_left else None)


def _are_among(rows: Rows, positions: np.ndarray, others: Rows) -> bool:
    """Say whether the others have each of these rows, with the same id and the same code."""
    found = pc.index_in(rows.names["id"].take(positions), others.names["id"])
    return not found.null_count and np.array_equal(rows.codes[positions], others.codes[found.to_numpy()])


def _picked(old: np.ndarray, new: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return these rows of two arrays end to end, without copying the first one twice."""
    picked = old.take(sources, axis=0, mode="clip")
    is_new = sources >= len(old)
    picked[is_new] = new[sources[is_new] - len(old)]
    return picked


def _inverse(order: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
