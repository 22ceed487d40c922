"""The spaces that a layout can lie in: how each measures a gap, takes a step and is reported.

The optimizer works in coordinates of its own, in which short distances are nearly Euclidean. A
curved space is made large enough to hold a usual layout, and is reported at curvature 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from briskmap.runtime.access import load, load_points, point_width, store_points
from briskmap.runtime.arrays import LANES, Array
from briskmap.runtime.elementary import log2
from briskmap.runtime.jit import Compiled, inline
from briskmap.runtime.vector import Vector, absolute, dot, full, maximum, minimum, sqrt, where

_SPHERE = 8.0  # its radius
_BALL = 12.0  # the radius of the Poincaré ball, which is twice the radius of curvature
_LN2 = 0.6931471805599453


@inline
def _straight(y: Vector, other: Vector) -> tuple[Vector, Vector]:
    away = y - other
    return dot(away, away), away


@inline
def _blocks(y: Vector, other: Vector) -> tuple[Vector, Vector]:
    away = y - other
    signs = where(away < 0.0, away * 0.0 - 1.0, where(away > 0.0, away * 0.0 + 1.0, away))
    d = dot(absolute(away), absolute(signs))
    return d * d, signs * d


@inline
def _room(y: Vector) -> Vector:
    """1 - |p|² in the unit ball, which is how much shorter a step is there than in the middle."""
    return maximum(1.0 - dot(y, y) * (1 / _BALL**2), 1e-4)


@inline
def _hyperbolic(y: Vector, other: Vector) -> tuple[Vector, Vector]:
    """d = B asinh(√u), where u = |p - q|² / ((1 - |p|²)(1 - |q|²))."""
    away, room = y - other, _room(y)
    squared = dot(away, away) * (1 / _BALL**2)
    u = squared / (room * _room(other))
    d = log2(sqrt(u) + sqrt(u + 1.0)) * (_BALL * _LN2)
    steepest = away + y * (squared / room)
    return d * d, steepest * (d / (sqrt(dot(steepest, steepest)) + 1e-20))


@inline
def _whole(y: Vector, force: Vector) -> Vector:
    return force


@inline
def _tangent(y: Vector, force: Vector) -> Vector:
    return force - y * (dot(force, y) * (1 / _SPHERE**2))


@inline
def _add(y: Vector, step: Vector) -> Vector:
    return y + step


@inline
def _add_on_sphere(y: Vector, step: Vector) -> Vector:
    moved = y + step
    return moved * (_SPHERE / (sqrt(dot(moved, moved)) + 1e-20))


@inline
def _add_in_ball(y: Vector, step: Vector) -> Vector:
    moved = y + step * _room(y)
    return moved * minimum(full(0.999 * _BALL) / (sqrt(dot(moved, moved)) + 1e-20), 1.0)


def _same(points: Array) -> Array:
    return points


def _squares(points: Array) -> Array:
    return np.square(points, dtype=np.float64).sum(axis=1, keepdims=True)


def _unit(points: Array) -> Array:
    return points / np.sqrt(_squares(points) + 1e-60)


def _angles(points: Array) -> Array:
    x, y, z = _unit(points).T
    return np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)], axis=1)


def _from_angles(angles: Array) -> Array:
    polar, around = angles.T.astype(np.float64)
    ring = np.sin(polar)
    return _SPHERE * np.stack([ring * np.cos(around), ring * np.sin(around), np.cos(polar)], axis=1)


def _into_ball(points: Array) -> Array:
    return points / np.sqrt(1 + _squares(points / _BALL))


def _in_unit_ball(points: Array) -> Array:
    return points / np.maximum(_BALL, np.sqrt(_squares(points)) / 0.9995)


def _hyperboloid(points: Array) -> Array:
    inside = _in_unit_ball(points)
    return 2 * inside / (1 - _squares(inside))


@dataclass(frozen=True)
class Geometry:
    name: str
    """Names its kernel on disk. It is empty for a user's function, whose kernel is not kept."""
    gap: Compiled = _straight
    """From a point and another to d² and the gradient of d² / 2."""
    along: Compiled = _whole
    """The part of a force that can move a point."""
    add: Compiled = _add
    enter: Callable[[Array], Array] = _same
    """From a flat start to the optimizer's coordinates."""
    report: Callable[[Array], Array] = _same
    unreport: Callable[[Array], Array] = _same
    spare_axes: int = 0
    """How many more coordinates the optimizer has than the result."""

    @property
    def curved(self) -> bool:
        """Whether its size is its own, and not the one that `min_dist` and `spread` give."""
        return self.report is not _same


