"""Feature maps of a scene at every scale, and the windows in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CELL = 4  # Pixels across a cell, and between neighbouring windows.
CELLS = 120  # About this many cover a face.
SCALE_STEP = 2 ** (1 / 4)
TILE = 160  # Windows across a tile. Tiles bound the memory that a large scene needs.
NOISE = 6.0  # Gradients this weak count as flat, and are not amplified.

Features = Callable[[np.ndarray], np.ndarray]


def gradients(grey: np.ndarray) -> np.ndarray:
    """The strength of 8 gradient directions in each cell, relative to its neighbourhood: (rows, columns, 8)."""
    right, down = (slope.astype(np.float32) for slope in cv2.spatialGradient(grey))
    left, up = -right, -down
    level, upright = np.abs(right), np.abs(down)
    half = (grey.shape[1] * 2 // CELL, grey.shape[0] * 2 // CELL)
    whole = (half[0] // 2, half[1] // 2)

    def pooled(part: np.ndarray) -> np.ndarray:
        halves = cv2.resize(
            cv2.threshold(part, 0, 0, cv2.THRESH_TOZERO)[1], half, interpolation=cv2.INTER_AREA
        )
        return cv2.resize(cv2.GaussianBlur(halves, (3, 3), 0), whole, interpolation=cv2.INTER_AREA)

    # A gradient is the sum of its nearest axis and its nearest diagonal, which needs no angles.
    axes = [pooled(a - b) for a, b in ((right, upright), (left, upright), (down, level), (up, level))]
    diagonals = [2**0.5 * pooled(np.minimum(a, b)) for a in (right, left) for b in (down, up)]
    cells = np.array(axes + diagonals)
    cells /= cv2.GaussianBlur(cells.sum(axis=0), (3, 3), 0) + NOISE
    return cv2.merge(list(np.sqrt(cells)))


def pixels(grey: np.ndarray) -> np.ndarray:
    """2 × 2 grey levels in each cell: (rows, columns, 4)."""
    rows, columns = grey.shape[0] // CELL, grey.shape[1] // CELL
    small = cv2.resize(grey, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    return small.reshape(rows, 2, columns, 2).swapaxes(1, 2).reshape(rows, columns, 4)


RULES: dict[str, Features] = {"gradients": gradients, "literal": pixels}


@dataclass(frozen=True)
class Grid:
    """The cells that cover a face. Its outer ring depends on what lies beyond it, so no window holds that."""

    columns: int
    rows: int

    @classmethod
    def shaped(cls, aspect: float) -> "Grid":
        return cls(max(4, round((CELLS * aspect) ** 0.5)), max(4, round((CELLS / aspect) ** 0.5)))

    @property
    def size(self) -> tuple[int, int]:
        return self.columns * CELL, self.rows * CELL

    def describe(self, faces: list[np.ndarray], features: Features) -> np.ndarray:
        """One window for each image of the grid's size: (n, d)."""
        cells = features(np.vstack(faces)).reshape(len(faces), self.rows, self.columns, -1)
        return cells[:, 1:-1, 1:-1].reshape(len(faces), -1)


class Tile:
    """The windows of one part of a scene at one scale."""

    def __init__(self, cells: np.ndarray, grid: Grid, origin: tuple[float, float], step: tuple[float, float]):
        self.grid, self.origin, self.step = grid, origin, step
        # A view: (rows of cells, windows across, one row of a window).
        self.strips = sliding_window_view(cells[1:-1, 1:-1], grid.columns - 2, axis=1).swapaxes(2, 3)
        self.shape = (cells.shape[0] - grid.rows + 1, cells.shape[1] - grid.columns + 1)
        self.count = self.shape[0] * self.shape[1]

    def vectors(self, which: np.ndarray) -> np.ndarray:
        """The windows with these numbers: (n, d)."""
        rows, columns = np.divmod(which, self.shape[1])
        strips = self.strips[rows[:, None] + np.arange(self.grid.rows - 2), columns[:, None]]
        return strips.reshape(len(which), np.prod(strips.shape[1:]))

    def boxes(self, which: np.ndarray) -> np.ndarray:
        """Their x, y, width and height in the scene: (n, 4)."""
        corners = np.column_stack(np.divmod(which, self.shape[1])[::-1]) * self.step + self.origin
        sides = np.multiply((self.grid.columns, self.grid.rows), self.step)
        return np.hstack([corners, np.broadcast_to(sides, corners.shape)])

    def dot(self, axis: np.ndarray) -> np.ndarray:
        """Every window's product with `axis`, as a map, without writing the windows out."""
        by_row = axis.reshape(self.grid.rows - 2, -1)
        parts = by_row @ self.strips.reshape(-1, by_row.shape[1]).T
        parts = parts.reshape(len(by_row), -1, self.shape[1])
        return np.sum([part[row : row + self.shape[0]] for row, part in enumerate(parts)], axis=0)


class Pyramid:
    """A scene with its successive halvings, from which any region is cut cheaply and without aliasing."""

    def __init__(self, scene: np.ndarray):
        self.levels = [scene]
        while min(self.levels[-1].shape) >= 32:
            height, width = (side // 2 for side in self.levels[-1].shape)
            even = self.levels[-1][: 2 * height, : 2 * width]
            self.levels.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))

    def cut(self, box: Sequence[float], size: tuple[int, int]) -> np.ndarray:
        x, y, width, height = box
        level = min(max(int(width / size[0]).bit_length() - 1, 0), len(self.levels) - 1)
        shrink = 2**level
        across, down = width / size[0] / shrink, height / size[1] / shrink
        matrix = np.array(
            [[across, 0, x / shrink + (across - 1) / 2], [0, down, y / shrink + (down - 1) / 2]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.levels[level], matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def tiles(self, grid: Grid, aspect: float, min_face: float, features: Features) -> Iterator[Tile]:
        """All windows from `min_face` wide up, the largest first. They may leave the frame by a cell."""
        height, width = self.levels[0].shape
        largest = 1.15 * min(width, height * aspect)
        scales = int(np.log(largest / min_face) / np.log(SCALE_STEP)) + 1 if largest >= min_face else 0
        for scale in reversed(range(scales)):
            face = min_face * SCALE_STEP**scale
            step = (face / grid.columns, face / aspect / grid.rows)
            across, down = round(width / step[0]) + 3 - grid.columns, round(height / step[1]) + 3 - grid.rows
            for top in range(0, down, TILE):
                for left in range(0, across, TILE):
                    columns = min(TILE, across - left) + grid.columns - 1
                    rows = min(TILE, down - top) + grid.rows - 1
                    origin = ((left - 1) * step[0], (top - 1) * step[1])
                    part = self.cut(
                        (*origin, columns * step[0], rows * step[1]), (columns * CELL, rows * CELL)
                    )
                    yield Tile(features(part), grid, origin, step)
