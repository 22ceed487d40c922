"""umap-learn's low-level functions for neighbors and graphs, on our stages.

Their lists hold the row itself first, which ours leave out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_random_state

from briskmap.estimators.neighbors import NeighborsTransformer
from briskmap.graph.bandwidths import memberships
from briskmap.graph.build import directed
from briskmap.graph.union import fuzzy_union
from briskmap.neighbors import given
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import log, showing
from briskmap.runtime.threads import using
from briskmap.values import Neighbors

INT32_MIN, INT32_MAX = -(1 << 31) + 1, (1 << 31) - 2


def no_effect(function: str, **given: bool) -> None:
    """Log the parameters that are marked as given. They tune umap-learn's own engine."""
    if names := [name for name, changed in given.items() if changed]:
        log.info("%s: briskmap has no use for %s.", function, ", ".join(names))


def seed_of(random_state: Any) -> Any:
    """The low-level functions also take the module `np.random`."""
    return check_random_state(None) if random_state is np.random else random_state


class SearchIndex:
    """A fitted search, with the calls of pynndescent's index."""

    def __init__(self, search: NeighborsTransformer) -> None:
        self.search = search

    @property
    def neighbor_graph(self) -> tuple[Array, Array]:
        k = min(self.search.n_neighbors + 1, self.search.n_samples_fit_)
        distances, indices = self.search._own(k)
        return indices, distances.astype(np.float32, copy=False)

    def query(self, query_data: Any, k: int = 10, epsilon: float = 0.1) -> tuple[Array, Array]:
        no_effect("query", epsilon=epsilon != 0.1)
        distances, indices = self.search.kneighbors(query_data, k)
        return indices, distances


def index_of(
    X: Any,
    n_neighbors: int,
    metric: Any,
    metric_kwds: Mapping[str, Any] | None,
    random_state: Any,
    n_jobs: int | None = -1,
) -> SearchIndex:
    """An index for lists of `n_neighbors` rows, the row itself among them."""
    if n_neighbors < 2:
        raise ValueError(f"n_neighbors counts the row itself, so {n_neighbors} is too few.")
    search = NeighborsTransformer(
        n_neighbors - 1,
        metric=metric,
        metric_params=dict(metric_kwds or {}),
        n_jobs=n_jobs,
        random_state=seed_of(random_state),
    )
    return SearchIndex(search.fit(X))


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    metric: Any,
    metric_kwds: Mapping[str, Any] | None,
    angular: bool,
    random_state: Any,
    low_memory: bool = True,
    use_pynndescent: bool = True,
    n_jobs: int | None = -1,
    compatibility_layout: bool = True,
    verbose: bool = False,
    nearest_neighbor_backend: str = "auto",
    graph_only: bool = False,
) -> tuple[Array, Array, SearchIndex | None]:
    """Each row's nearest rows, their distances, and an index with `query`."""
    no_effect(
        "nearest_neighbors",
        angular=angular,
        low_memory=not low_memory,
        use_pynndescent=not use_pynndescent,
        compatibility_layout=not compatibility_layout,
        nearest_neighbor_backend=nearest_neighbor_backend != "auto",
    )
    with using(n_jobs), showing(verbose):
        if metric == "precomputed":
            return *from_distances(X, n_neighbors), None
        index = index_of(X, n_neighbors, metric, metric_kwds, random_state, n_jobs)
    return *index.neighbor_graph, None if graph_only else index


def from_distances(X: Any, n_neighbors: int) -> tuple[Array, Array]:
    D = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    if D.shape[0] != D.shape[1]:
        raise ValueError(f"metric='precomputed' needs a square X, but its shape is {D.shape}.")
    D = sp.csr_array(D) if sp.issparse(D) else D
    everyone, unit = np.arange(D.shape[0], dtype=np.int32), given.unit_of(D)
    given.check_distances(D, unit, infinite=True)
    k = min(n_neighbors, len(everyone)) - 1
    found = given.from_distances(D, everyone, everyone, Queries.members(everyone), k, unit)
    distances = np.c_[np.zeros(len(everyone), np.float32), _in_units(found.distances, found)]
    return np.c_[everyone, found.indices], distances


def fast_knn_indices(X: Any, n_neighbors: int) -> Array:
    """The columns of the smallest distances in each row of a square matrix."""
    with using(-1):
        return from_distances(X, n_neighbors)[0]


def _in_units(values: Array, neighbors: Neighbors) -> Array:
    return np.multiply(values, neighbors.unit, dtype=np.float64).astype(np.float32)


