"""How much of who someone is an aligned face shows, from 0 to 1.

The measure is the crispness of the brows, eyes and mouth, which are level lines. Blur, few pixels and low
contrast all weaken them. Noise and dither do not pass for detail, since they lie evenly over the face.
"""

import cv2
import numpy as np

from faceindex.faces.descriptors import in_grey

_WIDTH = 32  # Of the middle of the face, as it is measured.
_HEIGHT = 40
_HALF_QUALITY = 0.17  # The detail of a face whose quality is 0.5.
_BATCH = 128  # Faces whose arrays stay in cache.


def quality(faces: np.ndarray) -> np.ndarray:
    """Return the quality of each grey or RGB face, in hundredths. It is the same in any batch.

    Vectors show no face to measure, and get 1.
    """
    if faces.ndim == 2:
        return np.ones(len(faces))
    details = [_detail(faces[start : start + _BATCH]) for start in range(0, len(faces), _BATCH)]
    detail = np.concatenate([np.empty(0), *details])
    return np.round(detail / (detail + _HALF_QUALITY), 2)


def _detail(faces: np.ndarray) -> np.ndarray:
    middles = _middles(faces).astype(np.int16)
    # Sums of 3 × 2 pixels, which keep level lines and lose most noise.
    across = middles[:, :, :-2] + middles[:, :, 1:-1] + middles[:, :, 2:]
    smooth = across[:, :-1] + across[:, 1:]
    bends = np.abs(smooth[:, :-2] - 2 * smooth[:, 1:-1] + smooth[:, 2:])
    bends = bends.reshape(len(faces), -1).astype(np.float64)  # Sums of whole numbers stay exact.

    # A few strong lines raise the root mean square far above the mean. An even texture does not.
    root_mean_square = np.sqrt(np.vecdot(bends, bends) / bends.shape[1])
    lines = (root_mean_square - bends.mean(axis=1)) / 6
    # The same lines count for more in a dark face, but not in full.
    brightness = middles.sum(axis=(1, 2), dtype=np.int32) / (_WIDTH * _HEIGHT)
    return np.maximum(lines, 0) / np.sqrt(brightness + 1)


def _middles(faces: np.ndarray) -> np.ndarray:
    """Return each face from the brows to the chin and from cheek to cheek, small and grey."""
    height, width = faces.shape[1:3]
    # In a square frame, such as a network's, the face fills less of the width.
    margin = max(width - height * 4 // 7, 0) // 2
    brows = height * 3 // 14
    chin = height * 13 // 14
    middles = in_grey(faces[:, brows:chin, margin : width - margin])
    if chin - brows >= _HEIGHT:
        return _resized_as_one(middles)
    # Enlarging would read across the faces' edges.
    return np.concatenate([_resized_as_one(middle[None]) for middle in middles])


def _resized_as_one(middles: np.ndarray) -> np.ndarray:
    """Resize them in one call, as one tall image. It shrinks to the same pixels as each by itself."""
    count, _, width = middles.shape
    tall = middles.reshape(-1, width)
    small = cv2.resize(tall, (_WIDTH, _HEIGHT * count), interpolation=cv2.INTER_LINEAR_EXACT)
    return small.reshape(count, _HEIGHT, _WIDTH)
