"""PCA of 50,000 synthetic faces of 6,144 pixels, to 50 axes."""

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from faceindex import FaceCoder
from jobs.benchmarks.common import faces, timed, versus


def run():
    pixels = faces(range(50_000)).reshape(50_000, -1)
    floats = pixels.astype(np.float32)  # scikit-learn's fastest input, converted off the clock.
    exact, ours = timed(lambda: FaceCoder("eigenfaces", 50, solver="covariance").fit(pixels), 2)
    streaming, near = timed(lambda: FaceCoder("eigenfaces", 50, solver="subspace").fit(pixels))
    eigh, theirs = timed(lambda: PCA(50, svd_solver="covariance_eigh").fit(floats), 1)
    default, randomized = timed(lambda: PCA(50, random_state=0).fit(floats), 2)

    def degrees(fitted):
        return np.degrees(subspace_angles(ours.components_.T, fitted.components_.T.astype(float)).max())

    assert degrees(theirs) < 0.5 and degrees(near) < 0.5
    versus("exact", exact, "covariance_eigh", eigh, 4, f"{degrees(theirs):.3f}° apart")
    versus(
        "subspace",
        streaming,
        "scikit-learn's default",
        default,
        2,
        f"{degrees(near):.2f}° and {degrees(randomized):.1f}° off",
    )
