"""Giving a Parquet file new values in some columns, at a cost that the other columns hardly add to.

A column's pages say nothing of where they are. So they can be moved as they are, once the footer is told.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from faceindex.store.splicing import thrift
from faceindex.store.tables import to_parquet
from faceindex.tables import with_columns

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4
# The numbers of fields in parquet.thrift: of FileMetaData,
_ROW_GROUPS = 4
# of RowGroup,
_CHUNKS, _GROUP_PLAIN_BYTES, _GROUP_BYTES = 1, 2, 6
# of ColumnChunk,
_FILE_OFFSET, _METADATA = 2, 3
# and of ColumnMetaData.
_PATH, _PLAIN_BYTES, _BYTES, _DATA_PAGE, _DICTIONARY_PAGE = 3, 6, 7, 9, 11


class StoredTable:
    """A table as the bytes of its Parquet file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._file = pq.ParquetFile(pa.BufferReader(data))
        self.schema = self._file.schema_arrow

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self._file.read(columns, use_threads=False)

    def with_columns(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> bytes:
        """Return the file with these columns in place of its own of the same names."""
        if not columns:
            return self.data
        new = pa.table(columns)
        has_same_types = all(field == self.schema.field(field.name) for field in new.schema)
        spliced = _spliced(self.data, to_parquet(new)) if has_same_types else None
        return spliced or to_parquet(with_columns(self.read(), columns))


class _Chunk(NamedTuple):
    """One column of a row group."""

    entry: thrift.Struct  # In the footer.
    start: int
    pages: memoryview


def _spliced(data: bytes, new_data: bytes) -> bytes | None:
    """Return the first file with the second's columns, or None if they are not laid out as we write them."""
    footer = _footer(data)
    chunks = _chunks(data, footer)
    new_chunks = _chunks(new_data, _footer(new_data))
    if not new_chunks or not new_chunks.keys() <= chunks.keys():
        return None

    chunks |= new_chunks
    position = len(_MAGIC)
    for chunk in chunks.values():
        for offset in chunk.entry[_METADATA].keys() & {_DATA_PAGE, _DICTIONARY_PAGE}:
            chunk.entry[_METADATA][offset] += position - chunk.start
        position += len(chunk.pages)

    (group,) = footer[_ROW_GROUPS]
    group[_CHUNKS] = [chunk.entry for chunk in chunks.values()]
    group[_GROUP_PLAIN_BYTES] = sum(chunk.entry[_METADATA][_PLAIN_BYTES] for chunk in chunks.values())
    group[_GROUP_BYTES] = position - len(_MAGIC)
    ending = thrift.serialise(footer)
    length = len(ending).to_bytes(_LENGTH_BYTES, "little")
    return b"".join([_MAGIC, *(chunk.pages for chunk in chunks.values()), ending, length, _MAGIC])


def _footer(data: bytes) -> thrift.Struct:
    end = len(data) - len(_MAGIC) - _LENGTH_BYTES
    length = int.from_bytes(data[end : end + _LENGTH_BYTES], "little")
    return thrift.parse(data[end - length : end], {_ROW_GROUPS: {_CHUNKS: {_METADATA: {}}}})


def _chunks(data: bytes, footer: thrift.Struct) -> dict[bytes, _Chunk]:
    """Return each column by its path, or none if the file is not just one row group's pages and a footer."""
    if len(footer[_ROW_GROUPS]) != 1:
        return {}
    chunks = {}
    entries = footer[_ROW_GROUPS][0][_CHUNKS]
    for entry in entries:
        if entry.keys() != {_FILE_OFFSET, _METADATA} or entry[_FILE_OFFSET]:  # It points at something more.
            return {}
        metadata = entry[_METADATA]
        start = metadata.get(_DICTIONARY_PAGE, metadata[_DATA_PAGE])
        chunks[metadata[_PATH]] = _Chunk(entry, start, memoryview(data)[start : start + metadata[_BYTES]])
    return chunks if len(chunks) == len(entries) else {}
