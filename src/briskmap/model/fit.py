"""The stages in order: rows, neighbors, graph, start, layout."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.backends.stages import stages_for
from briskmap.graph.labels import classes_of_distinct, with_gaps, with_labels
from briskmap.initialize.starts import Features, choose_start
from briskmap.layout.levels import coarse_to_fine
from briskmap.layout.optimize import balanced, optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import LayoutOptions, schedule_for
from briskmap.metrics.identity import distinct
from briskmap.metrics.reduction import reduce
from briskmap.model.density import keep_density, log_radii, split_epochs
from briskmap.model.memory import check_size
from briskmap.model.model import Model, Options
from briskmap.model.outcasts import set_apart
from briskmap.model.pins import bend_to_pins
from briskmap.model.targets import Labels, Target, gaps_of
from briskmap.neighbors import given
from briskmap.neighbors.index import Index
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.places import beside, on_host
from briskmap.runtime.progress import stage
from briskmap.runtime.random import sample
from briskmap.values import Graph, Matrix, keep, linked_rows

_LANDMARKS = 128
_LIFTED_AXES = 4


def fit_graph(
    X: Matrix, options: Options, lists: tuple[Any, Any] | None, labels: Labels | None
) -> Model:
    """A model without a layout. `lists` are neighbors that the user found: indices, distances."""
    stages = stages_for(options.device)
    check_size(X, options)
    n, asked, reduction, index = X.shape[0], options.rows, None, None
    with stage("rows"):
        if asked.metric == "precomputed":
            X, ranges = on_host(X), np.empty((n, 0))
            unit = given.unit_of(X)
            hashes = given.check_distances(X, unit, infinite=not asked.finite)
        else:
            if asked.pca is not None and asked.pca < X.shape[1]:
                reduction, X = reduce(on_host(X), asked.pca, asked.key)
            sought = options.search.k if lists is None else None
            space, (rows, hashes, ranges) = stages.rows(
                X, asked.metric, asked.metric_kwds, not asked.finite, sought
            )
        # Given neighbors name every row, and sparse distances do not show which rows are copies.
        merge = lists is None and not (asked.metric == "precomputed" and sp.issparse(X))
        first, kinds = distinct(hashes if merge else np.arange(n))
        hashes, k = on_host(hashes), max(1, min(options.search.k, len(first) - 1))
        if len(first) < n:
            hashes, ranges = hashes[first], ranges[first]
        if asked.metric != "precomputed":
            index = Index(space, keep(rows, first))
            del rows
    with stage("neighbors"):
        if lists is not None:
            neighbors = given.from_lists(*lists, n, k)
        elif index is None:
            queries = Queries.members(np.arange(len(first)))
            neighbors = given.from_distances(X, first, first, queries, k, unit)
        else:
            index, neighbors = stages.neighbors(space, index.rows, replace(options.search, k=k))
    with stage("graph"):
        if options.graph.disconnection_distance is None and index is not None:
            cut = replace(options.graph, disconnection_distance=space.cutoff(index.rows))
            options = replace(options, graph=cut)
        graph, weight = stages.graph(neighbors, options.graph), options.graph.target_weight
        if isinstance(labels, Target) and weight is not None:
            graph = with_gaps(graph, gaps_of(labels, graph, kinds), weight)
        elif isinstance(labels, np.ndarray) and weight is not None:
            graph = with_labels(graph, classes_of_distinct(labels, kinds, len(first)), weight)
    return Model(options, reduction, index, hashes, ranges, first, kinds, neighbors, graph)


def _features(model: Model, X: Matrix) -> Features | None:
    if (index := model.index) is not None:
        return index.features()
    if sp.issparse(X):
        return None
    # Squared distances to landmarks are linear in the coordinates, up to a term for each row.
    landmarks = model.first[sample(0, len(model.first), _LANDMARKS)]
    distances = on_host(X)[np.ix_(model.first, landmarks)] / np.float64(model.neighbors.unit)
    if not np.isfinite(distances).all():
        return None
    squares = np.square(np.minimum(distances, 1e6))
    return padded(squares - squares.mean(axis=1, keepdims=True)).__getitem__


def fit_layout(
    model: Model,
    X: Matrix,
    snapshots: Collection[int],
    pins: Array | None,
    labels: Labels | None,
    features: Features | None = None,
) -> list[Array]:
    """The layouts of the distinct rows after each count of epochs in `snapshots`, then the last.

    `pins` has coordinates for the distinct rows that are to stay there, and NaN for the others.
    """
    options, linked, classes = model.options, model.linked, None
    if not isinstance(options.start.init, str):
        start = replace(options.start, init=options.start.init[model.first])
        options = replace(options, start=start)
    if isinstance(labels, np.ndarray):
        classes = classes_of_distinct(labels, model.kinds, len(model.first))
    radii = log_radii(model.neighbors) if options.layout.dens_lambda else None
    wanted, features = snapshots if pins is None else (), features or _features(model, X)
    layouts = free_layouts(model.graph, features, options, wanted, classes, radii)
    if pins is not None:
        with stage("pins"):
            layouts = bend_to_pins(model, layouts[-1], pins, snapshots)
        linked = linked | ~np.isnan(pins[:, 0])
    if not linked.all():
        for layout in layouts:
            set_apart(layout, linked, model.hashes ^ model.first, options.layout.geometry)
    return layouts


def free_layouts(
    graph: Graph,
    features: Features | None,
    options: Options,
    snapshots: Collection[int] = (),
    classes: Array | None = None,
    radii: Array | None = None,
) -> list[Array]:
    """The start and layout stages for any graph. densMAP needs the input's log `radii`."""
    asked, geometry = options.start, options.layout.geometry
    if not isinstance(asked.init, str):
        asked = replace(asked, init=geometry.unreport(asked.init))
    elif asked.n_components == 1 and asked.init == "auto":
        asked = replace(asked, init="spectral")  # along one principal axis, clusters overlap
    principal = features is not None and isinstance(asked.init, str) and asked.init == "auto"
    lifts = principal and geometry.name and not geometry.curved  # a function has a fixed width
    lifted = max(options.layout.n_axes, _LIFTED_AXES if lifts else 0)
    with stage("start"):
        placed = stages_for(options.device).for_layout(graph, geometry)
        start = choose_start(placed, features, replace(asked, n_components=lifted), classes)
        start = balanced(start, graph, options.layout)
        if geometry.curved:
            start = beside(start, geometry.enter(on_host(start)).astype(np.float32))

    def settle(wanted: LayoutOptions, snapshots: Collection[int]) -> list[Array]:
        if principal:
            return coarse_to_fine(placed, start, wanted, snapshots)
        schedule, holds = schedule_for(len(start), wanted), Holds(linked_rows(placed))
        return optimize(placed, start, wanted, schedule, holds, snapshots)

    with stage("layout"):
        if radii is None or not options.layout.dens_lambda:
            layouts = settle(options.layout, snapshots)
        else:
            plain, dense = split_epochs(options.layout)
            done = plain.n_epochs or 0
            *layouts, last = settle(plain, [each for each in snapshots if each <= done])
            later = [each - done for each in snapshots if each > done]
            layouts += keep_density(placed, last, radii, dense, later)
        return [geometry.report(on_host(each)).astype(np.float32, copy=False) for each in layouts]
