"""Adding rows to a fitted model, while the old rows stay recognizably in place."""

from dataclasses import replace

import numpy as np

from briskmap.graph.build import fuzzy_graph
from briskmap.layout.geometry import FLAT
from briskmap.layout.optimize import optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import schedule_for
from briskmap.metrics.identity import distinct
from briskmap.model.model import Model
from briskmap.model.newcomers import starts
from briskmap.model.outcasts import set_apart
from briskmap.model.serve import prepare
from briskmap.neighbors.grow import grow
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import stage
from briskmap.values import Matrix, take

_STIFFNESS = 0.3  # of the spring that keeps an old row where it was


def update(model: Model, X: Matrix) -> Model:
    """A new model of the old rows and then those of X. The old model is left as it is."""
    if model.options.graph.target_weight is not None:
        raise ValueError("A model that was fitted with labels cannot be updated. Fit it again.")
    if model.options.layout.dens_lambda or model.options.layout.geometry is not FLAT:
        raise ValueError(
            "A model with densmap or an output_metric cannot be updated. Fit it again."
        )
    if model.whole is not None:
        raise ValueError("A model that holds only a sample of its rows cannot be updated.")
    with stage("rows"):
        rows, hashes, ranges = prepare(model, X)
        index, n_old, kinds = model.index, len(model.first), model.find(hashes)
        unknown = np.flatnonzero(kinds < 0)
        first, among_unknown = distinct(hashes[unknown])
        kinds[unknown], first = n_old + among_unknown, unknown[first]
        kinds = np.concatenate([model.kinds, kinds], dtype=np.int32)
        if index is None or not len(first):
            return replace(model, kinds=kinds)
    with stage("neighbors"):
        added, hashes = take(rows, first), hashes[first]
        search = replace(
            model.options.search, k=min(model.options.search.k, n_old + len(first) - 1)
        )
        index, neighbors = grow(index, model.neighbors, added, search)
    with stage("graph"):
        grown = replace(
            model,
            index=index,
            hashes=np.concatenate([model.hashes, hashes]),
            ranges=np.concatenate([model.ranges, ranges[first]]),
            first=np.concatenate([model.first, len(model.kinds) + first], dtype=np.int32),
            kinds=kinds,
            neighbors=neighbors,
            graph=fuzzy_graph(neighbors, model.options.graph),
        )
    return grown if model.layout is None else replace(grown, layout=_settle(model, grown))


def _settle(model: Model, grown: Model) -> Array:
    """The newcomers find their places among still rows, and then all rows make room a little."""
    n, before, linked = len(grown.first), model.fitted_layout, grown.linked
    options, pinned, old = model.options.afresh().layout, np.zeros(n, bool), np.zeros(n, bool)
    pinned[model.pinned], old[: len(before)] = True, model.linked
    middle = before.mean(axis=0, dtype=np.float64)  # pins can put a layout far from the origin
    layout = starts(grown, (before - middle).astype(np.float32), (old | pinned)[: len(before)])
    with stage("settling"):
        for name, holds in (
            ("fine", Holds(linked & ~old & ~pinned)),
            ("settled", Holds(linked & ~pinned, np.float32(_STIFFNESS) * old, layout)),
        ):
            layout = optimize(grown.graph, layout, options, schedule_for(n, options, name), holds)[
                0
            ]
    layout = (layout + middle).astype(before.dtype)
    layout[model.pinned] = before[model.pinned]
    set_apart(layout, linked | pinned, grown.hashes ^ grown.first)
    return layout
