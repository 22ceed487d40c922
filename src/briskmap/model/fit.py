"""The stages in order: rows, neighbors, graph, start, layout."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.graph.build import fuzzy_graph
from briskmap.graph.labels import classes_of_distinct, with_labels
from briskmap.initialize.starts import Features, choose_start
from briskmap.layout.levels import coarse_to_fine
from briskmap.layout.optimize import balanced, optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import schedule_for
from briskmap.metrics.identity import distinct
from briskmap.metrics.reduction import reduce
from briskmap.metrics.space import fit_space
from briskmap.model.memory import check_size
from briskmap.model.model import Model, Options
from briskmap.model.outcasts import set_apart
from briskmap.model.pins import bend_to_pins
from briskmap.neighbors import given
from briskmap.neighbors.build import build_index
from briskmap.neighbors.index import Index
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.progress import stage
from briskmap.runtime.random import sample
from briskmap.values import Graph, Matrix, keep

_LANDMARKS = 128
_LIFTED_AXES = 4


def fit_graph(
    X: Matrix, options: Options, lists: tuple[Any, Any] | None, classes: Array | None
) -> Model:
    """A model without a layout. `lists` are neighbors that the user found: indices, distances."""
    check_size(X, options)
    n, asked, reduction, index = X.shape[0], options.rows, None, None
    with stage("rows"):
        if asked.metric == "precomputed":
            unit = given.unit_of(X)
            hashes = given.check_distances(X, unit, infinite=not asked.finite)
            ranges = np.empty((n, 0))
        else:
            if asked.pca is not None and asked.pca < X.shape[1]:
                reduction, X = reduce(X, asked.pca, asked.key)
            space = fit_space(X, asked.metric, asked.metric_kwds, missing=not asked.finite)
            rows, hashes, ranges = space.prepare(X)
        # Given neighbors name every row, and sparse distances do not show which rows are copies.
        merge = lists is None and not (asked.metric == "precomputed" and sp.issparse(X))
        first, kinds = distinct(hashes if merge else np.arange(n))
        k = max(1, min(options.search.k, len(first) - 1))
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
            index, neighbors = build_index(space, index.rows, replace(options.search, k=k))
            index = index.dormant()
    with stage("graph"):
        if options.graph.disconnection_distance is None and index is not None:
            cut = replace(options.graph, disconnection_distance=space.cutoff(index.rows))
            options = replace(options, graph=cut)
        graph = fuzzy_graph(neighbors, options.graph)
        if classes is not None and options.graph.target_weight is not None:
            classes = classes_of_distinct(classes, kinds, len(first))
            graph = with_labels(graph, classes, options.graph.target_weight)
    return Model(
        options, reduction, index, hashes[first], ranges[first], first, kinds, neighbors, graph
    )


def _features(model: Model, X: Matrix) -> Features | None:
    if (index := model.index) is not None:
        return lambda which: index.space.proxy(index.rows[which])
    if sp.issparse(X):
        return None
    # Squared distances to landmarks are linear in the coordinates, up to a term for each row.
    landmarks = model.first[sample(0, len(model.first), _LANDMARKS)]
    distances = X[np.ix_(model.first, landmarks)] / np.float64(model.neighbors.unit)
    if not np.isfinite(distances).all():
        return None
    squares = np.square(np.minimum(distances, 1e6))
    return padded(squares - squares.mean(axis=1, keepdims=True)).__getitem__


def fit_layout(
    model: Model, X: Matrix, snapshots: Collection[int], pins: Array | None, classes: Array | None
) -> list[Array]:
    """The layouts of the distinct rows after each count of epochs in `snapshots`, then the last.

    `pins` has coordinates for the distinct rows that are to stay there, and NaN for the others.
    """
    options, linked = model.options, model.linked
    if not isinstance(options.start.init, str):
        options = replace(
            options, start=replace(options.start, init=options.start.init[model.first])
        )
    features = _features(model, X)
    if classes is not None:
        classes = classes_of_distinct(classes, model.kinds, len(model.first))
    layouts = free_layouts(
        model.graph, features, options, snapshots if pins is None else (), classes
    )
    if pins is not None:
        with stage("pins"):
            layouts = bend_to_pins(model, layouts[-1], pins, snapshots)
        linked = linked | ~np.isnan(pins[:, 0])
    for layout in layouts:
        set_apart(layout, linked, model.hashes ^ model.first)
    return layouts


def free_layouts(
    graph: Graph,
    features: Features | None,
    options: Options,
    snapshots: Collection[int] = (),
    classes: Array | None = None,
) -> list[Array]:
    """The start and layout stages for any graph."""
    asked = options.start
    if asked.n_components == 1 and isinstance(asked.init, str) and asked.init == "auto":
        asked = replace(asked, init="spectral")  # along one principal axis, clusters overlap
    principal = features is not None and isinstance(asked.init, str) and asked.init == "auto"
    with stage("start"):
        if principal:
            asked = replace(asked, n_components=max(asked.n_components, _LIFTED_AXES))
        start = balanced(choose_start(graph, features, asked, classes), graph, options.layout)
    with stage("layout"):
        if principal:
            return coarse_to_fine(graph, start, options.layout, snapshots)
        schedule, holds = schedule_for(len(start), options.layout), Holds(np.diff(graph.indptr) > 0)
        return optimize(graph, start, options.layout, schedule, holds, snapshots)
