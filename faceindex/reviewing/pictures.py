"""The pictures of a review. Each is made from a row of the catalog, so no other file can be asked for."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from faceindex.errors import AbsentError, InputError
from faceindex.faces.photo import Photo
from faceindex.report.exports import as_records
from faceindex.report.shown import as_bgr
from faceindex.reviewing.layout import ABSENT
from faceindex.reviewing.results import BoxedFace, PhotoFacts
from faceindex.reviewing.searching import DATE_COLUMN, has_dates
from faceindex.reviewing.view import View
from faceindex.store.catalog import located
from faceindex.store.codes import photo_and_box
from faceindex.store.faces import by_segment, read_faces
from faceindex.system.paths import unsigned
from faceindex.tables import unite
from faceindex.workspace.originals import read_originals

_JPEG_QUALITY = 88


class Picture(NamedTuple):
    jpeg: bytes  # Upright, and without the photo's metadata.
    full_size: tuple[int, int]  # The width and height that boxes are measured in.


def face_picture(view: View, row: int) -> bytes:
    """Return the aligned face that the index holds, as a JPEG."""
    snapshot = view.faces.snapshot
    if snapshot.vector_length:
        raise AbsentError("an index of vectors has no pictures")
    (face,) = read_faces(view.contents.store, snapshot.segments, np.array([row]))
    return _jpeg(face)


def face_pictures(view: View, face_ids: Sequence[str]) -> dict[str, bytes]:
    rows = zip(face_ids, view.faces.rows_with_ids(face_ids).tolist(), strict=True)
    present = {face_id: row for face_id, row in rows if row != ABSENT}
    # One by one, since a few faces from all over a segment would otherwise cost the whole of it.
    jpegs = view.contents.store.overlapped(partial(face_picture, view), present.values())
    return dict(zip(present, jpegs, strict=True))


def photo_picture(view: View, row: int, side: int) -> Picture:
    """Read a face's whole photo from its source, and reduce it to fit a square of this side."""
    if view.faces.snapshot.vector_length:
        raise AbsentError("an index of vectors has no pictures")
    _, catalog = _faces_of_photo(view, row)
    try:
        ((_, image),) = read_originals([catalog])
        if image is None or isinstance(image, str):
            raise InputError(image or "it was given in memory, and has no file")
        photo = Photo.of_file(image, True, side) if isinstance(image, bytes) else Photo.of_image(image, True)
    except (InputError, OSError) as error:
        raise AbsentError(f"the photo cannot be shown: {unsigned(str(error))}") from None
    pixels = photo.scaled(min(side / max(photo.width, photo.height), 1))
    return Picture(_jpeg(pixels), (photo.width, photo.height))


def photo_facts(view: View, row: int) -> PhotoFacts:
    """Describe a face's photo, with every face that the index has of it."""
    rows, catalog = _faces_of_photo(view, row)
    crop = view.faces.snapshot.alignment.crop
    usual_box = [round(value) for value in crop] if crop else None
    boxes = photo_and_box(catalog)["box"].to_pylist()
    records = view.faces.records(rows)
    taken = None
    if has_dates(view):
        dates = view.values(DATE_COLUMN, np.array([row]))
        (record,) = as_records(pa.table({DATE_COLUMN: dates}))
        taken = record[DATE_COLUMN]
    return PhotoFacts(
        photo=records[0]["photo"],
        location=unsigned(catalog["_location"][0].as_py()),
        taken=None if taken is None else str(taken),
        faces=[
            BoxedFace(**face, box=box or usual_box, key=view.faces.key_of(own_row))
            for face, box, own_row in zip(records, boxes, rows, strict=True)
        ],
    )


def _faces_of_photo(view: View, row: int) -> tuple[np.ndarray, pa.Table]:
    """Return the rows that share a face's photo, and their whole catalog."""
    snapshot = view.faces.snapshot
    photos = view.faces.layout.photos
    rows = np.flatnonzero(photos == photos[row])
    parts = [
        snapshot.segments[number].read_catalog(view.contents.store).take(own_rows)
        for number, own_rows in by_segment(snapshot.segments, rows).items()
    ]
    return rows, located(unite(parts), snapshot.urls)


def _jpeg(pixels: np.ndarray) -> bytes:
    _, encoded = cv2.imencode(".jpg", as_bgr(pixels), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return encoded.tobytes()
