"""Reading an index's names and codes into memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from faceindex.querying.judged_model import MEASURED_ON_OPENING
from faceindex.store.catalog import carried_names, own_columns
from faceindex.store.codes import NAME_COLUMNS, read_part
from faceindex.store.faces import read_accepted, read_quality
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.system.threads import map_on_threads


class Rows(NamedTuple):
    """Some faces, with all that a search needs of them."""

    names: pa.Table  # `id`, `subject` and the other columns.
    codes: np.ndarray
    quality: np.ndarray
    is_accepted: np.ndarray

    def take(self, positions: np.ndarray) -> Rows:
        return Rows(self.names.take(positions), *(values.take(positions, axis=0) for values in self[1:]))


def read_rows(store: Store, snapshot: Snapshot, code_length: int, segments: Sequence[Segment]) -> Rows:
    """Return the rows of these segments of a snapshot, in their order."""
    shows_quality = "quality" in own_columns(snapshot, carried_names(store, snapshot))
    guesses_quality = bool(snapshot.vector_length) or (
        shows_quality and snapshot.images > MEASURED_ON_OPENING
    )
    starts = np.cumsum([0, *(segment.rows for segment in segments)])
    codes = np.empty((starts[-1], code_length), np.int8)

    def copy_in_part(number: int) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """Put one segment's codes into the matrix, and return the rest."""
        part = _read_segment(store, segments[number], shows_quality, guesses_quality)
        codes[starts[number] : starts[number + 1]] = part.codes
        return part.names, part.quality, part.is_accepted

    parts = list(map_on_threads(copy_in_part, range(len(segments)), store.readers))
    if not parts:
        return Rows(NAME_COLUMNS.empty_table(), codes, np.empty(0), np.empty(0, bool))
    tables, qualities, accepted = zip(*parts, strict=True)
    return Rows(
        pa.concat_tables(tables).combine_chunks(), codes, np.concatenate(qualities), np.concatenate(accepted)
    )


def _read_segment(store: Store, segment: Segment, shows_quality: bool, guesses_quality: bool) -> Rows:
    """Read one part. If it lacks the faces' quality, that is measured, or else taken to be full."""
    names, codes = read_part(store, segment)
    is_accepted = read_accepted(store, segment)
    if shows_quality and "quality" in names.column_names:
        return Rows(names, codes, names["quality"].to_numpy(), is_accepted)
    if guesses_quality:
        return Rows(names, codes, np.ones(len(codes), np.float32), is_accepted)
    quality = read_quality(store, segment)
    if shows_quality:
        names = names.append_column("quality", pa.array(quality))
    return Rows(names, codes, quality, is_accepted)
