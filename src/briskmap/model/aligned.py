"""Layouts of slices in which related rows stay together, unless their neighbors have changed.

Each slice comes with a free layout of its own. In order, each is turned and bent onto the slices
before it, and settles with springs to them. A second pass, backward, has springs to both sides.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from briskmap.layout.optimize import optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import schedule_for
from briskmap.model.model import Model
from briskmap.model.outcasts import set_apart
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.linalg import product
from briskmap.runtime.progress import mark, stage
from briskmap.values import Graph

_STIFFNESS = 20  # of the spring between neighboring slices, for each unit of regularisation
_STIFFEST = 100  # a row then lies on its anchor, and more would only risk overflow
_LEASH = 3  # times as stiff as that of an ordinary fit
_FIRM = 0.2  # a row with springs this stiff starts on its anchor
_NEAR = 2  # lengths of the layout, at which neighbors count as half together
_DOUBT = 0.1  # the nearness that a row is taken to have before any edge is looked at
_UNCHANGED = 0.95  # the share of their nearness that neighbors keep in another sample of the data
_NEARBY, _FAR = 4, 16  # edges over which nearness is averaged, and over which a shift carries
_FAINT = 0.3  # a row that less than this share of the full trust reaches shifts only in part
_MOST_HELD = 8
_SECOND_PASS = 48  # epochs


@dataclass(frozen=True)
class AlignOptions:
    regularisation: float = 0.01
    window: int = 3


class Ties(NamedTuple):
    """Distinct rows of one slice, those of the slice `other` that they are tied to, how firmly."""

    other: int
    here: Array
    there: Array
    weights: Array


def nearness(graph: Graph, rows: Array, places: Sequence[Array]) -> Array:
    """For each of `rows`, and each set of `places` for them, how near its neighbors among them lie.

    That is the sum over its edges of weight / (1 + d^2).
    """
    single = np.unique_all(rows).indices  # a row with several ties is one neighbor
    edges, sums = graph[:, rows[single]][rows].tocoo(), []
    for points in places:
        squares = sum(np.square(x[edges.row] - x[single][edges.col]) for x in points.T)
        sums.append(np.bincount(edges.row, edges.data / (1 + squares), len(rows)))
    return np.stack(sums, axis=1)


def _around(graph: Graph, rows: Array, values: Array) -> Array:
    """For each of these rows, a weighted sum of the values a few edges away."""
    state = padded(np.stack([np.bincount(rows, each, graph.shape[0]) for each in values.T], axis=1))
    for _ in range(_NEARBY):
        state += product(graph, state)
    return state[rows, : values.shape[1]]


def constancy(first: Model, second: Model, i: Array, j: Array) -> Array:
    """For related rows, 1 if their neighbors in each slice are as near in the other's layout.

    It is near 0 where a cluster splits or merges, or a row moves to another. Comparing the edges
    themselves could not tell that from noise, which also swaps neighbors, but for others nearby.
    """
    p, q = (
        model.fitted_layout[rows] / (_NEAR * model.options.layout.length)
        for model, rows in ((first, i), (second, j))
    )
    share = np.full(len(i), _UNCHANGED)
    for graph, rows, places in (first.graph, i, (p, q)), (second.graph, j, (q, p)):
        near = nearness(graph, rows, places) + _DOUBT
        # One row's own share is noisy, so it counts only where it is far below that around it.
        for factor, (here, there) in (2, near.T), (1, _around(graph, rows, near).T):
            share = np.minimum(share, factor * there / here)
    share /= _UNCHANGED
    return np.square(np.square(share * share * share))


def _ties_back(models: Sequence[Model], relations: Sequence[Array], window: int) -> list[Ties]:
    """The ties of the last slice to those before it. They halve with each slice between."""
    last, ties = models[-1], []
    onward = np.arange(len(last.kinds))
    for gap in range(min(window, len(relations))):
        earlier, following = models[-2 - gap], relations[-1 - gap]
        onward = np.where(following >= 0, onward[following], -1)
        rows = np.flatnonzero(onward >= 0)
        pairs = np.unique(last.kinds[onward[rows]].astype(np.int64) << 32 | earlier.kinds[rows])
        here, there = pairs >> 32, pairs & 0xFFFFFFFF
        linked = last.linked[here] & earlier.linked[there]  # a place in the halo means nothing
        if linked.any():
            here, there = here[linked], there[linked]
            # Where few rows are related, each must hold those around it too.
            burden = np.clip(len(last.first) / 2 / len(here), 1, _MOST_HELD)
            weights = constancy(last, earlier, here, there) * (burden / 2**gap)
            ties.append(Ties(len(models) - 2 - gap, here, there, weights))
    return ties


def _anchors(
    ties: list[Ties], layouts: Sequence[Array], shape: Sequence[int]
) -> tuple[Array, Array]:
    """Each row's total weight of ties, and the weighted mean of their other ends."""
    weights, sums = np.zeros(shape[0]), np.zeros(shape)
    for other, here, there, each in ties:
        weights += np.bincount(here, each, shape[0])
        for axis, ends in enumerate(layouts[other][there].T):
            sums[:, axis] += np.bincount(here, each * ends, shape[0])
    return weights, sums / np.where(weights > 0, weights, 1)[:, None]


