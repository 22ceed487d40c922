"""Coarse to fine: settle the global shape on a small graph, so that few epochs run at full size.

A point moves by small noisy steps, so the larger a cluster is, the slower it travels as a whole.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import singledispatch

import numpy as np
import scipy.sparse as sp

from briskmap.layout.optimize import optimize
from briskmap.layout.run import leashed
from briskmap.layout.sampling import sample_edges
from briskmap.layout.schedule import DEFAULT_DETAIL, LayoutOptions, schedule_for
from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import kernel
from briskmap.runtime.linalg import parts
from briskmap.runtime.places import counting_beside, group_means, rows_at
from briskmap.runtime.random import derive, draws
from briskmap.runtime.threads import over
from briskmap.values import Graph, linked_rows

COARSEN_ABOVE = 30_000
SEED_SHARE = 8  # one row in this many gathers its neighbors


@kernel
def _choose_parents(
    start: int, stop: int, graph: tuple[Array, ...], seeds: Array, out: Array
) -> None:
    """A row that is no seed joins the seed to which it has the strongest edge, if there is one."""
    indptr, columns, weights = graph
    for row in range(start, stop):
        parent, strongest = row, np.float32(2 * seeds[row])
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            weight = weights[edge] * np.float32(seeds[np.uint32(columns[edge])])
            parent, strongest = (
                columns[edge] if weight > strongest else parent,
                max(weight, strongest),
            )
        out[row] = parent


@singledispatch
def choose_groups(graph: Graph, key: int) -> Array:
    n = graph.shape[0]
    seeds, parents = draws(key, n) % np.uint64(SEED_SHARE) == 0, np.empty(n, np.int32)
    over(n, 1 << 14, _choose_parents, parts(graph), seeds, parents)
    return (np.cumsum(parents == np.arange(n, dtype=np.int32), dtype=np.int32) - 1)[parents]


@singledispatch
def graph_of_pairs(heads: Array, tails: Array, linked: Array, n: int) -> Graph:
    """An edge of weight 1 both ways between each linked head and each tail in its column."""
    heads, tails = heads[linked], tails.compress(linked, axis=1)
    edges = np.empty((2, *tails.shape), np.int64)
    halves = edges.view(np.int32).reshape(*edges.shape, 2)  # the low one, then the high one
    halves[0, ..., 0], halves[0, ..., 1] = tails, heads
    halves[1, ..., 0], halves[1, ..., 1] = heads, tails
    (edges := edges.reshape(-1)).sort()
    starts = np.searchsorted(edges, np.arange(n + 1) << 32)
    return sp.csr_array((np.ones(len(edges), np.float32), edges.astype(np.int32), starts), (n, n))


def coarsen(graph: Graph, key: int) -> tuple[Array, Graph]:
    """Each row's group, and the graph of the groups, whose edges are a sample of the rows' own."""
    n, groups = graph.shape[0], choose_groups(graph, key)
    drawn = sample_edges(graph, counting_beside(groups, n), groups, derive(key, "edges"), slots=1)
    tails = drawn.reshape(len(drawn), -1)[:, :n]
    return groups, graph_of_pairs(groups, tails, linked_rows(graph), int(groups.max()) + 1)


def coarse_to_fine(
    graph: Graph,
    start: Array,
    options: LayoutOptions,
    snapshots: Collection[int] = (),
    stage: str = "whole",
) -> list[Array]:
    """Like `optimize`, for a start with the data's global shape, to which points stay leashed."""
    n, anchors = len(start), start[:, : options.n_axes]
    if n > COARSEN_ABOVE:
        key = derive(options.key, "coarse")
        groups, coarse = coarsen(graph, key)
        if coarse.shape[0] < n // 2:
            rough = replace(
                options, n_epochs=None, detail=min(options.detail, DEFAULT_DETAIL), key=key
            )
            (start,) = coarse_to_fine(coarse, group_means(start, groups), rough, stage="coarse")
            start, stage = rows_at(start, groups), "fine"
        del groups, coarse
    schedule = schedule_for(n, options, stage)
    wandering = min(max(1, 12_000 / n), 4)  # chance moves a small map's clusters most
    holds = leashed(linked_rows(graph), anchors, schedule.leash * wandering)
    return optimize(graph, start, options, schedule, holds, snapshots)
