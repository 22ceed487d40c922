import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from briskmap.layout.curve import fit_curve
from briskmap.layout.forces import attraction, repulsion
from briskmap.layout.sampling import sample_edges, sample_negatives, spatial_order
from briskmap.runtime.access import load_points, point_width, store_points
from briskmap.runtime.elementary import rough_exp, rough_log
from briskmap.runtime.vector import dot


@numba.njit
def forces(points, axes, b, softening, out):
    """The forces on points from one that lies at the origin."""
    y = load_points(points, 0, axes)
    d2, soft = dot(y, y), dot(y, y) + softening
    store_points(out, 0, 0.0 - attraction(d2, rough_exp(rough_log(d2, b)), y))
    store_points(out, 1, repulsion(soft, rough_exp(rough_log(soft, b)), y, 1.0))


@pytest.mark.parametrize("n_components", [1, 2, 3, 5])
@pytest.mark.parametrize("b", [0.79, 0.895, 1.5])
def test_forces_are_minus_the_gradient_of_the_loss(n_components, b):
    y = (
        np.random.default_rng(0).normal(size=(16, n_components))
        * np.geomspace(0.05, 20, 16)[:, None]
    )
    points = np.zeros((16, point_width(n_components)), np.float32)
    points[:, :n_components], out = y, np.zeros((2, *points.shape), np.float32)
    forces(points, (True,) * n_components, np.float32(b), 0.008, out)
    losses = (
        lambda y: np.log1p((y * y).sum(axis=1) ** b),
        lambda y: np.log1p(((y * y).sum(axis=1) + 0.008) ** -b),
    )
    for force, loss in zip(out, losses, strict=True):
        slopes = [(loss(y + h) - loss(y - h)) / 2e-6 for h in 1e-6 * np.eye(n_components)]
        np.testing.assert_allclose(
            2 * b * force[:, :n_components], -np.transpose(slopes), 0.015, 1e-8
        )


@pytest.mark.parametrize(("spread", "min_dist"), [(1, 0.1), (1, 0), (1, 1), (2, 0.5), (0.5, 0.3)])
def test_the_curve_matches_scipy(spread, min_dist):
    d = np.linspace(0, 3 * spread, 300)
    goal = np.exp(-np.maximum(d - min_dist, 0) / spread)
    expected = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, goal)[0]
    np.testing.assert_allclose(fit_curve(spread, min_dist), expected, rtol=1e-3)


@given(st.integers(1, 40), st.sampled_from([1, 8, 16]))
def test_edges_are_drawn_by_weight(n, slots):
    rng = np.random.default_rng(n)
    weights = (rng.random((n, n)) * (rng.random((n, n)) < 0.5) + np.eye(n)).astype(np.float32)
    everyone = np.arange(n, dtype=np.int32)
    tails = sample_edges(sp.csr_array(weights), everyone, everyone, 0, slots)
    drawn = tails.transpose(1, 3, 0, 2).reshape(-1, 4 * slots)[:n]
    counts = (drawn[:, :, None] == everyone).sum(axis=1)
    assert np.abs(counts - 4 * slots * weights / weights.sum(axis=1, keepdims=True)).max() < 1.001


@given(st.integers(1, 150), st.integers(4, 64))
def test_negatives_stand_for_every_point_equally(n, count):
    places, sizes = sample_negatives(n, count, near=8, n_epochs=4000, key=0)
    shares = np.bincount(places.ravel(), np.tile(sizes, 4000), n) / 4000
    assert sizes.sum() == n
    assert np.abs(shares - 1).max() < 0.55


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_spatial_order_keeps_near_points_together(n_components):
    points = np.random.default_rng(0).random((5000, n_components), np.float32)
    order = spatial_order(points, key=0)
    assert sorted(order) == list(range(5000))
    assert np.linalg.norm(np.diff(points[order], axis=0), axis=1).mean() < 0.12
