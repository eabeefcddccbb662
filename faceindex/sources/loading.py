"""Read a slice of entries into faces or vectors. This runs on the workers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import xxhash

from faceindex.errors import InputError
from faceindex.imaging.decode import SIGNATURE_BYTES, as_grey, decode, image_format
from faceindex.imaging.framing import Numbers, aspect, frame, read_face
from faceindex.locations import Location, absolute, is_remote
from faceindex.settings import Framing
from faceindex.sources import files
from faceindex.sources.entries import DIGEST, REJECT_SCHEMA, Loaded, in_zarr
from faceindex.sources.groups import read_rows

MAX_FILE_BYTES = 1 << 30
_STRAY = ""  # The reason for a file that is skipped rather than rejected.

Reasons = dict[int, str]  # Why rows are left out, by position.


def load(entries: pa.Table, framing: Framing, *, box: Numbers = None, eyes: Numbers = None) -> Loaded:
    """Load entries of one source. `box` and `eyes` apply to the rows that have neither.

    What is wrong with one image makes it a reject. A fault of the disk or the network is raised.
    """
    reasons = {i: problem for i, problem in enumerate(entries["_problem"].to_pylist()) if problem}
    if in_zarr(entries):
        data = _load_rows(entries, framing, box, eyes, reasons)
    else:
        data = _load_files(entries, framing, box, eyes, reasons)
    rejected = sorted(i for i, reason in reasons.items() if reason != _STRAY)
    rejects = REJECT_SCHEMA.empty_table()
    if rejected:
        columns = entries.select(["id", "subject", "_location"]).take(rejected).columns
        rejects = pa.table([*columns, pa.array([reasons[i] for i in rejected])], schema=REJECT_SCHEMA)
    if reasons:
        kept = np.setdiff1d(np.arange(len(entries)), list(reasons))
        data, entries = data[kept], entries.take(kept)
    data = np.ascontiguousarray(data)
    digests = pa.array([xxhash.xxh3_64_intdigest(row) for row in data], pa.uint64())
    return Loaded(data, entries.append_column(DIGEST, digests), rejects, len(reasons) - len(rejected))


def typical_aspect(entries: pa.Table, framing: Framing) -> float | None:
    """The shape that these loaded files' faces had before framing, by a few of them. `scan` looks for it."""
    if in_zarr(entries):
        return None
    rows = entries.take(np.unique(np.linspace(0, len(entries) - 1, 3).astype(int))).to_pylist()
    shapes = [aspect(read_image(row["_location"]).shape, framing, row["_box"], row["_eyes"]) for row in rows]
    return float(np.median(shapes))


def read_image(location: Location) -> np.ndarray:
    """A whole image file as upright grey pixels. InputError gives the reason alone, as in a reject."""
    return decode(files.read(absolute(location)))


def _load_files(
    entries: pa.Table, framing: Framing, box: Numbers, eyes: Numbers, reasons: Reasons
) -> np.ndarray:
    urls, sizes, optional, boxes, pairs = (
        entries[name].to_pylist() for name in ("_location", "_bytes", "_optional", "_box", "_eyes")
    )

    def face(i: int) -> np.ndarray:
        # The first bytes spare us reading a video or an archive.
        if optional[i] and not (sizes[i] and image_format(files.read(urls[i], SIGNATURE_BYTES))):
            raise InputError(_STRAY)
        if sizes[i] > MAX_FILE_BYTES:
            raise InputError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes")
        place = (boxes[i], pairs[i]) if boxes[i] or pairs[i] else (box, eyes)
        return read_face(files.read(urls[i], size=sizes[i]), framing, *place)

    remote = any(map(is_remote, urls))
    return _collect(face, len(urls), framing, reasons, remote)


def _load_rows(
    entries: pa.Table, framing: Framing, box: Numbers, eyes: Numbers, reasons: Reasons
) -> np.ndarray:
    data, absent = read_rows(entries["_location"][0].as_py(), np.array(entries["_row"].to_pylist()))
    reasons |= absent
    if data.ndim == 2:
        for i in np.flatnonzero(~np.isfinite(data).all(axis=1)).tolist():
            reasons.setdefault(i, "the vector holds NaN or infinity")
        return data.astype(np.float32 if data.dtype.type is np.float32 else np.float64, copy=False)
    if data.dtype == np.uint8 and data.shape[:0:-1] == framing.size and box is None and eyes is None:
        return data
    return _collect(lambda i: frame(as_grey(data[i]), framing, box, eyes), len(data), framing, reasons)


def _collect(
    face: Callable[[int], np.ndarray], count: int, framing: Framing, reasons: Reasons, remote: bool = False
) -> np.ndarray:
    """Stack `face(i)` for the rows that have no reason yet, and note the reason where it fails."""
    faces = np.empty((count, *framing.size[::-1]), np.uint8)

    def fill(i: int) -> None:
        try:
            faces[i] = face(i)
        except InputError as error:
            reasons[i] = str(error)

    pending = [i for i in range(count) if i not in reasons]
    if remote:
        files.concurrently(fill, pending)
    else:
        for i in pending:
            fill(i)
    return faces
