"""Cut the face out of an image, at the index's size.

A box, a crop, a detection and a pair of eyes each give a region, and one resampler cuts it out.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faceindex.errors import InputError
from faceindex.faces.decoding.jpeg import MAX_REDUCTION, JpegHeader, decode_jpeg, jpeg_header
from faceindex.faces.detectors import Detection, Detector, detector_for
from faceindex.faces.detectors.detection import by_prominence, main_face_rivals
from faceindex.faces.geometry.landmarks import steady_eyes
from faceindex.faces.geometry.locate import Position, landmark_region, locate, unchecked_region
from faceindex.faces.geometry.resample import Region, resample
from faceindex.faces.photo import FIRST_SIDE, WHOLE, Photo
from faceindex.settings.groups import Alignment
from faceindex.tags.reading import NO_TAGS, Tags
from faceindex.tags.regions import Region as TaggedRegion

Numbers = Sequence[float] | None  # A box or a pair of eyes, if one is given.
FaceHint = tuple[Numbers, Numbers]  # A face's box and its eyes.
Reasons = dict[int, str]  # Why rows are left out, by position.

NO_FACE = "no face found"
SEVERAL_FACES = "several faces of like size"
# A photo's pixels for each of the face's, below which it is decoded more finely.
_ENOUGH_DETAIL = 0.8
_ENOUGH_FOR_A_NETWORK = frozendict(main=0.7, all=0.5)  # Mates then lose 1% and 3% of their cosine.
_ALL_FACES_SIDE = 1600  # At which most faces of a photo have enough pixels.
_TINY_FACE = 40  # Pixels. A search for a smaller face needs all the pixels that there are.
_SMALL_PIXELS = 1 << 18  # Of a decoded photo, of which dozens may be held at once.


class Face(NamedTuple):
    """One aligned face."""

    pixels: np.ndarray
    aspect: float  # Its width over its height, before it was stretched.
    found: Detection | None = None  # Where it is in its photo, if a detector found it.
    is_main: bool = True  # Whether it is the one that its photo's subject names.
    region: TaggedRegion | None = None  # The tag that covers it.
    is_drawn: bool = False  # Whether it was cut from that tag's box, since the detector missed it.
    tags: Tags = NO_TAGS  # All that its photo says.


class Faces(NamedTuple):
    """The aligned faces of a batch of photos, in the photos' order."""

    data: np.ndarray
    photos: np.ndarray  # The position of each face's photo in the batch.
    details: Sequence[Face] = ()  # One for each face, if a detector found any, or any photo has tags.
    aspects: Sequence[float] = ()  # One for each face, if they are known.


# From a photo


def faces_in(photo: Photo, alignment: Alignment, box: Numbers = None, eyes: Numbers = None) -> list[Face]:
    """Return the photo's main face at `alignment.size`. With `--faces all`, the others follow it.

    The first that applies decides: `eyes`, `box`, an image already at the size, `alignment.detect`,
    `alignment.crop`, the whole image. A box is stretched to the size, unless YuNet finds landmarks in it.
    """
    position = Position.of(box, eyes)
    detector = detector_for(alignment)
    if not position.is_given:
        if (photo.width, photo.height) == alignment.size:
            return [Face(photo.level(1), photo.width / photo.height)]
        if detector:
            return _detect(photo, detector, alignment)

    region = locate(photo.width, photo.height, alignment, position)
    if detector and alignment.detector and box is not None and eyes is None:
        x, y, width, height = box
        detection = detector.face_near(photo, (x, y, width, height))
        if detection:
            return [_detected_face(photo, detection, alignment)]
    return [Face(_cut(photo, region, alignment), _aspect(region, alignment))]


def cut_out(photo: Photo, detection: Detection, alignment: Alignment) -> np.ndarray:
    """Return the aligned pixels of a detected face: by its landmarks if it has any, or else by its box."""
    if detection.landmarks is None:
        region = detection.region(alignment.size)
    elif alignment.deep:
        region = landmark_region(detection.landmarks, alignment)
    else:
        region = landmark_region(steady_eyes(detection.landmarks), alignment)
    return _cut(photo, region, alignment)


def _detect(photo: Photo, detector: Detector, alignment: Alignment) -> list[Face]:
    if alignment.faces == "all":
        ranked = by_prominence(detector.all_faces(photo, alignment.smallest_face), photo)
        has_main_face = len(main_face_rivals(ranked, photo)) == 1
        return [
            _detected_face(photo, detection, alignment, is_main=has_main_face and rank == 0)
            for rank, detection in enumerate(ranked)
        ]
    rivals = detector.main_faces(photo)
    if not rivals:
        raise InputError(NO_FACE)
    if len(rivals) > 1:
        raise InputError(SEVERAL_FACES)
    return [_detected_face(photo, rivals[0], alignment)]


def _detected_face(photo: Photo, detection: Detection, alignment: Alignment, is_main: bool = True) -> Face:
    pixels = cut_out(photo, detection, alignment)
    return Face(pixels, detection.width / detection.height, detection, is_main)


def _cut(photo: Photo, region: Region, alignment: Alignment) -> np.ndarray:
    if alignment.deep:  # Networks are trained with black beyond the photo.
        return photo.cut(region, alignment.size, _ENOUGH_FOR_A_NETWORK[alignment.faces], black=True)
    return photo.cut(region, alignment.size, _ENOUGH_DETAIL)


