"""From a scene to its faces' boxes and codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceindex.errors import InputError
from faceindex.imaging.framing import frame
from faceindex.kernels.blas import one_blas_thread
from faceindex.model import Model
from faceindex.scenes import FaceSpace, Found, find_faces
from faceindex.settings import Framing, Scanning
from faceindex.sources import read_image

# A found box is a few percent off, which costs a tenth of the names. So these crops around it are tried too,
# as changes to x, y, width and height in widths, and the one that matches best speaks for the face.
_NUDGES = np.array([[0.04, 0, 0, 0], [0, 0.04, 0, 0], [-0.03, -0.04, 0.06, 0.08]])
_CROPS = np.vstack([np.zeros(4), _NUDGES, -_NUDGES])


class Sighting(NamedTuple):
    faces: list[Found]
    codes: np.ndarray  # The same number of crops for each face, one face after another.
    face_like: np.ndarray


@dataclass(frozen=True)
class Scanner:
    model: Model
    framing: Framing
    scanning: Scanning

    @cached_property
    def _space(self) -> FaceSpace:
        return FaceSpace.from_arrays(self.model.face_space)

    @one_blas_thread()
    def look(self, scene: np.ndarray) -> Sighting:
        faces = find_faces(scene, self._space, self.scanning.min_face, self.scanning.rule)
        crops = [
            frame(scene, self.framing, box) for face in faces for box in self._boxes(scene, face.box).tolist()
        ]
        return Sighting(
            faces, *self.model.encode(np.array(crops, np.uint8).reshape(-1, *self.framing.size[::-1]))
        )

    def look_at_file(self, location: str) -> Sighting | str:
        """The sighting, or why the file cannot be read."""
        try:
            scene = read_image(location)
        except InputError as error:
            return str(error)
        return self.look(scene)

    def _boxes(self, scene: np.ndarray, box: tuple[float, float, float, float]) -> np.ndarray:
        if self.framing.detect:
            from faceindex.imaging.detect import face_near

            # The cascade frames it just as it framed the enrolled faces, so there is nothing to try.
            if enrolled := face_near(scene, box):
                return np.tile(enrolled, (len(_CROPS), 1))
        return np.array(box) + box[2] * _CROPS
