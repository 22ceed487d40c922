"""`pca=`: rows reduced to their leading principal components before the metric sees them."""

from dataclasses import dataclass

import numpy as np

from briskmap.metrics.pca import Projection, principal_axes
from briskmap.metrics.space import Space, fit_space
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, sample
from briskmap.values import Matrix, Rows

_FITTED_ENTRIES = 1 << 23


@dataclass(frozen=True)
class Reduction:
    space: Space
    projection: Projection
    n_components: int

    def scores(self, rows: Rows) -> Array:
        scores = self.projection(self.space.proxy(rows))[:, : self.n_components]
        return np.multiply(scores, self.space.scale, dtype=np.float64)

    def restore(self, scores: Array) -> Array:
        """The rows that have these scores and lie in the plane of the axes."""
        axes, mean = self.projection.axes[:, : self.n_components], self.projection.mean
        rows = (scores @ axes.T + mean * np.float64(self.space.scale))[:, : self.space.n_features]
        return rows if self.space.offset is None else rows + self.space.offset

    def __call__(self, X: Matrix, first_row: int = 0) -> Array:
        return self.scores(self.space.prepare(X, first_row).rows)


def reduce(X: Matrix, n_components: int, key: int) -> tuple[Reduction, Array]:
    """Fit the axes on a large sample of X, and return the scores of all of it."""
    space, n = fit_space(X, "euclidean", {}), X.shape[0]
    rows = space.prepare(X).rows
    size = max(100 * n_components, _FITTED_ENTRIES * n // (1 + X.size))
    some = space.proxy(rows[sample(derive(key, "rows"), n, size)])
    reduction = Reduction(
        space, principal_axes(some, n_components, key, rounds=6, spare=12), n_components
    )
    return reduction, reduction.scores(rows)