def _aspect(region: Region, alignment: Alignment) -> float:
    """Return the region's width over its height, in the photo."""
    width, height = alignment.size
    return (abs(region.across) * width) / (abs(region.down) * height)


# From a file


def read_faces(data: bytes, alignment: Alignment, box: Numbers = None, eyes: Numbers = None) -> list[Face]:
    """Return what `faces_in` gives for an image file, decoding no more of it than the faces need."""
    if jpeg := _located_jpeg(data, alignment, Position.of(box, eyes)):
        return [_located_face(jpeg, decode_jpeg(data, jpeg.reduction), alignment)]
    return faces_in(open_photo(data, alignment), alignment, box, eyes)


def read_in_step(files: Mapping[int, tuple[bytes, FaceHint]], alignment: Alignment) -> dict[int, Face]:
    """Return what `read_faces` gives for the small JPEGs that need no detector, and leave out all others.

    Each step is taken for all the files before the next. Its code then stays in the CPU's caches, and threads
    seldom wait for the GIL, which saves a quarter of the time.
    """
    jpegs: dict[int, _LocatedJpeg] = {}
    for number, (data, hint) in files.items():
        with suppress(InputError):  # `read_faces` will say why.
            jpeg = _located_jpeg(data, alignment, Position.of(*hint))
            if jpeg and jpeg.header.width * jpeg.header.height <= _SMALL_PIXELS * jpeg.reduction**2:
                jpegs[number] = jpeg
    greys: dict[int, np.ndarray] = {}
    for number, jpeg in jpegs.items():
        with suppress(InputError):
            greys[number] = decode_jpeg(jpeg.data, jpeg.reduction)
    faces: dict[int, Face] = {}
    for number, grey in greys.items():
        with suppress(InputError):
            faces[number] = _located_face(jpegs[number], grey, alignment)
    return faces


def open_photo(data: bytes, alignment: Alignment) -> Photo:
    """Return the photo in a file, decoded as finely as this alignment is likely to need."""
    if alignment.detector is None:
        needs_all_detail = alignment.faces == "all" or not alignment.straighten
        first_side = WHOLE if needs_all_detail else FIRST_SIDE
    elif alignment.faces == "all":
        needs_all_detail = alignment.smallest_face is not None and alignment.smallest_face < _TINY_FACE
        first_side = WHOLE if needs_all_detail else _ALL_FACES_SIDE
    else:
        first_side = FIRST_SIDE
    return Photo.of_file(data, alignment.deep, first_side)


class _LocatedJpeg(NamedTuple):
    """A file whose grey face has a region that is known before decoding, and with it how few pixels do."""

    data: bytes
    header: JpegHeader
    position: Position
    reduction: int


def _located_jpeg(data: bytes, alignment: Alignment, position: Position) -> _LocatedJpeg | None:
    header = jpeg_header(data)
    may_detect = alignment.detect and (not position.is_given or alignment.detector is not None)
    if header is None or alignment.deep or may_detect:
        return None
    return _LocatedJpeg(data, header, position, _jpeg_reduction(header, alignment, position))


def _located_face(jpeg: _LocatedJpeg, grey: np.ndarray, alignment: Alignment) -> Face:
    _, header, position, reduction = jpeg
    if header.has_exif or reduction == 1:  # The decoder may have swapped the sides.
        height = grey.shape[0] * reduction
        width = grey.shape[1] * reduction
    else:
        height = header.height
        width = header.width
    if (width, height) == alignment.size and not position.is_given:
        return Face(grey, width / height)
    region = locate(width, height, alignment, position)
    return Face(resample(grey, region, alignment.size, reduction), _aspect(region, alignment))


@lru_cache(maxsize=256)
def _jpeg_reduction(header: JpegHeader, alignment: Alignment, position: Position) -> int:
    """Return the factor by which the decoder may shrink a file, whichever way EXIF turns it."""
    if header.width == 0 or header.height == 0:
        return 1
    possible_sizes = [(header.width, header.height)]
    if header.has_exif:
        possible_sizes.append((header.height, header.width))
    may_be_aligned = not position.is_given and alignment.size in possible_sizes
    if may_be_aligned:
        return 1

    regions = [unchecked_region(width, height, alignment, position) for width, height in possible_sizes]
    halvings = min(min(region.halvings()) for region in regions)
    reduction = min(2**halvings, MAX_REDUCTION)
    if header.has_exif:
        # A flip would move the decoder's padding to the top or the left, so there must be none.
        return math.gcd(reduction, header.width, header.height)
    return reduction


# From many


def gather(
    faces_of: Callable[[int], list[Face]], count: int, alignment: Alignment, reasons: Reasons
) -> Faces:
    """Stack `faces_of(position)` for each of `count` photos, except those that have a reason already.

    A photo that is refused adds its reason to `reasons`.
    """
    faces = []
    photo_positions = []
    for position in range(count):
        if position in reasons:
            continue
        try:
            photo_faces = faces_of(position)
        except InputError as error:
            reasons[position] = str(error)
            continue
        for face in photo_faces:
            faces.append(face)
            photo_positions.append(position)

    data = np.array([face.pixels for face in faces], np.uint8).reshape(-1, *alignment.shape())
    details = faces if any(face.found or face.tags is not NO_TAGS for face in faces) else ()
    aspects = [face.aspect for face in faces]
    return Faces(data, np.array(photo_positions, int), details, aspects)
