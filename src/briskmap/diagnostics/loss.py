"""The loss that a layout descends on, measured as it goes."""

from typing import Any

import numpy as np

from briskmap.diagnostics.distances import with_umap
from briskmap.estimators import parameters
from briskmap.estimators.umap import UMAP
from briskmap.layout.levels import COARSEN_ABOVE
from briskmap.layout.schedule import LayoutOptions, final_rate, schedule_for
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, draws, sample
from briskmap.values import Graph

_HEADS = 5000
_PAIRS = 400_000


def loss(graph: Graph, layout: Array, options: LayoutOptions) -> float:
    """With q = a d^2b: 2 · mean over edges of log(1 + q) + rate · mean over pairs of log(1 + 1/q).

    Each row's edges are averaged by weight. The samples are the same for every layout of a graph.
    """
    n = len(layout)

    def q(heads: Array, tails: Array) -> Array:
        squares = np.square(layout[heads] - layout[tails], dtype=np.float64).sum(axis=1)
        return options.a * np.maximum(squares, 1e-12) ** options.b

    rows = sample(derive(0, "edges"), n, _HEADS)
    edges = graph[rows].tocoo()
    shares = edges.data / np.bincount(edges.row, edges.data)[edges.row]
    attraction = shares @ np.log1p(q(rows[edges.row], edges.col)) / len(rows)
    heads, steps = (draws(derive(0, "pairs"), 2 * _PAIRS) >> np.uint64(1)).view(int).reshape(2, -1)
    repulsion = np.log1p(1 / q(heads % n, (heads % n + 1 + steps % max(1, n - 1)) % n)).mean()
    return float(2 * attraction + final_rate(n, options) * repulsion)


def loss_by_epoch(X: Any, umap: UMAP, y: Any = None, n_points: int = 21) -> tuple[Array, Array]:
    """Fit X as `umap` would, and return some evenly spaced epochs and the loss after each."""
    X, umap = with_umap(X, umap)
    asked = parameters.options_of(umap, X.shape, True, False)
    init, options = asked.start.init, asked.layout
    fine = X.shape[0] > COARSEN_ABOVE and isinstance(init, str) and init == "auto"
    last = len(schedule_for(X.shape[0], options, "fine" if fine else "whole").steps)
    epochs = np.unique(np.linspace(last, 0, n_points).round().astype(int))
    fitted = umap.set_params(n_epochs=epochs.tolist(), transform_mode="embedding").fit(X, y)
    model = fitted._fitted()
    losses = [loss(model.graph, each[model.first], options) for each in fitted.embedding_list_]
    return epochs, np.array(losses)
