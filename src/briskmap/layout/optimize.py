"""The layout stage: scale a start, then let the forces settle it."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from briskmap.layout.epochs import advance
from briskmap.layout.run import Holds, as_points, new_run
from briskmap.layout.sampling import sample_edges, spatial_order
from briskmap.layout.schedule import LayoutOptions, Schedule, final_rate
from briskmap.runtime.arrays import Array
from briskmap.runtime.checkpoint import kept
from briskmap.runtime.places import beside, counting_beside, on_host, rows_at, zeros_beside
from briskmap.runtime.progress import mark
from briskmap.runtime.random import derive, draws, sample
from briskmap.values import Graph

_FORCES_PER_CALL = 1 << 28  # a fraction of a second, after which Ctrl-C is heard
_LEAST_SPREAD = 6.4
_LIFTED = 0.4  # the share of the epochs that keep a start's spare axes
_FADING = 3.4  # over those epochs, spare axes shrink about e ** this times


def balanced(start: Array, graph: Graph, options: LayoutOptions) -> Array:
    """Scale a centered start until repulsion no longer inflates it, judged on a sample.

    Points move too slowly for the whole to grow, so a long thin shape would buckle instead.
    """
    n, key = len(start), derive(options.key, "balance")
    width = on_host(start[sample(key, n, 4096)]).std(axis=0, dtype=np.float64).max() or 1
    spread = _LEAST_SPREAD * min(1, (n / 1000) ** 0.25)
    if graph.nnz:
        edges = sample(key, graph.nnz, 2048)
        heads = np.searchsorted(graph.indptr, edges, side="right") - 1
        first, second = (draws(key, 1 << 14) % np.uint64(n)).astype(np.int32).reshape(2, -1)
        linked, random = (
            np.square(on_host(start[i] - start[j]) / width).sum(axis=1)
            for i, j in ((heads, graph.indices[edges]), (first, second))
        )
        weights, rate = graph.data[edges], min(final_rate(n, options), 16)
        for _ in range(14):
            # The slopes of both losses in log scale. Pairs that nearly coincide count for little,
            # since their cluster will swell by itself.
            near, far = (squares * spread**2 for squares in (linked, random))
            inward = 2 * np.average(1 - 1 / (1 + near**options.b), weights=weights)
            if inward >= rate * np.mean(far / (far + 0.1) / (1 + (far + 0.1) ** options.b)):
                break
            spread *= 1.1
    return start * float(spread * options.length / width)


def optimize(
    graph: Graph,
    start: Array,
    options: LayoutOptions,
    schedule: Schedule,
    holds: Holds,
    snapshots: Collection[int] = (),
) -> list[Array]:
    """The layout after each number of epochs in `snapshots`, in order, and then the final one.

    A start may have spare axes, through which clusters pass each other instead of tearing. They
    shrink away in the first epochs.
    """
    n, n_axes, n_epochs = len(start), options.n_axes, len(schedule.steps)
    flat_from = int(_LIFTED * n_epochs) if start.shape[1] > n_axes else 0
    per_call = 1 + _FORCES_PER_CALL // (n * n_axes * (4 * schedule.slots + schedule.negatives))
    free, length = holds.mobility > 0, options.length
    if not (n_free := int(free.sum())):
        return [start[:, :n_axes] * 1 for _ in range(len(snapshots) + 1)]

    def stretch(layout: Array, first: int, stop: int) -> list[Array]:
        """Put the points in order and run these epochs. Gives the snapshots, then the layout."""
        key = derive(options.key, f"epoch {first}")
        axes = start.shape[1] if first < flat_from else n_axes
        order = spatial_order(layout[:, :n_axes], key)
        if n_free < n:  # points that stay go last, where no epoch visits them
            order[:n_free], order[n_free:] = order[free[order]], order[~free[order]]
        places = zeros_beside(order, (n,), np.int32)
        places[order] = counting_beside(order, n)
        movers = as_points(rows_at(layout, order)[:, :axes], length, copies=2)
        movers[1] = movers[0]
        tails = sample_edges(graph, order[:n_free], places, key, schedule.slots)
        held, epochs, seen = holds.take(order[:n_free]), slice(first, stop), []
        run = new_run(movers, movers, n, tails, held, schedule, epochs, options)
        if axes > n_axes:
            fading = max(0, flat_from // 4 - first)
            run.plan[fading:, 2 + n_axes :] = max(0, 1 - _FADING / flat_from)
        pauses = {*range(first, stop, per_call), stop, *(e for e in snapshots if first < e < stop)}
        for begin, end in pairwise(sorted(pauses)):
            advance(run, options.geometry, axes, begin - first, end - first)
            mark(end / n_epochs)
            if end == stop or end in snapshots:
                layout = rows_at(movers[(end - first) % 2], places)[:, :axes] * length
                seen += [layout[:, :n_axes] * 1] if end in snapshots else []
        return [*seen, layout]

    layout, taken = start, [start[:, :n_axes] * 1] if 0 in snapshots else []
    sorts = {flat_from, *(n_epochs * i // schedule.n_sorts for i in range(schedule.n_sorts + 1))}
    for first, stop in pairwise(sorted(sorts)):
        name = f"layout-{n}-{stop}-{derive(options.key, str(sorted(snapshots))):x}"
        *seen, layout = (beside(start, each) for each in kept(name, stretch, layout, first, stop))
        taken += seen
    return [*taken, layout[:, :n_axes] * 1]
