"""List and read a Zarr group of images or vectors."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from faceindex.errors import InputError
from faceindex.faces.align import Face, Faces, Place, Reasons, faces_in, gather
from faceindex.faces.photo import Photo
from faceindex.paths import filesystem, is_remote
from faceindex.settings import Alignment, Selection
from faceindex.sources import files
from faceindex.sources.entries import Part, as_texts, check_unique, digests, entry_table
from faceindex.sources.notes import Notes
from faceindex.sources.selection import select, subjects_of, unselected
from faceindex.sources.source import Source
from faceindex.sources.walk import walk

_TASK_BYTES, _DETECTED_ROWS = 32 << 20, 256
_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
# Zarr does not store a chunk that holds only the fill value, so the two cases look the same.
_NO_CHUNK = "its Zarr chunk is missing, or is blank and was never stored"


class _Span(NamedTuple):
    start: int
    stop: int
    stamps: list[str | None]  # Of the bands that these rows lie in.


class ZarrGroup(Source):
    noun = "a Zarr group"
    of_files = False

    def recognises(self, url: str, head: bytes | None) -> bool:
        metadata = [f"{url}/{name}" for name in _METADATA_FILES]
        return head is None and any(status != files.MISSING for status in files.statuses(metadata))

    def list(self, url: str, selection: Selection, span: Any, rows: int) -> Part:
        group, array = _open(url)
        notes = Notes(vector_length=array.shape[1] if array.ndim == 2 else None)
        notes.synthetic = bool(group.attrs.get("synthetic"))
        span, *rest = [span] if span else _spans(group, array, url, rows, notes)
        entries, others = _list_rows(group, array, url, selection, span, notes)
        return Part(entries, notes, others, rest, (array.shape[0] - span.stop) * bool(rest))

    def listed(self, entries: pa.Table) -> bool:
        return entries["_row"].null_count < len(entries)

    def shares(self, entries: pa.Table, alignment: Alignment) -> np.ndarray:
        return np.maximum(entries["_bytes"].to_numpy() / _TASK_BYTES, alignment.detect / _DETECTED_ROWS)

    def read(
        self, entries: pa.Table, alignment: Alignment, place: Place, reasons: Reasons
    ) -> tuple[Faces, np.ndarray]:
        data, absent = _read_rows(entries["_location"][0].as_py(), entries["_row"].to_numpy())
        reasons |= absent
        contents = digests(data)
        if data.ndim == 2:
            for i in np.flatnonzero(~np.isfinite(data).all(axis=1)).tolist():
                reasons.setdefault(i, "the vector holds NaN or infinity")
            data = data.astype(np.float32 if data.dtype.type is np.float32 else np.float64, copy=False)
        elif data.dtype != np.uint8 or data.shape[1:] != alignment.shape() or place != (None, None):

            def faces(i: int) -> list[Face]:
                return faces_in(Photo.of_image(data[i], alignment.colour), alignment, *place)

            return gather(faces, len(data), alignment, reasons), contents
        kept = np.delete(np.arange(len(data)), list(reasons))
        return Faces(data[kept] if reasons else data, kept), contents


def _spans(group: Any, array: Any, url: str, rows: int, notes: Notes) -> list[_Span]:
    if not (count := array.shape[0]):
        raise InputError(f"{url} is empty: {array.basename!r} has no rows")
    for name in ("ids", "subjects"):
        texts = _texts(group, name, count, url)
        if texts is not None and None in (stamps := _band_stamps(texts, url)):
            row = stamps.index(None) * _stored_shape(texts)[0]
            fill = texts[row : row + 1].tolist()[0]
            notes.warnings.append(
                f"{url}: {name!r} has no stored chunk at row {row}, which reads as {fill!r}"
            )
    stamps, band = _band_stamps(array, url), _stored_shape(array)[0]
    return [
        _Span(start, min(start + rows, count), stamps[start // band : -(-(start + rows) // band)])
        for start in range(0, count, rows)
    ]


def _list_rows(
    group: Any, array: Any, url: str, selection: Selection, span: _Span, notes: Notes
) -> tuple[pa.Table, list[str]]:
    rows, band = range(span.start, span.stop), _stored_shape(array)[0]
    ids, named = (_read_texts(group, name, array.shape[0], url, rows) for name in ("ids", "subjects"))
    if "" in ids:
        raise InputError(f"{url}: row {rows[ids.index('')]} has an empty id")
    check_unique(ids, rows, url)
    ids = ids or list(map(str, rows))
    subjects = subjects_of(ids, [subject or None for subject in named], selection, notes)
    bands = np.arange(span.start, span.stop) // band - span.start // band
    entries = entry_table(
        id=[selection.id_prefix + name for name in ids],
        subject=subjects or None,
        _location=pa.repeat(url, len(rows)),
        _row=np.arange(span.start, span.stop),
        _stamp=pa.array([stamp or files.MISSING.stamp for stamp in span.stamps]).take(bands),
        _bytes=np.full(len(rows), math.prod(array.shape[1:]) * array.dtype.itemsize),
        _problem=pa.array([None if stamp else _NO_CHUNK for stamp in span.stamps], pa.string()).take(bands),
    )
    if len(kept := select(ids, selection, notes)) < len(rows):
        entries = entries.take(pa.array(kept, pa.int64()))
    return entries, unselected(ids, kept, selection)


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
    if isinstance(group, zarr.Group) and "faceindex" in group.attrs:
        raise InputError(f"{url} is an index, not a source of images")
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


def _texts(group: Any, name: str, count: int, url: str) -> Any:
    """The array of `ids` or `subjects`, if the group has it."""
    with _decoding(url, repr(name)):
        array = group.get(name)
    if array is not None and (shape := getattr(array, "shape", None)) != (count,):
        raise InputError(f"{url}: {name!r} must have the shape ({count},), not {shape}")
    return array


def _read_texts(group: Any, name: str, count: int, url: str, rows: range) -> list[str]:
    if (array := _texts(group, name, count, url)) is None:
        return []
    with _decoding(url, repr(name)):
        values = pa.array(array[rows.start : rows.stop].tolist())
    return as_texts(values, f"{url}: {name!r}")


def _stored_shape(array: Any) -> tuple[int, ...]:
    return array.shards or array.chunks


def _band_stamps(array: Any, url: str) -> list[str | None]:
    """A stamp for each band of rows that shares its stored objects, or None if one is missing."""
    stored = walk(f"{url}/{array.basename}", None, math.inf, lambda name: True, []).found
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
