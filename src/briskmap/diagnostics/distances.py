"""Distances between the rows of an input or of a map, by the search that a fit uses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from briskmap.estimators import parameters
from briskmap.estimators.frames import categories_of
from briskmap.estimators.inputs import check_rows
from briskmap.estimators.umap import UMAP
from briskmap.metrics.reduction import reduce
from briskmap.metrics.space import Space, fit_space
from briskmap.neighbors import given
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array
from briskmap.runtime.threads import over
from briskmap.values import Matrix, Neighbors, Rows, take


@dataclass(frozen=True)
class Measured:
    """Rows under a metric. Distances are in a unit of their own, so compare only their ratios."""

    space: Space
    rows: Rows
    hashes: Array

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, which: Array) -> "Measured":
        if len(which) == len(self):
            return self
        return Measured(self.space, take(self.rows, which), self.hashes[which])

    def neighbors(self, k: int) -> Neighbors:
        return build_index(self.space, self.rows, SearchOptions(k))[1]

    def between(self, heads: Array, tails: Array) -> Array:
        """From each head to its own row of `tails`, or to their only row."""
        measure = self.space.measurer(self.rows, self.rows)
        heads, tails = (np.ascontiguousarray(each, np.int32) for each in (heads, tails))
        out = np.empty((len(heads), tails.shape[1]), np.float32)

        def measure_some(start: int, stop: int) -> None:
            listed = tails if len(tails) == 1 else tails[start:stop]
            out[start:stop] = self.space.report(measure(heads[start:stop], listed))

        over(len(heads), 1 + (1 << 16) // tails.shape[1], measure_some)
        return out


@dataclass(frozen=True)
class Given:
    """The same for the rows `numbers` of a dense matrix of distances."""

    matrix: Array
    numbers: Array
    hashes: Array
    unit: float

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, which: Array) -> "Given":
        return Given(self.matrix, self.numbers[which], self.hashes[which], self.unit)

    def neighbors(self, k: int) -> Neighbors:
        everyone = Queries.members(np.arange(len(self)))
        return given.from_distances(self.matrix, self.numbers, self.numbers, everyone, k, self.unit)

    def between(self, heads: Array, tails: Array) -> Array:
        distances = self.matrix[self.numbers[heads, None], self.numbers[tails]]
        return (distances / self.unit).astype(np.float32)


type Distances = Measured | Given


def checked(X: Any) -> Matrix:
    """X as a NumPy or CSR array, under the rules of `UMAP.fit`."""
    return check_rows(UMAP(), X, reset=True)


def with_keywords(X: Any, metric: Any, metric_kwds: Any) -> tuple[Matrix, dict[str, Any]]:
    """The same for any metric: gower's keywords name the columns that held a frame's categories."""
    categories = categories_of(X) if metric == "gower" else None
    keywords = parameters._metric_kwds(UMAP(metric_kwds=metric_kwds), categories)
    return check_rows(UMAP(), X, True, categories), keywords


def with_umap(X: Any, umap: UMAP) -> tuple[Matrix, UMAP]:
    """The checked X, and an unfitted UMAP that reads it as `umap` reads the original."""
    X, keywords = with_keywords(X, umap.metric, umap.metric_kwds)
    return X, check_flat(clone(umap)).set_params(metric_kwds=keywords, checkpoint=None)


def check_flat(umap: UMAP) -> UMAP:
    if umap.output_metric not in ("euclidean", "l2"):
        raise ValueError(f"Diagnostics need a flat map, not output_metric={umap.output_metric!r}.")
    return umap


def distances_of(
    X: Matrix,
    metric: str | Callable[..., Any] = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    pca: int | None = None,
) -> Distances:
    """The distances that a UMAP with these parameters starts from."""
    if metric == "precomputed":
        if sp.issparse(X) or X.shape[0] != X.shape[1]:
            raise ValueError(
                "With metric='precomputed', diagnostics need every distance in a dense square X, "
                f"not a {type(X).__name__} of shape {X.shape}."
            )
        unit = given.unit_of(X)
        return Given(X, np.arange(len(X)), given.check_distances(X, unit, infinite=False), unit)
    if pca is not None and pca < X.shape[1]:
        X = reduce(X, pca, 0)[1]
    space = fit_space(X, metric, metric_kwds or {})
    rows, hashes, _ = space.prepare(X)
    return Measured(space, rows, hashes)


def subset(X: Matrix, which: Array, metric: Any) -> Matrix:
    """The input that holds only the rows `which`, which rise."""
    if len(which) == X.shape[0]:
        return X
    return X[np.ix_(which, which)] if metric == "precomputed" else X[which]
