"""The stages in order: rows, neighbors, graph, start, layout."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.graph.build import fuzzy_graph
from briskmap.initialize.starts import Features, choose_start
from briskmap.layout.optimize import Holds, balanced, optimize
from briskmap.layout.schedule import schedule_for
from briskmap.metrics.identity import distinct
from briskmap.metrics.reduction import reduce
from briskmap.metrics.space import fit_space
from briskmap.model.memory import check_size
from briskmap.model.model import Model, Options
from briskmap.model.outcasts import halo
from briskmap.neighbors import given
from briskmap.neighbors.build import build_index
from briskmap.neighbors.index import Index
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.progress import stage
from briskmap.runtime.random import sample
from briskmap.values import Matrix

_LANDMARKS = 128


def fit_graph(X: Matrix, options: Options, lists: tuple[Any, Any] | None = None) -> Model:
    """A model without a layout. `lists` are neighbors that the user found: indices, distances."""
    check_size(X, options)
    n, asked, reduction, index = X.shape[0], options.rows, None, None
    with stage("rows"):
        if asked.metric == "precomputed":
            unit = given.unit_of(X)
            hashes = given.check_distances(X, unit, infinite=not asked.finite)
        else:
            if asked.pca is not None and asked.pca < X.shape[1]:
                reduction, X = reduce(X, asked.pca, asked.key)
            space = fit_space(X, asked.metric, asked.metric_kwds, missing=not asked.finite)
            rows, hashes = space.prepare(X)
        # Given neighbors name every row, and sparse distances do not show which rows are copies.
        merge = lists is None and not (asked.metric == "precomputed" and sp.issparse(X))
        first, kinds = distinct(hashes if merge else np.arange(n))
        k = max(1, min(options.search.k, len(first) - 1))
        if asked.metric != "precomputed":
            index = Index(space, rows if len(first) == n else rows[first])
            del rows
    with stage("neighbors"):
        if lists is not None:
            neighbors = given.from_lists(*lists, n, k)
        elif index is None:
            queries = Queries.members(np.arange(len(first)))
            neighbors = given.from_distances(X, first, first, queries, k, unit)
        else:
            index, neighbors = build_index(space, index.rows, replace(options.search, k=k))
    with stage("graph"):
        if options.graph.disconnection_distance is None and index is not None:
            cut = replace(options.graph, disconnection_distance=space.cutoff(index.rows))
            options = replace(options, graph=cut)
        graph = fuzzy_graph(neighbors, options.graph)
    return Model(options, reduction, index, hashes[first], first, kinds, neighbors, graph)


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


def fit_layout(model: Model, X: Matrix, snapshots: Collection[int] = ()) -> list[Array]:
    """The layouts of the distinct rows after each count of epochs in `snapshots`, then the last."""
    options, graph = model.options, model.graph
    linked = np.diff(graph.indptr) > 0
    with stage("start"):
        asked = options.start
        if not isinstance(asked.init, str):
            asked = replace(asked, init=asked.init[model.first])
        start = balanced(choose_start(graph, _features(model, X), asked), graph, options.layout)
    with stage("layout"):
        schedule = schedule_for(len(start), options.layout)
        layouts = optimize(graph, start, options.layout, schedule, Holds(linked), snapshots)
        if not linked.all():
            for layout in layouts:
                layout[~linked] = halo(layout[linked], model.hashes[~linked] ^ model.first[~linked])
    return layouts
