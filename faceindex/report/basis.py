"""The basis images that a report shows."""

import numpy as np

from faceindex.faces.descriptors import in_grey
from faceindex.report.shown import Basis
from faceindex.subspace.projection import Projection

SAMPLE = 200
_AXES = 7


def model_basis(projection: Projection, size: tuple[int, int]) -> Basis:
    """For a model on pixels."""
    shape = size[::-1]
    axes = projection.matrix[:, :_AXES].T.reshape(-1, *shape)
    mean = np.rint(projection.mean).astype(np.uint8).reshape(shape)
    return Basis(mean, axes, "The mean face, and the model's leading axes.")


def sample_basis(faces: np.ndarray) -> Basis:
    """Where the model's own axes are not pictures."""
    faces = in_grey(faces)
    mean = faces.mean(axis=0)
    axes = np.linalg.svd((faces - mean).reshape(len(faces), -1), full_matrices=False)[2]
    axes = axes[: min(_AXES, len(faces) - 1)].reshape(-1, *mean.shape)
    caption = f"The mean face and the leading eigenfaces of {len(faces)} of the images."
    return Basis(np.rint(mean).astype(np.uint8), axes, caption)
