"""Cut the face out of an image, at the index's size.

A box, a crop, a detection and a pair of eyes each give an affine map from the face's pixels to the
image's, and one resampler follows it. The resampler halves the image while the face keeps enough
pixels, then blurs away what is left of the excess, and interpolates. libjpeg's reduced decoding
does the same halvings for nothing, so a JPEG file and its decoded array give the same face.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from faceindex.errors import InputError
from faceindex.imaging.decode import JpegHeader, decode, decode_jpeg, jpeg_header
from faceindex.settings import Framing

Numbers = Sequence[float] | None

EYE_LINE = 0.42  # The eyes' distance from the top, over the face's height.
EYE_GAP = 0.44, 0.35  # The eyes are apart by the lesser of these shares of the width and the height.
MIN_BOX_SIDE = 4  # Pixels. Less is a box given in fractions of the image.
MIN_BOX_INSIDE = 0.1  # Share of a box's area.
MIN_EYE_GAP = 2  # Pixels.


class _Region(NamedTuple):
    """The face's top left corner in the image, and the steps to its next column and row.

    The image's pixel (i, j) covers the square from (i, j) to (i + 1, j + 1). Points are x + yj.
    """

    corner: complex
    across: complex
    down: complex

    def halvings(self) -> tuple[int, int]:
        """How often the image's width and height can be halved before the face loses detail."""
        x, y = (max(0, math.floor(math.log2(abs(step)))) for step in (self.across, self.down))
        return x, y


class _Plan(NamedTuple):
    """The steps that resample a region, which are the same for every image of one size."""

    window: tuple[slice, slice]
    halvings: tuple[int, int]
    blur: tuple[np.ndarray, np.ndarray] | None
    matrix: np.ndarray


def frame(grey: np.ndarray, framing: Framing, box: Numbers = None, eyes: Numbers = None) -> np.ndarray:
    """The face in a (height, width) uint8 image, at `framing.size`.

    The first that applies decides: `eyes`, `box`, an image already at the size, `framing.detect`,
    `framing.crop`, the whole image. A box is stretched to the size. Where the face leaves the image,
    the edge pixels repeat, so that the rest of it stays in place.
    """
    height, width = grey.shape
    if box is None and eyes is None:
        if (width, height) == framing.size:
            return grey
        if framing.detect:
            from faceindex.imaging.detect import main_face

            box = main_face(grey)
    return _resample(grey, _locate(width, height, framing, _key(box), _key(eyes)), framing.size)


def aspect(shape: tuple[int, ...], framing: Framing, box: Numbers = None, eyes: Numbers = None) -> float:
    """Width over height of what `frame` takes from an image of this shape, before it is stretched."""
    height, width = shape
    if box is None and eyes is None and (framing.detect or (width, height) == framing.size):
        from faceindex.imaging.detect import FRAME

        return FRAME[0] / FRAME[1] if framing.detect else width / height
    region = _region(width, height, framing, box, eyes)
    return abs(region.across) * framing.size[0] / (abs(region.down) * framing.size[1])


def read_face(data: bytes, framing: Framing, box: Numbers = None, eyes: Numbers = None) -> np.ndarray:
    """The face in an image file, by the rules of `frame`."""
    header = jpeg_header(data)
    if header is None:
        return frame(decode(data), framing, box, eyes)
    reduction = _reduction(header, framing, _key(box), _key(eyes))
    grey = decode_jpeg(data, reduction)
    if reduction == 1:
        return frame(grey, framing, box, eyes)
    width, height = header.width, header.height
    if header.has_exif:
        height, width = grey.shape[0] * reduction, grey.shape[1] * reduction
    return _resample(grey, _locate(width, height, framing, _key(box), _key(eyes)), framing.size, reduction)


def _key(numbers: Numbers) -> tuple[float, ...] | None:
    return None if numbers is None else tuple(numbers)


@lru_cache(maxsize=256)
def _reduction(header: JpegHeader, framing: Framing, box: Numbers, eyes: Numbers) -> int:
    """The factor by which the decoder may shrink this file."""
    sizes = [(header.width, header.height)]
    if header.has_exif:
        sizes.append((header.height, header.width))
    unplaced = box is None and eyes is None
    if 0 in sizes[0] or (unplaced and (framing.detect or framing.size in sizes)):
        return 1
    factor = 2 ** min(3, *(min(_region(*size, framing, box, eyes).halvings()) for size in sizes))
    # A flip would move the decoder's padding to the top or the left, and shift every coordinate.
    return math.gcd(factor, header.width, header.height) if header.has_exif else factor


