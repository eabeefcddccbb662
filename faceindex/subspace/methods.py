"""The six methods. Equation numbers are those of Liu and Wechsler (2000)."""

import numpy as np

from faceindex.subspace.design import FISHER_METHODS, Design
from faceindex.subspace.eigen import leading
from faceindex.subspace.linear import fix_signs
from faceindex.subspace.scatter import Scatter


def transformation(design: Design, scatter: Scatter) -> np.ndarray:
    """The matrix (pca_dims, code_length) after PCA, with the method's metric folded in."""
    dims = design.pca_dims
    if design.method == "eigenfaces":
        return np.eye(dims)
    if design.method not in FISHER_METHODS:
        variances = scatter.variances[:dims] if design.method == "prm1" else scatter.spectrum(dims)  # Eq. 8, 15
        return np.diag(_inverse_roots(variances, design.shrinkage))
    values, axes = scatter.within(dims)  # Eq. 19
    whitening = (axes * _inverse_roots(values, design.shrinkage))[:, : design.whiten_dims]  # Eq. 18, 25
    # Adding Σw changes nothing where it whitens to I, and otherwise orders the axes past L − 1.
    within = scatter.factor[:dims, :dims] @ whitening
    total = whitening.T @ scatter.between[:dims, :dims] @ whitening + within.T @ within  # Eq. 20, 26
    matrix = fix_signs(whitening @ leading(total, design.code_length)[1])  # Eq. 21–22, 27–28
    return matrix / np.linalg.norm(matrix, axis=0) if design.method == "fisherfaces" else matrix


def _inverse_roots(variances: np.ndarray, shrinkage: float) -> np.ndarray:
    return np.maximum(variances + shrinkage * variances.mean(), 1e-14 * variances.max()) ** -0.5
