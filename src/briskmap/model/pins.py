"""Rows that stay at given coordinates.

A pin holds only its own few neighbors, so forces alone would leave its cluster elsewhere. The free
layout is therefore turned and bent toward the pins first, and then settles around them.
"""

from collections.abc import Collection

import numpy as np
from scipy.linalg import orthogonal_procrustes

from briskmap.layout.optimize import optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import schedule_for
from briskmap.metrics.space import fit_space
from briskmap.model.model import Model
from briskmap.neighbors.build import SearchOptions, search_index
from briskmap.runtime.arrays import Array

_NEAREST_PINS = 8


def pins_of_distinct(model: Model, pins: Array) -> Array:
    """From a pin or NaN for each row of the input to one for each distinct row."""
    rows, out = (
        np.flatnonzero(~np.isnan(pins[:, 0])),
        np.full((len(model.first), pins.shape[1]), np.nan),
    )
    out[model.kinds[rows]] = pins[rows]
    if (clash := (out[model.kinds[rows]] != pins[rows]).any(axis=1)).any():
        raise ValueError(
            f"Row {rows[clash.argmax()]} and a copy of it are pinned to different places, "
            "but copies share one position."
        )
    return out


def bend_to_pins(
    model: Model, layout: Array, pins: Array, snapshots: Collection[int]
) -> list[Array]:
    pinned, options = ~np.isnan(pins[:, 0]), model.options.layout
    guides = pinned & model.linked if (pinned & model.linked).any() else pinned
    goals, here = pins[guides], layout[guides].astype(np.float64)
    turn = orthogonal_procrustes(here - here.mean(axis=0), goals - goals.mean(axis=0))[0]
    start = (layout - here.mean(axis=0)) @ turn + goals.mean(axis=0)

    space, k = fit_space(start, "euclidean", {}), min(_NEAREST_PINS, len(goals))
    points = space.prepare(start)
    near = search_index(space, points.rows[guides], SearchOptions(k)).query(
        points.rows, points.hashes, k
    )
    weights = (near.distances.astype(np.float64) + 1e-6) ** -4
    shifts = (goals - start[guides])[near.indices]
    start += np.einsum("ik,ikj->ij", weights / weights.sum(axis=1, keepdims=True), shifts)
    start[pinned] = pins[pinned]

    # Work around the pins' middle, or float32 could not resolve steps among far coordinates.
    middle, schedule = goals.mean(axis=0), schedule_for(len(start), options, "fine")
    centered = (start - middle).astype(np.float32)
    holds = Holds(model.linked & ~pinned, np.full(len(start), schedule.leash, np.float32), centered)
    layouts = optimize(model.graph, centered, options, schedule, holds, snapshots)
    return [np.where(pinned[:, None], pins, layout + middle) for layout in layouts]
