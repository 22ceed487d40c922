"""Fits whose model keeps only a sample of the rows: on Dask, and where the graph is too large."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.graph.build import spread_out, with_copies
from briskmap.metrics.space import fit_space
from briskmap.model import serve
from briskmap.model.fit_graph import fit_graph
from briskmap.model.fit_layout import fit_layout
from briskmap.model.model import Model, Options, Whole
from briskmap.model.targets import Labels, Target
from briskmap.runtime.arrays import Array, aligned
from briskmap.runtime.progress import log, mark, stage, unmarked
from briskmap.runtime.random import derive, sample
from briskmap.runtime.scratch import spilling

_PLACED = 1 << 24  # entries of X at a time


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def needs_sample(X: Any, options: Options) -> bool:
    """Whether the graph is too large, for rows that are not in memory or under a stated budget."""
    chosen = options.memory is not None and not sp.issparse(X)
    most, k = options.budget.graph_rows(), options.search.k
    return chosen and options.rows.metric != "precomputed" and 20 * k < most < X.shape[0]


def kept_rows(X: Any, options: Options) -> int:
    """How many rows of a Dask array its model keeps. One that has no more is simply fetched."""
    return options.budget.part_rows(X.shape[1]) // 2


def fit_large(X: Any, options: Options, labels: Labels | None, dtype: type) -> Model:
    if needs_sample(X, options):
        model = _lay_out_sample(X, options, labels)
    else:
        from briskmap.model.distributed import fit_on_dask

        model = fit_on_dask(X, options, labels)
    assert model.whole is not None
    whole = replace(model.whole, layout=model.whole.layout.astype(dtype, copy=False))
    return replace(model, layout=model.fitted_layout.astype(dtype, copy=False), whole=whole)


def _lay_out_sample(X: Any, options: Options, labels: Labels | None) -> Model:
    n, budget = X.shape[0], options.budget
    chosen = sample(derive(options.search.key, "laid out"), n, budget.graph_rows())
    log.warning(
        "The graph of %d rows does not fit in memory, so a sample of %d is laid out and the other "
        "rows are placed among those. That keeps fewer neighbors.",
        *(n, len(chosen)),
    )
    if isinstance(labels, Target):
        labels = replace(labels, values=labels.values[chosen])
    elif labels is not None:
        labels = labels[chosen]
    if is_dask(X):
        from briskmap.model.distributed import fit_on_dask, place_on_dask

        model = _fit_sample(lambda: fit_on_dask(X[chosen], options, labels), X, options)
        placed = place_on_dask(model, X)
    else:
        model = _fit_sample(lambda: _fit_rows(X, chosen, options, labels), X, options)
        placed = _place(model, X)
    hashes, layout, linked = (np.concatenate(each) for each in zip(*placed, strict=True))
    graph = model.whole.graph if model.whole else with_copies(model.graph, model.first, model.kinds)
    return replace(model, whole=Whole(hashes, layout, linked, spread_out(graph, chosen, n)))


def _fit_sample(fit: Callable[[], Model], X: Any, options: Options) -> Model:
    try:
        return fit()
    except ValueError as error:
        if str(error).startswith("X has"):  # its row number is one of the sample's
            raise_for_first_bad_row(X, options)
        raise


def raise_for_first_bad_row(X: Any, options: Options) -> None:
    asked, step = options.rows, 1 + _PLACED // X.shape[1]
    for start in range(0, X.shape[0], step):
        block = X[start : start + step]
        block = np.asarray(block) if is_dask(X) else block
        metric, kwds = ("euclidean", {}) if asked.pca else (asked.metric, asked.metric_kwds)
        fit_space(block, metric, kwds, not asked.finite).prepare(block, start)


def _fit_rows(X: Any, chosen: Array, options: Options, labels: Labels | None) -> Model:
    with spilling(options.budget.spill_from):
        some = aligned((len(chosen), X.shape[1]), X.dtype, zeros=False)
    for start in range(0, len(chosen), 4096):
        some[start : start + 4096] = X[chosen[start : start + 4096]]
    model = fit_graph(some, options, None, labels)
    return replace(model, layout=fit_layout(model, some, (), None, labels)[0])


def _place(model: Model, X: Any) -> Sequence[tuple[Array, ...]]:
    placed, step = [], 1 + min(_PLACED // X.shape[1], model.options.budget.graph_rows() // 4)
    with stage("placing"):
        for start in range(0, X.shape[0], step):
            with unmarked():
                placed.append(serve.placed(X[start : start + step], start, model))
            mark(start / X.shape[0])
    return placed
