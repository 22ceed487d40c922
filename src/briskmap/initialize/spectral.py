"""The normalized Laplacian's lowest nontrivial eigenvectors, in a bounded number of steps."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from briskmap.runtime.arrays import Array, round_up
from briskmap.runtime.linalg import orthonormal, product, ritz
from briskmap.runtime.places import group_means
from briskmap.runtime.progress import mark
from briskmap.runtime.random import derive, uniform
from briskmap.values import Graph

_ROUNDS, _HIGHEST_DEGREE = 12, 48
_MOST_ISLANDS = 32  # that get eigenvectors of their own; the smaller ones start as points


def eigenvectors(graph: Graph, count: int, key: int, guess: Array | None = None) -> Array:
    """Subspace iteration on a connected graph, with Chebyshev filters (Zhou and Saad 2007).

    Each row is divided by the root of its degree, or rows with many edges would stick out.
    """
    n = graph.shape[0]
    roots = np.sqrt(np.add.reduceat(graph.data, graph.indptr[:-1], dtype=np.float64))
    scaled = graph.data / np.repeat(roots, np.diff(graph.indptr)) / roots[graph.indices]
    adjacency = sp.csr_array((scaled.astype(np.float32), graph.indices, graph.indptr), graph.shape)

    def negative_laplacian(vectors: Array) -> Array:
        return product(adjacency, vectors) - vectors

    basis = uniform(key, (n, round_up(count + 8)))
    if guess is not None:
        basis[:, 1 : 1 + guess.shape[1]] = guess * roots[:, None]
    width, previous = min(n, basis.shape[1]), np.full(count, np.inf)
    basis[:, width:] = 0
    for done in range(_ROUNDS):
        basis[:, 0] = roots  # the trivial eigenvector, which the others then avoid
        basis = orthonormal(basis)
        if n == width:  # a shift keeps true eigenvalues above those of the padding
            basis = ritz(basis, lambda v: product(adjacency, v) + 2 * v)[1]
            break
        values, basis = ritz(basis, negative_laplacian)
        wanted = -values[1 : 1 + count]
        mark(done / _ROUNDS)
        if done == _ROUNDS - 1 or (previous - wanted < 0.01 * wanted + 1e-7).all():
            break
        previous, edge = wanted, min(max(-values[-1], 1e-4), 1.5)
        # Damp all past the edge, and let the rest grow a thousandfold, which float32 can hold.
        half, middle = np.float32(1 - edge / 2), np.float32(edge / 2)
        degree = min(_HIGHEST_DEGREE, int(7.6 / np.arccosh((1 + edge / 2) / (1 - edge / 2))))
        shifted = (adjacency + middle * sp.eye_array(n, dtype=np.float32)) * (2 / half)
        older, basis = basis, product(shifted, basis) / 2
        for _ in range(degree - 1):
            newer = product(shifted, basis)
            newer -= older
            older, basis = basis, newer
    return basis[:, 1 : 1 + count] / roots[:, None]


def spectral(graph: Graph, n_components: int, key: int, guide: Array | None = None) -> Array:
    """Lay out each island by its own eigenvectors. A `guide` layout says where islands lie."""
    n_islands, island = connected_components(graph, connection="strong")
    if n_islands == 1 and len(island) > 1:
        return eigenvectors(graph, n_components, key, guide)
    sizes = np.bincount(island)
    if guide is None:
        centers = uniform(derive(key, "islands"), (n_islands, n_components))
    else:
        centers = group_means(guide, island)
    start, extent = centers[island], float(centers.std(axis=0).max()) or 1.0
    for large in np.argsort(-sizes, kind="stable")[:_MOST_ISLANDS]:
        if sizes[large] > n_components + 1:
            rows = np.flatnonzero(island == large)
            guess = None if guide is None else guide[rows] - centers[large]
            shape = eigenvectors(graph[rows][:, rows], n_components, key, guess)
            size = np.sqrt(len(rows) / len(island)) * extent * 2
            start[rows] += shape * (size / np.abs(shape).max())
    return start.astype(np.float32)
