"""The six methods as a scikit-learn transformer."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from faceindex.errors import InputError
from faceindex.pipeline.estimating import fit_matrix, transform_matrix
from faceindex.settings import Dims, Recipe, pick


class FaceCoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Eigenfaces, Fisherfaces, PRM or EFM over (n, d) NumPy or Dask arrays, giving float codes.

    Euclidean distance between codes is the method's own metric. None means the paper's value, shrunk
    to what the data supports. Whole numbers from 0 to 255 take the integer kernels, and are much the
    fastest; in a Dask array they must be uint8.

    After `fit`: `mean_` (d,), `components_` (code length, d), `explained_variance_` (PCA dims,),
    and the dimensions used, `code_length_`, `pca_dims_` and `whiten_dims_`.
    """

    def __init__(
        self,
        method: str = "efm1",
        code_length: int | None = None,
        pca_dims: Dims = None,
        whiten_dims: Dims = None,
        solver: str = "auto",
    ) -> None:
        self.method = method
        self.code_length = code_length
        self.pca_dims = pca_dims
        self.whiten_dims = whiten_dims
        self.solver = solver

    def fit(self, X: Any, y: Any = None) -> "FaceCoder":
        """`y` holds each row's subject, or None or NaN for an unlabelled row. Eigenfaces need no `y`."""
        recipe = pick(Recipe, {"preset": "paper", **self.get_params()})
        X = self._checked(X, reset=True)
        design, pca, matrix = fit_matrix(X, _labels(y, len(X)), recipe)
        self.mean_, self.components_ = pca.mean, matrix.T
        self.explained_variance_ = pca.variances[: design.pca_dims]
        self.pca_dims_, self.whiten_dims_ = design.pca_dims, design.whiten_dims
        self.code_length_ = self._n_features_out = design.code_length
        return self

    def transform(self, X: Any) -> Any:
        """(n, code length) float64: a Dask array for a Dask array."""
        check_is_fitted(self)
        return transform_matrix(self._checked(X, reset=False), self.mean_, self.components_.T)

    def _checked(self, X: Any, reset: bool) -> Any:
        if not isinstance(X, da.Array):
            return validate_data(self, X, reset=reset)
        if X.ndim != 2:
            raise InputError(f"X must be (n, d), not {X.shape}")
        X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        return validate_data(self, X, reset=reset, skip_check_array=True)


def _labels(y: Any, count: int) -> np.ndarray:
    if y is None:
        return np.full(count, -1)
    subjects = np.asarray(dask.compute(y, traverse=False)[0])
    if subjects.shape != (count,):
        raise InputError(
            f"y must hold one subject for each of the {count} rows, but its shape is {subjects.shape}"
        )
    numbers: dict[Any, int] = {}
    return np.array(
        [-1 if s is None or s != s else numbers.setdefault(s, len(numbers)) for s in subjects.tolist()]
    )
