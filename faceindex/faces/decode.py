"""File bytes, arrays and PIL images become upright 8-bit pixels, by one rule.

OpenCV decodes JPEG, since it spends the least time under the GIL. Pillow decodes the rest: OpenCV
blends alpha into TIFF and GIF, ignores a PGM's maximum, and lets libpng print warnings.
"""

import importlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np

from faceindex.errors import InputError

MAX_PIXELS = 128_000_000
SIGNATURE_BYTES = 256  # `image_format` needs no more of a file.

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "PNM": rb"P[1-6f]\s+(?:#|\d+\s)",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WebP": rb"RIFF....WEBP",
    "camera RAW": rb"II\*\0....CR|II[RU]|FUJIFILMCCD|....ftypcrx",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb"....ftyp(?:....){0,6}avi[fs]",
    "HEIC": rb"....ftyp(?:hei|hev|mif1|msf1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "Photoshop": rb"8BPS\0",
    "OpenEXR": rb"v/1\x01",
    "DICOM": rb".{128}DICM",
}
_SIGNATURE = re.compile(b"|".join(b"(%s)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)
_NAMES = list(_SIGNATURES)
_PILLOW_PLUGINS = {
    "PNG": "Png",
    "PNM": "Ppm",
    "GIF": "Gif",
    "BMP": "Bmp",
    "WebP": "WebP",
    "TIFF": "Tiff",
    "JPEG 2000": "Jpeg2K",
    "AVIF": "Avif",
}
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_ORIENTATION_TAG, _PHOTOMETRIC_TAG = 0x0112, 0x0106


class JpegHeader(NamedTuple):
    width: int  # As stored, before any EXIF rotation.
    height: int
    has_exif: bool


def image_format(data: bytes) -> str | None:
    """The name of the image format that `data` starts with, whether or not we can decode it."""
    match = _SIGNATURE.match(data)
    return _NAMES[match.lastindex - 1] if match and match.lastindex else None


def decode(data: bytes) -> np.ndarray:
    """An image file's upright grey pixels, (height, width) uint8. The content decides the format."""
    return decode_jpeg(data) if jpeg_header(data) else as_grey(_decode_other(data))


def decode_colour(data: bytes) -> np.ndarray:
    """The same as (height, width, 3) RGB."""
    return decode_jpeg(data, colour=True) if jpeg_header(data) else as_colour(_decode_other(data))


def _decode_other(data: bytes) -> np.ndarray:
    name = image_format(data)
    if name is None:
        raise InputError("not an image in a known format" if data else "the file is empty")
    if name not in _PILLOW_PLUGINS:
        raise InputError(f"{name} images cannot be read: convert to JPEG or PNG")
    # `Image.open` would apply Pillow's own pixel limit, and warn below ours.
    plugin = _PILLOW_PLUGINS[name]
    reader = getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    with _reading(name):
        image = reader(io.BytesIO(data))
    return _pillow_pixels(image, name)


def jpeg_header(data: bytes) -> JpegHeader | None:
    """The header of a JPEG that is safe to decode, or None for another format."""
    if not data.startswith(b"\xff\xd8\xff"):
        return None
    # Walk the segments to the frame header. Pillow would hold the GIL ten times as long.
    at, has_exif = 2, False
    while 0 <= (at := data.find(b"\xff", at)) < len(data) - 9:
        marker = data[at + 1]
        if marker in _JPEG_FRAME_MARKERS:
            height, width = data[at + 5] << 8 | data[at + 6], data[at + 7] << 8 | data[at + 8]
            _check_size(width, height)
            return JpegHeader(width, height, has_exif or data.find(b"Exif\0", at, at + 4096) > 0)
        has_exif |= marker == 0xE1
        is_bare = marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9
        at += 1 if is_bare else 2 + (data[at + 2] << 8 | data[at + 3])
    raise _damaged("JPEG")


def decode_jpeg(data: bytes, reduction: int = 1, colour: bool = False) -> np.ndarray:
    """Decode a file that `jpeg_header` accepted. Reducing it by 2, 4 or 8 is quicker."""
    flags = _REDUCED[reduction] | (cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise _damaged("JPEG")
    return pixels


def as_grey(image: Any) -> np.ndarray:
    """An array or a PIL image as contiguous (height, width) uint8.

    Channels come last, as grey, grey + alpha, RGB or RGBA. Alpha is ignored, and grey is
    0.299 R + 0.587 G + 0.114 B. Floats run from 0 to 1 if none is above 2, else from 0 to 255.
    Wide integers are 16-bit, unless all would then be nearly black: those are 8-, 10- or 12-bit.
    """
    pixels = _as_bytes(image)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


def as_colour(image: Any) -> np.ndarray:
    """The same as (height, width, 3) RGB."""
    pixels = _as_bytes(image)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _as_bytes(image: Any) -> np.ndarray:
    """Grey or RGB."""
    if hasattr(image, "getexif"):
        image = _pillow_pixels(image, image.format or "image")
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"an image is an array of numbers or a PIL image, not {type(image).__name__}")
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise InputError(f"an image has the shape (height, width) or (height, width, 3), not {pixels.shape}")
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else _eight_bits(pixels))


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise InputError("the image holds NaN or infinity")
    if pixels.dtype.kind in "bf":
        white = 1 if high <= 2 else 255
        slack = white / 4  # Resampling and noise overshoot a little.
        usable = low >= -slack and high <= max(2, white + slack)
    else:
        white = next((top for top in (255, 1023, 4095) if high <= top), 65535)
        usable = low >= 0 and high <= white
    if not usable:
        raise InputError(f"pixel values run from {low:g} to {high:g}: scale them to 0..1 or 0..255")
    scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _pillow_pixels(image: Any, name: str) -> np.ndarray:
    _check_size(*image.size)
    with _reading(name):
        # `convert` would clip 16-bit and float pixels to white.
        is_plain = image.mode in ("L", "RGB") or image.mode[0] in "IF"
        pixels = np.asarray(image if is_plain else image.convert("RGBA"))
        # Read after the pixels: loading a TIFF turns it upright and drops the tag.
        tags = image.getexif()
    if image.mode.startswith("I;16") and tags.get(_PHOTOMETRIC_TAG) == 0:
        pixels = ~pixels  # White is zero, which Pillow honours at 8 bits only.
    orientation = tags.get(_ORIENTATION_TAG)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Pillow's plugins raise many types on bad data.
        if type(error).__name__ == "DecompressionBombError":
            raise InputError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from error
        raise _damaged(name) from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"the image's {width}x{height} is over the limit of {MAX_PIXELS:,} pixels")


def _damaged(name: str) -> InputError:
    return InputError(f"the {name} data is truncated or damaged")
