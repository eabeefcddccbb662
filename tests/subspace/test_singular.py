"""The tall-skinny SVD, on matrices whose singular values are known, down to where a covariance has none."""

import numpy as np
import pytest

from faceindex import FaceCoder
from faceindex.subspace import singular

SIZE = 400
COUNT = 40
SPECTRA = {
    "steep": np.maximum(np.geomspace(1, 1e-130, SIZE), 1e-14),
    "with one far above": np.r_[1, 1e-9 / np.arange(1, SIZE)],
    "falling": 1 / np.arange(1, SIZE + 1),
    "flat": np.linspace(2, 1, SIZE),
    "of low rank": np.r_[np.linspace(9, 1, 20), np.zeros(SIZE - 20)],
    "with many ties": np.r_[np.ones(35), 0.9 / np.arange(1, SIZE - 34)],
}


def centred_with(values, rows):
    """Return centred rows that have these singular values, and their axes."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(rows, len(values)))
    left, _ = np.linalg.qr(noise - noise.mean(axis=0))
    axes, _ = np.linalg.qr(random.normal(size=(len(values), len(values))))
    return (left * values) @ axes.T, axes


@pytest.mark.parametrize("name", SPECTRA)
def test_every_leading_value_is_right_to_the_rounding_of_the_largest(name, monkeypatch):
    monkeypatch.setattr(singular, "uses_lanczos", lambda *_: True)
    spectrum = SPECTRA[name]
    matrix, _ = centred_with(spectrum, 500)
    parts = [singular.triangle_of(np.array_split(part, 2), np.zeros(SIZE)) for part in np.split(matrix, [30])]
    values, axes = singular.leading(singular.unpacked(singular.merge_triangles(parts)), COUNT)
    tolerance = 2e-14 * spectrum[0]
    np.testing.assert_allclose(values, spectrum[:COUNT], rtol=0, atol=tolerance)
    np.testing.assert_allclose(axes.T @ axes, np.eye(COUNT), atol=1e-12)
    stretched = np.linalg.svd(matrix @ axes, compute_uv=False)
    np.testing.assert_allclose(stretched, spectrum[:COUNT], rtol=0, atol=tolerance)


def test_a_wide_matrix_and_one_of_zeros(monkeypatch):
    monkeypatch.setattr(singular, "uses_lanczos", lambda *_: True)
    matrix, _ = centred_with(SPECTRA["steep"], 500)
    values, axes = singular.leading(matrix.T, 10)
    np.testing.assert_allclose(np.linalg.norm(matrix.T @ axes, axis=0), SPECTRA["steep"][:10])
    np.testing.assert_allclose(values, SPECTRA["steep"][:10])
    assert not singular.leading(np.zeros((SIZE, SIZE)), 10).values.any()


def test_the_solver_keeps_the_digits_that_the_covariance_loses(monkeypatch):
    monkeypatch.setattr("faceindex.execution.rows._BLOCK_ROWS", 50)
    spectrum = np.geomspace(1, 2e-6, 30)
    matrix, axes = centred_with(spectrum, 1000)

    def errors(solver):
        coder = FaceCoder("eigenfaces", 30, solver=solver).fit(matrix + 0.01)
        found = coder.components_.T * np.sign((coder.components_.T * axes).sum(axis=0))
        return np.abs(999 * coder.explained_variance_ / spectrum**2 - 1).max(), np.abs(found - axes).max()

    assert max(errors("svd")) < 1e-9 and min(errors("covariance")) > 1e-8
