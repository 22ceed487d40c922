"""Rows without an edge. No force says where they belong, so they form a halo around the rest."""

import numpy as np

from briskmap.layout.geometry import FLAT, Geometry
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import uniform_each


def halo(settled: Array, hashes: Array) -> Array:
    """A place outside `settled` for each row, which depends on that row's hash alone."""
    n_components = settled.shape[1]
    center, radius = np.zeros(n_components), 0.0
    if len(settled):
        center = (settled.min(axis=0) + settled.max(axis=0)).astype(np.float64) / 2
        radius = np.sqrt(np.square(settled - center).sum(axis=1).max())
    noise = uniform_each(hashes, n_components + 1).astype(np.float64)
    directions = noise[:, 1:] + 2.0**-24  # never all zero
    directions /= np.sqrt(np.square(directions).sum(axis=1, keepdims=True))
    return (center + directions * (radius + 1) * (1.15 + 0.05 * noise[:, :1])).astype(np.float32)


def set_apart(layout: Array, linked: Array, hashes: Array, geometry: Geometry = FLAT) -> None:
    """Move the rows of `layout` that are not `linked` to the halo."""
    if not linked.all():
        layout[~linked] = geometry.report(halo(geometry.unreport(layout[linked]), hashes[~linked]))
