"""The neighbor search alone, as a scikit-learn transformer."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from briskmap.estimators.constraints import CONSTRAINTS
from briskmap.estimators.frames import categories_of
from briskmap.estimators.inputs import check_rows, output_dtype
from briskmap.estimators.umap import UMAP
from briskmap.model.model import Model
from briskmap.model.serve import prepare
from briskmap.runtime.arrays import Array, grouped, offsets
from briskmap.runtime.threads import using

_MODES = ("distance", "connectivity")


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows into a sparse graph of their nearest training rows, like `KNeighborsTransformer`.

    The search is UMAP's: exact below 4,096 distinct training rows, and approximate from there on.

    Parameters
    ----------
    n_neighbors : int
        Neighbors of each row. A training row is its own nearest, so as in scikit-learn, "distance"
        mode stores one more.
    mode : "distance" or "connectivity"
        Whether the graph holds distances or ones.
    metric : str or callable
        Any metric of `UMAP` but "precomputed".
    metric_params : dict
        The metric's own parameters.
    n_jobs : int
        Threads; -1 is every core. The result does not depend on it.
    random_state : int, RandomState or Generator
        A seed gives the same neighbors on any number of threads.

    Attributes
    ----------
    n_samples_fit_ : int
    """

    _parameter_constraints = {  # noqa: RUF012
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "mode": [StrOptions(set(_MODES))],
        "metric_params": [dict, None],
        **{name: CONSTRAINTS[name] for name in ("metric", "n_jobs", "random_state")},
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        mode: str = "distance",
        metric: str | Callable[..., Any] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. `y` is ignored."""
        self._validate_params()
        if self.metric == "precomputed":
            raise ValueError(
                "metric='precomputed' leaves nothing to search for. "
                "Use scikit-learn's KNeighborsTransformer."
            )
        categories = categories_of(X) if self.metric == "gower" else None
        rows = check_rows(self, X, True, categories)
        if (n := rows.shape[0]) < 2:
            raise ValueError("X has 1 sample, which has no neighbors.")
        self._search = UMAP(
            n_neighbors=min(n, self.n_neighbors + 1),
            metric=self.metric,
            metric_kwds=self.metric_params,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            transform_mode="graph",
            unique=True,
            disconnection_distance=np.inf,
        ).fit(rows if categories is None else X)
        del self._search.graph_
        self.n_samples_fit_ = self._n_features_out = n
        self._dtype = output_dtype(rows)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sp.csr_matrix:
        """Fit, and return the graph of the training rows. Each is its own first neighbor."""
        self.fit(X)
        return self._graph(*self._own(self.n_neighbors + (self.mode == "distance")), self.mode)

    def transform(self, X: Any) -> sp.csr_matrix:
        """The graph from the rows of X to the training rows. Each row is stored nearest first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and numbers of the nearest training rows. Without X, of each one's others."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral) or int(k) < 1:
            raise ValueError(f"n_neighbors must be a whole number from 1 up, not {k!r}.")
        if X is None:
            distances, indices = (each[:, 1:] for each in self._own(int(k) + 1))
        else:
            distances, indices = self._query(X, int(k))
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sp.csr_matrix:
        """`kneighbors` as a sparse matrix of distances or ones."""
        if mode not in _MODES:
            raise ValueError(f"mode must be 'distance' or 'connectivity', not {mode!r}.")
        distances, indices = self.kneighbors(X, n_neighbors)
        return self._graph(distances, indices, mode)

    def _model_for(self, k: int) -> Model:
        if k > self.n_samples_fit_:
            raise ValueError(
                f"{k} neighbors are needed for each row, but there are only "
                f"{self.n_samples_fit_} training rows. Lower n_neighbors."
            )
        return self._search._fitted()

    def _own(self, k: int) -> tuple[Array, Array]:
        """The k nearest to each training row, itself first."""
        model = self._model_for(k)
        found, m = model.neighbors, len(model.first)
        if found.indices.shape[1] < min(k, m) - 1:
            raise ValueError(f"This search was fitted with n_neighbors={self.n_neighbors} only.")
        indices = np.c_[np.arange(m, dtype=np.int32), found.indices][:, :k]
        distances = np.c_[np.zeros(m, np.float32), found.distances][:, :k]
        if m < len(model.kinds):
            indices, distances = indices[model.kinds], distances[model.kinds]
        return self._reported(model, indices, distances, k, None)

    def _query(self, X: Any, k: int) -> tuple[Array, Array]:
        model = self._model_for(k)
        with using(self.n_jobs):
            rows, hashes, _ = prepare(model, check_rows(self, X, False, model.categories))
            if k <= self.n_neighbors + 1 and np.array_equal(hashes, model.hashes[model.kinds]):
                return self._own(k)
            assert model.searchable is not None
            found = model.searchable.query(rows, hashes, min(k, len(model.first)))
        return self._reported(model, found.indices, found.distances, k, hashes)

    def _reported(
        self, model: Model, indices: Array, distances: Array, k: int, salts: Array | None
    ) -> tuple[Array, Array]:
        """From lists of distinct rows to k rows each, in the user's units."""
        if len(model.first) < len(model.kinds):
            ranks, indices = _with_copies(indices, model.kinds, k, salts)
            distances = np.take_along_axis(distances, ranks, axis=1)
        if (lacking := indices[:, -1] < 0).any():
            raise ValueError(
                f"Row {lacking.argmax()} has a finite distance to fewer than {k} training rows."
            )
        distances = np.multiply(distances, model.neighbors.unit, dtype=np.float64)
        return distances.astype(self._dtype, copy=False), indices

    def _graph(self, distances: Array, indices: Array, mode: str) -> sp.csr_matrix:
        n, k = indices.shape
        values = distances.ravel() if mode == "distance" else np.ones(n * k, self._dtype)
        return sp.csr_matrix(
            (values, indices.ravel(), np.arange(n + 1) * k), (n, self.n_samples_fit_)
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric in ("nan_euclidean", "gower")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _with_copies(lists: Array, kinds: Array, k: int, salts: Array | None) -> tuple[Array, Array]:
    """The first k rows of each list of distinct rows, once each is followed by its copies.

    Return their ranks in `lists`, and their numbers. Each list enters a group of copies at a place
    of its own, so that no copy is favored. Without `salts`, list i is row i's and begins with it.
    """
    members, sizes = grouped(kinds), np.bincount(kinds)
    starts, n = offsets(sizes), len(lists)
    if salts is None:
        salts = np.empty(n, np.int64)
        salts[members] = np.arange(n) - starts[kinds[members]]
        salts += sizes[kinds] * kinds  # or rows without a copy would all enter at the first
    counts = np.where(lists < 0, k, sizes[lists])
    taken = np.diff(np.minimum(counts.cumsum(axis=1), k), axis=1, prepend=0).ravel()
    entries = np.repeat(np.arange(lists.size), taken).reshape(n, k)
    groups, steps = lists.ravel()[entries], np.arange(n * k).reshape(n, k) - offsets(taken)[entries]
    rows = members[starts[groups] * (groups >= 0) + (salts[:, None] + steps) % sizes[groups]]
    return entries % lists.shape[1], np.where(groups < 0, -1, rows)
