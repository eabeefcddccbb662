"""Known or unknown: the distance below which a stranger's search rarely ends."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ImpostorTail:
    """The low end of the nearest-impostor distances, as a normal law of their logarithm."""

    centre: float
    spread: float
    gallery_size: int

    @classmethod
    def fit(cls, squared: np.ndarray, subjects: np.ndarray, gallery_size: int) -> "ImpostorTail | None":
        if len(np.unique(subjects)) < 3:
            return None
        logs = np.log1p(squared.astype(np.float64))
        return cls(float(logs.mean()), float(logs.std()), int(gallery_size))

    def threshold(self, fpir: float, gallery_size: int) -> float:
        """A face is known if its nearest squared distance is at most this."""
        from statistics import NormalDist

        rate = min(fpir * self.gallery_size / max(gallery_size, 1), 0.5)
        return float(np.expm1(self.centre + self.spread * NormalDist().inv_cdf(rate)))
