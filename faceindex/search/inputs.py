"""Reading whatever a user searches with, as batches of aligned faces or of vectors.

That may be paths, sources, tables, pixel arrays, bytes or open files, so it arrives typed as `object`.
"""

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, NamedTuple, TypeIs

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError
from faceindex.faces.align import Face, Reasons, faces_in, gather, open_photo, read_faces
from faceindex.faces.formats import MAX_FILE_BYTES, TOO_LARGE
from faceindex.faces.photo import WHOLE, Photo
from faceindex.settings.groups import Alignment, Search, Selection
from faceindex.sources import Listing, check_kind, is_source, list_files, list_source, load
from faceindex.sources.tables.in_memory import is_table
from faceindex.system.machine import usable_cores
from faceindex.system.paths import Location
from faceindex.system.threads import map_on_threads

type Upload = bytes | bytearray | memoryview | BinaryIO  # An image file's content, without a path.

_BATCH_SIZE = 256
_DETECTED_BATCH_SIZE = 16  # Detection is slow, so smaller batches keep every core busy.
_BATCHES_A_THREAD = 4  # At least, so that the threads finish at about the same time.
_READ_BYTES = 1 << 20
_MAX_CHANNELS = 4


class Batch(NamedTuple):
    """Some of a query's images, in the order given."""

    names: list[str | int]  # A file's path, a source's id, or an array's position.
    errors: list[str | None]
    data: np.ndarray  # A face or vector for each name without an error.

    def checked(self) -> np.ndarray:
        """Return the data, or raise the first error."""
        for name, error in zip(self.names, self.errors, strict=True):
            if error:
                shown = f"image {name}" if isinstance(name, int) else name
                raise InputError(f"{shown}: {error}")
        return self.data


def read(
    images: object,
    alignment: Alignment,
    vector_length: int | None,
    search: Search,
    selection: Selection = Selection(),
) -> Iterator[Batch]:
    """Yield the main face of each image, aligned as the index's are, or vectors if the index holds those."""
    alignment = replace(alignment, detect=search.detect or alignment.detect, faces="main")
    if isinstance(images, np.ndarray) and images.ndim < 3 and images.shape[-1:] == (vector_length,):
        images = {"vectors": np.atleast_2d(images)}
    if is_table(images):
        listing = list_source(images, selection)
        check_kind(vector_length, listing.vector_length, "the query")
        yield from _load_listing(listing, alignment, search)
        return
    numbered = enumerate(as_items(images))
    for are_paths, group in itertools.groupby(numbered, lambda pair: is_path(pair[1])):
        if are_paths:
            paths = (item for _, item in group if is_path(item))
            for listing in listings(paths, selection):
                check_kind(vector_length, listing.vector_length, listing.url or "the query")
                yield from _load_listing(listing, alignment, search)
        else:
            check_kind(vector_length, None, "the query")
            for batch in itertools.batched(group, _BATCH_SIZE, strict=False):
                yield _align_in_memory(batch, alignment, search)


def listings(paths: Iterable[Location], selection: Selection) -> Iterator[Listing]:
    """Yield a listing for each source among the paths, and one for each stretch of single files."""
    for are_sources, group in itertools.groupby(paths, is_source):
        locations = list(group)
        if are_sources:
            for location in locations:
                yield list_source(location, selection)
        else:
            yield list_files(locations)


def is_path(item: object) -> TypeIs[Location]:
    return isinstance(item, str | os.PathLike)


def as_items(images: object) -> Iterable[object]:
    """Return the images one by one, whether one was given or many."""
    if not isinstance(images, Iterable):
        return [images]
    is_single = is_path(images) or _is_upload(images) or _is_one_pixel_array(images)
    return [images] if is_single else images


def as_photo(item: object, alignment: Alignment) -> Photo:
    """Return the photo in an upload or in an array of pixels."""
    if _is_upload(item):
        return open_photo(_read_upload(item), alignment)
    return Photo.of_image(item, alignment.deep)


def as_whole_photo(item: object) -> Photo:
    """Return that photo in colour, with all its pixels."""
    if _is_upload(item):
        return Photo.of_file(_read_upload(item), colour=True, first_side=WHOLE)
    return Photo.of_image(item, colour=True)


def as_codes(codes: object, length: int) -> np.ndarray:
    """Check a user's codes, and return them as int8 (q, length)."""
    rows = _as_matrix(codes, length, "codes")
    if rows.dtype != np.int8 and not np.isin(rows, np.arange(-128, 128)).all():
        raise InputError("codes must be whole numbers from -128 to 127")
    return rows.astype(np.int8)


