"""densMAP (Narayan, Berger and Cho 2021): a layout whose local radii follow the input's."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from briskmap.layout.optimize import optimize
from briskmap.layout.run import leashed
from briskmap.layout.schedule import LayoutOptions, schedule_for
from briskmap.runtime.arrays import Array
from briskmap.runtime.places import beside
from briskmap.runtime.random import derive
from briskmap.values import Graph, Neighbors, linked_rows

_EPOCHS = 300  # that `dens_frac` is a share of, unless the user chooses
_SLOPE = 1.15  # of the log of a grip against a standard score, at dens_lambda=1
_LIFT = 0.3  # of that log for every row, or the loosest would fill the gaps between clusters


def log_radii(neighbors: Neighbors) -> Array:
    """The log of each row's mean squared distance to its neighbors. NaN if it has none."""
    present = neighbors.indices >= 0
    squares = np.square(np.where(present, neighbors.distances, 0)).sum(axis=1, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        logs = np.log(squares / present.sum(axis=1) + 1e-16) + 2 * np.log(neighbors.unit)
    return logs.astype(np.float32)


def split_epochs(options: LayoutOptions) -> tuple[LayoutOptions, LayoutOptions]:
    """The options of the plain epochs, and of the last ones, which keep density too."""
    total = _EPOCHS if options.n_epochs is None else options.n_epochs
    dense = round(total * options.dens_frac)
    plain = options if options.n_epochs is None else replace(options, n_epochs=total - dense)
    return plain, replace(options, n_epochs=dense, key=derive(options.key, "density"))


def moments(radii: Array) -> tuple[float, float]:
    """The mean and the variance of the log radii that are known."""
    known = radii[np.isfinite(radii)].astype(np.float64)
    return (known.mean(), known.var()) if len(known) else (0, 0)


def grips(radii: Array, usual: tuple[float, float], options: LayoutOptions) -> Array:
    """How hard each row's edges pull: more where its log radius is below the `usual` ones.

    A row settles where its pull balances the push of all, so its room follows from its grip.
    """
    middle, variance = usual
    scores = np.nan_to_num((radii - middle) / np.sqrt(variance + options.dens_var_shift + 1e-12))
    exponents = options.dens_lambda * (_LIFT - _SLOPE * scores.clip(-3, 3))
    return np.exp(exponents.clip(-12, 12)).astype(np.float32)


def keep_density(
    graph: Graph, layout: Array, radii: Array, options: LayoutOptions, snapshots: Collection[int]
) -> list[Array]:
    """Let a finished layout swell and shrink to follow the input's log `radii`."""
    schedule = schedule_for(len(layout), options, "fine")
    holds = leashed(linked_rows(graph), layout, schedule.leash)
    holds = replace(holds, grip=beside(layout, grips(radii, moments(radii), options)))
    return optimize(graph, layout, options, schedule, holds, snapshots)
