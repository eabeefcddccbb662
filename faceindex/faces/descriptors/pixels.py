"""The aligned face itself, as in the paper."""

import numpy as np

from faceindex.faces.descriptors import Descriptor


class Pixels(Descriptor):
    name = "pixels"
    stored = False
    pictorial = True

    def describe(self, faces: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(faces).reshape(len(faces), self.length(faces.shape[1:]))
