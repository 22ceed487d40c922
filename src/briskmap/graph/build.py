"""The graph stage: cut far neighbors, weigh the rest, and join the two directions."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from briskmap.graph.bandwidths import memberships
from briskmap.graph.union import csr, fuzzy_union
from briskmap.runtime.arrays import Array, offsets
from briskmap.values import Graph, Neighbors


@dataclass(frozen=True)
class GraphOptions:
    local_connectivity: float = 1.0
    set_op_mix_ratio: float = 1.0
    disconnection_distance: float | None = None
    target_weight: float | None = None
    """How much labels count, from 0 to 1. None where there are none."""


def cut_distance(neighbors: Neighbors, options: GraphOptions) -> np.float32:
    """The distance, as `neighbors` has them, from which on edges are cut."""
    with np.errstate(over="ignore"):
        return np.float32((options.disconnection_distance or np.inf) / neighbors.unit)


def edge_weights(neighbors: Neighbors, options: GraphOptions) -> Array:
    """The weight of each neighbor, and 0 for one that is missing or cut."""
    distances, limit = neighbors.distances, cut_distance(neighbors, options)
    if limit < np.inf:
        distances = np.where(distances < limit, distances, np.float32(np.inf))
    return memberships(distances, options.local_connectivity).weights


def fuzzy_graph(neighbors: Neighbors, options: GraphOptions) -> Graph:
    weights = edge_weights(neighbors, options)
    return fuzzy_union(neighbors.indices, weights, options.set_op_mix_ratio)


def directed(indices: Array, weights: Array, n_columns: int) -> Graph:
    """The edges as they are, each row's in the order given."""
    kept = weights > 0
    return csr(weights[kept], indices[kept], offsets(kept.sum(axis=1)), n_columns)


def with_copies(graph: Graph, first: Array, kinds: Array) -> Graph:
    """A graph over distinct rows, spread over all rows. A copy is tied to its first occurrence."""
    n = len(kinds)
    if len(first) == n:
        return graph
    spread = spread_out(graph, first, n)
    copies = np.flatnonzero(first[kinds] != np.arange(n)).astype(np.int32)
    ties = sp.csr_array((np.ones(len(copies), np.float32), (copies, first[kinds[copies]])), (n, n))
    return spread + (ties + ties.T)


def spread_out(graph: Graph, places: Array, n: int) -> Graph:
    """The graph of n rows, of which those at the rising `places` have these edges."""
    starts = graph.indptr[offsets(np.bincount(places, minlength=n))]
    return sp.csr_array((graph.data, places.take(graph.indices), starts), (n, n))
