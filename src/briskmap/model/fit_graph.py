"""The first stages in order: rows, neighbors, graph."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from briskmap.graph.labels import classes_of_distinct, with_gaps, with_labels
from briskmap.metrics.identity import distinct
from briskmap.metrics.reduction import Reduction, reduce
from briskmap.metrics.space import Prepared, Space
from briskmap.model.memory import check_size
from briskmap.model.model import Model, Options, stages_of
from briskmap.model.targets import Labels, Target, gaps_of
from briskmap.neighbors import given
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.index import Index
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime import checkpoint
from briskmap.runtime.arrays import Array
from briskmap.runtime.places import on_host
from briskmap.runtime.progress import stage
from briskmap.runtime.version import __version__
from briskmap.values import Graph, Matrix, Neighbors, Rows, keep


def claim_checkpoint(options: Options, labels: Labels | None, *data: Any) -> None:
    """Tie the checkpoint, if there is one, to these options and labels and to the rows' `data`."""
    if not checkpoint.is_on():
        return
    groups: list[Any] = [options.rows, options.search, options.graph, options.start, options.layout]
    if isinstance(labels, Target):
        groups, labels = [*groups, replace(labels, values=np.empty(0))], labels.values
    settings = [getattr(group, field.name) for group in groups for field in fields(group)]
    settings = [getattr(each, "__qualname__", each) for each in settings]  # a function, by its name
    checkpoint.claim(__version__, [labels, *data], settings)


def fit_graph(
    X: Matrix, options: Options, lists: tuple[Any, Any] | None, labels: Labels | None
) -> Model:
    """A model without a layout. `lists` are neighbors that the user found: indices, distances."""
    stages, asked, reduction = stages_of(options), options.rows, None
    check_size(X, options)
    if asked.metric == "precomputed":
        return _model_of_distances(on_host(X), options, lists, labels)
    with stage("rows"):
        if asked.pca is not None and asked.pca < X.shape[1]:
            with stages.room_for(X.shape[0], X.shape[1], sp.issparse(X)):
                reduction, X = reduce(on_host(X), asked.pca, asked.key)
        sought = options.search.k if lists is None else None
        space, prepared = stages.rows(X, asked.metric, asked.metric_kwds, not asked.finite, sought)
        rows = distinct_rows(space, prepared, options, merge=lists is None)
        del prepared
    claim_checkpoint(options, labels, rows.hashes, rows.kinds, space.unit, lists)
    return model_of_rows(options, reduction, rows, lists, labels)


class DistinctRows(NamedTuple):
    space: Space
    rows: Rows
    hashes: Array
    ranges: Array
    first: Array
    kinds: Array


def distinct_rows(space: Space, prepared: Prepared, options: Options, merge: bool) -> DistinctRows:
    """Drop the copies if they are to `merge`. Given neighbors name every row, so then they stay."""
    (rows, hashes, ranges), n = prepared, len(prepared.hashes)
    first, kinds = distinct(hashes if merge else np.arange(n))
    hashes = on_host(hashes)
    if len(first) < n:
        with stages_of(options).room_for(len(first), space.columns, space.sparse):
            rows, hashes, ranges = keep(rows, first), hashes[first], ranges[first]
    return DistinctRows(space, rows, hashes, ranges, first, kinds)


def search_options(options: Options, n_distinct: int) -> SearchOptions:
    return replace(options.search, k=max(1, min(options.search.k, n_distinct - 1)))


def with_cutoff(options: Options, space: Space, rows: Rows) -> Options:
    """Unless the user chose a distance, cut the edges between rows that share nothing."""
    if options.graph.disconnection_distance is not None:
        return options
    return replace(options, graph=replace(options.graph, disconnection_distance=space.cutoff(rows)))


def model_of_rows(
    options: Options,
    reduction: Reduction | None,
    distinct: DistinctRows,
    lists: tuple[Any, Any] | None,
    labels: Labels | None,
) -> Model:
    (space, rows, hashes, ranges, first, kinds), stages = distinct, stages_of(options)
    search = search_options(options, len(first))

    def found() -> tuple[Array, Array]:
        neighbors = stages.neighbors(space, rows, search)[1]
        return neighbors.indices, neighbors.distances

    with stage("neighbors"):
        if lists is not None:
            index, neighbors = Index(space, rows), given.from_lists(*lists, len(first), search.k)
        elif checkpoint.is_on():  # which holds no index, so no run keeps the one that it built
            indices, distances = checkpoint.kept("neighbors", found)
            index = stages.index(space, rows, search)
            neighbors = Neighbors(indices, distances, space.unit)
        else:
            index, neighbors = stages.neighbors(space, rows, search)
    options = with_cutoff(options, space, rows)
    graph = build_graph(neighbors, options, labels, kinds)
    return Model(options, reduction, index, hashes, ranges, first, kinds, neighbors, graph)


def _model_of_distances(
    D: Matrix, options: Options, lists: tuple[Any, Any] | None, labels: Labels | None
) -> Model:
    with stage("rows"):
        n, unit = D.shape[0], given.unit_of(D)
        hashes = given.check_distances(D, unit, infinite=not options.rows.finite)
        claim_checkpoint(options, labels, hashes, unit, lists)
        # Given neighbors name every row, and sparse distances do not show which rows are copies.
        first, kinds = distinct(hashes if lists is None and not sp.issparse(D) else np.arange(n))
    with stage("neighbors"):
        k, queries = search_options(options, len(first)).k, Queries.members(np.arange(len(first)))
        if lists is None:
            neighbors = given.from_distances(D, first, first, queries, k, unit)
        else:
            neighbors = given.from_lists(*lists, n, k)
    graph, ranges = build_graph(neighbors, options, labels, kinds), np.empty((len(first), 0))
    return Model(options, None, None, hashes[first], ranges, first, kinds, neighbors, graph)


def build_graph(
    neighbors: Neighbors, options: Options, labels: Labels | None, kinds: Array
) -> Graph:
    n, weight = len(neighbors.indices), options.graph.target_weight

    def arrays() -> tuple[Array, Array, Array]:
        graph = stages_of(options).graph(neighbors, options.graph)
        if isinstance(labels, Target) and weight is not None:
            graph = with_gaps(graph, gaps_of(labels, graph, kinds), weight)
        elif isinstance(labels, np.ndarray) and weight is not None:
            graph = with_labels(graph, classes_of_distinct(labels, kinds, n), weight)
        return graph.data, graph.indices, graph.indptr

    with stage("graph"):
        return sp.csr_array(tuple(checkpoint.kept("graph", arrays)), (n, n))
