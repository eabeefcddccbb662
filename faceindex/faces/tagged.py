"""The faces of an image file, each with the tag that covers it.

Tags move no face that is found without them. They add the ones that the detector missed, and where one face
is wanted, they say which is meant if the photo does not.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy import pillow_heif

from faceindex.errors import InputError
from faceindex.faces.align import NO_FACE, SEVERAL_FACES, Face, FaceHint, cut_out, open_photo, read_faces
from faceindex.faces.decoding.jpeg import jpeg_header
from faceindex.faces.detectors import Detection, Detector, detector_for
from faceindex.faces.formats import image_format
from faceindex.faces.photo import Photo
from faceindex.names import canonical
from faceindex.settings.groups import Alignment
from faceindex.tags.embedded import embedded_in
from faceindex.tags.reading import NO_TAGS, Tags, orientation_of
from faceindex.tags.regions import TRANSPOSED, UPRIGHT, WHOLE_PHOTO, Box, Region, pair_boxes, turned

type Size = tuple[int, int]

BOX_BEFORE_TURN = "its box holds a face only before EXIF's turn: give boxes in the upright photo"
_LEAST_SIDE = 8  # Pixels. A smaller region shows nobody.
_NETWORK_MARGIN = 1.2  # The side of a network's square, over that of a square as large as the face.
_FACE_IN_EYE_DISTANCES = 2.4


def read_tagged_faces(
    file: bytes,
    tags: Tags,
    alignment: Alignment,
    hint: FaceHint,
    subject: str | None,
    face: Face | None = None,
) -> list[Face]:
    """Return what `read_faces` gives, with the photo's tags. `subject` is whom its source says it shows.

    `face` is what `read_in_step` gave for the file, if anything.
    """
    if not tags.regions or not alignment.detect or any(hint):
        faces = [face] if face else read_faces(file, alignment, *hint)
        if tags.regions:
            faces = _with_regions(faces, file, tags, hint, alignment)
    elif alignment.faces == "all":
        faces = _with_regions(read_faces(file, alignment), file, tags, hint, alignment)
        faces += _missed_faces(file, tags, alignment, faces)
    else:
        faces = [_main_face(file, tags, alignment, canonical(subject or ""))]
    return faces if tags is NO_TAGS else [each._replace(tags=tags) for each in faces]


def covering_regions(boxes: Sequence[Box], regions: Sequence[Region]) -> list[Region | None]:
    """Return the region on each of a photo's faces. An image that is all face takes its only region."""
    if len(regions) == 1 and list(boxes) == [WHOLE_PHOTO]:
        return [regions[0]]
    pairs = pair_boxes(boxes, [region.box for region in regions])
    return [regions[pairs[number]] if number in pairs else None for number in range(len(boxes))]


def regions_on_no_face(boxes: Sequence[Box], regions: Sequence[Region]) -> list[Region]:
    """Return the regions that cover none of these faces. A face may have been tagged twice."""
    return [region for region in regions if covering_regions(boxes, [region]).count(None) == len(boxes)]


def face_box(found: Sequence[float] | None, hint: FaceHint, alignment: Alignment, size: Size) -> Box:
    """Return where a face is in its photo: where it was found, or else where it was said to be."""
    box, eyes = hint
    pixels = found or box or _around_eyes(eyes) or alignment.crop
    return Box.of_pixels(pixels, size) if pixels else WHOLE_PHOTO


def _around_eyes(eyes: Sequence[float] | None) -> list[float] | None:
    """Return a square in which these eyes lie two fifths of the way down."""
    if not eyes:
        return None
    left_x, left_y, right_x, right_y = eyes
    side = _FACE_IN_EYE_DISTANCES * math.hypot(right_x - left_x, right_y - left_y)
    return [(left_x + right_x - side) / 2, (left_y + right_y) / 2 - 0.4 * side, side, side]


def upright_size(file: bytes) -> Size:
    """Return a photo's width and height. The formats of cameras are not decoded for it."""
    if header := jpeg_header(file):
        is_turned = orientation_of(file, embedded_in(file)) in TRANSPOSED
        return (header.height, header.width) if is_turned else (header.width, header.height)
    if image_format(file) == "HEIC":
        try:
            return pillow_heif.open_heif(io.BytesIO(file)).size
        except (ValueError, EOFError, RuntimeError) as error:
            raise InputError("its size cannot be read") from error
    photo = Photo.of_file(file, colour=False)
    return photo.width, photo.height


