"""The catalog of one generation in memory: who each face is, and what has been decided about it."""

import copy
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.editing.label.plan import Labelling
from faceindex.errors import AbsentError, abridged
from faceindex.execution.tables import ROW_NUMBER
from faceindex.reviewing.layout import ABSENT, LAYOUT_COLUMNS, Layout
from faceindex.reviewing.results import Face, FaceList
from faceindex.schema import (
    CATALOG_SCHEMA,
    DECISIONS,
    DIGEST,
    PHOTO_ID,
    PHOTO_SUBJECT,
    PHOTO_SUBJECT_KEY,
    SUBJECT_KEY,
    TAGGED_BY,
)
from faceindex.store.catalog import as_shown, is_accepted, photo_ids
from faceindex.store.keys import mixed, shorten, text_keys
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.store.tables import with_large_strings
from faceindex.system.threads import map_on_threads
from faceindex.tables import changed_columns, unite, with_columns
from faceindex.workspace.objections import Objection, Objections, name_key
from faceindex.workspace.relabel import with_keys

DECIDED_COLUMNS = ["subject", PHOTO_SUBJECT, TAGGED_BY, *DECISIONS]  # All that a decision changes, but keys.
_COLUMNS = ["id", PHOTO_ID, *LAYOUT_COLUMNS, *DECIDED_COLUMNS, SUBJECT_KEY, PHOTO_SUBJECT_KEY]
_NO_ROWS = CATALOG_SCHEMA.empty_table().select(_COLUMNS)
_KEY = re.compile("[0-9a-f]{16}")


