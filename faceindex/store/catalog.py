"""The catalog: for each face, its names, where it came from, and the keys by which it is found."""

import base64
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.schema import ACCEPTED, CATALOG_SCHEMA, DECISIONS, INLINE, PHOTO_ID, SOURCE_KEY, TAKEN
from faceindex.store.keys import with_face_keys
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.store.tables import with_large_strings
from faceindex.system.threads import map_on_threads
from faceindex.tables import unite, with_columns

OWN_COLUMNS = pa.schema({"quality": pa.float64(), "taken": pa.timestamp("us"), "accepted": pa.bool_()})
SHOWN_FROM = ["subject", TAKEN, ACCEPTED]
SHOWN_COLUMNS = ["subject", "taken", "accepted"]  # All that can change in a part while its faces stay.
# What a stored location starts with, in place of a URL that may change.
_SOURCE = "."
_SOURCE_FOLDER = ".."


def read_columns(store: Store, snapshot: Snapshot, columns: Sequence[str]) -> pa.Table:
    """Read these columns of every row into this process. Locations come back absolute."""
    needed = [SOURCE_KEY, *columns]

    def read_part(segment: Segment) -> pa.Table:
        return segment.read_catalog(store, needed)

    no_rows = CATALOG_SCHEMA.empty_table().select([name for name in needed if name in CATALOG_SCHEMA.names])
    table = unite([no_rows, *map_on_threads(read_part, snapshot.segments, store.readers)])
    if "_location" in columns:
        table = located(table, snapshot.urls)
    return with_large_strings(table.select(columns))


def complete(faces: pa.Table, source: int) -> pa.Table:
    """Give loaded entries, which have their listing's keys, all the other columns of a catalog."""
    source_keys = pa.array(np.full(len(faces), source, np.uint64))
    faces = with_face_keys(faces).append_column(SOURCE_KEY, source_keys)
    return unite([CATALOG_SCHEMA.empty_table(), faces]).combine_chunks()


