import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll
from support import blobs, embed, fitted, kept, purity


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_circle_stays_a_circle(seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, 7000)
    X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(size=(7000, 2)) * 0.03
    z = embed(X, random_state=seed) @ [1, 1j]
    z -= z.mean()
    assert np.abs(z).std() / np.abs(z).mean() < 0.08
    assert max(abs(np.mean(z / np.abs(z) * np.exp(1j * turn * angles))) for turn in (1, -1)) > 0.98
    assert np.diff(np.sort(np.angle(z))).max() < 0.1


def test_detail_keeps_more_neighbors(digits):
    classic, default, most = (kept(digits[0], embed(digits[0], detail=d)) for d in (0, 0.2, 1))
    assert 0.5 < classic < default < most
    assert most > 0.575


@pytest.mark.parametrize("n", [29_000, 31_000])
@pytest.mark.parametrize("n_components", [2, 5])
def test_clusters_stay_whole_with_and_without_coarse_levels(n, n_components):
    X, labels = blobs(n, centers=12)
    Y = embed(X, n_components=n_components)
    centers = np.array([np.median(Y[labels == label], axis=0) for label in range(12)])
    assert np.mean(np.linalg.norm(Y[:, None] - centers, axis=2).argmin(axis=1) == labels) > 0.995


@pytest.mark.parametrize("n_components", [1, 3, 20])
def test_other_numbers_of_components(digits, n_components):
    Y = embed(digits[0], n_components=n_components)
    assert Y.shape == (1797, n_components)
    assert purity(Y, digits[1]) > 0.9


def test_the_default_start_tears_fewer_edges_than_plain_pca():
    X, torn = make_swiss_roll(10_000, noise=0.05, random_state=0)[0], {}
    for init in "auto", "pca":
        model = fitted(X, init=init)
        Y, edges = model.embedding_, model.graph_.tocoo()
        torn[init] = edges.data[np.linalg.norm(Y[edges.row] - Y[edges.col], axis=1) > 3].sum()
    assert torn["auto"] < torn["pca"] / 1.5


def test_a_row_with_thousands_of_edges_stays_in_its_cluster():
    X = np.random.default_rng(0).normal(size=(4000, 300))
    X[0] = 0
    model = fitted(X)
    radii = np.linalg.norm(model.embedding_ - model.embedding_.mean(axis=0), axis=1)
    assert model.graph_[0].nnz > 3000
    assert radii[0] < np.quantile(radii, 0.75)


def test_spread_scales_the_layout(digits):
    wide = embed(digits[0], spread=10, min_dist=1)
    assert wide.std() / embed(digits[0]).std() == pytest.approx(10, rel=0.1)