def _boxes(faces: Sequence[Face], hint: FaceHint, alignment: Alignment, size: Size) -> list[Box]:
    return [face_box(face.found.box if face.found else None, hint, alignment, size) for face in faces]


def _with_regions(
    faces: list[Face], file: bytes, tags: Tags, hint: FaceHint, alignment: Alignment
) -> list[Face]:
    regions = covering_regions(_boxes(faces, hint, alignment, upright_size(file)), tags.regions)
    return [face._replace(region=region) for face, region in zip(faces, regions, strict=True)]


def _main_face(file: bytes, tags: Tags, alignment: Alignment, subject: str) -> Face:
    """Return the main face, unless a tag says that the photo's subject is another, or there is none."""
    subjects_own = [region for region in tags.regions if region.name == subject]
    try:
        (main,) = _with_regions(read_faces(file, alignment), file, tags, (None, None), alignment)
    except InputError as error:
        meant = subjects_own or tags.regions
        is_settled = str(error) in (NO_FACE, SEVERAL_FACES) and len(meant) == 1
        if is_settled and (face := _face_in_region(file, tags, alignment, meant[0])):
            return face
        raise
    if subjects_own and main.found and not main.region:
        return _face_in_region(file, tags, alignment, subjects_own[0]) or main
    return main


def _face_in_region(file: bytes, tags: Tags, alignment: Alignment, region: Region) -> Face | None:
    faces = _missed_faces(file, tags._replace(regions=(region,)), alignment, found=[])
    return faces[0]._replace(is_main=True) if faces else None


def _missed_faces(file: bytes, tags: Tags, alignment: Alignment, found: Sequence[Face]) -> list[Face]:
    """Cut out the tagged faces that are not among those found."""
    size = upright_size(file)
    boxes = _boxes(found, (None, None), alignment, size)
    regions = regions_on_no_face(boxes, tags.regions)
    if not regions:
        return []
    detector = detector_for(alignment)
    assert detector
    photo = _turned(open_photo(file, alignment), tags.further_turn)
    faces = []
    for region in regions:
        drawn = Detection.of_box(region.box.in_pixels(size))
        if min(drawn.width, drawn.height) >= _LEAST_SIDE and regions_on_no_face(boxes, [region]):
            pixels = _cut_from_box(photo, region.box.upright(tags.further_turn), detector, alignment)
            faces.append(Face(pixels, drawn.width / drawn.height, drawn, False, region, is_drawn=True))
            boxes.append(region.box)
    return faces


def _cut_from_box(photo: Photo, box: Box, detector: Detector, alignment: Alignment) -> np.ndarray:
    """Align the face as any other if a close look finds it, and otherwise take the box as it is."""
    drawn = Detection.of_box(box.in_pixels((photo.width, photo.height)))
    near = detector.face_near(photo, drawn.box)
    if near and near.overlaps(drawn):
        return cut_out(photo, near, alignment)
    if alignment.deep:  # A network has seen no stretched faces.
        side = _NETWORK_MARGIN * math.sqrt(drawn.width * drawn.height)
        drawn = drawn._replace(width=side, height=side)
    return cut_out(photo, drawn, alignment)


def _turned(photo: Photo, orientation: int) -> Photo:
    if orientation == UPRIGHT:
        return photo
    pixels = turned(photo.level(photo.least_reduction), orientation)
    return Photo(np.ascontiguousarray(pixels), photo.least_reduction)


def check_box_is_upright(file: bytes, box: Sequence[float], alignment: Alignment) -> None:
    """Refuse a box that was measured in the stored pixels, as many programs give them."""
    orientation = orientation_of(file, embedded_in(file))
    if orientation == UPRIGHT:
        return
    photo = open_photo(file, alignment)
    size = (photo.width, photo.height)
    stored_size = (photo.height, photo.width) if orientation in TRANSPOSED else size
    detector = detector_for(replace(alignment, detect=True))
    assert detector

    def holds_face(place: Box) -> bool:
        is_inside = place.within(WHOLE_PHOTO).area > place.area / 2
        return is_inside and detector.face_near(photo, place.in_pixels(size)) is not None

    if not holds_face(Box.of_pixels(box, size)) and holds_face(
        Box.of_pixels(box, stored_size).upright(orientation)
    ):
        raise InputError(BOX_BEFORE_TURN)
