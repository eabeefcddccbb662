"""Find every face in a scene: screen all windows, judge the likely ones, refine their boxes."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from faceindex.errors import InputError
from faceindex.scenes.spaces import Eigenfaces, FaceSpace, FisherAxis, Subspace
from faceindex.scenes.windows import RULES, Grid, Pyramid, Tile

SMALLEST_FACE = 16  # Below this a face has too few pixels to be told from clutter.
DEFAULT_FACE = 40
DEFAULT_SHARE = 1 / 25  # of the side of a square with the scene's area
BACKGROUND_WINDOWS = 200_000  # The background is learnt from the first this many; later tiles stream.

SCREEN = 0.35  # Position on the Fisher axis from which a window is judged at all.
LIKELY = 0.45  # Score from which its box is refined.
ACCEPT = 0.85  # Score from which it is a face.
COSINE = 2.0
OVERLAP = 0.4  # Two boxes show one face if they share this much of the smaller.
STEPS = (0.05, 0.03)  # Of each round of refinement, in face widths.


class Found(NamedTuple):
    box: tuple[float, float, float, float]  # x, y, width, height; it may leave the frame
    score: float  # above 0; higher is surer


def find_faces(
    scene: np.ndarray, space: FaceSpace, min_face: int | None = None, rule: str = "gradients"
) -> list[Found]:
    """The faces in a grey scene, best first, each framed as the training faces were.

    `min_face` is the width in pixels of the smallest face to look for. By default it is 40, or for a
    scene of over a megapixel, √area / 25: the time is then bounded whatever the scene's size.
    """
    if scene.ndim != 2 or scene.dtype != np.uint8:
        raise InputError(f"give a grey uint8 scene, not {scene.dtype} of shape {scene.shape}")
    if rule not in RULES:
        raise InputError(f"unknown rule {rule!r}: choose one of {', '.join(RULES)}")
    if min_face is not None and min_face < SMALLEST_FACE:
        raise InputError(f"--min-face {min_face}: the limit is {SMALLEST_FACE} pixels or more")
    width = min_face or max(DEFAULT_FACE, DEFAULT_SHARE * scene.size**0.5)

    pyramid, grid = Pyramid(scene), Grid.shaped(space.aspect)
    tiles = pyramid.tiles(grid, space.aspect, width, RULES[rule])
    first = _take(tiles, BACKGROUND_WINDOWS)
    if not first:
        return []
    faces = space.by_rule[rule]
    judge = (_Literal if rule == "literal" else _Strengthened)(faces, faces.background(first))
    boxes, scores = map(np.concatenate, zip(*map(judge.candidates, chain(first, tiles)), strict=True))
    boxes, scores = _suppress(boxes, scores)
    if rule != "literal" and len(boxes):
        boxes, scores = _suppress(*_refine(boxes, judge, pyramid, grid))
    return [
        Found(tuple(box), score)
        for box, score in zip(boxes.tolist(), scores.tolist(), strict=True)
        if score > 0
    ]


class _Literal:
    """The paper's rule: nearer the face space than the background space, and within the threshold."""

    def __init__(self, faces: Eigenfaces, background: Subspace):
        self.faces, self.background = faces, background

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        distances = self.faces.space.distances(vectors)
        nearer = np.log(self.background.distances(vectors) / distances)
        return np.where(distances <= self.faces.threshold, nearer, -NEVER)

    def candidates(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        scores = self.scores(tile.vectors(np.arange(tile.count)))
        peaks = _peaks(scores.reshape(tile.shape), 0)
        return tile.boxes(peaks), scores[peaks]


NEVER = 10.0


class _Strengthened(_Literal):
    """The same, helped by the Fisher axis between the two spaces, which also screens windows cheaply."""

    def __init__(self, faces: Eigenfaces, background: Subspace):
        super().__init__(faces, background)
        self.axis = FisherAxis(faces.space, background)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return super().scores(vectors) + COSINE * self.axis.cosines(vectors) - ACCEPT

    def candidates(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        peaks = _peaks(self.axis.positions(tile), SCREEN)
        scores = self.scores(tile.vectors(peaks))
        likely = scores > LIKELY - ACCEPT
        return tile.boxes(peaks[likely]), scores[likely]


def _refine(
    boxes: np.ndarray, judge: _Literal, pyramid: Pyramid, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Move each box to the top of a parabola through its neighbours' scores: across, down and in size."""

    def scores(boxes: np.ndarray) -> np.ndarray:
        crops = [pyramid.cut(box, grid.size) for box in boxes.reshape(-1, 4).tolist()]
        return judge.scores(grid.describe(crops, RULES["gradients"])).reshape(boxes.shape[:-1])

    moves = np.array([[1, 0, 0, 0], [0, grid.columns / grid.rows, 0, 0], [-0.75, -0.75, 1.5, 1.5]])
    here = scores(boxes)
    for step in STEPS:
        shifts = step * moves * np.tile(boxes[:, None, 2:], 2)
        ahead, behind = scores(boxes[:, None] + np.stack([shifts, -shifts]))
        bend = np.maximum(2 * here[:, None] - ahead - behind, 1e-6)
        boxes = boxes + np.einsum("nm,nmi->ni", np.clip((ahead - behind) / (2 * bend), -1, 1), shifts)
        here = scores(boxes)
    return boxes, here


def _take(tiles: Iterator[Tile], windows: int) -> list[Tile]:
    taken = []
    while windows > 0 and (tile := next(tiles, None)):
        taken.append(tile)
        windows -= tile.count
    return taken


def _peaks(scores: np.ndarray, floor: float) -> np.ndarray:
    """The numbers of the windows that beat `floor` and their eight neighbours."""
    return np.flatnonzero((scores > floor) & (scores >= cv2.dilate(scores, np.ones((3, 3), np.uint8))))


def _suppress(boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Best first, without the boxes that overlap a better one."""
    starts, ends, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2:].prod(axis=1)
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        shared = np.minimum(ends[left], ends[best]) - np.maximum(starts[left], starts[best])
        left = left[shared.clip(0).prod(axis=1) < OVERLAP * np.minimum(areas[left], areas[best])]
    return boxes[kept], scores[kept]
