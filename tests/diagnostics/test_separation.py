import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from support import blobs, fitted

from briskmap.diagnostics import Diagnosis
from briskmap.diagnostics.islands import islands


def real(found):
    return [each.label for each in found.clusters if each.real]


@pytest.mark.parametrize(("columns", "n_neighbors"), [(1, 15), (2, 5), (3, 4), (50, 3)])
def test_noise_makes_clusters_on_the_map_but_none_is_real(columns, n_neighbors):
    X = np.random.default_rng(0).normal(size=(1000, columns))
    found = Diagnosis(X, fitted(X, n_neighbors=n_neighbors, min_dist=0))
    assert found.labels.max() > 0
    assert real(found) == []


def test_correlated_noise_cut_in_two_is_not_real():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 40))
    found = Diagnosis(X, np.c_[X[:, 0] + 50 * (X[:, 0] > 0), X[:, 1]])
    assert [(each.real, each.part_of) for each in found.clusters] == [(False, 0)] * 2


def test_a_torn_curve_is_one_piece():
    rng = np.random.default_rng(0)
    X = np.sin(np.outer(rng.uniform(0, 30, 1000), rng.uniform(0.2, 1.5, 20)) + np.arange(20))
    found = Diagnosis(X, fitted(X))
    assert len(found.clusters) > 3
    assert real(found) == []


def test_a_gap_along_one_column_is_real():
    X = np.random.default_rng(0).normal(size=(400, 4))
    X[:200, 0] += 8
    assert real(Diagnosis(X, fitted(X))) == [0, 1]


def test_torn_moons_are_put_together_again():
    X, moon = make_moons(800, noise=0.05, random_state=0)
    found = Diagnosis(X, X, clusters=2 * moon + (X[:, 0] > moon))
    wholes = np.array([each.part_of for each in found.clusters])[found.labels]
    assert len(real(found)) == 2
    assert adjusted_rand_score(wholes, moon) == 1


@pytest.mark.parametrize("form", ["sparse cosine", "precomputed", "jaccard"])
def test_blobs_are_real_under_any_metric(form):
    X, labels = blobs(500, d=60, centers=4)
    X = {"sparse cosine": sp.csr_array(X), "precomputed": cdist(X, X), "jaccard": X > 0}[form]
    found = Diagnosis(X, fitted(X, metric=form.split()[-1]))
    wholes = np.array([each.part_of for each in found.clusters])[found.labels]
    assert len(real(found)) == 4
    assert adjusted_rand_score(wholes, labels) == 1


def test_moved_rows_are_marked_and_their_home_is_named():
    X, labels = blobs(900)
    Y, moved = fitted(X).embedding_, np.arange(0, 900, 45)
    for row in moved:
        Y[row] = Y[labels == (labels[row] + 1) % 6].mean(axis=0) + row / 9000
    found = Diagnosis(X, Y)
    np.testing.assert_array_equal(np.flatnonzero(found.misplaced), moved)
    assert adjusted_rand_score(found.homes, labels) == 1
    assert found.reliability[moved].max() < 0.2 < 0.8 < np.median(found.reliability)


def test_a_thin_gap_in_a_large_map_and_a_wide_one_in_a_tiny_map_are_visible():
    rng = np.random.default_rng(0)
    for n, gap in (40_000, 0.04), (30, 3):
        points, side = rng.uniform(size=(n, 2)), np.arange(n) % 2
        points[:, 0] += side * (1 + gap)
        assert adjusted_rand_score(islands(points, 0), side) == 1
    assert islands(np.zeros((100, 2)), 0).max() == 0
