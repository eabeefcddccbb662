"""The faces of each group in order, the most typical first, and the table of them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from faceindex.curation.graph.regions import region_rows
from faceindex.curation.grouping.linkage import Totals
from faceindex.curation.groups import NO_GROUP, Groups
from faceindex.curation.library import Library
from faceindex.execution.graphs import bundles, task
from faceindex.execution.rows import Block, load, rows_where
from faceindex.execution.tables import ROW_NUMBER, Tables, join
from faceindex.workspace.catalog import Catalog

_MEASURED_ROWS = 16_384  # Whose distances from their means are measured at a time.
_POSITION = "position"
_SCHEMA = pa.schema({"id": pa.string(), "group": pa.int32(), "suggestion": pa.string()})


def typical_first(library: Library, groups: Groups) -> np.ndarray:
    """Return the faces' positions: group by group, the nearest to its mean first, and the left out last."""
    numbers = groups.numbers
    sizes = groups.sizes
    last_ranked = np.count_nonzero(sizes[1:] > 1)  # The groups of several faces have the lowest numbers.
    ranked = rows_where((numbers != NO_GROUP) & (numbers <= last_ranked))
    ranked = ranked[np.argsort(numbers[ranked], kind="stable")]
    _sort_within_groups(library, groups.rows, ranked, sizes[1 : last_ranked + 1])
    # Single faces have their numbers in the order in which they come.
    return np.concatenate([ranked, rows_where(numbers > last_ranked), rows_where(numbers == NO_GROUP)])


def _sort_within_groups(library: Library, rows: np.ndarray, faces: np.ndarray, sizes: np.ndarray) -> None:
    """Sort in place the positions of faces that come in groups of these sizes."""
    if not len(faces):
        return
    starts = np.concatenate([[0], sizes.cumsum()])
    spans = bundles(sizes.tolist(), region_rows(library.codes.width))
    shares = [faces[starts[span.start] : starts[span.stop]] for span in spans]
    blocks = library.codes.regroup([rows[share] for share in shares]).blocks
    tasks = [
        task(_nearest_first, block, sizes[span], np.flatnonzero(library.is_poor[rows[share]]))
        for block, span, share in zip(blocks, spans, shares, strict=True)
    ]
    for share, order in zip(shares, library.runner.run(tasks), strict=True):
        share[:] = share[order]


def table_parts(catalog: Catalog, groups: Groups, order: np.ndarray) -> Iterator[pa.Table]:
    """Give a row for each face, in this order and a part at a time. The workers sort the ids."""
    if not len(order):
        yield _SCHEMA.empty_table()
        return
    examples = groups.suggested[groups.suggested >= 0]
    names = catalog.values_at(examples.tolist(), "subject")
    suggestions = pa.array([names[row] for row in examples.tolist()], pa.string())
    suggestion_of = np.where(groups.suggested >= 0, np.cumsum(groups.suggested >= 0) - 1, -1)

    start = 0
    for ids in _ids_in_order(catalog, groups.rows[order]):
        numbers = groups.numbers[order[start : start + len(ids)]]
        start += len(ids)
        suggested = suggestion_of[numbers]
        columns = [
            ids,
            pa.array(numbers, mask=numbers == NO_GROUP),
            suggestions.take(pa.array(suggested, mask=suggested < 0)),
        ]
        yield pa.table(columns, schema=_SCHEMA)


def _nearest_first(codes: np.ndarray, group_sizes: np.ndarray, poor_faces: np.ndarray) -> np.ndarray:
    """Order the faces of whole groups by group, and then by distance from the mean of the good ones."""
    own = np.repeat(np.arange(len(group_sizes)), group_sizes)
    is_good = np.ones(len(codes), bool)
    is_good[poor_faces] = False
    totals = Totals.empty(len(group_sizes), codes.shape[1])
    totals.add(codes[is_good], np.zeros(is_good.sum()), own[is_good])
    squared = np.empty(len(codes), np.float32)
    for start in range(0, len(codes), _MEASURED_ROWS):
        rows = slice(start, start + _MEASURED_ROWS)
        sizes = totals.sizes[own[rows], None].astype(np.float32)
        offsets = codes[rows] - totals.sums[own[rows]].astype(np.float32) / sizes
        squared[rows] = np.vecdot(offsets, offsets)
    return np.lexsort((squared, own)).astype(np.int32)


def _ids_in_order(catalog: Catalog, rows: np.ndarray) -> Iterator[pa.ChunkedArray]:
    positions = np.full(catalog.snapshot.images, -1, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    stored = catalog.tables(["id"])
    blocks: list[Block] = [
        partial(_with_positions, read, positions[start : start + size], len(rows))
        for read, start, size in zip(stored.blocks, catalog.snapshot.starts, stored.sizes, strict=False)
    ]
    shares = catalog.runner.keep(join(_sorted_ids, _POSITION, [Tables(blocks, stored.sizes)]))
    del blocks, positions
    for share in shares:
        yield catalog.runner.run(share)


def _with_positions(block: Block, positions: np.ndarray, count: int) -> pa.Table:
    """Return a segment's wanted ids. Their positions are stretched to fill 64 bits, as a join's keys do."""
    is_wanted = positions >= 0
    keys = positions[is_wanted].astype(np.uint64) * np.uint64((2**64 - 1) // count)
    return load(block).filter(is_wanted).drop_columns(ROW_NUMBER).append_column(_POSITION, pa.array(keys))


def _sorted_ids(table: pa.Table) -> pa.ChunkedArray:
    return table.sort_by(_POSITION)["id"]
