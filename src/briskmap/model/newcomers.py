"""Where rows that are added to a fitted model start.

Most start among their old neighbors. A whole new cluster would be torn between the old clusters
that it touches, so it gets a layout of its own, in the nearest free space.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from briskmap.model.fit_layout import free_layouts
from briskmap.model.model import Model
from briskmap.model.outcasts import halo
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.linalg import product
from briskmap.runtime.random import derive, sample, uniform
from briskmap.values import Graph, take

_HOPS = 5
_MOST_CLUSTERS = 32
_FOREIGN = 0.3  # a new cluster has less than this share of the ties to old rows that is usual


def starts(grown: Model, settled: Array, trusted: Array) -> Array:
    """Starts for all rows. The old ones are `settled`, and the `trusted` ones guide the new."""
    n_old, n, graph = len(settled), len(grown.first), grown.graph
    layout, reached, ties = _spread(graph[n_old:], settled, trusted)
    foreign = n_old + np.flatnonzero(~reached | (ties < _FOREIGN * n_old / n))
    if not len(foreign):
        return layout
    cluster = connected_components(graph[foreign][:, foreign], directed=False)[1]
    lost = ~reached[foreign - n_old]
    layout[foreign[lost]] = halo(settled[trusted], cluster[lost])
    sizes, taken = np.bincount(cluster), settled[sample(0, n_old, 2048)]
    for large in np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]:
        if sizes[large] > grown.options.search.k:
            rows = foreign[cluster == large]
            shape = _own_layout(grown, rows)
            wanted = _radius(settled) * (len(rows) / n_old) ** (1 / shape.shape[1]) * 0.7
            shape *= min(1, wanted / max(_radius(shape), 1e-9))
            clearance = 1.6 * _radius(shape) + grown.options.layout.length
            layout[rows] = shape + _free_place(np.median(layout[rows], axis=0), taken, clearance)
            taken = np.concatenate([taken, layout[rows[sample(0, len(rows), 128)]]])
    return layout


def _spread(edges: Graph, settled: Array, trusted: Array) -> tuple[Array, Array, Array]:
    """Carry positions along the new rows' edges.

    Return all positions, which new rows got one, and what share of each one's surroundings is old.
    """
    (n_old, width), n_new = settled.shape, edges.shape[0]
    # Columns: the position, whether it is known, whether the row is old, and 1.
    state = padded(np.zeros((n_old + n_new, width + 3), np.float32))
    state[:n_old, : width + 1] = np.c_[settled * trusted[:, None], trusted]
    state[:n_old, width + 1], state[:, width + 2] = 1, 1
    new, shares = state[n_old:], np.zeros(n_new)
    for hop in range(_HOPS):
        sums = product(edges, state)
        fresh = (new[:, width] == 0) & (sums[:, width] > 0)
        new[fresh, : width + 1] = sums[fresh, : width + 1] / sums[fresh, width, None]
        shares = sums[:, width + 1] / np.maximum(sums[:, width + 2], 1e-30)
        if hop == 0:  # from now on, average these shares among new rows alone
            state[:n_old, width + 1 : width + 3] = 0
            direct = shares
        new[:, width + 1] = shares = np.where(sums[:, width + 2] > 0, shares, direct)
    return state[:, :width].copy(), new[:, width] > 0, shares


def _own_layout(grown: Model, rows: Array) -> Array:
    index = grown.index
    assert index is not None
    own = take(index.rows, rows)
    layout = free_layouts(
        grown.graph[rows][:, rows],
        lambda some: index.space.proxy(own[some]),
        grown.options.afresh(),
    )[0]
    return layout - np.median(layout, axis=0)


def _radius(points: Array) -> float:
    return float(np.sqrt(points.var(axis=0, dtype=np.float64).sum()))


def _free_place(wish: Array, taken: Array, clearance: float) -> Array:
    """About the nearest place to `wish` that has next to none of the `taken` points near it."""
    directions = uniform(derive(0, "directions"), (24, len(wish))).astype(np.float64)
    directions /= np.sqrt(np.square(directions).sum(axis=1, keepdims=True))
    reach = 0.0
    while True:
        places = wish + reach * directions
        crowds = (np.square(places[:, None] - taken).sum(axis=2) < clearance**2).sum(axis=1)
        if crowds.min() <= len(taken) // 1000:
            return places[crowds.argmin()]
        reach += clearance / 3
