"""The face space, learnt once from aligned faces, and the background space, learnt from each scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from faceindex.errors import InputError
from faceindex.scenes.windows import RULES, Grid, Tile

SAMPLE = 400  # More training faces than this do not improve the face space.
FACE_AXES = 16
BACKGROUND_AXES = 32
BACKGROUND_SAMPLE = 640
CLUTTER = 96  # Stand-in background windows, for a scene that is too small or too plain to supply its own.
FACE_LIKE = 0.02  # This share of a scene's windows may be faces, and is left out of its background.


@dataclass(frozen=True)
class Subspace:
    """A mean and principal axes."""

    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (k, d), orthonormal
    variances: np.ndarray  # (k + 1,): along each axis, then along any direction outside them

    @classmethod
    def fit(cls, vectors: np.ndarray, count: int) -> "Subspace":
        """By block iteration: only the span matters, so two rounds are enough."""
        mean = vectors.mean(axis=0)
        centred = vectors - mean
        count = min(count, len(vectors) // 2)
        basis = centred[np.linspace(0, len(vectors) - 1, count + count // 4).astype(int)].T
        for _ in range(2):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        weights = centred @ basis
        values, rotation = np.linalg.eigh(weights.T @ weights / len(vectors))
        values, axes = values[::-1][:count], (basis @ rotation[:, ::-1][:, :count]).T
        rest = (_squares(centred).mean() - values.sum()) / (len(mean) - count)
        return cls(mean, np.ascontiguousarray(axes), np.maximum(np.append(values, rest), 1e-4))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """The squared distance of each vector from the space: the paper's eq. 2.3.1.2."""
        centred = vectors - self.mean
        return np.maximum(_squares(centred) - _squares(centred @ self.axes.T), 1e-4)


@dataclass(frozen=True)
class Eigenfaces:
    """The face space of one kind of feature."""

    space: Subspace
    threshold: float  # the largest distance from it that a face may have
    clutter: np.ndarray  # (CLUTTER, d)

    def background(self, tiles: Sequence[Tile]) -> Subspace:
        """The background space of a scene, from a sample of its windows."""
        random = np.random.default_rng(0)
        # Large windows are few, so they get more than their share.
        shares = np.array([tile.count for tile in tiles]) ** 0.75
        counts = np.ceil(BACKGROUND_SAMPLE * shares / shares.sum()).astype(int)
        windows = np.vstack(
            [
                tile.vectors(random.choice(tile.count, min(count, tile.count), replace=False))
                for tile, count in zip(tiles, counts, strict=True)
            ]
        )
        # Blank windows would spend the axes on the difference between blank and busy.
        windows = windows[_squares(windows) > 0.4 * _squares(self.space.mean)]
        unlike = np.argsort(self.space.distances(windows))[int(FACE_LIKE * len(windows)) :]
        return Subspace.fit(np.vstack([windows[unlike], self.clutter]), BACKGROUND_AXES)


@dataclass(frozen=True)
class FaceSpace:
    """All that `find_faces` knows of faces."""

    aspect: float  # width over height of a face's box in a scene
    by_rule: Mapping[str, Eigenfaces]

    @classmethod
    def learn(cls, faces: np.ndarray, aspect: float | None = None) -> "FaceSpace":
        """Learn from aligned faces, uint8 (n, height, width).

        `aspect` is their width over their height before they were stretched to that size, if it differed.
        """
        if faces.ndim != 3 or faces.dtype != np.uint8 or not faces.size:
            raise InputError(f"give uint8 faces of shape (n, height, width), not {faces.dtype} {faces.shape}")
        aspect = float(aspect or faces.shape[2] / faces.shape[1])
        grid = Grid.shaped(aspect)
        small = [cv2.resize(face, grid.size, interpolation=cv2.INTER_AREA) for face in faces]
        small += [face[:, ::-1] for face in small]
        scrambled = [_scramble(small[turn * len(small) // CLUTTER], turn) for turn in range(CLUTTER)]
        by_rule = {}
        for rule, features in RULES.items():
            vectors, clutter = grid.describe(small, features), grid.describe(scrambled, features)
            space = Subspace.fit(vectors, FACE_AXES)
            threshold = space.distances(vectors).max()  # eq. 2.3.1.3
            if rule == "gradients":
                # A few training faces lie almost in their own space, far nearer than any new face will.
                threshold = max(threshold, np.median(space.distances(clutter)))
            by_rule[rule] = Eigenfaces(space, float(threshold), clutter)
        return cls(aspect, by_rule)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"aspect": np.array([self.aspect])}
        for rule, faces in self.by_rule.items():
            parts = {**vars(faces.space), "threshold": np.array([faces.threshold]), "clutter": faces.clutter}
            arrays |= {f"{rule}_{name}": part for name, part in parts.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FaceSpace":
        by_rule = {
            rule: Eigenfaces(
                Subspace(*(arrays[f"{rule}_{name}"] for name in ("mean", "axes", "variances"))),
                arrays[f"{rule}_threshold"].item(),
                arrays[f"{rule}_clutter"],
            )
            for rule in RULES
        }
        return cls(arrays["aspect"].item(), by_rule)


FACE_WEIGHT = 0.3
RIDGE = 2.0


class FisherAxis:
    """The direction that best parts faces from one scene's background."""

    def __init__(self, faces: Subspace, background: Subspace):
        # The pooled covariance is spreadᵀ spread + noise × I, which Woodbury's identity inverts cheaply.
        spaces = ((background, 1.0), (faces, FACE_WEIGHT))
        spread = np.vstack([s.axes * np.sqrt(weight * s.variances[:-1, None]) for s, weight in spaces])
        noise = RIDGE * sum(weight * s.variances[-1] for s, weight in spaces)
        inner = spread @ spread.T + noise * np.eye(len(spread), dtype=np.float32)
        self._explained = np.linalg.inv(np.linalg.cholesky(inner)) @ spread
        self._origin = background.mean
        gap = faces.mean - background.mean
        direction = gap - self._explained.T @ (self._explained @ gap)
        self._gap = max(float(direction @ gap), 1e-6)
        self._direction = direction / self._gap

    def positions(self, tile: Tile) -> np.ndarray:
        """Where each window lies, from 0 at the background's mean to 1 at the faces'."""
        return tile.dot(self._direction) - self._origin @ self._direction

    def cosines(self, vectors: np.ndarray) -> np.ndarray:
        """How nearly each vector points at the faces' mean, once the pooled covariance is whitened."""
        centred = vectors - self._origin
        lengths = np.maximum(_squares(centred) - _squares(centred @ self._explained.T), 1e-6)
        return centred @ self._direction * np.sqrt(self._gap / lengths)


def _scramble(face: np.ndarray, turn: int) -> np.ndarray:
    """A face turned and shifted until it has the texture of a photo and nothing of a face's layout."""
    turned = cv2.resize(np.rot90(face, 1 + turn % 3), face.shape[::-1])
    return np.roll(turned, (7 * turn, 11 * turn), axis=(0, 1))


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)