def _on_sphere(points: Array) -> Array:
    return _SPHERE * _unit(points)


def _wrapped(points: Array) -> Array:
    """A hollow start is pressed onto the sphere. In a solid one that would lay clusters on each
    other, so it loses its last axis and is wrapped around, by inverse stereographic projection.
    """
    squares = np.sort(_squares(points), axis=None)
    if squares[len(squares) // 20] > squares[len(squares) // 2] / 2:
        return _on_sphere(points)
    flat = points[:, :-1] / np.sqrt(_squares(points[:, :-1]).mean() + 1e-60)
    return _on_sphere(np.c_[1 - _squares(flat), 2 * flat])


def _sphere(report: Any, unreport: Any, spare_axes: int = 0) -> Geometry:
    steps = _straight, _tangent, _add_on_sphere
    return Geometry("sphere", *steps, _wrapped, report, unreport, spare_axes)


def _ball(report: Any, unreport: Any) -> Geometry:
    return Geometry("ball", _hyperbolic, _whole, _add_in_ball, _into_ball, report, unreport)


FLAT = Geometry("flat")
GEOMETRIES = {
    **dict.fromkeys(("euclidean", "l2"), FLAT),
    **dict.fromkeys(("manhattan", "l1", "taxicab"), Geometry("blocks", _blocks)),
    "cosine": _sphere(_unit, _on_sphere),
    "haversine": _sphere(_angles, _from_angles, spare_axes=1),
    "hyperboloid": _ball(_hyperboloid, lambda x: _BALL * x / (1 + np.sqrt(1 + _squares(x)))),
    "poincare": _ball(_in_unit_ball, lambda p: _BALL * p),
}


def from_function(function: Any, arguments: tuple[Any, ...], n: int, length: float) -> Geometry:
    """A user's `function(x, y, *arguments)`, which gives a distance and its gradient in x."""
    frozen = all(isinstance(value, int | float | str) for value in arguments)
    return (_from_function if frozen else _from_function.__wrapped__)(
        function, arguments, n, length
    )


@lru_cache(maxsize=8)
def _from_function(function: Any, arguments: tuple[Any, ...], n: int, length: float) -> Geometry:
    compiled = function if numba.extending.is_jitted(function) else numba.njit(function)
    x, y = np.linspace([0.1, 0.9], [0.5, 0.3], n, dtype=np.float32).T.copy()
    try:
        distance, gradient = compiled(x, y, *arguments)
    except (numba.core.errors.NumbaError, TypeError) as error:
        raise ValueError(
            "output_metric must be a function that Numba can compile, from two points to their "
            "distance and its gradient in the first."
        ) from error
    if np.ndim(distance) or np.shape(gradient) != (n,):
        raise ValueError(f"output_metric must return a distance and a gradient of length {n}.")
    width, axes, scale = point_width(n), (True,) * n, np.float32(length)

    @numba.njit(nogil=True)
    def gap(y: Vector, other: Vector) -> tuple[Vector, Vector]:
        points, sizes = np.zeros((3, LANES, width), np.float32), np.zeros(LANES, np.float32)
        store_points(points, 0, y * scale)
        store_points(points, 1, other * scale)
        for lane in range(LANES):
            d, slope = compiled(points[0, lane, :n], points[1, lane, :n], *arguments)
            if np.isfinite(d + slope.sum()):  # many a gradient divides by a distance of 0
                sizes[lane] = d / scale
                for axis in range(n):
                    points[2, lane, axis] = slope[axis] * sizes[lane]
        found = load(sizes, 0)
        return found * found, load_points(points, 2, axes)

    return Geometry("", gap)
