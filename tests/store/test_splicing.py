"""A file with spliced columns is the one that PyArrow writes for the whole table."""

import io

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceindex.store.splicing.columns import StoredTable
from faceindex.store.tables import from_parquet, to_parquet
from faceindex.tables import with_columns


def table(rows, seed):
    """It has more columns than a short list of Thrift's holds, and nulls in some share of the rows."""
    random = np.random.default_rng(seed)
    nulls = random.random(rows) < random.choice([0, 0.5, 1])
    numbers = random.integers(-(2**62), 2**62, rows)
    columns = {
        "id": pa.array(numbers.astype(str)),
        "subject": pa.array([f"Zoë {'&' * (number % 200)}" for number in numbers], mask=nulls),
        "code": pa.FixedSizeListArray.from_arrays(random.integers(-127, 127, 8 * rows, np.int8), 8),
        "a.b": pa.array([[number] * (number % 3) for number in numbers], pa.list_(pa.int64()), mask=nulls),
        "a": pa.StructArray.from_arrays([numbers, nulls], ["c", "d"]),
        "taken": pa.array(numbers // 2**12, pa.timestamp("us"), mask=nulls),
        "accepted": nulls,
        **{f"carried {number}": random.random(rows) for number in range(10)},
    }
    return pa.table(columns, metadata={"model": "abc"})


NAMES = st.lists(st.sampled_from(table(1, 0).column_names), min_size=1, unique=True)


@given(st.sampled_from([1, 2, 300]), st.integers(0, 99), NAMES)
def test_it_is_what_a_whole_rewrite_gives(rows, seed, names):
    old = from_parquet(to_parquet(table(rows, seed)))
    new = from_parquet(to_parquet(table(rows, seed + 1)))  # Its `subject` may be of another type.
    columns = {name: new[name] for name in names}
    assert StoredTable(to_parquet(old)).with_columns(columns) == to_parquet(with_columns(old, columns))


@pytest.mark.parametrize("options", [{}, {"row_group_size": 100}, {"write_page_index": True}])
def test_duckdb_reads_it_and_no_old_name_is_left_however_the_file_was_written(options, tmp_path):
    old = with_columns(table(300, 0), {"subject": pa.repeat("Secret Name", 300)})
    pq.write_table(old, written := io.BytesIO(), **options)
    spliced = StoredTable(written.getvalue()).with_columns({"subject": pa.repeat("Ada", 300)})
    (path := tmp_path / "part.parquet").write_bytes(spliced)
    found = duckdb.execute(
        "SELECT id, code FROM read_parquet(?) WHERE subject = 'Ada'", [str(path)]
    ).fetchall()
    assert found == list(zip(old["id"].to_pylist(), old["code"].to_pylist(), strict=True))
    assert b"Secret Name" in written.getvalue() and b"Secret Name" not in spliced
