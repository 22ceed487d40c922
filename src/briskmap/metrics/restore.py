"""The way back from a metric's coordinates to the user's columns."""

from collections.abc import Callable

import numpy as np

from briskmap.metrics import changes
from briskmap.metrics.space import Space
from briskmap.runtime.arrays import Array
from briskmap.values import Rows

_UNDO: dict[object, Callable[[Array], Array]] = {
    changes.root_unit: np.square,
    changes.softmax_root_unit: lambda x: np.log(np.maximum(x, 1e-38)),
}
"""What leaves a row right but for its own scale and shift, where that takes more than nothing."""


def blend(space: Space, rows: Rows, ranges: Array, weights: Array) -> Array:
    """Weighted means, in the user's columns, of each `weights.shape[1]` consecutive rows."""
    change, values = space.metric.change, space.unpack(rows)
    if change is changes.unpacked:
        return np.packbits(_means(values, weights) > 0.5, axis=1).astype(np.float64)
    if change is changes.on_sphere:
        x, y, z = _means(values, weights).T
        return np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=1)
    if space.forgets_range:
        values = _UNDO.get(change, np.asarray)(values)
        values = values - values.min(axis=1, keepdims=True)
        spans = np.maximum(values.max(axis=1, keepdims=True), np.float32(1e-30))
        return _means(ranges[:, :1] + values * (np.diff(ranges) / spans), weights)
    means = _means(values, weights) * space.scale
    if space.weights is not None and space.weights.ndim == 2:
        means = means @ np.linalg.pinv(space.weights)
    elif space.weights is not None:
        means /= np.where(space.weights > 0, space.weights, np.inf)
    return means if space.offset is None else means + space.offset


def _means(values: Array, weights: Array) -> Array:
    """Missing values are left out of a mean."""
    values = values.reshape(*weights.shape, -1)
    if not (missing := np.isnan(values)).any():
        return np.einsum("ik,ikj->ij", weights, values) / weights.sum(1, np.float64, keepdims=True)
    with np.errstate(invalid="ignore"):
        sums, shares = (
            np.einsum("ik,ikj->ij", weights, x) for x in (np.nan_to_num(values), ~missing)
        )
        return np.divide(sums, shares, dtype=np.float64)
