"""Cut the face out of an image, at the index's size.

A box, a crop, a detection and a pair of eyes each give a region, and one resampler cuts it out.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from faceindex.errors import InputError
from faceindex.faces.decode import JpegHeader, decode, decode_jpeg, jpeg_header
from faceindex.faces.detectors import detector_for
from faceindex.faces.resample import MIN_INSIDE, Region, resample, share_inside
from faceindex.settings import Alignment

Numbers = Sequence[float] | None
Place = tuple[Numbers, Numbers]  # A face's box and its eyes.
Reasons = dict[int, str]  # Why rows are left out, by position.

EYE_LINE = 0.42  # The eyes' distance from the top, over the face's height.
EYE_GAP = 0.44, 0.35  # The eyes are apart by the lesser of these shares of the width and the height.
MIN_BOX_SIDE = 4  # Pixels. Less is a box given in fractions of the image.
MIN_EYE_GAP = 2  # Pixels.


def align(grey: np.ndarray, alignment: Alignment, box: Numbers = None, eyes: Numbers = None) -> np.ndarray:
    """The face in a (height, width) uint8 image, at `alignment.size`.

    The first that applies decides: `eyes`, `box`, an image already at the size, `alignment.detect`,
    `alignment.crop`, the whole image. A box is stretched to the size. Where the face leaves the image,
    the edge pixels repeat, so that the rest of it stays in place.
    """
    height, width = grey.shape
    if box is None and eyes is None:
        if (width, height) == alignment.size:
            return grey
        if detector := detector_for(alignment):
            box = detector.main_face(grey)
    return resample(grey, _locate(width, height, alignment, _key(box), _key(eyes)), alignment.size)


def aspect(shape: tuple[int, ...], alignment: Alignment, box: Numbers = None, eyes: Numbers = None) -> float:
    """Width over height of what `align` takes from an image of this shape, before it is stretched."""
    height, width = shape
    if box is None and eyes is None and (detector := detector_for(alignment)):
        return detector.aspect
    if box is None and eyes is None and (width, height) == alignment.size:
        return width / height
    region = _region(width, height, alignment, box, eyes)
    return abs(region.across) * alignment.size[0] / (abs(region.down) * alignment.size[1])


def read_face(data: bytes, alignment: Alignment, box: Numbers = None, eyes: Numbers = None) -> np.ndarray:
    """The face in an image file, by the rules of `align`."""
    header = jpeg_header(data)
    if header is None:
        return align(decode(data), alignment, box, eyes)
    reduction = _reduction(header, alignment, _key(box), _key(eyes))
    grey = decode_jpeg(data, reduction)
    if reduction == 1:
        return align(grey, alignment, box, eyes)
    width, height = header.width, header.height
    if header.has_exif:
        height, width = grey.shape[0] * reduction, grey.shape[1] * reduction
    return resample(grey, _locate(width, height, alignment, _key(box), _key(eyes)), alignment.size, reduction)


def stack_faces(
    face: Callable[[int], np.ndarray],
    count: int,
    alignment: Alignment,
    reasons: Reasons,
    each: Callable[[Callable[[int], None], list[int]], Iterable[Any]] = map,
) -> np.ndarray:
    """`face(i)` for the rows that have no reason yet to be left out. Where it fails, the reason is noted."""
    faces = np.empty((count, *alignment.shape()), np.uint8)

    def fill(i: int) -> None:
        try:
            faces[i] = face(i)
        except InputError as error:
            reasons[i] = str(error)

    list(each(fill, [i for i in range(count) if i not in reasons]))
    return faces


def _key(numbers: Numbers) -> tuple[float, ...] | None:
    return None if numbers is None else tuple(numbers)


@lru_cache(maxsize=256)
def _reduction(header: JpegHeader, alignment: Alignment, box: Numbers, eyes: Numbers) -> int:
    """The factor by which the decoder may shrink this file."""
    sizes = [(header.width, header.height)]
    if header.has_exif:
        sizes.append((header.height, header.width))
    unplaced = box is None and eyes is None
    if 0 in sizes[0] or (unplaced and (alignment.detect or alignment.size in sizes)):
        return 1
    factor = 2 ** min(3, *(min(_region(*size, alignment, box, eyes).halvings()) for size in sizes))
    # A flip would move the decoder's padding to the top or the left, and shift every coordinate.
    return math.gcd(factor, header.width, header.height) if header.has_exif else factor


@lru_cache(maxsize=256)
def _locate(width: int, height: int, alignment: Alignment, box: Numbers, eyes: Numbers) -> Region:
    """The face's region, refused if it is not in the image."""
    region = _region(width, height, alignment, box, eyes)
    if eyes is not None:
        if not all(-0.5 <= at <= side for at, side in zip(eyes, (width, height) * 2, strict=True)):
            raise InputError(f"the eyes {_show(eyes)} are outside the {width}x{height} image")
    elif (area := alignment.crop if box is None else box) is not None:
        inside = share_inside(area, width, height)
        if inside < MIN_INSIDE:
            name, extent = "crop" if box is None else "box", "almost all " if inside else ""
            raise InputError(f"the {name} {_show(area)} is {extent}outside the {width}x{height} image")
    return region


def _region(width: int, height: int, alignment: Alignment, box: Numbers, eyes: Numbers) -> Region:
    if eyes is not None:
        return _eye_region(eyes, alignment.size)
    area = alignment.crop if box is None else box
    if area is None and alignment.located:
        raise InputError("the index was built from boxes or eyes, so this needs --box, --eyes or --detect")
    if area is None:
        area = (0, 0, width, height)
    elif len(area) != 4 or not math.isfinite(sum(area)) or min(area[2:]) < MIN_BOX_SIDE:
        raise InputError(
            f"the box {_show(area)} is not x,y,width,height with sides of {MIN_BOX_SIDE} pixels or more"
        )
    return Region.of_box(area, alignment.size)


def _eye_region(eyes: Sequence[float], size: tuple[int, int]) -> Region:
    if len(eyes) != 4 or not math.isfinite(sum(eyes)):
        raise InputError(f"the eyes {_show(eyes)} are not four finite numbers")
    # Landmarks name a pixel's centre.
    left, right = complex(eyes[0] + 0.5, eyes[1] + 0.5), complex(eyes[2] + 0.5, eyes[3] + 0.5)
    if abs(right - left) < MIN_EYE_GAP:
        raise InputError(f"the eyes {_show(eyes)} are coincident: under {MIN_EYE_GAP} pixels apart")
    if left.real > right.real:
        raise InputError(f"the eyes {_show(eyes)} are swapped: the left eye is the one on the picture's left")
    step = (right - left) / min(EYE_GAP[0] * size[0], EYE_GAP[1] * size[1])
    return Region((left + right) / 2 - step * complex(size[0] / 2, EYE_LINE * size[1]), step, step * 1j)


def _show(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
