"""Read the faces in image files, wherever their bytes lie, and list the single files that a query names."""

import os
from collections.abc import Iterable, Iterator
from itertools import batched, repeat

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from faceindex.errors import InputError
from faceindex.faces.align import Face, FaceHint, Faces, Reasons, gather, read_in_step
from faceindex.faces.formats import MAX_FILE_BYTES, TOO_LARGE
from faceindex.faces.tagged import check_box_is_upright, read_tagged_faces
from faceindex.schema import SIDECAR
from faceindex.settings.groups import Alignment
from faceindex.sources import files
from faceindex.sources.entries import Listing, entry_table
from faceindex.sources.folders.sidecars import read_sidecars, tags_with
from faceindex.sources.source import STRAY, Reader, SidecarOrReason
from faceindex.sources.status import statuses_of
from faceindex.system.paths import REQUESTS, Location, absolute, is_remote, unsigned
from faceindex.system.threads import map_on_threads

type FileOrReason = bytes | str  # An image file, or why its entry is left out.

# The most that one task reads.
_FILES = 1024
_FILE_BYTES = 16 << 20
_IN_STEP = 64  # Files.


def file_shares(entries: pa.Table, alignment: Alignment) -> np.ndarray:
    """`Reader.shares` for image files. A task that detects faces takes far fewer."""
    if not alignment.detect:
        files_a_task = min(_FILES, len(entries) // 8 + 32)
    elif alignment.detector and alignment.faces == "main":
        files_a_task = _FILES // 32
    else:
        files_a_task = _FILES // 64
    sizes = entries["_bytes"].fill_null(0).to_numpy()
    bytes_a_task = _FILE_BYTES // 4 if alignment.detect else _FILE_BYTES
    return np.maximum(sizes / bytes_a_task, 1 / files_a_task)


def positions_to_read(entries: pa.Table, reasons: Reasons) -> list[int]:
    return [position for position in range(len(entries)) if position not in reasons]


def content_digest(photo: bytes, box: object, eyes: object) -> int:
    """Hash a file with where its face is said to be, so that two faces of one file differ."""
    seed = xxh3_64_intdigest(repr((box, eyes)).encode()) if box or eyes else 0
    return xxh3_64_intdigest(photo, seed)


def faces_of_files(
    photos: Iterator[FileOrReason],
    entries: pa.Table,
    alignment: Alignment,
    hint: FaceHint,
    reasons: Reasons,
    sidecars: Iterator[SidecarOrReason] | None = None,
) -> tuple[Faces, np.ndarray]:
    """`Reader.read` for image files. `photos` and `sidecars` have one for each of the `positions_to_read`."""
    subjects = entries["subject"].to_pylist()
    own_boxes = entries["_box"].to_pylist()
    own_eyes = entries["_eyes"].to_pylist()
    contents = np.zeros(len(entries), np.uint64)
    hints = [own if any(own) else hint for own in zip(own_boxes, own_eyes, strict=True)]
    files_read = zip(positions_to_read(entries, reasons), photos, sidecars or repeat(None), strict=False)
    prepared = _prepared(files_read, hints, alignment)

    def faces_at(position: int) -> list[Face]:
        photo, sidecar, face = next(prepared)
        if isinstance(photo, str):
            raise InputError(photo)
        box, eyes = hints[position]
        contents[position] = content_digest(photo, box, eyes)
        tags = tags_with(photo, sidecar)
        faces = read_tagged_faces(photo, tags, alignment, (box, eyes), subjects[position], face)
        if box and own_boxes[position] and not eyes and not faces[0].found:
            check_box_is_upright(photo, box, alignment)
        return faces

    return gather(faces_at, len(entries), alignment, reasons), contents


def _prepared(
    files_read: Iterator[tuple[int, FileOrReason, SidecarOrReason]],
    hints: list[FaceHint],
    alignment: Alignment,
) -> Iterator[tuple[FileOrReason, SidecarOrReason, Face | None]]:
    """Give each file and its sidecar, with its face if that is quicker to read in step with others."""
    for group in batched(files_read, 1 if alignment.detect else _IN_STEP, strict=False):
        images = {
            position: (photo, hints[position]) for position, photo, _ in group if not isinstance(photo, str)
        }
        faces = read_in_step(images, alignment)
        yield from [(photo, sidecar, faces.get(position)) for position, photo, sidecar in group]


class Photos(Reader):
    """Reads entries that are each a whole file, at their `_location`."""

    tag = ""

    def shares(self, entries: pa.Table, alignment: Alignment) -> np.ndarray:
        return file_shares(entries, alignment)

    def images(self, entries: pa.Table, reasons: Reasons) -> Iterator[FileOrReason]:
        urls = entries["_location"].to_pylist()
        sizes = entries["_bytes"].to_pylist()
        optional = entries["_optional"].to_pylist()

        def fetch(position: int) -> FileOrReason:
            return read_photo(urls[position], sizes[position], optional[position])

        positions = positions_to_read(entries, reasons)
        if any(is_remote(urls[position]) for position in positions):
            return map_on_threads(fetch, positions, REQUESTS)
        return map(fetch, positions)

    def sidecars(self, entries: pa.Table, reasons: Reasons) -> Iterator[SidecarOrReason]:
        positions = pa.array(positions_to_read(entries, reasons), pa.int64())
        urls, described = entries.select(["_location", SIDECAR]).take(positions).columns
        return read_sidecars(urls.to_pylist(), described.to_pylist())

    def read(
        self, entries: pa.Table, alignment: Alignment, hint: FaceHint, reasons: Reasons
    ) -> tuple[Faces, np.ndarray]:
        sidecars = self.sidecars(entries, reasons)
        return faces_of_files(self.images(entries, reasons), entries, alignment, hint, reasons, sidecars)


def read_photo(url: str, size: int, is_optional: bool) -> FileOrReason:
    try:
        # The first bytes spare us reading a video or an archive.
        if is_optional and not (size and files.starts_as_image(url)):
            return STRAY
        if size > MAX_FILE_BYTES:
            return TOO_LARGE
        return files.read(url, size=size)
    except InputError as error:
        return str(error)


def list_files(locations: Iterable[Location]) -> Listing:
    """List image files in the order given. Each id is the path as it was written."""
    paths = [os.fspath(location) for location in locations]
    urls = [absolute(path) for path in paths]
    statuses = statuses_of(urls)
    entries = entry_table(
        id=[unsigned(files.printable(path)) for path in paths],
        _location=[files.printable(url) for url in urls],
        _stamp=[status.stamp for status in statuses],
        _bytes=[status.size for status in statuses],
        _problem=[files.name_problem(url) for url in urls],
    )
    return Listing("", entries)
