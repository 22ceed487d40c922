import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from briskmap.layout.schedule import LayoutOptions

torch = pytest.importorskip("torch")
losses = pytest.importorskip("briskmap.parametric.losses")
OPTIONS = LayoutOptions(a=1.6, b=0.9)


@given(st.integers(0, 1000), st.integers(2, 50), st.integers(1, 4))
def test_the_umap_loss_is_the_cross_entropy_of_edges_and_later_tails(seed, n, width):
    heads, tails = 3 * np.random.default_rng(seed).normal(size=(2, n, width))
    squares = np.square(heads[:, None] - tails).sum(axis=2) / OPTIONS.length**2
    later = (np.arange(n)[:, None] + np.arange(1, min(n, 33))) % n
    near = 1 / (1 + OPTIONS.a * np.linalg.norm(heads - tails, axis=1) ** (2 * OPTIONS.b))
    far = 1 / (1 + (np.take_along_axis(squares, later, 1) + 0.005) ** OPTIONS.b)
    expected = (-2 * np.log(near).mean() - 12 * np.log(1 - far).mean()) / 14
    found = losses.umap_loss(torch.tensor(heads), torch.tensor(tails), OPTIONS, 12)
    assert float(found) == pytest.approx(expected, rel=1e-4)


@given(st.integers(0, 1000))
def test_the_correlation_loss_is_pearson_s(seed):
    rng = np.random.default_rng(seed)
    points, apart = 100 * rng.normal(size=(30, 2)), rng.random(30)
    r = np.corrcoef(np.linalg.norm(points - np.roll(points, 1, 0), axis=1), apart)[0, 1]
    found = losses.correlation_loss(torch.tensor(points), torch.tensor(apart))
    assert float(found) == pytest.approx(1 - r, abs=1e-4)


def test_points_that_coincide_have_finite_gradients():
    points = torch.zeros(8, 2, requires_grad=True)
    total = losses.umap_loss(*points.chunk(2), OPTIONS, 12)
    total += losses.teacher_loss(points, points.detach())
    total += losses.correlation_loss(points, torch.zeros(8))
    total.backward()
    assert points.grad.isfinite().all()
