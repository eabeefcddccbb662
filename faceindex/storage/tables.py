"""Catalogs, rejects and codes, as Parquet."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faceindex.errors import InputError
from faceindex.sources.entries import DIGEST, ENTRY_SCHEMA
from faceindex.storage.manifest import Manifest
from faceindex.storage.objects import CODES, Stage, Store, has_content

CATALOG_SCHEMA = ENTRY_SCHEMA.append(pa.field(DIGEST, pa.uint64()))


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def write_table(stage: Stage, folder: str, table: pa.Table, former: str | None = None) -> str:
    """The name of the table's object: `former`, if that already holds the same."""
    data = to_parquet(table)
    return former if former and has_content(former, data) else stage.write(folder, "parquet", data)


def read_table(store: Store, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    (data,) = store.read(name)
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def read_tables(store: Store, names: Iterable[str], columns: Sequence[str] | None = None) -> list[pa.Table]:
    with ThreadPoolExecutor(store.readers) as pool:
        return list(pool.map(lambda name: read_table(store, name, columns), names))


def join(tables: Sequence[pa.Table]) -> pa.Table:
    """One table, with nulls where a source lacks another's column."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"a manifest's column has another type in the index: {error}") from None


def read_catalog(store: Store, manifest: Manifest, columns: Sequence[str] | None = None) -> pa.Table:
    """Every row of the index, in the order of its segments."""
    empty = CATALOG_SCHEMA.empty_table()
    empty = empty.select([name for name in empty.column_names if columns is None or name in columns])
    return join([empty, *read_tables(store, (segment.catalog for segment in manifest.segments), columns)])


def carried_schema(catalog: pa.Table) -> pa.Schema:
    """The columns that manifests brought."""
    return pa.schema([field for field in catalog.schema if field.name not in CATALOG_SCHEMA.names])


def write_codes(stage: Stage, catalog: pa.Table, codes: np.ndarray, carried: pa.Schema) -> str:
    """A part with the columns that all parts share, so that any reader can take them as one table."""
    table = join([carried.empty_table(), catalog]).select(["id", "subject", *carried.names])
    column = pa.FixedSizeListArray.from_arrays(pa.array(codes.ravel()), codes.shape[1])
    return write_table(stage, CODES, table.add_column(2, "code", column))


def code_matrix(table: pa.Table) -> np.ndarray:
    column = table["code"]
    return np.concatenate([chunk.flatten().to_numpy() for chunk in column.chunks]).reshape(len(column), -1)


def read_codes(store: Store, name: str) -> np.ndarray:
    return code_matrix(read_table(store, name, ["code"]))
