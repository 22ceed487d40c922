"""The layout stage: scale a start, then let the forces settle it."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from briskmap.layout.epochs import MEMORY, MOMENTUM, Run, advance
from briskmap.layout.sampling import sample_edges, spatial_order, strata
from briskmap.layout.schedule import LayoutOptions, Schedule, final_rate
from briskmap.runtime.access import point_width
from briskmap.runtime.arrays import LANES, Array, aligned, round_up
from briskmap.runtime.progress import mark
from briskmap.runtime.random import derive, draws, sample
from briskmap.values import Graph

_FORCES_PER_CALL = 1 << 28  # a fraction of a second, after which Ctrl-C is heard
_LEAST_SPREAD = 6.4


@dataclass(frozen=True)
class Holds:
    """What keeps points from moving freely. Each array has one entry for each point."""

    mobility: Array
    """1 for a free point and 0 for one that stays."""
    stiffness: Array | None = None
    """The strength of a spring that draws a point back to its start."""


def balanced(start: Array, graph: Graph, options: LayoutOptions) -> Array:
    """Scale a centered start until repulsion no longer inflates it, judged on a sample.

    Points move too slowly for the whole to grow, so a long thin shape would buckle instead.
    """
    n, key = len(start), derive(options.key, "balance")
    start = start / (start[sample(key, n, 4096)].std(axis=0, dtype=np.float64).max() or 1)
    spread = _LEAST_SPREAD * min(1, (n / 1000) ** 0.25)
    if graph.nnz:
        edges = sample(key, graph.nnz, 2048)
        heads = np.searchsorted(graph.indptr, edges, side="right") - 1
        first, second = (draws(key, 1 << 14) % np.uint64(n)).reshape(2, -1)
        linked, random = (
            np.square(start[i] - start[j]).sum(axis=1) ** options.b
            for i, j in ((heads, graph.indices[edges]), (first[first != second], second[first != second]))
        )
        weights, rate = graph.data[edges], min(final_rate(n, options), 16)
        for _ in range(30):
            grown = spread ** (2 * options.b)
            inward = 2 * np.average(1 - 1 / (1 + grown * linked), weights=weights)
            if inward >= rate * np.mean(1 / (1 + grown * random)):
                break
            spread *= 1.1
    return (start * (spread * options.length)).astype(np.float32)


def as_points(layout: Array, length: float, copies: int = 1) -> Array:
    """(copies, points, width) in the optimizer's units, padded to whole blocks."""
    n, n_components = layout.shape
    points = aligned((copies, round_up(n), point_width(n_components)))
    np.divide(layout, np.float32(length), out=points[0, :n, :n_components])
    return points


def new_run(
    movers: Array, field: Array, n_field: int, tails: Array, holds: Holds, schedule: Schedule,
    epochs: slice, options: LayoutOptions,
) -> Run:
    """The state in which the given epochs of a schedule begin."""
    size, width = movers.shape[1:]
    plan = np.empty((len(schedule.steps[epochs]), 3), np.float32)
    ages = np.arange(1, len(plan) + 1)
    plan[:, 0] = schedule.steps[epochs] * np.sqrt(1 - MEMORY**ages) / (1 - MOMENTUM**ages)
    plan[:, 1], plan[:, 2] = schedule.rates[epochs], schedule.tensions[epochs]
    held = holds.stiffness is not None
    mobility, stiffness = np.zeros(size, np.float32), np.zeros(size * held, np.float32)
    mobility[: len(holds.mobility)] = holds.mobility
    if holds.stiffness is not None:
        stiffness[: len(holds.stiffness)] = holds.stiffness
    return Run(
        movers, field, n_field, tails,
        strata(n_field, schedule.negatives, schedule.near),
        mobility,
        np.zeros((size * held, width), np.float32),
        stiffness,
        aligned((size // LANES, (width + 1) * LANES)),
        plan,
        np.float32(options.b),
        np.float32(schedule.softening),
        (options.key + (epochs.start or 0)) % (1 << 63),
    )


def optimize(
    graph: Graph, start: Array, options: LayoutOptions, schedule: Schedule, holds: Holds,
    snapshots: Collection[int] = (),
) -> list[Array]:
    """The layout after each number of epochs in `snapshots`, in order, and then the final one."""
    (n, n_components), n_epochs = start.shape, len(schedule.steps)
    length, layout = np.float32(options.length), start
    per_call = 1 + _FORCES_PER_CALL // (n * n_components * (4 * schedule.slots + schedule.negatives))
    taken = [start] if 0 in snapshots else []
    bounds = sorted({n_epochs * i // schedule.n_sorts for i in range(schedule.n_sorts + 1)})
    for first, stop in pairwise(bounds):
        key = derive(options.key, f"epoch {first}")
        order, places = spatial_order(layout, key), np.empty(n, np.int32)
        places[order] = np.arange(n, dtype=np.int32)
        movers = as_points(layout.take(order, axis=0), length, copies=2)
        tails = sample_edges(graph, order, places, np.array([key]), schedule.slots)
        stiffness = None if holds.stiffness is None else holds.stiffness[order]
        ordered = Holds(holds.mobility[order], stiffness)
        run = new_run(movers, movers, n, tails, ordered, schedule, slice(first, stop), options)
        if stiffness is not None:
            run.anchors[:] = as_points(start.take(order, axis=0), length)[0]
        pauses = {*range(first, stop, per_call), stop, *(e for e in snapshots if first < e < stop)}
        for begin, end in pairwise(sorted(pauses)):
            advance(run, n_components, begin - first, end - first)
            mark(end / n_epochs)
            if end == stop or end in snapshots:
                layout = movers[(end - first) % 2].take(places, axis=0)[:, :n_components] * length
                taken += [layout] * (end in snapshots)
        del run, tails
    return [*taken, layout]
