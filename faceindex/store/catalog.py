"""The catalog: for each face, its names, where it came from, and a digest of its pixels."""

from collections.abc import Sequence

import pyarrow as pa

from faceindex.sources.entries import CONTENT, DIGEST, ENTRY_SCHEMA
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.store.tables import join, read_tables

CATALOG_SCHEMA = pa.schema([*ENTRY_SCHEMA, (CONTENT, pa.uint64()), (DIGEST, pa.uint64())])


def read_catalog(store: Store, snapshot: Snapshot, columns: Sequence[str] | None = None) -> pa.Table:
    """Every row of the index, in the order of its segments."""
    empty = CATALOG_SCHEMA.empty_table()
    empty = empty.select([name for name in empty.column_names if columns is None or name in columns])
    return join([empty, *read_tables(store, (segment.catalog for segment in snapshot.segments), columns)])


def carried_schema(catalog: pa.Table) -> pa.Schema:
    """The columns that manifests brought."""
    return pa.schema([field for field in catalog.schema if field.name not in CATALOG_SCHEMA.names])
