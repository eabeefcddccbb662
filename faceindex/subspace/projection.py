"""From feature rows to int8 codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faceindex.subspace.linear import CentredProduct

CODE_PEAK = 127


def normalise(coordinates: np.ndarray, unit_length: bool) -> np.ndarray:
    if not unit_length:
        return coordinates
    return coordinates / np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), np.finfo(float).tiny)


def quantise(coordinates: np.ndarray, scale: float) -> np.ndarray:
    return np.clip(np.rint(coordinates * scale), -CODE_PEAK, CODE_PEAK).astype(np.int8)


@dataclass(frozen=True)
class Projection:
    mean: np.ndarray  # (d,)
    matrix: np.ndarray  # (d, code length)
    unit_length: bool
    scale: float  # Maps the largest training coordinate to 127.

    @property
    def length(self) -> float | None:
        """Of every code, if they have one."""
        return self.scale if self.unit_length else None

    @cached_property
    def _product(self) -> CentredProduct:
        return CentredProduct(self.mean, self.matrix)

    def encode(self, features: np.ndarray) -> np.ndarray:
        """(n, d) to int8 (n, code length). A row gets the same code alone or in any batch."""
        if features.dtype == np.uint8:
            coordinates = self._product(features)
        else:  # Row by row, so that BLAS sums each in the same order.
            coordinates = np.matmul((features - self.mean)[:, None, :], self.matrix)[:, 0]
        return quantise(normalise(coordinates, self.unit_length), self.scale)
