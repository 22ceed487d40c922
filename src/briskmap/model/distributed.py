"""A fit of a Dask array: the workers read and search, and this process lays the graph out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.backends.cluster import Blocks, Entry, check_device, device_here, in_rows, shared
from briskmap.backends.partitions import LEAST_SAMPLED, Parts, count_parts
from briskmap.graph.build import with_copies
from briskmap.initialize.starts import principal_projection
from briskmap.metrics.identity import distinct
from briskmap.metrics.reduction import reduce
from briskmap.metrics.space import fit_space
from briskmap.model import serve, state
from briskmap.model.fit_graph import (
    build_graph,
    claim_checkpoint,
    distinct_rows,
    model_of_rows,
    search_options,
    with_cutoff,
)
from briskmap.model.fit_layout import fit_layout
from briskmap.model.large import kept_rows, raise_for_first_bad_row
from briskmap.model.model import Model, Options, Whole
from briskmap.model.targets import Labels
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.checkpoint import checkpointing
from briskmap.runtime.progress import log, stage, unmarked
from briskmap.runtime.random import derive, sample


def fit_on_dask(X: Any, options: Options, labels: Labels | None) -> Model:
    check_device(device := options.device)
    X, asked, key = in_rows(X), options.rows, options.search.key
    options, blocks = replace(options, device=device_here(device)), Blocks(X)
    most, n_scores = options.budget.part_rows(X.shape[1]), max(8, options.start.n_components)
    with stage("rows"):
        n_parts = count_parts(X.shape[0], most)
        size = max(kept_rows(X, options), min(LEAST_SAMPLED * n_parts, X.shape[0] // 4))
        chosen = sample(derive(key, "kept"), X.shape[0], size)
        some, reduction = np.asarray(X[chosen]), None
        try:
            if asked.pca is not None and asked.pca < X.shape[1]:
                reduction, some = reduce(some, asked.pca, asked.key)
            space = fit_space(some, asked.metric, asked.metric_kwds, not asked.finite)
            prepared, entry = space.prepare(some), Entry(space, reduction)
        except ValueError:  # its row number is one of the sample's
            raise_for_first_bad_row(X, options)
            raise
        rows = prepared.rows
        parts = Parts.fit(space, rows, n_parts, key)
        projection = principal_projection(lambda i: space.proxy(rows[i]), len(rows), n_scores, key)
        hashes, assigned, scores = blocks.survey(entry, parts, projection, n_scores)
        claim_checkpoint(options, labels, hashes, space.unit)
        first, kinds = distinct(hashes)
    with stage("neighbors"):
        log.info("Searching %d parts of at most %d rows on Dask.", n_parts, most)
        search = search_options(options, len(first))
        neighbors = blocks.search(entry, first, assigned[first], most, search, device)
    options = with_cutoff(options, space, rows)
    graph, none = build_graph(neighbors, options, labels, kinds), np.empty((len(first), 0))
    full = Model(options, None, None, hashes[first], none, first, kinds, neighbors, graph)
    layout = fit_layout(full, X, (), None, labels, lambda i: padded(scores[first[i]]))[0]
    whole = Whole(hashes, layout[kinds], full.linked[kinds], with_copies(graph, first, kinds))
    del full, neighbors, graph
    with checkpointing(None), unmarked():
        model = model_of_rows(
            options, reduction, distinct_rows(space, prepared, options, True), None, None
        )
    return replace(model, layout=whole.layout[chosen[model.first]], whole=whole)


@dataclass(frozen=True)
class _Shipped:
    """A model that travels in its saved form, without the graph of all rows."""

    model: Model

    def __reduce__(self) -> tuple[Any, ...]:
        model = self.model
        if model.whole is not None:
            nothing = sp.csr_array(model.whole.graph.shape, dtype=np.float32)
            model = replace(model, whole=replace(model.whole, graph=nothing))
        return _arrived, (state.describe(model),)


def _arrived(tree: state.Tree) -> _Shipped:
    return _Shipped(state.rebuild(tree))


def _placed(block: Array, first_row: int, shipped: _Shipped) -> tuple[Array, ...]:
    return serve.placed(block, first_row, shipped.model)


def place_on_dask(model: Model, X: Any) -> Sequence[tuple[Array, ...]]:
    with stage("placing"):
        return Blocks(in_rows(X)).each(_placed, _Shipped(model.on_host()))


def _positions(block: Array, shipped: _Shipped, kind: Any, block_info: Any) -> Array:
    return _placed(block, block_info[0]["array-location"][0][0], shipped)[1].astype(kind)


def transform_lazily(model: Model, X: Any, dtype: Any) -> Any:
    X, width = in_rows(X), model.fitted_layout.shape[1]
    chunks, meta = (X.chunks[0], (width,)), np.empty((0, width), dtype)
    return X.map_blocks(
        _positions, shared(_Shipped(model.on_host())), dtype, chunks=chunks, meta=meta
    )
