"""Targets weaken the edges between rows whose targets differ."""

import math

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array
from briskmap.values import Graph

UNLABELED = -1
_WEAKEST = 1e-12  # leaves a row that is alone in its class with its neighbors, not in the halo


def _strength(target_weight: float) -> float:
    return 2.5 / (1 - target_weight) if target_weight < 1 else 1e12


def with_labels(graph: Graph, classes: Array, target_weight: float) -> Graph:
    """Scale edges between classes by exp(-2.5 / (1 - weight)), and to unlabeled rows by 1 / e."""
    heads, tails = np.repeat(classes, np.diff(graph.indptr)), classes[graph.indices]
    across = max(math.exp(-_strength(target_weight)), _WEAKEST)
    factors = np.where(heads == tails, np.float32(1), np.float32(across))
    factors[(heads == UNLABELED) | (tails == UNLABELED)] = math.exp(-1)
    return _scaled(graph, factors)


def with_gaps(graph: Graph, gaps: Array, target_weight: float) -> Graph:
    """The same for a gap between each edge's targets: 1 counts as two classes do, NaN as no label.

    Both directions of an edge must have the same gap.
    """
    exponents = np.where(np.isnan(gaps), 1, gaps.astype(np.float64) * _strength(target_weight))
    return _scaled(graph, np.maximum(np.exp(-exponents), _WEAKEST).astype(np.float32))


def _scaled(graph: Graph, factors: Array) -> Graph:
    """Scale the edges, raise each row's strongest to 1 again, and join the two directions."""
    lengths, weights = np.diff(graph.indptr), np.maximum(graph.data * factors, np.float32(1e-30))
    strongest = np.ones(len(lengths), np.float32)
    strongest[lengths > 0] = np.maximum.reduceat(weights, graph.indptr[:-1][lengths > 0])
    # The graph is symmetric, so an edge's reverse differs only in the row that scales it.
    forth, back = weights / np.repeat(strongest, lengths), weights / strongest[graph.indices]
    joined = np.minimum(forth + back - forth * back, 1)
    return sp.csr_array((joined, graph.indices, graph.indptr), graph.shape)


def classes_of_distinct(classes: Array, kinds: Array, n_distinct: int) -> Array:
    """Each distinct row's class. It is unlabeled if its labeled copies disagree."""
    if n_distinct == len(kinds):
        return classes
    out, labeled = np.full(n_distinct, UNLABELED, classes.dtype), classes != UNLABELED
    out[kinds[labeled]] = classes[labeled]
    out[kinds[labeled & (out[kinds] != classes)]] = UNLABELED
    return out
