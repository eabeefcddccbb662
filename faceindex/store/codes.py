"""The codes, as the Parquet that users query. Each segment has one part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import DamagedIndexError
from faceindex.schema import FACE_BOX, PHOTO_ID
from faceindex.store.catalog import as_shown
from faceindex.store.objects import CODES, Staging, Store
from faceindex.store.snapshot import Segment
from faceindex.store.splicing.columns import StoredTable
from faceindex.store.tables import read_table, with_large_strings, write_table
from faceindex.tables import unite

PHOTO_COLUMNS = pa.schema({"photo": pa.string(), "box": pa.list_(pa.int64())})
NAME_COLUMNS = pa.schema({"id": pa.large_string(), "subject": pa.large_string()})


def photo_and_box(catalog: pa.Table) -> dict[str, pa.Array]:
    """Return the PHOTO_COLUMNS of a catalog. A box is the detector's, or else the one that was listed."""
    listed = catalog["_box"]
    detected = catalog[FACE_BOX].cast(listed.type)
    boxes = pc.if_else(detected.is_valid(), detected, listed).combine_chunks()
    pixels = pc.round(boxes.values).cast(pa.int64())
    return {
        "photo": pc.coalesce(catalog[PHOTO_ID], catalog["id"]),
        "box": pa.ListArray.from_arrays(boxes.offsets, pixels, mask=boxes.is_null()),
    }


def write_codes(
    staging: Staging,
    catalog: pa.Table,
    codes: np.ndarray,
    carried: pa.Schema,
    with_photos: bool,
    own: Mapping[str, pa.Array | pa.ChunkedArray],
    model_id: str,
) -> str:
    """Store a part, and return its name. All parts have the same columns, so they read as one table."""
    table = unite([carried.empty_table(), catalog]).select(["id", "subject", *carried.names])
    added = {"code": pa.FixedSizeListArray.from_arrays(pa.array(codes.ravel()), codes.shape[1])}
    if with_photos:
        added |= photo_and_box(catalog)
    for position, (name, column) in enumerate(added.items(), start=len(NAME_COLUMNS)):
        table = table.add_column(position, name, column)
    for name, column in own.items():
        table = table.append_column(name, column)
    return _write_part(staging, table, model_id)


def with_names_of(part: StoredTable, catalog: pa.Table, carried: Sequence[str]) -> bytes:
    """Bring the columns of a part that show a catalog's names and dates up to date."""
    own = set(part.schema.names).difference(carried)
    return part.with_columns({name: column for name, column in as_shown(catalog).items() if name in own})


def add_model_id(staging: Staging, segment: Segment, model_id: str) -> Segment:
    """Write a segment's part again, with the id of the model that made its codes."""
    assert segment.codes
    try:
        part = read_table(staging.store, segment.codes)
    except DamagedIndexError:
        return segment  # `encode` finds the damage, and writes the part anew.
    return replace(segment, codes=_write_part(staging, part, model_id))


def _write_part(staging: Staging, part: pa.Table, model_id: str) -> str:
    """Store a part with its model's id. The metadata stays with the table through every later rewrite."""
    return write_table(staging, CODES, part.replace_schema_metadata({"model": model_id}))


def code_matrix(table: pa.Table) -> np.ndarray:
    """Return a table's codes, with shape (rows, code length)."""
    column = table["code"]
    values = np.concatenate([chunk.flatten().to_numpy() for chunk in column.chunks])
    return values.reshape(len(column), -1)


def read_codes(store: Store, name: str) -> np.ndarray:
    return code_matrix(read_table(store, name, ["code"]))


def read_part(store: Store, segment: Segment) -> tuple[pa.Table, np.ndarray]:
    """Return a table of a segment's `id`, `subject` and other columns, and a matrix of its codes."""
    assert segment.codes, "the index is encoded"
    part = read_table(store, segment.codes)
    return with_large_strings(part.drop_columns("code")), code_matrix(part)
