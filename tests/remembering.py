"""Remembering the results of two pure steps that many tests repeat on the same faces, and do not test."""

import pickle

import numpy as np
from xxhash import xxh3_128_digest

from faceindex.execution.rows import load
from faceindex.faces.descriptors.gabor import Gabor
from faceindex.fitting import fit
from faceindex.fitting.calibration import refresh

MOST_ROWS = 200
_calibrations = {}


def remember_calibrations(patch):
    """Calibrate each small library once. That is twenty more fits, and most of a build's time."""
    calibrate = fit.calibrate

    def remembered(index, *arguments, **options):
        fitter = index.fitter
        if (
            len(index.features) > MOST_ROWS
            or fitter.runner.client
            or not all(map(callable, index.features.blocks))
        ):
            return calibrate(index, *arguments, **options)
        features = [load(block).tobytes() for block in index.features.blocks]
        projection = index.projection
        model = (
            projection.mean,
            projection.matrix,
            projection.scale,
            fitter.recipe,
            fitter.training.descriptor.name,
        )
        key = xxh3_128_digest(
            pickle.dumps((features, model, index.identities, index.trained, arguments, options))
        )
        if key not in _calibrations:
            _calibrations[key] = calibrate(index, *arguments, **options)
        return _calibrations[key]

    patch.setattr(fit, "calibrate", remembered)
    patch.setattr(refresh, "calibrate", remembered)


def remember_descriptors(patch, known):
    """Describe each face once, and keep its features in the dictionary `known`."""
    describe = Gabor.describe

    def remembered(descriptor, faces):
        keys = [(face.shape, xxh3_128_digest(face.tobytes())) for face in faces]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            known.update(zip([keys[row] for row in new], describe(descriptor, faces[new]), strict=True))
        return np.array([known[key] for key in keys]) if keys else describe(descriptor, faces)

    patch.setattr(Gabor, "describe", remembered)
