"""Export tables for other tools: as Parquet, as CSV, and as records for JSON."""

import codecs
import itertools
import math
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from faceindex.system.paths import open_output

_FORMULA_START = r"^([=+\-@\t\r'])"
_SPREADSHEET_ROWS = 1 << 20  # Excel opens no more, so only so many decide on a byte order mark.


def write_output(location: str, table: pa.Table) -> None:
    """Write a table as CSV if its name says so, and otherwise as Parquet."""
    write_output_in_parts(location, iter([table]))


def write_output_in_parts(location: str, parts: Iterator[pa.Table]) -> None:
    """Do the same for a table that is too large to hold. There must be at least one part."""
    opening = [next(parts)]
    while sum(map(len, opening)) < _SPREADSHEET_ROWS and (part := next(parts, None)) is not None:
        opening.append(part)
    first = pa.concat_tables(opening)
    with open_output(location) as file:
        if location.lower().endswith(".csv"):
            _write_csv(file, first, is_first=True)
            for part in parts:
                _write_csv(file, part, is_first=False)
            return
        with pq.ParquetWriter(file, first.schema, write_page_checksum=True) as writer:
            for part in itertools.chain([first], parts):
                writer.write_table(part)


def escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that starts with one."""
    return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")


def beside(own: pa.Table, carried: pa.Table) -> pa.Table:
    """Append the carried columns to a table. One that has a name of ours becomes `carried_NAME`."""
    for name, column in zip(carried.column_names, carried.columns, strict=True):
        output_name = f"carried_{name}" if name in own.column_names else name
        own = own.append_column(output_name, column)
    return own


def as_records(table: pa.Table) -> list[dict[str, Any]]:
    """Return rows that JSON can hold: with dates as ISO text, and NaN as null."""
    return [{name: _for_json(value) for name, value in row.items()} for row in table.to_pylist()]


def _for_json(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return str(value)


def _write_csv(file: IO[bytes], table: pa.Table, is_first: bool) -> None:
    header = escape_formulas(pa.chunked_array([table.column_names]))
    columns = [_for_csv(column) for column in table.columns]
    texts = [header, *(column for column in columns if column.type == pa.string())]
    if is_first and not all(map(_is_ascii, texts)):
        file.write(codecs.BOM_UTF8)  # Or Excel takes it for the system's own encoding.
    options = pyarrow.csv.WriteOptions(include_header=is_first)
    pyarrow.csv.write_csv(pa.table(columns, header.to_pylist()), file, options)


def _is_ascii(column: pa.ChunkedArray) -> bool:
    return pc.all(pc.string_is_ascii(column), min_count=0).as_py()


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return numbers, flags and dates as they are, and all else as safe text, since CSV has no lists."""
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if column.type == pa.string():
        return escape_formulas(column)
    texts = [None if value is None else str(value) for value in column.to_pylist()]
    return escape_formulas(pa.chunked_array([texts], pa.string()))
