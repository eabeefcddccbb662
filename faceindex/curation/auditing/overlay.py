"""Whether two faces are one picture: their detail must correlate, once one is laid over the other."""

import cv2
import numpy as np

_SIDE = 48
_MARGIN = _SIDE // 8
_MIDDLE = slice(_MARGIN, -_MARGIN)
_ALIKE = 0.99
_STOPPING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
# One linear step towards the best overlay falls short of it by no more than the slack, and the growth times
# the cube of what the correlation lacked at the start.
_STEP_SLACK = 0.005
_STEP_GROWTH = 2
_PAIRS_IN_CACHE = 16
_RIDGE = 1e-3  # Lets a blank face be solved for.


def are_one_picture(faces: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Compare (n, 2) pairs of positions among grey faces. Most are ruled out before they are overlaid."""
    details = np.array([_detail(face) for face in faces])
    batches = np.split(pairs, range(_PAIRS_IN_CACHE, len(pairs), _PAIRS_IN_CACHE))
    before, after = _around_one_step(np.concatenate([_products(*details[batch.T]) for batch in batches]))
    alike = after >= _ALIKE - _STEP_SLACK - _STEP_GROWTH * (1 - before) ** 3
    alike[alike] = [_correlation(details[one], details[other]) >= _ALIKE for one, other in pairs[alike]]
    return alike


def _detail(face: np.ndarray) -> np.ndarray:
    """Return a face without the lighting, which all faces share, and without the noise of compression."""
    small = cv2.resize(face, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 3)


def _products(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the centred inner products (pairs, 8, 8) of each pair's middles, and of six small warps."""
    both = ones + others
    before = slice(_MARGIN - 1, -_MARGIN - 1)
    after = slice(_MARGIN + 1, -_MARGIN + 1)
    side = _SIDE - 2 * _MARGIN
    ramp = np.linspace(-1, 1, side, dtype=np.float32)

    images = np.empty((9, len(ones), side, side), np.float32)
    images[0] = ones[:, _MIDDLE, _MIDDLE]
    images[1] = others[:, _MIDDLE, _MIDDLE]
    images[2] = both[:, _MIDDLE, after] - both[:, _MIDDLE, before]  # What a shift across adds,
    images[3] = both[:, after, _MIDDLE] - both[:, before, _MIDDLE]  # and a shift down.
    np.multiply(images[2:4], ramp, out=images[4:6])  # Stretching and shearing are shifts that grow.
    np.multiply(images[2:4], ramp[:, None], out=images[6:8])
    images[8] = 1 / side  # Its products give the means.

    rows = images.reshape(9, len(ones), -1).transpose(1, 0, 2)
    products = (rows[:, :8] @ rows.mT).astype(np.float64)
    sums = products[:, :, 8]
    return products[:, :, :8] - sums[:, :, None] * sums[:, None, :]


def _around_one_step(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's correlation as it lies, and that of the one with the other and its warps."""
    products = products + _RIDGE * np.eye(8)
    energy = products[:, 0, 0]
    with_one = products[:, 1:, :1]
    weights = np.linalg.solve(products[:, 1:, 1:], with_one)
    explained = np.maximum((weights * with_one).sum(axis=(1, 2)), 0)
    return products[:, 0, 1] / np.sqrt(energy * products[:, 1, 1]), np.sqrt(explained / energy)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Return the correlation at the best overlay, since a detector does not cut two copies quite alike."""
    start = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN]], np.float32)
    middle = one[_MIDDLE, _MIDDLE]
    no_mask = np.ones(other.shape, np.uint8)
    try:
        correlation, _ = cv2.findTransformECC(middle, other, start, cv2.MOTION_AFFINE, _STOPPING, no_mask, 1)
    except cv2.error:  # It finds no overlay.
        return 0.0
    return correlation
