"""One embedding beside its input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
from sklearn.utils import check_array
from threadpoolctl import threadpool_limits

from briskmap.diagnostics import fidelity, islands, separation
from briskmap.diagnostics.distances import Distances, check_flat, distances_of, with_keywords
from briskmap.diagnostics.separation import Cluster
from briskmap.estimators.umap import UMAP
from briskmap.metrics.identity import distinct
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive
from briskmap.runtime.threads import using
from briskmap.values import Neighbors

FEWEST_ROWS = 4


def _once[T](method: Callable[[Any], T]) -> cached_property[T]:
    """A property that is computed on first use, with the diagnosis's threads."""

    @wraps(method)
    def threaded(self: "Diagnosis") -> T:
        with using(self._n_jobs):
            return method(self)

    return cached_property(threaded)


def points_of(embedding: Any) -> Array:
    """The coordinates in an array, or in a fitted estimator's `embedding_`."""
    if hasattr(embedding, "fit") and not hasattr(embedding, "embedding_"):
        raise ValueError(f"This {type(embedding).__name__} has no embedding_. Fit it first.")
    return check_array(getattr(embedding, "embedding_", embedding), input_name="embedding")


class Diagnosis:
    """How true an embedding is to the rows of X. Each attribute is computed when first read.

    Parameters
    ----------
    X : array, sparse matrix or data frame
    embedding : array or fitted estimator
        From any method.
    metric, metric_kwds, pca
        The distance between rows of X, as for `UMAP`. A fitted `UMAP` gives its own.
    n_neighbors : int
        The size of a neighborhood, not counting the row. It shrinks to under half of the rows.
    clusters : array
        A label for each row, to test in place of the clusters that are visible on the map.
    random_state : int
        Chooses the samples.
    n_jobs : int
        Threads; -1 is every core.
    """

    def __init__(
        self,
        X: Any,
        embedding: Any,
        *,
        metric: str | Callable[..., Any] | None = None,
        metric_kwds: dict[str, Any] | None = None,
        pca: int | None = None,
        n_neighbors: int = 15,
        clusters: Sequence[Any] | Array | None = None,
        random_state: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        if isinstance(embedding, UMAP):
            check_flat(embedding)
            if metric is None:
                metric, pca = embedding.metric, pca or embedding.pca
                metric_kwds = metric_kwds or embedding.metric_kwds
        X, metric_kwds = with_keywords(X, metric, metric_kwds)
        self.embedding = points_of(embedding)
        if len(self.embedding) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but the embedding {len(self.embedding)}.")
        if n_neighbors < 1:
            raise ValueError(f"n_neighbors must be at least 1, not {n_neighbors}.")
        if clusters is not None and np.shape(clusters) != X.shape[:1]:
            raise ValueError(f"clusters must have one label for each of {X.shape[0]} rows.")
        self.metric = metric or "euclidean"
        with using(n_jobs):
            source = distances_of(X, self.metric, metric_kwds, pca)
            layout = distances_of(self.embedding)
            # Copies in one place would be each other's neighbors, and flatter every score.
            self._first, self._kinds = distinct(source.hashes + 3 * layout.hashes)
            self._source: Distances = source.take(self._first)
            self._layout: Distances = layout.take(self._first)
        if len(self._first) < FEWEST_ROWS:
            raise ValueError(
                f"Diagnostics need at least {FEWEST_ROWS} distinct rows, not {len(self._first)}."
            )
        self.n_neighbors = min(n_neighbors, (len(self._first) - 1) // 2)
        self._points = self.embedding[self._first].astype(np.float64)
        self._given = None if clusters is None else np.asarray(clusters)
        self._key, self._n_jobs = derive(random_state, "diagnosis"), n_jobs

    @_once
    def _true(self) -> Neighbors:
        return self._source.neighbors(self.n_neighbors)

    @_once
    def _shown(self) -> Neighbors:
        return self._layout.neighbors(self.n_neighbors)

    @_once
    def neighbors(self) -> Array:
        """Each row's nearest other rows in the input, nearest first."""
        return self._first[self._true.indices][self._kinds]

    @_once
    def neighbors_kept_by_row(self) -> Array:
        """The share of each row's nearest on the map that are among its nearest in the input."""
        return fidelity.neighbors_kept(self._source, self._true, self._shown)[self._kinds]

    @property
    def neighbors_kept(self) -> float:
        return float(self.neighbors_kept_by_row[self._first].mean())

    @_once
    def trustworthiness(self) -> float:
        """Whether neighbors on the map are near in the input: 1 at best, 0.5 by chance."""
        return fidelity.rank_score(self._source, self._shown.indices, self._key)

    @_once
    def continuity(self) -> float:
        """Whether neighbors in the input are near on the map: 1 at best, 0.5 by chance."""
        return fidelity.rank_score(self._layout, self._true.indices, self._key)

    @_once
    def triplet_accuracy(self) -> float:
        """How often the nearer of two random rows is the nearer on the map: 0.5 by chance."""
        return fidelity.triplet_accuracy(self._source, self._layout, self._key)

    @_once
    def density_correlation(self) -> float:
        """The rank correlation of each row's mean distance to its neighbors, on the two sides."""
        sides = self._true, self._shown
        return fidelity.rank_correlation(*(side.distances.mean(axis=1) for side in sides))

    @_once
    def cluster_distance_correlation(self) -> float:
        """The rank correlation of the distances between clusters. NaN for fewer than three."""
        return fidelity.cluster_distances(self._source, self._layout, self._groups, self._key)

    @_once
    def _clusters(self) -> Array:
        if self._given is None:
            return islands.islands(self._points, self._key)
        return islands.by_size(np.unique(self._given[self._first], return_inverse=True)[1])

    @_once
    def _groups(self) -> list[Array]:
        count = min(separation.MOST, int(sum(np.bincount(self._clusters) >= separation.SMALLEST)))
        return [np.flatnonzero(self._clusters == label) for label in range(count)]

    @_once
    def labels(self) -> Array:
        """Each row's cluster, numbered from the one with the most distinct rows."""
        return self._clusters[self._kinds]

    @_once
    def clusters(self) -> list[Cluster]:
        """The test of each cluster with 15 distinct rows or more, up to 50. Empty for just one."""
        true, sizes = self._true.indices, np.bincount(self.labels)
        with threadpool_limits(1, "blas"):  # on matrices this small, its threads only wait
            tested = separation.separation(
                self._source, self._clusters, self._groups, true, self._key
            )
        return [replace(each, size=int(sizes[each.label])) for each in tested]

    @_once
    def homes(self) -> Array:
        """The cluster that holds over half of each row's true neighbors, or else its own."""
        return islands.homes(self._clusters, self._true.indices)[self._kinds]

    @property
    def misplaced(self) -> Array:
        """True for rows that are drawn in one cluster, with most true neighbors in another."""
        return self.homes != self.labels

    @_once
    def reliability(self) -> Array:
        """The share of each row's true neighbors that are drawn nearby, in the same cluster."""
        true = self._true.indices
        return fidelity.reliability(self._points, true, self._clusters, self._key)[self._kinds]

    def scores(self) -> dict[str, float]:
        """The overall figures, by the names of their attributes."""
        names = (
            "neighbors_kept trustworthiness continuity triplet_accuracy density_correlation "
            "cluster_distance_correlation"
        )
        return {name: getattr(self, name) for name in names.split()}