class Faces:
    """The rows of a snapshot, in its order."""

    def __init__(self, snapshot: Snapshot, table: pa.Table, layout: Layout | None = None) -> None:
        self.snapshot = snapshot
        self._table = table
        self.layout = layout or Layout(table.select(LAYOUT_COLUMNS))

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot, earlier: Faces | None = None) -> Faces:
        """Read the catalogs, except those that an earlier generation has read already."""
        held = {} if earlier is None else earlier._parts()

        def part(segment: Segment) -> pa.Table:
            if segment.catalog in held:
                return held[segment.catalog]
            return with_large_strings(unite([_NO_ROWS, segment.read_catalog(store, _COLUMNS)]))

        parts = map_on_threads(part, snapshot.segments, store.readers)
        table = pa.concat_tables([with_large_strings(_NO_ROWS), *parts]).combine_chunks()
        if earlier is not None and _images(earlier.snapshot) == _images(snapshot):
            return cls(snapshot, table, earlier.layout)
        return cls(snapshot, table)

    def of_generation(self, snapshot: Snapshot) -> Faces | None:
        """Return these rows as another snapshot's, if that has the very same catalogs."""
        if _catalogs(snapshot) != _catalogs(self.snapshot):
            return None
        same = copy.copy(self)  # With all that has been worked out.
        same.snapshot = snapshot
        return same

    def relabelled(self, labellings: Sequence[Labelling], snapshot: Snapshot) -> Faces:
        """Return the rows of the snapshot that these labellings have led to, without reading it."""
        table = self._table
        for labelling in labellings:
            rows = labelling.labels[ROW_NUMBER].to_numpy()
            values = with_keys(labelling.labels.drop_columns(ROW_NUMBER))
            table = with_columns(table, changed_columns(table, rows, values))
        return Faces(snapshot, table, self.layout)

    def _parts(self) -> dict[str, pa.Table]:
        return {segment.catalog: self._table[span] for segment, span in self.snapshot.spans}

    def __len__(self) -> int:
        return len(self._table)

    def column(self, name: str) -> np.ndarray:
        """Return a column of keys."""
        return self._table[name].to_numpy()

    def id_at(self, row: int) -> str:
        return self._table["id"][row].as_py()

    def take(self, rows: np.ndarray) -> pa.Table:
        """Return some rows as the plans of `label` take them."""
        table = self._table.take(rows).cast(_NO_ROWS.schema)
        return table.append_column(ROW_NUMBER, pa.array(rows, pa.int32()))

    # Finding rows

    def rows_with_ids(self, ids: Sequence[str]) -> np.ndarray:
        """Return the row that has each id, or ABSENT."""
        return self.layout.rows_with_keys(text_keys(pa.array(ids, pa.string()), "id"))

    def row_of(self, face_id: str) -> int:
        (row,) = self.rows_with_ids([face_id])
        if row == ABSENT:
            raise AbsentError(f"the index has no id {abridged(face_id)!r}")
        return int(row)

    def rows_named(self, name: str) -> np.ndarray:
        """Return the rows of the person who has this canonical name."""
        return np.flatnonzero(self.name_keys == name_key(name))

    def count_subjects(self) -> int:
        """Count the people as a snapshot does, without the names from `label --accept`."""
        keys = self.column(SUBJECT_KEY)
        return len(pc.unique(keys[keys != 0]))

    # A value for each row

    @cached_property
    def objections(self) -> Objections:
        return Objections.of(self._table)

    @cached_property
    def is_accepted(self) -> np.ndarray:
        return is_accepted(self._table)

    @cached_property
    def names(self) -> pa.ChunkedArray:
        """Each row's name as users see it, which may be one that `label --accept` gave."""
        return as_shown(self._table)["subject"]

    @cached_property
    def name_keys(self) -> np.ndarray:
        """The short key of each row's name, or 0."""
        keys = shorten(self.column(SUBJECT_KEY))
        keys[self.is_accepted] = shorten(text_keys(self.names.filter(self.is_accepted), "subject"))
        return keys

    @cached_property
    def is_named(self) -> np.ndarray:
        return self.name_keys != 0

    @cached_property
    def is_ignored(self) -> np.ndarray:
        return self.objections.have(Objection.IGNORED) & ~self.is_named

    @cached_property
    def is_waiting(self) -> np.ndarray:
        """Whether each face has yet to be named or ignored."""
        return ~self.is_named & ~self.is_ignored

    @cached_property
    def _refusal_keys(self) -> np.ndarray:
        """One key for all the names that each row has refused."""
        keys = np.zeros(len(self), np.int64)
        np.bitwise_xor.at(keys, self.objections.refusers, self.objections.refused)
        return keys

    @cached_property
    def _digests(self) -> np.ndarray:
        return self.column(DIGEST)

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        """Return a number for each of these rows, which changes with its pixels, name and objections."""
        columns = (self._digests, self.name_keys, self.objections.flags, self._refusal_keys)
        return shorten(mixed(*(column[rows] for column in columns)))

    def stamp_of(self, rows: np.ndarray) -> int:
        """Return one stamp for several faces."""
        return int(np.bitwise_xor.reduce(self.stamps(rows))) ^ len(rows)

    def key_of(self, row: int) -> str:
        """Return what stands for a face where no name or path may be, as in a browser's history."""
        return f"{self.layout.face_keys[row]:016x}"

    def row_with_key(self, key: str) -> int:
        """Return the row of a `key_of`, or ABSENT."""
        if not _KEY.fullmatch(key):
            return ABSENT
        rows = np.flatnonzero(self.layout.face_keys == int(key, 16))
        return int(rows[0]) if len(rows) else ABSENT

    # As users get them

    def records(self, rows: np.ndarray) -> list[Face]:
        ids = self._table.select(["id", PHOTO_ID]).take(rows)
        columns = {
            "id": ids["id"],
            "stamp": self.stamps(rows),
            "subject": self.names.take(rows),
            "photo": photo_ids(ids),
            "accepted": self.is_accepted[rows],
            "ignored": self.is_ignored[rows],
        }
        records = pa.table(columns).to_pylist()
        for record, row in zip(records, rows.tolist(), strict=True):
            record["refused"] = self._refused_names.get(row, [])
        return records

    def listed(self, rows: np.ndarray, count: int | None) -> FaceList:
        return FaceList(total=len(rows), faces=self.records(rows[:count]))

    @cached_property
    def _refused_names(self) -> dict[int, list[str]]:
        """The names that each row has refused, of those that someone else has now."""
        _, refusers, refused = self.objections
        name_keys = self.name_keys
        bearers = np.flatnonzero(np.isin(name_keys, refused))
        keys, first = np.unique(name_keys[bearers], return_index=True)
        name_of = dict(zip(keys.tolist(), self.names.take(bearers[first]).to_pylist(), strict=True))
        names: dict[int, list[str]] = {}
        for row, key in zip(refusers.tolist(), refused.tolist(), strict=True):
            if key in name_of and key != name_keys[row]:
                names.setdefault(row, []).append(name_of[key])
        return names


def _catalogs(snapshot: Snapshot) -> list[str]:
    return [segment.catalog for segment in snapshot.segments]


def _images(snapshot: Snapshot) -> list[str]:
    return [segment.images.name for segment in snapshot.segments]
