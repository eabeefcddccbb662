"""Separable filters as matrix products, in exact arithmetic.

Pixels are whole numbers within ±LIMIT, and a filter's taps are multiples of 2⁻¹² whose sizes add up to
about 1. Every partial sum then fits float32's 24 bits, so the result does not depend on the order in
which BLAS adds: it is the same in any batch, and for any kernel or number of threads.

A stack of images is float32 (height, n, width), so that either pass is one product.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

LIMIT = 3000
WIDTH, HEIGHT = 64, 96  # Lengths are in the pixels of a face of this size.
UNIT = 512  # Whole-number steps to one unit of log intensity, or of local contrast.
DETAIL_SIGMA = 2.0
_TAP_STEPS = 4096
_BATCH_PIXELS = 100_000  # A batch's intermediate arrays stay in the cache.
_LOG = np.rint(UNIT * np.log(np.arange(256) + 2)).astype(np.float32)  # Its range is within LIMIT.
_CONTRAST_FLOOR = 0.04 * UNIT  # Below it lies sensor noise, which should not be amplified.


def in_batches(measure: Callable[[np.ndarray], np.ndarray], faces: np.ndarray, length: int) -> np.ndarray:
    """What is measured in each face, as a row of bytes."""
    rows = np.empty((len(faces), length), np.uint8)
    step = max(1, _BATCH_PIXELS // max(faces.shape[1] * faces.shape[2], HEIGHT * WIDTH))
    for start in range(0, len(faces), step):
        rows[start : start + step] = np.rint(measure(faces[start : start + step]).clip(0, 255)).reshape(
            -1, length
        )
    return rows


@lru_cache(maxsize=128)
def taps(side: int, points: int, sigma: float, frequency: float | None = None) -> np.ndarray:
    """(points, side) Gaussian windows, evenly spaced along a line of pixels.

    With a frequency, in cycles a pixel, they carry a cosine and a sine: (2, points, side).
    """
    offsets = np.arange(side) + 0.5 - (np.arange(points)[:, None] + 0.5) * side / points
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    if frequency is not None:
        phase = 2 * np.pi * frequency * offsets
        weights = weights * np.stack([np.cos(phase), np.sin(phase)])
    return (np.rint(weights * _TAP_STEPS) / _TAP_STEPS).astype(np.float32)


def _separable(stack: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Filter (..., height, n, width) along both axes. Leading axes broadcast, as in `matmul`."""
    *_, height, n, width = stack.shape
    rows = stack.reshape(*stack.shape[:-3], height * n, width) @ across.mT
    np.rint(rows, out=rows)
    both = down @ rows.reshape(*rows.shape[:-2], height, -1)
    return both.reshape(*both.shape[:-1], n, -1)


def blur(stack: np.ndarray, sigma: float, grid: tuple[int, int] | None = None) -> np.ndarray:
    """Gaussian blur, to whole numbers, at every pixel or on a coarser (rows, columns) grid."""
    height, _, width = stack.shape[-3:]
    rows, columns = grid or (height, width)
    blurred = _separable(stack, taps(height, rows, sigma), taps(width, columns, sigma))
    return np.rint(blurred, out=blurred)


def detail(faces: np.ndarray, sigma: float) -> np.ndarray:
    """Fine detail over local contrast, as a stack. Light multiplies, so on a log scale it subtracts out."""
    n, height, width = faces.shape
    logs: np.ndarray = cv2.LUT(faces.swapaxes(0, 1).reshape(height, n * width), _LOG)
    stack = logs.reshape(height, n, width)
    stack -= stack.min(axis=0).min(axis=1)[:, None]  # Rounded taps would leave ripples on a flat image.
    stack -= blur(stack, sigma)
    stack /= (blur(np.abs(stack), sigma) + _CONTRAST_FLOOR) / UNIT
    return np.rint(stack, out=stack).clip(-LIMIT, LIMIT, out=stack)


def gabor_magnitudes(
    stack: np.ndarray, wavelength: float, sigma: float, orientations: int, grid: tuple[int, int]
) -> np.ndarray:
    """(orientations, rows, n, columns) whole magnitudes; wave k runs k × 180° / orientations from level."""
    height, n, width = stack.shape
    rows, columns = grid
    power = np.empty((orientations, rows, n, columns), np.float32)
    for k in range(orientations // 2 + 1):
        angle = np.pi * k / orientations
        down = taps(height, rows, sigma, np.sin(angle) / wavelength)
        across = taps(width, columns, sigma, np.cos(angle) / wavelength)
        (cos_cos, cos_sin), (sin_cos, sin_sin) = _separable(stack, down[:, None], across)
        # A wave and its mirror image are made of the same four real products.
        power[k] = (cos_cos - sin_sin) ** 2 + (cos_sin + sin_cos) ** 2
        if 0 < k < orientations / 2:
            power[-k] = (cos_cos + sin_sin) ** 2 + (cos_sin - sin_cos) ** 2
    return np.rint(np.sqrt(power, out=power), out=power)
