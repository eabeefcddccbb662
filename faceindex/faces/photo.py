"""A photo that is decoded no more finely than its use needs."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from faceindex.faces.decoding.jpeg import MAX_REDUCTION, JpegHeader, decode_jpeg, jpeg_header
from faceindex.faces.decoding.pixels import as_colour, as_grey, decode_colour, decode_grey
from faceindex.faces.formats import MAX_PIXELS
from faceindex.faces.geometry.resample import Region, halve, resample

# A JPEG is first decoded with at least so long a side. Less would save little time.
FIRST_SIDE = 960
WHOLE = 2**16  # No JPEG has so long a side.
_COARSEST_COLOUR = 4  # A network tells people apart as well with their colour from a level so reduced.


class Level(NamedTuple):
    """A photo's pixels, with its sides divided by `reduction`, which is a power of two."""

    pixels: np.ndarray
    reduction: int


class Photo:
    """An upright photo, in grey or RGB, with the levels of it that have been needed so far.

    Its size, and every position in it, are in the pixels of its full size.
    """

    def __init__(self, pixels: np.ndarray, reduction: int = 1) -> None:
        self.height = pixels.shape[0] * reduction
        self.width = pixels.shape[1] * reduction
        self.least_reduction = reduction  # That of the finest level which can be had.
        self._levels = {reduction: pixels}
        self._jpeg = b""  # The file, if finer levels can be decoded from it.

    @classmethod
    def of_image(cls, image: object, colour: bool) -> Photo:
        """Return the photo in an array or a PIL image."""
        return cls._of_pixels(as_colour(image) if colour else as_grey(image))

    @classmethod
    def of_file(cls, data: bytes, colour: bool, first_side: int = FIRST_SIDE) -> Photo:
        """Return the photo in an image file. `first_side` is the longest that is sure to be needed."""
        header = jpeg_header(data)
        if header and max(header.width, header.height) >= 2 * FIRST_SIDE:
            return cls._of_large_jpeg(data, header, colour, first_side)
        return cls._of_pixels(decode_colour(data) if colour else decode_grey(data))

    @classmethod
    def _of_pixels(cls, pixels: np.ndarray) -> Photo:
        height, width = pixels.shape[:2]
        if width * height > MAX_PIXELS:
            return cls(halve(pixels), reduction=2)
        return cls(pixels)

    @classmethod
    def _of_large_jpeg(cls, data: bytes, header: JpegHeader, colour: bool, first_side: int) -> Photo:
        short_side, long_side = sorted((header.width, header.height))
        least_reduction = 2 if short_side * long_side > MAX_PIXELS else 1
        halvings = max(int(math.log2(long_side / first_side)), 0)
        reduction = min(max(2**halvings, least_reduction), MAX_REDUCTION)
        photo = cls(decode_jpeg(data, reduction, colour), reduction)
        photo._jpeg = data
        photo.least_reduction = least_reduction
        # The header has the exact sides, and the pixels show whether EXIF has swapped them.
        is_landscape = photo.width > photo.height
        photo.width = long_side if is_landscape else short_side
        photo.height = short_side if is_landscape else long_side
        return photo

    @property
    def finest(self) -> Level:
        """The finest level that has been decoded so far."""
        reduction = min(self._levels)
        return Level(self._levels[reduction], reduction)

    def level(self, reduction: int) -> np.ndarray:
        """Return the pixels reduced by a power of two, halving a finer level or decoding again if need be."""
        if reduction not in self._levels:
            finest = self.finest
            if reduction > finest.reduction:
                self._levels[reduction] = halve(self.level(reduction // 2))
            else:
                is_colour = finest.pixels.ndim == 3
                self._levels[reduction] = decode_jpeg(self._jpeg, reduction, is_colour)
        return self._levels[reduction]

    def scaled(self, scale: float) -> np.ndarray:
        """Return the whole photo, with its sides multiplied by `scale`."""
        halvings = int(-math.log2(scale))
        reduction = max(2**halvings, self.least_reduction)
        width = max(round(self.width * scale), 1)
        height = max(round(self.height * scale), 1)
        return cv2.resize(self.level(reduction), (width, height))

    def cut(
        self, region: Region, size: tuple[int, int], enough_detail: float = 1.0, black: bool = False
    ) -> np.ndarray:
        """Return a region at `size`. Beyond the photo its edge pixels repeat, unless `black` is set.

        The photo is decoded more finely if it has under `enough_detail` pixels for each one of the result.
        """
        reduction = min(self._levels)
        detail = min(abs(region.across), abs(region.down)) / reduction
        needed = max(2 ** min(region.halvings()), self.least_reduction)  # A coarser level would lose detail.
        if reduction == self.least_reduction or detail >= enough_detail:
            # The resampler would halve its way to this level anyway.
            reduction = max((each for each in self._levels if each <= needed), default=reduction)
            return resample(self.level(reduction), region, size, reduction, black)
        if needed == 1 and reduction <= _COARSEST_COLOUR and self.level(reduction).ndim == 3:
            return self._cut_with_whole_grey(region, size, black)
        return resample(self.level(needed), region, size, needed, black)

    def _cut_with_whole_grey(self, region: Region, size: tuple[int, int], black: bool) -> np.ndarray:
        """Cut the colour from the finest level so far. Grey has the detail, and decodes in half the time."""
        pixels, reduction = self.finest
        colour = resample(pixels, region, size, reduction, black)
        channels = cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb)
        channels[..., 0] = resample(self._whole_grey, region, size, 1, black)
        return cv2.cvtColor(channels, cv2.COLOR_YCrCb2RGB)

    @cached_property
    def _whole_grey(self) -> np.ndarray:
        return decode_jpeg(self._jpeg, 1, False)

    def equalised(self) -> Photo:
        """Return the finest level so far as a grey photo, with its shadows lifted."""
        pixels, reduction = self.finest
        photo = Photo(cv2.equalizeHist(as_grey(pixels)), reduction)
        photo.width = self.width
        photo.height = self.height
        return photo
