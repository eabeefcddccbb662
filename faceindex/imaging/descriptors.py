"""What is measured in a face. Every descriptor is uint8, so one integer Gram matrix serves them all."""

import cv2
import numpy as np

_GRID = (12, 8)
_ORIENTATIONS = 8
_WAVELENGTHS = (4.0, 6.0, 9.0, 13.0)


def describe(kind: str, faces: np.ndarray) -> np.ndarray:
    """(n, height, width) uint8 faces to (n, d) uint8 descriptors."""
    n, height, width = faces.shape
    if kind == "pixels":
        return np.ascontiguousarray(faces).reshape(n, height * width)
    rows = np.empty((n, length(kind, (width, height))), np.uint8)
    for row, face in zip(rows, faces, strict=True):
        row[:] = (_gabor if kind == "gabor" else _lighting)(face).ravel()
    return rows


def length(kind: str, size: tuple[int, int]) -> int:
    return len(mirror(kind, size))


def mirror(kind: str, size: tuple[int, int]) -> np.ndarray:
    """The permutation of a descriptor that a left-right flip of the face causes."""
    if kind != "gabor":
        return np.arange(size[0] * size[1]).reshape(size[::-1])[:, ::-1].ravel()
    shape = (len(_WAVELENGTHS), _ORIENTATIONS, *_GRID)
    return np.arange(np.prod(shape)).reshape(shape)[:, -np.arange(_ORIENTATIONS), :, ::-1].ravel()


def _lighting(face: np.ndarray) -> np.ndarray:
    log = np.log(face.astype(np.float32) + 4)
    detail = cv2.GaussianBlur(log, (0, 0), 1) - cv2.GaussianBlur(log, (0, 0), 2)
    return np.rint(127.5 + 127 * np.tanh(detail / (2 * np.abs(detail).mean() + 1e-3)))


def _waves(side: int, points: int, wavelength: float, cosines: np.ndarray) -> np.ndarray:
    offsets = np.arange(side) + 0.5 - (np.arange(points)[:, None] + 0.5) * side / points
    phase = 2j * np.pi / wavelength * cosines[:, None, None] * offsets
    return (np.exp(phase - 2 * (offsets / wavelength) ** 2) / wavelength).astype(np.complex64)


_ANGLES = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
_DOWN = np.stack([_waves(96, 24, w, np.sin(_ANGLES)) for w in _WAVELENGTHS])
_ACROSS = np.stack([_waves(64, 16, w, np.cos(_ANGLES)) for w in _WAVELENGTHS]).swapaxes(2, 3).copy()


def _gabor(face: np.ndarray) -> np.ndarray:
    log = np.log(cv2.resize(face, (64, 96), interpolation=cv2.INTER_AREA).astype(np.float32) + 4)
    log -= cv2.GaussianBlur(log, (0, 0), 4)
    cells = np.abs(_DOWN @ log @ _ACROSS).reshape(-1, _GRID[0], 2, _GRID[1], 2).sum((2, 4))
    return np.rint(np.minimum(255, 600 * np.sqrt(cells / (cells.sum(0) + 0.01))))
