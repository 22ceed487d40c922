import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from support import blobs, fitted

from briskmap.graph.bandwidths import memberships
from briskmap.graph.union import fuzzy_union


def plain_memberships(distances, connectivity=1):
    """rho, sigma and the weights of one row's sorted distances."""
    rho = np.interp(connectivity, np.arange(len(distances) + 1), [0, *distances])

    def weights(sigma):
        return np.exp(-np.maximum(distances - rho, 0) / sigma)

    sigma = brentq(lambda s: weights(s).sum() - np.log2(len(distances) + 1), 1e-9, 1e9)
    return rho, sigma, weights(sigma)


@given(st.integers(7, 120), st.integers(1, 40), st.sampled_from([0, 0.5, 1, 1.5, 2]))
def test_rho_and_sigma_match_plain_numpy(k, n, connectivity):
    distances = np.sort(np.random.default_rng(k).uniform(1, 9, (n, k))).astype(np.float32)
    found = memberships(distances, connectivity)
    expected = zip(*(plain_memberships(row, connectivity) for row in distances), strict=True)
    for ours, plain in zip((found.rho, found.sigma, found.weights), expected, strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "row", [[0] * 6, [1] * 6, [0, 0, 0, 1, 2, 3], [1, *[np.inf] * 5], [np.inf] * 6]
)
def test_degenerate_rows_have_finite_weights(row):
    weights = memberships(np.float32([row])).weights[0]
    assert ((weights > 0) == np.isfinite(row)).all()
    assert (np.diff(weights, prepend=1) <= 0).all()


@pytest.mark.parametrize("left", [2, 3, 13])
def test_weights_fall_with_distance_after_a_cut(left):
    distances = np.float32([[*range(1, left + 1), *[np.inf] * (14 - left)]])
    weights = memberships(distances).weights[0]
    assert (np.diff(weights[: left + 1]) < 0).all()
    assert not weights[left:].any()


@given(st.integers(2, 60), st.integers(1, 20), st.sampled_from([0, 0.3, 1]))
def test_union_matches_plain_numpy(n, k, mix):
    rng, k = np.random.default_rng(n), min(k, n)
    indices = rng.random((n, n)).argsort(axis=1)[:, :k].astype(np.int32)
    weights, A = rng.random((n, k), np.float32), np.zeros((n, n))
    weights[(missing := rng.random((n, k)) < 0.2)] = 0
    np.put_along_axis(A, indices, weights, axis=1)
    graph = fuzzy_union(np.where(missing, np.int32(-1), indices), weights, mix)
    expected = mix * (A + A.T - A * A.T) + (1 - mix) * A * A.T
    np.testing.assert_allclose(graph.toarray(), expected, rtol=1e-6)
    assert graph.has_canonical_format
    assert graph.nnz == np.count_nonzero(expected)


def test_the_estimators_graph_matches_plain_numpy():
    X = blobs(300)[0]
    distances, A = cdist(X, X), np.zeros((300, 300))
    for row, nearest in enumerate(distances.argsort(axis=1)[:, 1:15]):
        A[row, nearest] = plain_memberships(distances[row, nearest])[2]
    np.testing.assert_allclose(fitted(X).graph_.toarray(), A + A.T - A * A.T, atol=1e-4)


def test_a_large_graph_is_symmetric():
    graph = fitted(blobs(40_000)[0], transform_mode="graph").graph_
    assert (graph != graph.T).nnz == 0
    assert np.diff(graph.indptr).min() >= 14