def as_vectors(vectors: object, length: int | None) -> np.ndarray:
    """Check a user's vectors, and return them as float64 (q, length). An index of images has no length."""
    if length is None:
        raise InputError("this index holds images: use `search`")
    rows = _as_matrix(vectors, length, "vectors").astype(np.float64)
    is_finite = np.isfinite(rows).all(axis=1)
    if not is_finite.all():
        raise InputError(f"vector {is_finite.argmin()} holds NaN or infinity")
    return rows


def _as_matrix(values: object, width: int, name: str) -> np.ndarray:
    if isinstance(values, pa.ChunkedArray | pa.Array):
        values = values.to_pylist()
    rows = np.atleast_2d(np.asanyarray(values))
    if rows.ndim != 2 or rows.shape[1] != width or rows.dtype.kind not in "iuf":
        raise InputError(f"{name} must be numbers of shape (q, {width}), not {rows.dtype} {rows.shape}")
    return rows


def _is_one_pixel_array(images: object) -> bool:
    """An array (h, w) or (h, w, channels) is one image: no stack of faces is four pixels wide."""
    if not isinstance(images, np.ndarray) or images.dtype.kind in "OU":
        return False
    return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= _MAX_CHANNELS)


def _is_upload(item: object) -> TypeIs[Upload]:
    return isinstance(item, bytes | bytearray | memoryview) or hasattr(item, "read")


def _read_upload(upload: Upload) -> bytes:
    if isinstance(upload, io.TextIOBase):
        raise InputError("the file is open as text: open it with 'rb'")
    content = upload if isinstance(upload, bytes | bytearray | memoryview) else _read_from_start(upload)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(TOO_LARGE)
    return bytes(content)


def _read_from_start(file: BinaryIO) -> bytearray:
    """Read a file, wherever its last reader or writer stopped. Give up once it is too large."""
    with suppress(AttributeError, OSError):  # A response or a pipe cannot seek.
        file.seek(0)
    content = bytearray()
    while len(content) <= MAX_FILE_BYTES:
        piece = file.read(_READ_BYTES)
        if not piece:
            break
        content += piece
    return content


def _align_in_memory(numbered: Sequence[tuple[int, object]], alignment: Alignment, search: Search) -> Batch:
    """Align uploads and pixel arrays. Each comes with its position in the query, which names it."""
    names: list[str | int] = [position for position, _ in numbered]
    images = [image for _, image in numbered]

    def faces_of(row: int) -> list[Face]:
        image = images[row]
        if _is_upload(image):
            return read_faces(_read_upload(image), alignment, search.box, search.eyes)
        photo = Photo.of_image(image, alignment.deep)
        return faces_in(photo, alignment, search.box, search.eyes)

    reasons: Reasons = {}
    gathered = gather(faces_of, len(images), alignment, reasons)
    errors = [reasons.get(row) for row in range(len(images))]
    return Batch(names, errors, gathered.data)


def _load_listing(listing: Listing, alignment: Alignment, search: Search) -> Iterator[Batch]:
    """Load a listing's entries on every core, a few batches ahead of the search."""
    threads = usable_cores()
    fair_share = 1 + len(listing.entries) // (_BATCHES_A_THREAD * threads)
    size = min(_DETECTED_BATCH_SIZE, fair_share) if alignment.detect else _BATCH_SIZE

    def load_from(start: int) -> Batch:
        return _load_entries(listing.entries.slice(start, size), alignment, search)

    starts = range(0, len(listing.entries), size)
    return map_on_threads(load_from, starts, threads, ahead=2 * threads)


def _load_entries(entries: pa.Table, alignment: Alignment, search: Search) -> Batch:
    loaded = load(entries, alignment, box=search.box, eyes=search.eyes)
    rejected_ids = loaded.rejects["id"].to_pylist()
    reasons = dict(zip(rejected_ids, loaded.rejects["reason"].to_pylist(), strict=True))
    # An entry that is neither loaded nor rejected is a stray, such as a README, and gets no answer.
    answered = {*loaded.entries["id"].to_pylist(), *rejected_ids}
    names = [name for name in entries["id"].to_pylist() if name in answered]
    errors = [reasons.get(name) for name in names]
    return Batch(names, errors, loaded.data)
