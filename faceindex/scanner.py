"""From a scene to its faces' boxes and codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceindex.errors import InputError
from faceindex.imaging.framing import frame
from faceindex.model import Model
from faceindex.scenes import FaceSpace, Found, find_faces
from faceindex.settings import Framing, Scanning
from faceindex.sources import read_image


class Sighting(NamedTuple):
    faces: list[Found]
    codes: np.ndarray
    face_like: np.ndarray


@dataclass(frozen=True)
class Scanner:
    model: Model
    framing: Framing
    scanning: Scanning

    @cached_property
    def _space(self) -> FaceSpace:
        return FaceSpace.from_arrays(self.model.face_space)

    def look(self, scene: np.ndarray) -> Sighting:
        faces = find_faces(scene, self._space, self.scanning.min_face, self.scanning.rule)
        crops = np.empty((len(faces), *self.framing.size[::-1]), np.uint8)
        for crop, face in zip(crops, faces, strict=True):
            crop[...] = frame(scene, self.framing, self._as_enrolled(scene, face.box))
        return Sighting(faces, *self.model.encode(crops))

    def look_at_file(self, location: str) -> Sighting | str:
        """The sighting, or why the file cannot be read."""
        try:
            scene = read_image(location)
        except InputError as error:
            return str(error)
        return self.look(scene)

    def _as_enrolled(self, scene: np.ndarray, box: tuple[float, float, float, float]) -> tuple[float, ...]:
        if not self.framing.detect:
            return box
        from faceindex.imaging.detect import face_near

        return face_near(scene, box) or box
