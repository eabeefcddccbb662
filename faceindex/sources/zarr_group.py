"""List and read a Zarr group of images or vectors."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from faceindex.errors import InputError
from faceindex.faces.align import Place, Reasons, align, stack_faces
from faceindex.faces.decode import as_grey
from faceindex.paths import filesystem, is_remote
from faceindex.settings import Alignment, Selection
from faceindex.sources import files
from faceindex.sources.entries import (
    Listing,
    as_texts,
    check_unique,
    digests,
    entry_table,
    match_subjects,
    select,
    unselected,
)
from faceindex.sources.source import Source

_TASK_BYTES = 32 << 20
_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
# Zarr does not store a chunk that holds only the fill value, so the two cases look the same.
_NO_CHUNK = "its Zarr chunk is missing, or is blank and was never stored"


class ZarrGroup(Source):
    noun = "a Zarr group"
    of_files = False

    def recognises(self, url: str, head: bytes | None) -> bool:
        metadata = [f"{url}/{name}" for name in _METADATA_FILES]
        return head is None and any(status != files.MISSING for status in files.statuses(metadata))

    def list(self, url: str, selection: Selection) -> Listing:
        return _list_group(url, selection)

    def listed(self, entries: pa.Table) -> bool:
        return entries["_row"].null_count < len(entries)

    def shares(self, entries: pa.Table, alignment: Alignment) -> np.ndarray:
        return entries["_bytes"].to_numpy() / _TASK_BYTES

    def read(
        self, entries: pa.Table, alignment: Alignment, place: Place, reasons: Reasons
    ) -> tuple[np.ndarray, np.ndarray]:
        data, absent = _read_rows(entries["_location"][0].as_py(), np.array(entries["_row"].to_pylist()))
        reasons |= absent
        contents = digests(data)
        if data.ndim == 2:
            for i in np.flatnonzero(~np.isfinite(data).all(axis=1)).tolist():
                reasons.setdefault(i, "the vector holds NaN or infinity")
            return data.astype(
                np.float32 if data.dtype.type is np.float32 else np.float64, copy=False
            ), contents
        if data.dtype == np.uint8 and data.shape[1:] == alignment.shape() and place == (None, None):
            return data, contents
        faces = stack_faces(
            lambda i: align(as_grey(data[i]), alignment, *place), len(data), alignment, reasons
        )
        return faces, contents


def _list_group(url: str, selection: Selection) -> Listing:
    warnings: list[str] = []
    group, array = _open(url)
    count = array.shape[0]
    if count == 0:
        raise InputError(f"{url} is empty: {array.basename!r} has no rows")
    ids = _read_texts(group, "ids", count, url, warnings)
    subjects = [subject or None for subject in _read_texts(group, "subjects", count, url, warnings)]
    if ids and "" in ids:
        raise InputError(f"{url}: row {ids.index('')} has an empty id")
    check_unique(ids, range(len(ids)), url)
    ids = ids or list(map(str, range(count)))
    if selection.subject_pattern:
        subjects = match_subjects(ids, selection.subject_pattern, warnings)
    stamps = _band_stamps(array, url)
    bands = np.arange(count) // _stored_shape(array)[0]
    entries = entry_table(
        id=[selection.id_prefix + name for name in ids],
        subject=subjects or None,
        _location=pa.repeat(url, count),
        _row=np.arange(count),
        _stamp=pa.array([stamp or files.MISSING.stamp for stamp in stamps]).take(bands),
        _bytes=np.full(count, math.prod(array.shape[1:]) * array.dtype.itemsize),
        _problem=pa.array([None if stamp else _NO_CHUNK for stamp in stamps], pa.string()).take(bands),
    )
    if len(kept := select(ids, selection, url, warnings)) < count:
        entries = entries.take(kept)
    vector_length = array.shape[1] if array.ndim == 2 else None
    synthetic = bool(group.attrs.get("synthetic"))
    return Listing(
        url, entries, 0, vector_length, synthetic, tuple(warnings), unselected(ids, kept, selection)
    )


def _read_rows(url: str, rows: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Rows of the images or vectors, and the reason to reject some of them, by position."""
    _, array = _open(url)
    if rows.max() >= array.shape[0]:
        raise InputError(f"{url} has lost rows since it was listed")
    with _decoding(url, f"{array.basename!r}, rows {rows.min()} to {rows.max()}"):
        data = array[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else array.oindex[rows]
        # The listing saw which objects exist, but not which chunks a shard lacks.
        height, fill = array.chunks[0], array.fill_value or 0
        flat = data.reshape(len(rows), -1)
        suspects = np.flatnonzero(flat[:, flat.shape[1] // 2] == fill)
        blank = suspects[(flat[suspects] == fill).all(axis=1)]
        starts = rows[blank] // height * height
        absent = [start for start in np.unique(starts) if (array[start : start + height] == fill).all()]
    return data, dict.fromkeys(blank[np.isin(starts, absent)].tolist(), _NO_CHUNK)


@contextmanager
def _decoding(url: str, what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, TypeError, KeyError) as error:  # Not OSError, which may pass.
        raise InputError(f"{url}: cannot read {what}: {str(error).splitlines()[0]}") from error


def _open(url: str) -> tuple[Any, Any]:
    """The group, and its array of images or vectors."""
    import zarr
    from fsspec import FSMap
    from zarr.storage import FsspecStore, LocalStore

    system, path = filesystem(url)
    store: Any = LocalStore(url, read_only=True)
    if is_remote(url):
        # `from_url` would take `::` and `#` in the path as syntax.
        store = FsspecStore.from_mapper(FSMap(path, system), read_only=True)
    with _decoding(url, "it as a Zarr group"):
        # Consolidated metadata is stale after an append.
        group = zarr.open(store, mode="r", use_consolidated=False)
        members = [group.get(name) for name in ("images", "vectors")] if isinstance(group, zarr.Group) else []
    arrays = [member for member in members if isinstance(member, zarr.Array)]
    if len(arrays) != 1:
        raise InputError(f"{url} must be a Zarr group with either an 'images' or a 'vectors' array")
    (array,) = arrays
    if array.basename == "vectors":
        fits, expected = array.ndim == 2, "(n, d)"
    else:
        fits, expected = array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4), "(n, height, width)"
    if not fits or 0 in array.shape[1:] or array.dtype.kind not in "buif":
        found = f"{array.shape} {array.dtype}"
        raise InputError(f"{url}: {array.basename!r} must be numbers of shape {expected}, not {found}")
    return group, array


def _read_texts(group: Any, name: str, count: int, url: str, warnings: list[str]) -> list[str]:
    """The `ids` or `subjects` as text, or no values if the group lacks them."""
    with _decoding(url, repr(name)):
        array = group.get(name)
    if array is None:
        return []
    if (shape := getattr(array, "shape", None)) != (count,):
        raise InputError(f"{url}: {name!r} must have the shape ({count},), not {shape}")
    with _decoding(url, repr(name)):
        values = pa.array(array[:].tolist())
    if None in (stamps := _band_stamps(array, url)):
        row = stamps.index(None) * _stored_shape(array)[0]
        fill = values[row].as_py()
        warnings.append(f"{url}: {name!r} has no stored chunk at row {row}, which reads as {fill!r}")
    return as_texts(values, f"{url}: {name!r}")


def _stored_shape(array: Any) -> tuple[int, ...]:
    return array.shards or array.chunks


def _band_stamps(array: Any, url: str) -> list[str | None]:
    """A stamp for each band of rows that shares its stored objects, or None if one is missing."""
    stored = files.walk(f"{url}/{array.basename}", lambda name: True, [])
    bands, *others = (
        range(-(-side // step)) for side, step in zip(array.shape, _stored_shape(array), strict=True)
    )
    stamps: list[str | None] = []
    for band in bands:
        found = [
            stored.get(array.metadata.encode_chunk_key((band, *rest))) for rest in itertools.product(*others)
        ]
        stamps.append(None if None in found else xxhash.xxh3_64_hexdigest(repr(found).encode()))
    return stamps
