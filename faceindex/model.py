"""A fitted model: the one way from a face to its code, and what it takes to judge a distance."""

from dataclasses import dataclass

import numpy as np

from faceindex.imaging.descriptors import describe, likeness
from faceindex.kernels.blas import one_blas_thread
from faceindex.retrieval.thresholds import ImpostorTail
from faceindex.settings import Decision
from faceindex.subspace.projection import Projection


def features(descriptor: str | None, rows: np.ndarray) -> np.ndarray:
    """What is projected: aligned faces' descriptors, or vectors as they are."""
    return describe(descriptor, rows) if descriptor else rows


@dataclass(frozen=True)
class Model:
    descriptor: str | None  # None for vectors.
    projection: Projection
    tail: ImpostorTail | None
    radius: float  # The largest distance of a training code from its subject's mean.
    likeness_floor: float  # What is less like the training faces than this gets no name.
    face_space: dict[str, np.ndarray]  # Empty for vectors.

    @one_blas_thread()
    def encode(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes, and whether each row is enough like a face to get a name."""
        measured = features(self.descriptor, rows)
        codes = self.projection.encode(measured)
        if self.descriptor is None:
            return codes, np.ones(len(rows), bool)
        return codes, likeness(self.descriptor, measured, self.projection.mean) >= self.likeness_floor

    def threshold(self, decision: Decision, gallery_size: int) -> float | None:
        """The squared distance up to which a match is known, or None if there is no basis for one."""
        if decision.threshold_rule == "paper":
            return self.radius**2 or None
        return self.tail.threshold(decision.fpir, gallery_size) if self.tail else None