def _turned(layout: Array, weights: Array, anchors: Array) -> Array:
    """The layout, moved rigidly to where it lies nearest to the anchors."""
    own, goal = (np.average(points, axis=0, weights=weights) for points in (layout, anchors))
    covariance = np.einsum("i,ij,ik->jk", weights, layout - own, anchors - goal)
    # Rounding hides the last bits, in which LAPACK differs between CPUs.
    turn = orthogonal_procrustes(np.eye(len(own)), covariance)[0].round(5)
    return np.einsum("ij,jk->ik", layout - own, turn) + goal


def _shifts(graph: Graph, wanted: Array, springs: Array) -> Array:
    """Firmly tied rows shift as `wanted`, and carry along the rows around them."""
    trust = np.minimum(springs / _FIRM, 1)[:, None]
    state = given = padded(np.c_[wanted * trust, trust].astype(np.float32))
    rest = ((1 - trust) / np.maximum(graph.sum(axis=1), 1e-30)[:, None]).astype(np.float32)
    for _ in range(_FAR):
        state = product(graph, state)
        state *= rest
        state += given
    full = min(1, _FAR * np.count_nonzero(springs) / len(springs))  # about, if all ties were firm
    return state[:, : wanted.shape[1]] / np.maximum(state[:, wanted.shape[1], None], _FAINT * full)


def _settle(
    model: Model, start: Array, free: Array, springs: Array, anchors: Array, name: str
) -> Array:
    """Run the schedule `name`, with springs to the anchors and a weak leash to the `free` layout.

    Without that leash, a long sequence would keep the global shape of its first slice.
    """
    options = model.options.layout
    if name == "settled" and options.n_epochs != 0:
        options = replace(options, n_epochs=_SECOND_PASS)
    schedule = schedule_for(len(start), options, name)
    springs = np.minimum(springs, _STIFFEST)[:, None]
    leash = _LEASH * schedule.leash
    stiffness = springs + leash
    goals = springs * anchors + leash * free
    holds = Holds(model.linked, stiffness[:, 0], goals / np.maximum(stiffness, 1e-30))
    return optimize(model.graph, start.astype(np.float32), options, schedule, holds)[0]


def align(
    models: Sequence[Model], relations: Sequence[Array], options: AlignOptions, n_fixed: int = 0
) -> list[Array]:
    """The aligned layouts of models that have free ones. The first `n_fixed` stay as they are.

    `relations[t]` has, for each input row of slice t, its row in the next slice or -1.
    """
    layouts, strength = (
        [model.fitted_layout for model in models],
        _STIFFNESS * options.regularisation,
    )
    ties: dict[int, list[Ties]] = defaultdict(list)
    free = layouts.copy()
    with stage("aligning"):
        for t in range(max(1, n_fixed), len(models)):
            ties[t] = _ties_back(models[: t + 1], relations[:t], options.window)
            if not ties[t]:
                continue
            for other, here, there, weights in ties[t]:
                ties[other].append(Ties(t, there, here, weights))
            weights, anchors = _anchors(ties[t], layouts, layouts[t].shape)
            layouts[t] = free[t] = _turned(layouts[t], weights, anchors)
            if strength:
                start = free[t] + _shifts(models[t].graph, anchors - free[t], strength * weights)
                layouts[t] = _settle(models[t], start, free[t], strength * weights, anchors, "fine")
            mark(t / len(models))
        for t in reversed(range(n_fixed, len(models) - 1)):
            if strength and ties[t]:
                weights, anchors = _anchors(ties[t], layouts, layouts[t].shape)
                layouts[t] = _settle(
                    models[t], layouts[t], free[t], strength * weights, anchors, "settled"
                )
    for t, model in enumerate(models[n_fixed:], n_fixed):
        layouts[t] = layouts[t].astype(model.fitted_layout.dtype)
        set_apart(layouts[t], model.linked, model.hashes ^ model.first)
    return layouts
