"""Many fits of the same rows for the price of one neighbor search."""

from typing import Any

import numpy as np
from sklearn.base import clone

from briskmap.diagnostics.distances import distances_of, subset
from briskmap.estimators.umap import UMAP
from briskmap.metrics.identity import distinct
from briskmap.runtime.arrays import Array
from briskmap.runtime.threads import using
from briskmap.values import Matrix


class Refits:
    """Fits like `umap` with up to `n_neighbors`, of all the rows of X or of some."""

    def __init__(self, X: Matrix, umap: UMAP, n_neighbors: int, y: Array | None = None) -> None:
        with using(umap.n_jobs):
            source = distances_of(X, umap.metric, umap.metric_kwds, umap.pca)
            # A fit merges copies only where it searches by itself.
            self._first, self._kinds = distinct(source.hashes)
            if len(self._first) < 2:
                raise ValueError("All the rows of X are the same, so there is nothing to lay out.")
            found = source.take(self._first).neighbors(min(n_neighbors, len(self._first)) - 1)
        self._X, self._y, self._umap = X, y, umap
        self._indices = np.c_[np.arange(len(self._first), dtype=np.int32), found.indices]
        self._distances = np.c_[
            np.zeros(len(self._first)), found.distances * np.float64(found.unit)
        ]

    def __call__(self, rows: Array | None = None, **parameters: Any) -> Array:
        """The layout of `rows`, which rise, with some of the parameters changed."""
        kinds = self._kinds if rows is None else self._kinds[rows]
        kept = np.flatnonzero(np.bincount(kinds))
        place = np.full(len(self._first) + 1, -1, np.int32)  # the last is for a missing neighbor
        place[kept] = np.arange(len(kept))
        umap = clone(self._umap).set_params(verbose=False, unique=False, **parameters)
        umap.set_params(
            n_neighbors=min(umap.n_neighbors, len(kept)),
            precomputed_knn=(place[self._indices[kept]], self._distances[kept]),
        )
        first = self._first[kept]
        if not isinstance(umap.init, str):
            umap.set_params(init=np.asarray(umap.init)[first])
        y = None if self._y is None else self._y[first]
        return umap.fit(subset(self._X, first, umap.metric), y).embedding_[place[kinds]]
