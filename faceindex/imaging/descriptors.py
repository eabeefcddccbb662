"""What is measured in a face. Every descriptor is uint8, so one integer Gram matrix serves them all."""

import math

import cv2
import numpy as np

from faceindex.errors import InputError
from faceindex.imaging.filters import LIMIT, blur, gabor_magnitudes

_BATCH_PIXELS = 100_000  # A batch's intermediate arrays stay in the cache.

_UNIT = 512  # Whole-number steps to one unit of log intensity, or of local contrast.
_LOG = np.rint(_UNIT * np.log(np.arange(256) + 2)).astype(np.float32)  # Its range is within LIMIT.
_CONTRAST_FLOOR = 0.04 * _UNIT  # Below it lies sensor noise, which should not be amplified.
_DETAIL_SIGMA = 2.0

_WIDTH, _HEIGHT = 64, 96  # Lengths are in the pixels of a face of this size.
_WAVELENGTHS = (4.0, 6.5, 10.5, 17.0)
_ENVELOPE = 0.52  # A wave's Gaussian σ, in wavelengths.
_ORIENTATIONS = 8
_SAMPLES = (24, 16)  # Where magnitudes are measured, as (rows, columns).
_CELLS = (12, 8)  # Where they are pooled.
_POOL_SIGMA = 0.7  # In samples.
_GAIN = 8  # Faces then span most of a byte.


def describe(kind: str, faces: np.ndarray) -> np.ndarray:
    """(n, height, width) uint8 faces to (n, d) uint8 rows. A face's row is the same in any batch."""
    if faces.ndim != 3 or faces.dtype != np.uint8:
        raise InputError(f"faces must be uint8 (n, height, width), not {faces.dtype} {faces.shape}")
    n, height, width = faces.shape
    d = length(kind, (width, height))
    if kind == "pixels":
        return np.ascontiguousarray(faces).reshape(n, d)
    measure = _gabor if kind == "gabor" else _lighting
    rows = np.empty((n, d), np.uint8)
    step = max(1, _BATCH_PIXELS // max(height * width, _HEIGHT * _WIDTH))
    for start in range(0, n, step):
        values = measure(faces[start : start + step])
        rows[start : start + step] = np.rint(values.clip(0, 255)).reshape(-1, d)
    return rows


def length(kind: str, size: tuple[int, int]) -> int:
    """The number of values in the descriptor of a face of (width, height)."""
    if kind == "gabor":
        return len(_WAVELENGTHS) * _ORIENTATIONS * _CELLS[0] * _CELLS[1] // 2
    if kind in ("pixels", "lighting"):
        return size[0] * size[1]
    raise InputError(f"unknown descriptor {kind!r}")


def likeness(kind: str, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """How far each of (n, d) descriptors is laid out like the training set's mean one, from −1 to 1.

    A code keeps only what tells people apart, so a wall can land beside anyone's. This asks the other
    question. It is a correlation, scaled down for a layout too faint to be a face's.
    """
    layouts, typical = _layout(kind, rows), _layout(kind, mean[None])[0]
    strength = max(float(np.linalg.norm(typical)), 1.0)
    norms = np.maximum(np.linalg.norm(layouts, axis=1), strength)
    return (layouts * typical).sum(axis=1) / (norms * strength)


def likeness_floor(training: np.ndarray) -> float:
    """The least `likeness` that may get a name, from that of a sample of training images.

    The quantile spares libraries whose images share no layout.
    """
    return float(min(0.4 * np.median(training), np.quantile(training, 0.05)))


def _layout(kind: str, rows: np.ndarray) -> np.ndarray:
    """What varies from place to place within each channel. An even texture has none of it."""
    n, d = rows.shape
    maps = rows.astype(np.float64).reshape(n, 1, 1, d)
    if kind == "gabor":  # Outer cells respond to the frame, whatever is in it.
        maps = maps.reshape(n, len(_WAVELENGTHS) * _ORIENTATIONS, _CELLS[0], _CELLS[1] // 2)[..., 1:-1, 1:]
    maps = maps - maps.mean(axis=(2, 3), keepdims=True)
    return maps.reshape(n, math.prod(maps.shape[1:]))


def _detail(faces: np.ndarray, sigma: float) -> np.ndarray:
    """Fine detail over local contrast, as a stack. Light multiplies, so on a log scale it subtracts out."""
    n, height, width = faces.shape
    logs: np.ndarray = cv2.LUT(faces.swapaxes(0, 1).reshape(height, n * width), _LOG)
    stack = logs.reshape(height, n, width)
    stack -= stack.min(axis=0).min(axis=1)[:, None]  # Rounded taps would leave ripples on a flat image.
    stack -= blur(stack, sigma)
    stack /= (blur(np.abs(stack), sigma) + _CONTRAST_FLOOR) / _UNIT
    return np.rint(stack, out=stack).clip(-LIMIT, LIMIT, out=stack)


def _lighting(faces: np.ndarray) -> np.ndarray:
    sigma = max(1.0, _DETAIL_SIGMA * faces.shape[2] / _WIDTH)
    return (128 + blur(_detail(faces, sigma), sigma / 2) * (96 / _UNIT)).swapaxes(0, 1)


def _gabor(faces: np.ndarray) -> np.ndarray:
    """Roots of pooled Gabor magnitudes, as (n, wavelength, orientation, row, column) of half a face."""
    stack = _detail(_at_working_size(faces), _DETAIL_SIGMA)
    halved = blur(stack, 1.0, (_HEIGHT // 2, _WIDTH // 2))  # Enough for long waves, and far cheaper.
    bands = []
    for wavelength in _WAVELENGTHS:
        source, period = (stack, wavelength) if wavelength < 8 else (halved, wavelength / 2)
        magnitudes = gabor_magnitudes(source, period, _ENVELOPE * period, _ORIENTATIONS, _SAMPLES)
        bands.append(blur(magnitudes, _POOL_SIGMA, _CELLS))
    roots = np.sqrt(np.stack(bands).transpose(3, 0, 1, 2, 4).copy())
    # What differs between a face's two sides is mostly pose and light. Adding the mirror image drops it,
    # as mirrored training copies would, with half the rows and half the columns.
    half = _CELLS[1] // 2
    return _GAIN * (roots[..., :half] + roots[:, :, -np.arange(_ORIENTATIONS), :, : half - 1 : -1])


def _at_working_size(faces: np.ndarray) -> np.ndarray:
    _, height, width = faces.shape
    if (width, height) == (_WIDTH, _HEIGHT):
        return faces
    method = cv2.INTER_AREA if width >= _WIDTH and height >= _HEIGHT else cv2.INTER_LINEAR_EXACT
    return np.stack([cv2.resize(face, (_WIDTH, _HEIGHT), interpolation=method) for face in faces])
