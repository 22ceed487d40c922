"""Which edges pull on a point, and which points push it.

Points are kept in spatial order, so a block of 16 lies close together and distance in the array
follows distance in the layout. Any order gives unbiased forces; a good one gives quiet ones.
"""

from functools import cache, singledispatch

import numpy as np

from briskmap.runtime.access import prefetch, store
from briskmap.runtime.arrays import LANES, Array, aligned
from briskmap.runtime.jit import kernel
from briskmap.runtime.linalg import parts
from briskmap.runtime.random import draws, uniform
from briskmap.runtime.threads import over
from briskmap.runtime.vector import full
from briskmap.values import Graph

PHASES = 4
"""Epochs after which a point's sample of edges repeats."""


@cache
def dilated_grid(n_axes: int) -> Array:
    """Each grid coordinate with its bits spread `n_axes` apart."""
    bits = min(14, 30 // n_axes)
    cells = np.arange(1 << bits)
    return np.sum([(cells >> bit & 1) << bit * n_axes for bit in range(bits)], axis=0)


@singledispatch
def spatial_order(points: Array, key: int) -> Array:
    """The points along a Z-order curve through up to six axes, shifted so that its seams move."""
    axes = np.ascontiguousarray(points[:, :6].T)
    dilated, lows = dilated_grid(len(axes)), axes.min(axis=1)
    extent = max((axes.max(axis=1) - lows).max(), np.float32(1e-20))
    lows -= (uniform(key, (1, len(axes)))[0] + 1) * (extent / 4)
    codes = np.arange(len(points))
    for number, (axis, low) in enumerate(zip(axes, lows, strict=True)):
        cells = ((axis - low) * (len(dilated) / 1.501 / extent)).astype(np.intp)
        codes |= (dilated << 32 + number).take(cells, mode="clip")
    codes.sort()
    return codes.astype(np.int32)


@kernel
def _sample_edges(
    start: int,
    stop: int,
    graph: tuple[Array, ...],
    order: Array,
    places: Array,
    keys: Array,
    out: Array,
    drawn: Array,
) -> None:
    """Systematic sampling: evenly spaced marks along a row's weights, laid end to end."""
    indptr, columns, weights = graph
    n_marks = PHASES * out.shape[2]
    for at in range(start, stop):
        later = order[min(at + 8, stop - 1)]
        prefetch(indptr, order[min(at + 16, stop - 1)])
        for line in range(0, 2 * LANES, LANES):
            prefetch(columns, indptr[later] + line)
            prefetch(weights, indptr[later] + line)
        row, bits = order[at], np.uint64(keys[at])
        edges, degree = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])), 0.0
        for edge in edges:
            degree += weights[edge]
        if degree == 0:
            continue
        reached, per_weight, filled = (
            np.int64(bits >> np.uint64(44)) / (1 << 20),
            n_marks / degree,
            0,
        )
        for edge in edges:  # each edge fills all later marks too, which spares a branch
            tail = full(places[np.uint32(columns[edge])])
            for mark in range(filled, filled + n_marks, LANES):
                store(drawn, mark, tail)
            reached += weights[edge] * per_weight
            filled = int(reached)
        for mark in range(np.uint64(n_marks)):
            phase = (mark + bits) % np.uint64(PHASES)
            slot, block, lane = (
                mark // np.uint64(PHASES),
                np.uint64(at // LANES),
                np.uint64(at % LANES),
            )
            out[phase, block, slot, lane] = drawn[mark]


@singledispatch
def sample_edges(graph: Graph, order: Array, places: Array, key: int, slots: int) -> Array:
    """For each phase, block, slot and lane, the place of a neighbor, drawn by its weight.

    The rows come in `order`, and column j lies at `places[j]`.
    """
    return _sample(parts(graph), order, places, draws(key, len(order)).view(np.int64), slots)


@singledispatch
def sample_lists(indices: Array, weights: Array, places: Array, keys: Array, slots: int) -> Array:
    """The same from lists of one length. A row's sample depends on its list and its key alone."""
    n, k = indices.shape
    graph = np.arange(0, n * k + 1, k), np.maximum(indices, 0).ravel(), weights.ravel()
    return _sample(graph, np.arange(n, dtype=np.int32), places, keys, slots)


def _sample(
    arrays: tuple[Array, ...], order: Array, places: Array, keys: Array, slots: int
) -> Array:
    out = aligned((PHASES, -(-len(order) // LANES), slots, LANES), np.int32)

    def sample_some(start: int, stop: int) -> None:
        drawn = np.empty(2 * PHASES * slots + LANES, np.int32)
        _sample_edges(start, stop, arrays, order, places, keys, out, drawn)

    over(len(order), 4096, sample_some)
    return out


def _strata(n: int, count: int, near: float) -> Array:
    """Bounds that split the n offsets around a point into stretches, short ones near it."""
    if count == 0:
        return np.zeros(1, np.int64)
    if count >= n:
        return np.arange(n + 1) - n // 2
    ranks = np.arange(count // 2 + 1)
    growth = (1 + n / 2 / near) ** (ranks / ranks[-1]) - 1
    side = ranks + np.round(growth / growth[-1] * (n // 2 - ranks[-1])).astype(np.int64)
    return np.concatenate([-side[:0:-1], side[:-1], [n - n // 2]])


def sample_negatives(
    n: int, count: int, near: float, n_epochs: int, key: int
) -> tuple[Array, Array]:
    """For each epoch, one offset from each stretch around a block, and the stretches' lengths.

    The points at these offsets, weighted by those lengths, estimate the push of all n.
    """
    bounds = _strata(n, count, near)
    sizes = np.diff(bounds)
    within = (draws(key, n_epochs * len(sizes)) >> np.uint64(1)).astype(np.int64)
    offsets = LANES // 2 + bounds[:-1] + within.reshape(n_epochs, len(sizes)) % sizes
    return offsets % n, sizes.astype(np.float32)
