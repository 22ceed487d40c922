"""Marks too many to draw one by one, summed into the pixels of an image."""

from dataclasses import dataclass

import numpy as np

from briskmap.runtime.arrays import Array

_BATCH = 1 << 21  # steps along lines at a time


@dataclass(frozen=True)
class Grid:
    """Square pixels over a set of points."""

    corner: Array
    step: float
    width: int
    height: int

    @classmethod
    def over(cls, points: Array, side: int) -> "Grid":
        corner, spans = points.min(axis=0), np.ptp(points, axis=0)
        step = float(spans.max()) / (side - 1) or 1.0
        width, height = (spans / step).astype(int) + 2
        return cls(corner - step / 2, step, width, height)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        left, bottom = map(float, self.corner)
        return left, left + self.width * self.step, bottom, bottom + self.height * self.step

    def sums(self, points: Array, weights: Array | None = None) -> Array:
        x, y = ((points[:, axis] - self.corner[axis]) / self.step for axis in (0, 1))
        pixels = y.astype(np.int64) * self.width + x.astype(np.int64)
        sums = np.bincount(pixels, weights, self.width * self.height)
        return sums.reshape(self.height, self.width)


def _opacity(amounts: Array, least: float) -> Array:
    """By the log of the amount, so that a lone mark shows and a crowd keeps its shape."""
    present = amounts > 0
    if not present.any():
        return amounts
    levels = np.log1p(amounts / np.quantile(amounts[present], 0.05))
    return present * np.minimum(
        1, least + (1 - least) * levels / np.quantile(levels[present], 0.95)
    )


def shade_points(grid: Grid, points: Array, colors: Array) -> Array:
    """RGBA pixels in the mean color of their points, so that no class hides another."""
    counts = grid.sums(points)
    means = [grid.sums(points, part) / np.maximum(counts, 1) for part in colors.T[:3]]
    return np.dstack([*means, _opacity(counts, 0.45)]).clip(0, 1)


def shade_lines(grid: Grid, starts: Array, ends: Array, weights: Array) -> Array:
    """The opacity of each pixel, from the weights of the lines through it."""
    counts = 1 + (np.linalg.norm(ends - starts, axis=1) / grid.step).astype(np.int64)
    ink, batches = np.zeros((grid.height, grid.width)), np.cumsum(counts) // _BATCH
    for batch in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(batches)) + 1):
        steps, firsts = counts[batch], np.cumsum(counts[batch]) - counts[batch]
        taken = (np.arange(steps.sum()) - firsts.repeat(steps)).astype(np.float32) + 0.5
        strides = (ends[batch] - starts[batch]).T / steps.astype(np.float32)
        along = starts[batch].T.repeat(steps, 1) + taken * strides.repeat(steps, 1)
        ink += grid.sums(along.T, weights[batch].repeat(steps))
    return _opacity(ink, 0) ** 1.8
