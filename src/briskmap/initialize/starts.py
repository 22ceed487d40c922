"""The starts by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from briskmap.initialize.spectral import spectral
from briskmap.metrics.pca import Projection, principal_axes
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.linalg import product
from briskmap.runtime.places import beside, group_means, on_host, rows_at, uniform_beside
from briskmap.runtime.random import derive, sample
from briskmap.runtime.threads import over, piece
from briskmap.values import Graph, Matrix

type Features = Callable[[Array | slice], Matrix]
"""Some rows as float32 coordinates in which a straight line means something."""

NAMES = ("auto", "pca", "spectral", "tswspectral", "random")
SMOOTHING = 3
_FENCE = 8  # interquartile ranges from the median, past which a start is drawn in


@dataclass(frozen=True)
class StartOptions:
    init: str | Array = "auto"
    n_components: int = 2
    key: int = 0


def principal_projection(features: Features, n: int, n_components: int, key: int) -> Projection:
    """PCA fitted on a sample, less its outliers, which would each claim an axis."""
    some = features(sample(derive(key, "rows"), n, max(1536, 16 * n_components)))
    if isinstance(some, np.ndarray):
        spans = np.abs(some - np.median(some[:: 1 + len(some) // 16], axis=0)).max(axis=1)
        some = some[spans <= _FENCE * np.sort(spans)[len(spans) * 9 // 10]]
    else:
        size = 1536 * max(1, min(12, (1 << 20) // (1 + some.nnz)))
        some = features(sample(derive(key, "rows"), n, size))
    return principal_axes(some, n_components, derive(key, "axes"), rounds=3)


@singledispatch
def projected(features: Any, projection: Projection, n: int, n_components: int) -> Array:
    scores = np.empty((n, n_components), np.float32)

    def project(start: int, stop: int) -> None:
        scores[start:stop] = projection(features(slice(start, stop)))[:, :n_components]

    over(n, piece(n, 256, 2048), project)
    return scores


def _fenced(start: Array) -> Array:
    """Center a start, draw its outliers in, and make its widest axis about 1 wide."""
    some = np.sort(on_host(start[sample(0, len(start), 2048)]), axis=0)
    low, middle, high = (some[(len(some) - 1) * q // 100] for q in (10, 50, 90))
    reach = (high - low).max() or (some[-1] - some[0]).max() or 1
    scaled = (start - beside(start, middle)) / float(reach)
    inside = scaled.clip(-3, 3)
    beyond = scaled - inside
    return inside + beyond / (1 + abs(beyond) / 3)


@singledispatch
def smoothed(start: Array, graph: Graph) -> Array:
    """Move each row to the mean of its neighbors, so that strays rejoin their clusters."""
    n, width = start.shape
    spread = padded(np.concatenate([start, np.ones((n, 1), np.float32)], axis=1))
    for _ in range(SMOOTHING):
        spread = product(graph, spread)
    weights = spread[:, width : width + 1]
    return np.divide(spread[:, :width], weights, out=start.copy(), where=weights > 1e-30)


def _by_class(start: Array, classes: Array) -> Array:
    """Draw each class in around its mean. Classes that overlap would tear each other."""
    means = rows_at(group_means(start, classes + 1), classes + 1)
    return start + (means - start) * 0.875 * (classes[:, None] >= 0)


def choose_start(
    graph: Graph, features: Features | None, options: StartOptions, classes: Array | None = None
) -> Array:
    """A centered float32 start, about 1 wide, in which no two rows coincide."""
    n, init, n_components, key = graph.shape[0], options.init, options.n_components, options.key
    noise = uniform_beside(graph.data, derive(key, "noise"), (n, n_components))
    if not isinstance(init, str):
        return beside(noise, _fenced(init).astype(np.float32)) + noise * 1e-4
    if init == "random":
        start = noise
    elif features is None:
        if init == "pca":
            raise ValueError("init='pca' needs rows or dense distances. Use 'auto' or 'spectral'.")
        start = spectral(on_host(graph), n_components, key).astype(np.float32)
    else:
        projection = principal_projection(features, n, n_components, key)
        start = _fenced(beside(noise, projected(features, projection, n, n_components)))
        if init == "auto" and classes is not None:
            start = _by_class(start, beside(start, classes))
        if init == "auto" and n > 200:  # a smaller graph would smooth to a single point
            start = smoothed(start, graph)
        elif init.endswith("spectral"):
            start = spectral(on_host(graph), n_components, key, on_host(start)).astype(np.float32)
    return _fenced(beside(noise, start)) + noise * 1e-4
