"""One model from two that were fitted on different views of the same rows."""

from dataclasses import replace

import numpy as np

from briskmap.graph.build import GraphOptions, with_copies
from briskmap.graph.combine import combined
from briskmap.model.fit_graph import fit_graph
from briskmap.model.fit_layout import fit_layout
from briskmap.model.model import Model, RowOptions
from briskmap.runtime.arrays import Array, padded


def _standardized(model: Model) -> Array:
    layout = model.options.layout.geometry.unreport(model.fitted_layout)[model.kinds]
    centered = layout - layout.mean(axis=0, dtype=np.float64)
    return centered / (centered.std() or 1)


def combine(left: Model, right: Model, operator: str) -> Model:
    """The intersection (*), union (+) or difference (-), laid out with the left one's options."""
    if left.whole or right.whole:
        raise ValueError("A model that holds only a sample of its rows cannot be combined.")
    if len(left.kinds) != len(right.kinds):
        raise ValueError(
            f"Models must have the same rows to be combined, not {len(left.kinds):,} and "
            f"{len(right.kinds):,}."
        )
    first, second = (with_copies(each.graph, each.first, each.kinds) for each in (left, right))
    distances, views = combined(first, second, operator), [left, right][: 1 + (operator != "-")]
    options = left.options.afresh()
    options = replace(
        options,
        rows=RowOptions("precomputed", {}, views=True),
        search=replace(options.search, k=sum(each.options.search.k for each in views)),
        graph=GraphOptions(),
        layout=replace(options.layout, dens_lambda=0.0),
    )
    model = fit_graph(distances, options, None, None)
    if left.layout is None:
        return model
    starts = padded(np.hstack([_standardized(each) for each in views if each.layout is not None]))
    layout = fit_layout(model, distances, (), None, None, starts.__getitem__)[0]
    return replace(model, layout=layout.astype(left.layout.dtype))
