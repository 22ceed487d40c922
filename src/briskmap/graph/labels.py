"""Class labels weaken the edges between classes."""

import math

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array
from briskmap.values import Graph

UNLABELED = -1


def with_labels(graph: Graph, classes: Array, target_weight: float) -> Graph:
    """Scale edges between classes by exp(-2.5 / (1 - weight)), and to unlabeled rows by 1 / e.

    Each row's strongest edge is then raised to 1 again, and the two directions are joined.
    """
    lengths = np.diff(graph.indptr)
    heads, tails = np.repeat(classes, lengths), classes[graph.indices]
    across = math.exp(-2.5 / (1 - target_weight)) if target_weight < 1 else 0
    # The floor leaves a row that is alone in its class with its neighbors, not in the halo.
    factors = np.where(heads == tails, np.float32(1), np.float32(max(across, 1e-12)))
    factors[(heads == UNLABELED) | (tails == UNLABELED)] = math.exp(-1)
    weights = np.maximum(graph.data * factors, np.float32(1e-30))
    strongest = np.ones(len(lengths), np.float32)
    strongest[lengths > 0] = np.maximum.reduceat(weights, graph.indptr[:-1][lengths > 0])
    # The graph is symmetric, so an edge's reverse differs only in the row that scales it.
    forth, back = weights / np.repeat(strongest, lengths), weights / strongest[graph.indices]
    joined = np.minimum(forth + back - forth * back, 1)
    return sp.csr_array((joined, graph.indices, graph.indptr), graph.shape)


def classes_of_distinct(classes: Array, kinds: Array, n_distinct: int) -> Array:
    """Each distinct row's class. It is unlabeled if its labeled copies disagree."""
    out, labeled = np.full(n_distinct, UNLABELED, classes.dtype), classes != UNLABELED
    out[kinds[labeled]] = classes[labeled]
    out[kinds[labeled & (out[kinds] != classes)]] = UNLABELED
    return out
