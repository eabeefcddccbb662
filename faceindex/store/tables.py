"""Tables as Parquet objects."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from faceindex.errors import InputError
from faceindex.store.objects import Staging, Store, has_content


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def write_table(staging: Staging, folder: str, table: pa.Table, former: str | None = None) -> str:
    """The name of the table's object: `former`, if that already holds the same."""
    data = to_parquet(table)
    return former if former and has_content(former, data) else staging.write(folder, "parquet", data)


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