def smooth_knn_dist(
    distances: Any,
    k: float,
    n_iter: int = 64,
    local_connectivity: float = 1.0,
    bandwidth: float = 1.0,
    compatibility_layout: bool = True,
) -> tuple[Array, Array]:
    """Each row's sigma and rho, from its k distances."""
    no_effect("smooth_knn_dist", n_iter=n_iter != 64, compatibility_layout=not compatibility_layout)
    distances = check_array(distances, dtype=np.float32, ensure_all_finite=False)
    if k != distances.shape[1] or k < 2 or bandwidth != 1:
        raise ValueError(
            f"smooth_knn_dist needs bandwidth=1 and k of 2 or more columns, not {bandwidth=} and "
            f"{k=} for {distances.shape[1]} columns. For other weights, pass fewer or more columns."
        )
    with using(-1):
        found = memberships(np.sort(distances, axis=1)[:, 1:], local_connectivity)
    return found.sigma, found.rho


def compute_membership_strengths(
    knn_indices: Array,
    knn_dists: Array,
    sigmas: Array,
    rhos: Array,
    return_dists: bool = False,
    bipartite: bool = False,
) -> tuple[Array, Array, Array, Array | None]:
    """exp(-max(0, d - rho) / sigma) as COO triplets. A missing edge is (0, 0, 0)."""
    heads, present = np.arange(len(knn_indices))[:, None], knn_indices >= 0
    gaps = np.maximum(np.where(present, knn_dists, 0) - rhos[:, None], 0)
    weights = np.exp(-gaps / np.where(sigmas > 0, sigmas, np.inf)[:, None])
    weights *= bipartite | (knn_indices != heads)

    def flat(values: Array, dtype: type) -> Array:
        return np.where(present, values, 0).astype(dtype).ravel()

    lengths = flat(knn_dists, np.float32) if return_dists else None
    return flat(heads, np.int32), flat(knn_indices, np.int32), flat(weights, np.float32), lengths


def fuzzy_simplicial_set(
    X: Any,
    n_neighbors: int,
    random_state: Any,
    metric: Any,
    metric_kwds: Mapping[str, Any] | None = None,
    knn_indices: Any = None,
    knn_dists: Any = None,
    angular: bool = False,
    set_op_mix_ratio: float = 1.0,
    local_connectivity: float = 1.0,
    apply_set_operations: bool = True,
    verbose: bool = False,
    return_dists: bool | None = None,
    compatibility_layout: bool = True,
    *,
    n_jobs: int | None = -1,
) -> tuple[Any, ...]:
    """The graph, sigmas and rhos. Unless `return_dists` is None, also the edges' lengths."""
    no_effect(
        "fuzzy_simplicial_set", angular=angular, compatibility_layout=not compatibility_layout
    )
    if not (0 <= set_op_mix_ratio <= 1 and local_connectivity >= 0 and n_neighbors >= 2):
        raise ValueError(
            f"{set_op_mix_ratio=} must be from 0 to 1, {local_connectivity=} at least 0 "
            f"and {n_neighbors=} at least 2."
        )
    if (knn_indices is None) != (knn_dists is None):
        raise ValueError("Give both knn_indices and knn_dists, or neither.")
    if knn_indices is None:
        knn_indices, knn_dists, _ = nearest_neighbors(
            X, n_neighbors, metric, metric_kwds, False, random_state, n_jobs=n_jobs, verbose=verbose
        )
    n, lists = np.shape(X)[0], np.asarray(knn_indices)
    with using(n_jobs):
        has_self = lists.ndim == 2 and (lists == np.arange(len(lists))[:, None]).any()
        k = max(1, min(int(n_neighbors), lists.shape[-1]) - int(has_self))
        neighbors = given.from_lists(lists, knn_dists, n, k)
        found = memberships(neighbors.distances, local_connectivity)
        if apply_set_operations:
            graph = fuzzy_union(neighbors.indices, found.weights, set_op_mix_ratio)
        else:
            graph = directed(neighbors.indices, found.weights, n).sorted_indices()
    result = sp.csr_matrix(graph), *(_in_units(x, neighbors) for x in (found.sigma, found.rho))
    if return_dists is None:
        return result
    if not return_dists:
        return *result, None
    lengths = _in_units(np.where(neighbors.indices < 0, 0, neighbors.distances), neighbors)
    one_way = directed(neighbors.indices, lengths, n)
    return *result, sp.csr_matrix(one_way.maximum(one_way.T))
