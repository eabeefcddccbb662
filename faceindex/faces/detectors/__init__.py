"""Where the faces are in a photo.

To add a detector, write NAME.py here with a class of that name, and choose it in `detector_for`.
"""

import functools
from importlib import import_module
from typing import Protocol

import numpy as np

from faceindex.settings import Alignment

Box = tuple[float, float, float, float]  # x, y, width, height. It may leave the photo.


class Detector(Protocol):
    aspect: float  # Width over height of its boxes.

    def main_face(self, grey: np.ndarray) -> Box:
        """Raises InputError if there is none, or no clear one."""

    def face_near(self, grey: np.ndarray, box: Box) -> Box | None:
        """The box that `main_face` would give the face at about `box`, or None if it sees none there."""


def detector_for(alignment: Alignment) -> Detector | None:
    return _named("cascade") if alignment.detect else None


@functools.cache
def _named(name: str) -> Detector:
    return getattr(import_module(f"{__name__}.{name}"), name.title())()
