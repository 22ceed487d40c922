"""Each geometry's distance against its formula, and its gradient against finite differences."""

import numba
import numpy as np
import pytest

from briskmap.layout.geometry import GEOMETRIES
from briskmap.runtime.access import load_points, store, store_points


def gaps(geometry, first, second):
    gap = geometry.gap

    @numba.njit
    def run(first, second, squares, away):
        found = gap(load_points(first, 0, (True, True)), load_points(second, 0, (True, True)))
        store(squares, 0, found[0])
        store_points(away, 0, found[1])

    squares, away = np.empty(16, np.float32), np.empty((16, 2), np.float32)
    run(first.astype(np.float32), second.astype(np.float32), squares, away)
    return np.sqrt(squares), away


def hyperbolic(first, second):
    x, y = map(GEOMETRIES["hyperboloid"].report, (first, second))
    heights = np.sqrt((1 + (x * x).sum(axis=1)) * (1 + (y * y).sum(axis=1)))
    return 6 * np.arccosh(heights - (x * y).sum(axis=1))


@pytest.mark.parametrize(
    ("name", "distance"),
    [
        ("euclidean", lambda x, y: np.linalg.norm(x - y, axis=1)),
        ("manhattan", lambda x, y: np.abs(x - y).sum(axis=1)),
        ("hyperboloid", hyperbolic),
    ],
)
def test_a_gap_is_the_distance_and_points_along_its_gradient(name, distance):
    first, second = np.random.default_rng(0).uniform(-7, 7, (2, 16, 2))
    found, away = gaps(GEOMETRIES[name], first, second)
    np.testing.assert_allclose(found, distance(first, second), rtol=1e-4)
    slopes = (
        np.stack(
            [distance(first + h, second) - distance(first - h, second) for h in np.eye(2) * 1e-5], 1
        )
        / 2e-5
    )
    if name == "hyperboloid":  # in the space's own units, the slope of a distance is 1
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    np.testing.assert_allclose(away, slopes * found[:, None], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_reporting_a_layout_loses_nothing(name):
    geometry = GEOMETRIES[name]
    points = geometry.enter(np.random.default_rng(0).normal(0, 5, (50, 2 + geometry.spare_axes)))
    np.testing.assert_allclose(geometry.unreport(geometry.report(points)), points, atol=1e-6)
