import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigh, subspace_angles
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from support import blobs, embed, fitted, purity

from briskmap.initialize.spectral import eigenvectors


@pytest.mark.parametrize("n", [12, 600])
def test_eigenvectors_match_lapack(n):
    X = np.random.default_rng(0).random((n, 2)) * [1.4, 1]
    graph = sp.csr_array(fitted(X, n_neighbors=10).graph_)
    degrees = np.diag(graph.sum(axis=1))
    expected = eigh(degrees - graph.toarray(), degrees)[1][:, 1:3]
    assert subspace_angles(eigenvectors(graph, 2, key=0), expected).max() < 0.03


def test_the_pca_start_is_pca(digits):
    X = digits[0][:1000]
    start = embed(X, init="pca", n_epochs=0)
    assert subspace_angles(start - start.mean(axis=0), PCA(2).fit_transform(X)).max() < 0.02


def test_a_given_start_keeps_its_shape_and_is_not_changed():
    X, start = blobs(300)[0], np.random.default_rng(0).normal(size=(300, 2)) * 1e5 + 7e6
    start.flags.writeable = False
    found = embed(X, init=start, n_epochs=0)
    assert np.corrcoef(pdist(found), pdist(start))[0, 1] > 0.999


@pytest.mark.parametrize("init", ["auto", "pca", "spectral", "random"])
def test_every_start_separates_the_digits(digits, init):
    assert purity(embed(digits[0], init=init), digits[1]) > 0.97


def test_the_spectral_start_ends_on_hundreds_of_islands():
    labels, rng = np.arange(6000) // 20, np.random.default_rng(0)
    X = rng.normal(size=(300, 8))[labels] * 50 + rng.normal(size=(6000, 8))
    assert purity(embed(X, init="spectral"), labels) > 0.97


def test_the_spectral_start_ends_on_blobs_linked_by_chains():
    rng, stops = np.random.default_rng(0), np.arange(6) * 100
    along = np.concatenate([rng.normal(stops.repeat(800), 0.5), np.linspace(0, 500, 3000)])
    X = np.c_[along, rng.normal(size=(len(along), 3)) * 0.05]
    assert purity(embed(X, init="spectral")[:4800], stops.repeat(800)) > 0.99
