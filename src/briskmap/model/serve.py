"""What a fitted model says of new rows. Each answer depends on its row and the model alone."""

import numpy as np

from briskmap.graph.bandwidths import memberships
from briskmap.graph.build import directed, edge_weights
from briskmap.metrics.restore import blend
from briskmap.metrics.space import Prepared
from briskmap.model.density import grips, log_radii
from briskmap.model.model import Model
from briskmap.model.outcasts import halo
from briskmap.neighbors import given
from briskmap.neighbors.shortlist import Queries
from briskmap.runtime.arrays import Array
from briskmap.runtime.places import on_host
from briskmap.runtime.threads import over
from briskmap.values import Graph, Matrix, Neighbors, take

_BLENDED = 8  # points of the layout whose rows make up an inverse
_ENTRIES = 1 << 26  # of dense rows, placed at a time


class NewRows:
    """Rows in a model's coordinates, and which of them it was fitted on."""

    def __init__(self, model: Model, X: Matrix, first_row: int = 0) -> None:
        self._model, self._X, self.prepared = model, X, None
        if model.index is None:
            self._X, infinite = on_host(X), not model.options.rows.finite
            self.hashes = given.check_distances(self._X, model.neighbors.unit, infinite)
        else:
            self.prepared = prepare(model, X, first_row)
            self.hashes = on_host(self.prepared.hashes)
        self.known = model.find(self.hashes)
        self.unknown = np.flatnonzero(self.known < 0)

    def neighbors(self, which: Array) -> Neighbors:
        """The nearest distinct training rows of the rows `which`."""
        model, salts, k = self._model, self.hashes[which], self._model.neighbors.indices.shape[1]
        if self.prepared is None or model.searchable is None:
            queries = Queries.strangers(salts)
            return given.from_distances(
                self._X, which, model.first, queries, k, model.neighbors.unit
            )
        rows = self.prepared.rows
        return model.searchable.query(
            rows if len(which) == len(rows) else take(rows, which), salts, k
        )


def prepare(model: Model, X: Matrix, first_row: int = 0) -> Prepared:
    if model.index is None:
        raise ValueError("This needs rows, but the model was fitted with metric='precomputed'.")
    if model.reduction is not None:
        X = model.reduction(on_host(X), first_row)
    return model.index.prepare(X, first_row)


def _place(model: Model, neighbors: Neighbors, hashes: Array) -> tuple[Array, Array]:
    """Positions for rows with these neighbors, and which have an edge. The rest go to the halo."""
    weights = edge_weights(neighbors, model.options.graph)
    options = model.options.layout
    grip = grips(log_radii(neighbors), model.density, options) if options.dens_lambda else None
    positions = model.field.place(neighbors.indices, weights, hashes, grip)
    if not weights[:, 0].all():
        apart = weights[:, 0] == 0
        positions[apart] = halo(model.points[model.linked], hashes[apart])
    return options.geometry.report(positions), weights[:, 0] > 0


def placed(X: Matrix, first_row: int, model: Model) -> tuple[Array, Array, Array]:
    """Each row's hash, its position, and whether it has an edge."""
    new, whole = NewRows(model, X, first_row), model.whole
    if whole is None:
        known, layout, linked = new.known, model.fitted_layout, model.linked
    else:
        known, layout, linked = whole.find(new.hashes), whole.layout, whole.linked
    positions, linked, unknown = layout[known], linked[known], np.flatnonzero(known < 0)
    if len(unknown):
        found = _place(model, new.neighbors(unknown), new.hashes[unknown])
        positions[unknown], linked[unknown] = found
    return new.hashes, positions, linked


def transform(model: Model, X: Matrix) -> Array:
    n, step = X.shape[0], 1 + _ENTRIES // X.shape[1]
    if n <= step or model.index is None or model.index.space.sparse:
        return placed(X, 0, model)[1]
    return np.concatenate([placed(X[at : at + step], at, model)[1] for at in range(0, n, step)])


def edges(model: Model, X: Matrix) -> Graph | None:
    """The weights from each row to the distinct training rows, or None for the training data."""
    new = NewRows(model, X)
    if np.array_equal(new.hashes, model.hashes[model.kinds]):
        return None
    neighbors = new.neighbors(np.arange(X.shape[0]))
    return directed(
        neighbors.indices, edge_weights(neighbors, model.options.graph), len(model.first)
    )


def score(model: Model, X: Matrix) -> Array:
    """Minus a row's mean distance to its neighbors, over a usual one.

    That is the geometric mean of the neighbors' own and the median of all rows. The first alone
    would excuse noise beside outliers, and the second alone all rows near a tight cluster.
    """
    new, (floor, radii, median) = NewRows(model, X), model.radii
    indices, own = model.neighbors.indices[new.known], radii[new.known]
    if len(new.unknown):
        found = new.neighbors(new.unknown)
        indices[new.unknown] = found.indices
        own[new.unknown] = found.mean_distances(floor) * (found.unit / model.neighbors.unit)
    known = (indices >= 0) & np.isfinite(radii[indices])
    usual = np.where(known, radii[indices], 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return -np.minimum(own / np.maximum(np.sqrt(usual * median), 1e-30), np.finfo(np.float32).max)


def inverse(model: Model, points: Array) -> Array:
    """For each point, a weighted mean of the training rows that lie nearest to it in the layout."""
    index, nearby = model.index, model.layout_index
    if index is None:
        raise ValueError("inverse_transform needs rows, but the model was fitted on distances.")
    if model.categories is not None:
        raise ValueError("inverse_transform gives numbers, not a data frame with categories.")
    points = model.options.layout.geometry.unreport(points)
    blends = index.space.name not in ("gower", "levenshtein")  # a mean of codes is no code
    queries, k = nearby.space.prepare(points), min(_BLENDED if blends else 1, len(index.rows))
    near = nearby.query(queries.rows, queries.hashes, k)
    weights = memberships(near.distances, local_connectivity=0).weights
    out = np.empty((len(points), index.space.n_features))

    def blend_some(start: int, stop: int) -> None:
        rows = near.indices[start:stop].ravel()
        out[start:stop] = blend(
            index.space, take(index.rows, rows), model.ranges[rows], weights[start:stop]
        )

    over(len(points), 1 + (1 << 15) // index.space.width, blend_some)
    return out if model.reduction is None else model.reduction.restore(out)
