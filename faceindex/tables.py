"""Small operations on Arrow tables, which every layer uses."""

import math
from collections.abc import Buffer, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from faceindex.errors import InputError
from faceindex.system.paths import unsigned


def unite(tables: Sequence[pa.Table]) -> pa.Table:
    """Stack tables, with nulls where one lacks another's column. A clash of types is refused."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"a column has another type in the index, or in another shard: {error}") from None


def with_columns(table: pa.Table, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Replace the table's columns of these names."""
    for name, column in columns.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def changed_columns(table: pa.Table, rows: np.ndarray, values: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return each of a table's columns in which these distinct rows get other values, with those values."""
    positions = np.arange(len(table))
    positions[rows] = len(table) + np.arange(len(rows))  # In a column that is followed by its new values.
    changed = {}
    for name, given in zip(values.column_names, values.columns, strict=True):
        column = table[name]
        new = given.cast(column.type)
        if new != column.take(rows):
            changed[name] = pa.chunked_array([*column.chunks, *new.chunks], column.type).take(positions)
    return changed


def without_unused_categories(table: pa.Table) -> pa.Table:
    """Drop the categories that no row has. One of them could describe someone who has been erased."""
    for position, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(position, field, _with_used_categories(table.column(position)))
    return table


def _with_used_categories(column: pa.ChunkedArray) -> pa.Array:
    values = column.combine_chunks()
    used = pc.unique(values.indices).drop_null().sort()
    indices = pc.index_in(values.indices, used).cast(values.indices.type)
    return pa.DictionaryArray.from_arrays(indices, values.dictionary.take(used), ordered=values.type.ordered)


def among(values: pa.ChunkedArray, choices: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return whether each value is one of the choices."""
    return pc.is_in(values, choices).to_numpy(zero_copy_only=False)


def digests(rows: np.ndarray | Sequence[Buffer]) -> np.ndarray:
    """Return the XXH3-64 of each row's bytes."""
    if isinstance(rows, np.ndarray):
        rows = np.ascontiguousarray(rows)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))


def without_signatures(table: pa.Table) -> pa.Table:
    """Take the signature off every URL in a table's text, so that the table can be stored."""
    for position, column in enumerate(table.columns):
        values = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        is_text = values.type in (pa.string(), pa.large_string())
        if is_text and pc.any(pc.match_substring(values, "?")).as_py():
            texts = pa.array([text and unsigned(text) for text in values.to_pylist()], values.type)
            table = table.set_column(position, table.field(position), texts.cast(column.type))
    return table


def as_texts(values: pa.Array | pa.ChunkedArray, what: str) -> list[str]:
    """Return values of any plain type as trimmed text, with "" for null and NaN. `what` is for the error."""
    if pa.types.is_floating(values.type):
        return list(map(_float_as_text, values.to_pylist()))
    try:
        texts = values.cast(pa.large_string()).to_pylist()
    except pa.ArrowException:
        raise InputError(f"{what} holds {values.type}, not text or numbers") from None
    return [(text or "").strip() for text in texts]


def _float_as_text(number: float | None) -> str:
    if number is None or math.isnan(number):
        return ""
    if number.is_integer():  # pandas turns a column of whole numbers into floats when one is missing.
        return str(int(number))
    return repr(number)