@lru_cache(maxsize=256)
def _locate(width: int, height: int, framing: Framing, box: Numbers, eyes: Numbers) -> _Region:
    """The face's region, refused if it is not in the image."""
    region = _region(width, height, framing, box, eyes)
    if eyes is not None:
        if not all(-0.5 <= at <= side for at, side in zip(eyes, (width, height) * 2, strict=True)):
            raise InputError(f"the eyes {_show(eyes)} are outside the {width}x{height} image")
    elif (area := framing.crop if box is None else box) is not None:
        x, y, w, h = area
        inside = max(0, min(x + w, width) - max(x, 0)) * max(0, min(y + h, height) - max(y, 0)) / (w * h)
        if inside < MIN_BOX_INSIDE:
            name, extent = "crop" if box is None else "box", "almost all " if inside else ""
            raise InputError(f"the {name} {_show(area)} is {extent}outside the {width}x{height} image")
    return region


def _region(width: int, height: int, framing: Framing, box: Numbers, eyes: Numbers) -> _Region:
    if eyes is not None:
        return _eye_region(eyes, framing.size)
    area = framing.crop if box is None else box
    if area is None and framing.located:
        raise InputError("the index was built from boxes or eyes, so this needs --box, --eyes or --detect")
    if area is None:
        area = (0, 0, width, height)
    elif len(area) != 4 or not math.isfinite(sum(area)) or min(area[2:]) < MIN_BOX_SIDE:
        raise InputError(
            f"the box {_show(area)} is not x,y,width,height with sides of {MIN_BOX_SIDE} pixels or more"
        )
    x, y, w, h = area
    return _Region(complex(x, y), complex(w / framing.size[0]), complex(0, h / framing.size[1]))


def _eye_region(eyes: Sequence[float], size: tuple[int, int]) -> _Region:
    if len(eyes) != 4 or not math.isfinite(sum(eyes)):
        raise InputError(f"the eyes {_show(eyes)} are not four finite numbers")
    # Landmarks name a pixel's centre.
    left, right = complex(eyes[0] + 0.5, eyes[1] + 0.5), complex(eyes[2] + 0.5, eyes[3] + 0.5)
    if abs(right - left) < MIN_EYE_GAP:
        raise InputError(f"the eyes {_show(eyes)} are coincident: under {MIN_EYE_GAP} pixels apart")
    if left.real > right.real:
        raise InputError(f"the eyes {_show(eyes)} are swapped: the left eye is the one on the picture's left")
    step = (right - left) / min(EYE_GAP[0] * size[0], EYE_GAP[1] * size[1])
    return _Region((left + right) / 2 - step * complex(size[0] / 2, EYE_LINE * size[1]), step, step * 1j)


def _show(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)


def _resample(grey: np.ndarray, region: _Region, size: tuple[int, int], reduction: int = 1) -> np.ndarray:
    window, (across, down), blur, matrix = _plan(region, size, reduction, grey.shape)
    grey = grey[window]
    for done in range(max(across, down)):
        grey = _halve(grey, done < across, done < down)
    if blur is not None:
        grey = cv2.sepFilter2D(grey, -1, *blur, borderType=cv2.BORDER_REPLICATE)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _halve(grey: np.ndarray, across: bool, down: bool) -> np.ndarray:
    """Average pairs of pixels. Like libjpeg, complete an odd side with its last pixel."""
    height, width = grey.shape
    right, bottom = width % 2 * across, height % 2 * down
    if right or bottom:
        grey = cv2.copyMakeBorder(grey, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return cv2.resize(grey, ((width + right) >> across, (height + bottom) >> down))


@lru_cache(maxsize=256)
def _plan(region: _Region, size: tuple[int, int], reduction: int, shape: tuple[int, int]) -> _Plan:
    corner, across, down = region = _Region(*(part / reduction for part in region))
    halvings = region.halvings()
    corners = [corner + i * across + j * down for i in (0, size[0]) for j in (0, size[1])]
    centre = corner + (across + down) / 2
    windows, rows, taps = [], [], []
    for axis, part in enumerate(("real", "imag")):
        cell, side = 2 ** halvings[axis], shape[1 - axis]
        reach = [getattr(point, part) / cell for point in corners]
        # The window starts on the grid of the halvings, and has a margin for the filters.
        start = cell * min(max(math.floor(min(reach)) - 2, 0), (side - 1) // cell)
        windows.append(slice(start, max(cell * (math.ceil(max(reach)) + 2), start + 1)))
        offset = (getattr(centre, part) - start) / cell - 0.5
        rows.append([getattr(across, part) / cell, getattr(down, part) / cell, offset])
        # Averaging over r pixels has the variance (r² + 1) / 12, and interpolation gives 2 / 12 of it.
        variance = max(0, ((abs(region[1 + axis]) / cell) ** 2 - 1) / 12)
        taps.append([variance / 2, 1 - variance, variance / 2])
    blur = (
        (np.array(taps[0], np.float32), np.array(taps[1], np.float32)) if taps[0][0] or taps[1][0] else None
    )
    return _Plan((windows[1], windows[0]), halvings, blur, np.array(rows))
