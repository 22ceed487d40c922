import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.manifold import Isomap
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs, recall

from briskmap import NeighborsTransformer


@parametrize_with_checks([NeighborsTransformer(3, random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(
    ("metric", "kind"), [("euclidean", np.asarray), ("cosine", sp.csr_array), ("l1", np.asarray)]
)
def test_graphs_are_scikit_learns(mode, metric, kind):
    X = blobs(260)[0].astype(np.float64)
    train, new = kind(X[:200]), kind(X[200:])
    ours = NeighborsTransformer(7, mode=mode, metric=metric)
    theirs = KNeighborsTransformer(n_neighbors=7, mode=mode, metric=metric)
    for call in (
        lambda each: each.fit_transform(train),
        lambda each: each.transform(train),
        lambda each: each.transform(new),
        lambda each: each.kneighbors_graph(n_neighbors=3, mode=mode),
        lambda each: each.kneighbors_graph(train, 30, mode),
    ):
        found, true = call(ours), call(theirs)
        assert found.shape == true.shape
        np.testing.assert_array_equal(found.indptr, true.indptr)
        np.testing.assert_array_equal(found.indices, true.indices)
        np.testing.assert_allclose(found.data, true.data, atol=2e-5)


@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 20))
def test_copies_are_neighbors(seed, n_distinct, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_distinct, 3))[rng.integers(n_distinct, size=25)]
    search = NeighborsTransformer(k).fit(X)
    for rows in X, X[:4] + 0.1:
        distances, indices = search.kneighbors(rows, k + 1)
        true = cdist(rows, X)
        np.testing.assert_allclose(distances, np.sort(true)[:, : k + 1], atol=1e-5)
        np.testing.assert_allclose(distances, np.take_along_axis(true, indices, 1), atol=1e-5)
        assert (np.diff(np.sort(indices)) > 0).all()
    np.testing.assert_array_equal(search.kneighbors(X)[1][:, 0], np.arange(25))


def test_a_frame_of_mixed_columns():
    frame = pd.DataFrame({"size": [0.0, 1, 3, 10], "kind": list("abab")})
    search = NeighborsTransformer(1, metric="gower").fit(frame)
    assert search.kneighbors()[1].ravel().tolist() == [2, 3, 0, 1]
    assert search.kneighbors(pd.DataFrame({"size": [2.9], "kind": ["b"]}))[1] == 1


def test_no_copy_is_favored():
    X = np.repeat(blobs(5)[0], 400, axis=0)
    assert np.bincount(NeighborsTransformer().fit(X).kneighbors()[1].ravel()).max() == 15


def test_approximate_search_pickles_and_keeps_a_seeds_bits():
    X = blobs(6100)[0]
    one, two = (NeighborsTransformer(n_jobs=n, random_state=0).fit(X[:6000]) for n in (1, 2))
    assert recall(X[:6000], one.kneighbors()[1]) > 0.98
    true = cdist(X[6000:], X[:6000]).argsort()[:, :15]
    assert (one.kneighbors(X[6000:])[1][:, :, None] == true[:, None]).any(axis=2).mean() > 0.97
    two = pickle.loads(pickle.dumps(two))
    for rows in X[:6000], X[6000:]:
        np.testing.assert_array_equal(one.transform(rows).indices, two.transform(rows).indices)


def test_feeds_precomputed_estimators():
    X, labels = blobs(400, centers=3)
    search = NeighborsTransformer(20)
    classifier = make_pipeline(search, KNeighborsClassifier(5, metric="precomputed"))
    assert classifier.fit(X[:300], labels[:300]).score(X[300:], labels[300:]) == 1
    clusters = make_pipeline(search, DBSCAN(5, metric="precomputed")).fit_predict(X)
    assert len(set(clusters) - {-1}) == 3
    one = X[labels == 0]
    np.testing.assert_allclose(
        np.abs(
            make_pipeline(search, Isomap(n_neighbors=10, metric="precomputed")).fit_transform(one)
        ),
        np.abs(Isomap(n_neighbors=10).fit_transform(one)),
        atol=1e-2,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: NeighborsTransformer(10).fit_transform(X), "only 10 training rows"),
        (lambda X: NeighborsTransformer(metric="precomputed").fit(X), "KNeighborsTransformer"),
        (lambda X: NeighborsTransformer(2).fit(X).kneighbors(X, 0), "whole number"),
        (lambda X: NeighborsTransformer(2).fit(X).kneighbors(None, 5), "n_neighbors=2"),
        (lambda X: NeighborsTransformer(2).fit(X).kneighbors_graph(mode="weight"), "mode must"),
        (lambda X: NeighborsTransformer(2, metric=lambda x, y: np.inf).fit_transform(X), "finite"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(blobs(10)[0])
