"""OpenCV's frontal cascade, which needs no downloaded weights."""

import os
import threading
from typing import NamedTuple

import cv2
import numpy as np

from faceindex.errors import InputError
from faceindex.faces.detectors import Box, Detector
from faceindex.faces.resample import MIN_INSIDE, Region, resample, share_inside

BOX = (0.81, 1.215)  # The face's width and height, in sides of the cascade's square: LFW's usual crop.
SEARCH_SIDE = 400  # Photos are searched at no more than this many pixels squared.
MARGIN = 0.1  # Added round a photo, since the square of a tightly cropped face leaves the frame.
CLOSE_UP = 96  # Pixels across the patch in which a candidate is examined,
CLOSE_UP_FACE = 48  # and across the candidate in it.
MIN_VOTES = 16  # Windows that must agree in the close-up.
SURE_VOTES = 40  # A candidate with fewer is spurious,
RIVAL_VOTES = 0.4  # unless it has this share of the best one's.
CONTRAST = 25  # Grey levels; the least standard deviation that a candidate is examined at.
LIKE_SIZE = 0.8  # Of the largest face's width.

_local = threading.local()


class _Square(NamedTuple):
    x: float  # of the centre
    y: float
    side: float
    votes: int = 0


_CENTRED = _Square(CLOSE_UP / 2, CLOSE_UP / 2, CLOSE_UP_FACE)


class Cascade(Detector):
    aspect = BOX[0] / BOX[1]

    def main_face(self, grey: np.ndarray) -> Box:
        examined = (_examine(grey, square) for square in _candidates(grey))
        squares = [square for square in examined if square]
        if not squares:
            raise InputError("no face found")
        squares.sort(key=lambda square: (-square.votes, square))
        needed = min(SURE_VOTES, RIVAL_VOTES * squares[0].votes)
        faces: list[_Square] = []
        for square in squares:
            if square.votes >= needed and not any(_overlap(square, f) for f in faces):
                faces.append(square)
        largest, *others = sorted(faces, key=lambda face: -face.side)
        if others and others[0].side > LIKE_SIZE * largest.side:
            raise InputError("several faces of like size")
        return _region(largest)

    def face_near(self, grey: np.ndarray, box: Box) -> Box | None:
        x, y, width, height = box
        square = _examine(grey, _Square(x + width / 2, y + height / 2, width / BOX[0]))
        return _region(square) if square else None


def _cascade() -> "cv2.CascadeClassifier":
    # A classifier keeps the image it is working on, so threads cannot share one.
    if not hasattr(_local, "cascade"):
        folder = cv2.data.haarcascades  # type: ignore[attr-defined]
        _local.cascade = cv2.CascadeClassifier(os.path.join(folder, "haarcascade_frontalface_alt2.xml"))
    return _local.cascade


def _candidates(grey: np.ndarray) -> list[_Square]:
    """Whatever the cascade takes for a face, in a quick search of the whole photo."""
    height, width = grey.shape
    scale = min(1.0, SEARCH_SIDE / (height * width) ** 0.5)
    if min(height, width) * scale < 1:
        return []
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    pad = round(MARGIN * min(small.shape))
    # The cascade skips windows of low contrast, which would lose every face in shadow.
    small = cv2.createCLAHE(clipLimit=4, tileGridSize=(4, 4)).apply(small)
    padded = cv2.copyMakeBorder(small, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
    hits = _cascade().detectMultiScale(padded, scaleFactor=1.15, minNeighbors=1)
    return [_Square((x + w / 2 - pad) / scale, (y + w / 2 - pad) / scale, w / scale) for x, y, w, _ in hits]


def _examine(grey: np.ndarray, square: _Square) -> _Square | None:
    """The mean of all the windows that fire in a close-up, which jitters far less than any one of them.

    Close-ups have one size, so votes compare between faces. The second is centred by the first, so
    the result hardly depends on where the search began.
    """
    for _ in range(2):
        step = square.side / CLOSE_UP_FACE
        left, top = square.x - step * CLOSE_UP / 2, square.y - step * CLOSE_UP / 2
        box, size = (left, top, step * CLOSE_UP, step * CLOSE_UP), (CLOSE_UP, CLOSE_UP)
        if share_inside(box, *grey.shape[::-1]) < MIN_INSIDE:
            return None
        patch = resample(grey, Region.of_box(box, size), size)
        hits = _cascade().detectMultiScale(
            _stretch(patch), 1.04, minNeighbors=0, minSize=(34, 34), maxSize=(68, 68)
        )
        windows = [_Square(x + side / 2, y + side / 2, side) for x, y, side, _ in hits]
        near = [window[:3] for window in windows if _overlap(window, _CENTRED, 0.25)]
        if len(near) < MIN_VOTES / 4:
            return None
        # Halves of whole numbers sum exactly, so the order in which OpenCV lists them has no effect.
        x, y, side = (step * np.mean(near, axis=0)).tolist()
        square = _Square(left + x, top + y, side, len(near))
    return square if square.votes >= MIN_VOTES else None


def _stretch(patch: np.ndarray) -> np.ndarray:
    """A close-up with enough contrast in its middle for the cascade to look at it."""
    middle = slice((CLOSE_UP - CLOSE_UP_FACE) // 2, (CLOSE_UP + CLOSE_UP_FACE) // 2)
    face = patch[middle, middle]
    gain = np.clip(CONTRAST / (face.std() + 1e-6), 1, 8)
    return patch if gain == 1 else np.clip(128 + gain * (patch - face.mean()), 0, 255).astype(np.uint8)


def _overlap(one: _Square, other: _Square, reach: float = 0.5) -> bool:
    return max(abs(one.x - other.x), abs(one.y - other.y)) < reach * max(one.side, other.side)


def _region(square: _Square) -> Box:
    width, height = BOX[0] * square.side, BOX[1] * square.side
    return square.x - width / 2, square.y - height / 2, width, height
