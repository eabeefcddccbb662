"""Tables as Parquet objects."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from faceindex.schema import SOURCE_KEY
from faceindex.store.objects import Staging, Store, has_content
from faceindex.tables import without_unused_categories

_CODE_BYTES = "code.list.element"  # Parquet's path to the values inside the codes.


def write_table(staging: Staging, folder: str, table: pa.Table, former: str | None = None) -> str:
    """Store a table and return its object's name, which is `former` if that already holds the same."""
    data = to_parquet(table)
    if former and has_content(former, data):
        return former
    return staging.write(folder, "parquet", data)


def read_table(store: Store, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    """Read all of a table's columns, or those of `columns` that it has."""
    (data,) = store.read(name)
    return from_parquet(data, columns)


def to_parquet(table: pa.Table) -> bytes:
    table = without_unused_categories(table)
    repeating = [field.name for field in table.schema if _values_repeat(field)]
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=[*repeating, _CODE_BYTES], write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def _values_repeat(field: pa.Field) -> bool:
    """Return whether a column is worth a dictionary. Hashes, ids and row numbers are not."""
    if field.name == SOURCE_KEY:
        return True
    return field.type != pa.uint64() and field.name not in ("id", "_row")


def with_large_strings(table: pa.Table) -> pa.Table:
    """Widen the string columns for a table of all rows. Plain strings overflow near 20 million paths."""
    fields = [
        field.with_type(pa.large_string()) if field.type == pa.string() else field for field in table.schema
    ]
    return table.cast(pa.schema(fields))