def catalog_columns(table: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Return these columns, with nulls for those that were added to the catalog after it was written."""
    for name in columns:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), CATALOG_SCHEMA.field(name).type))
    return table.select(columns)


def is_decided(catalog: pa.Table) -> np.ndarray:
    """Say for each row whether it carries any of the `DECISIONS`."""
    columns = catalog_columns(catalog, DECISIONS).columns
    return np.any([column.is_valid().to_numpy() for column in columns], axis=0)


def relative(table: pa.Table, url: str) -> pa.Table:
    """Write each location from `.`, the source at `url`, or from `..`, its folder, so that it can move."""
    locations = table["_location"]
    for prefix, base in _bases(url).items():
        is_inside = pc.starts_with(locations, f"{base}/")
        if pc.any(is_inside).as_py():
            shortened = pc.utf8_replace_slice(locations, 0, len(base), prefix)
            locations = pc.if_else(is_inside, shortened, locations)
    locations = pc.if_else(pc.equal(locations, url), _SOURCE, locations)
    return with_columns(table, {"_location": locations})


def located(table: pa.Table, urls: Mapping[int, str]) -> pa.Table:
    """Make each location absolute again, given each source's URL by its key."""
    locations = table["_location"]
    source_keys = pc.unique(table[SOURCE_KEY])
    source_of_row = pc.index_in(table[SOURCE_KEY], source_keys)
    for prefix in (_SOURCE_FOLDER, _SOURCE):  # The longer first, since it starts with the shorter.
        bases = pa.array([_bases(urls[key])[prefix] for key in source_keys.to_pylist()], pa.string())
        rests = pc.utf8_slice_codeunits(locations, len(prefix))
        absolute = pc.binary_join_element_wise(bases.take(source_of_row), rests, "")
        locations = pc.if_else(pc.starts_with(locations, prefix), absolute, locations)
    return with_columns(table, {"_location": locations})


def _bases(url: str) -> dict[str, str]:
    """Return the URL that each prefix stands for, in the locations of one source."""
    folder, _, _ = url.rpartition("/")
    return {_SOURCE: url, _SOURCE_FOLDER: folder}


def carried_names(store: Store, snapshot: Snapshot) -> list[str]:
    """Return the names of the columns that any segment carries from its source."""
    return united_columns(snapshot.segment_columns(store)).names


def own_names(snapshot: Snapshot, carried: Sequence[str]) -> list[str]:
    """Return the columns that faceindex may show beside the carried ones.

    A source's own column of such a name wins.
    """
    carried_already = {name.lower() for name in carried}
    names = ("accepted",) if snapshot.vector_length else OWN_COLUMNS.names
    return [name for name in names if name not in carried_already]


def own_columns(snapshot: Snapshot, carried: Sequence[str]) -> list[str]:
    """Return those of the `own_names` that the codes have. Like a carried column, each needs a value."""
    has_values = {
        "quality": True,
        "taken": any(segment.dated for segment in snapshot.segments),
        "accepted": any(segment.accepted for segment in snapshot.segments),
    }
    return [name for name in own_names(snapshot, carried) if has_values[name]]


def is_accepted(catalog: pa.Table) -> np.ndarray:
    """Say for each row whether it has its name from `label --accept`."""
    if ACCEPTED not in catalog.column_names:
        return np.zeros(len(catalog), bool)
    return pc.not_equal(catalog[ACCEPTED], "").fill_null(False).to_numpy()


def as_shown(catalog: pa.Table) -> dict[str, pa.Array | pa.ChunkedArray]:
    """Return `subject`, `taken` and `accepted` as users see them. They come from `SHOWN_FROM`."""
    subjects, dates, accepted_names = catalog_columns(catalog, SHOWN_FROM).columns
    accepted = is_accepted(catalog)
    if accepted.any():
        subjects = pc.if_else(accepted, accepted_names.cast(subjects.type), subjects)
    return dict(zip(SHOWN_COLUMNS, (subjects, dates, pa.array(accepted)), strict=True))


def with_shown(catalog: pa.Table, own: Sequence[str]) -> pa.Table:
    """Give a catalog the subjects that users see, and `taken` and `accepted` if they are among `own`."""
    shown = as_shown(catalog)
    catalog = with_columns(catalog, {"subject": shown.pop("subject")})
    for name, column in shown.items():
        catalog = catalog.append_column(name, column) if name in own else catalog
    return catalog


def photo_ids(table: pa.Table) -> pa.ChunkedArray:
    """Return the id of each face's photo. Where a table does not say, that is the face's own."""
    return pc.coalesce(table[PHOTO_ID], table["id"]) if PHOTO_ID in table.column_names else table["id"]


def for_conditions(table: pa.Table) -> pa.Table:
    """Give a catalog or a part of the codes the columns `photo` and `accepted`, unless it has them."""
    if "photo" not in table.column_names:
        table = table.append_column("photo", photo_ids(table))
    if "accepted" not in table.column_names:
        table = table.append_column("accepted", pa.repeat(False, len(table)))
    return table


def condition_columns(snapshot: Snapshot, carried: Sequence[str]) -> list[str]:
    """Return the columns that `--where` may name, beside `id` and `subject`."""
    return list(dict.fromkeys([*carried, *own_names(snapshot, carried), "photo"]))


def carried_schema(schema: pa.Schema) -> pa.Schema:
    """Return the columns of a catalog or a listing that its source brought."""
    not_carried = (INLINE, *CATALOG_SCHEMA.names)
    return pa.schema([field for field in schema if field.name not in not_carried])


def columns_of(schema: pa.Schema) -> str:
    """Return the carried columns as a snapshot stores them: a schema in base64, or "" for none."""
    carried = carried_schema(schema)
    return base64.b64encode(carried.serialize()).decode() if carried else ""


def united_columns(stored: Iterable[str]) -> pa.Schema:
    """Return one schema for several that `columns_of` gave. A clash of types is refused."""
    tables = [pa.table({})]
    for text in dict.fromkeys(stored):
        if text:
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
            tables.append(schema.empty_table())
    return unite(tables).schema
