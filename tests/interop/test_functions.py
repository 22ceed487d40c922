"""`umap.umap_` and the other low-level modules, against their formulas."""

import logging

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.spatial.distance import cdist
from support import blobs, fitted, kept, purity

from briskmap.interop import graphs, layouts

X, LABELS = blobs(300, centers=4)
D = cdist(X, X)
INDICES, DISTANCES = D.argsort()[:, :10], np.sort(D)[:, :10]


def embedding(graph, **given):
    arguments = {
        "data": X,
        "n_components": 2,
        "initial_alpha": 1.0,
        "a": 1.577,
        "b": 0.895,
        "gamma": 1.0,
        "negative_sample_rate": 5,
        "n_epochs": None,
        "init": "spectral",
        "random_state": np.random.RandomState(0),
        "metric": "euclidean",
        "metric_kwds": {},
        "densmap": False,
        "densmap_kwds": {},
        "output_dens": False,
    }
    return layouts.simplicial_set_embedding(graph=graph, **arguments | given)


@pytest.fixture(scope="module")
def graph():
    return graphs.fuzzy_simplicial_set(X, 10, 0, "euclidean")[0]


def test_find_ab_params():
    d = np.linspace(0, 6, 300)
    goal = np.exp(-np.maximum(d - 0.5, 0) / 2)
    true = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d, goal)[0]
    np.testing.assert_allclose(layouts.find_ab_params(2, 0.5), true, rtol=1e-3)
    with pytest.raises(ValueError, match="min_dist=3"):
        layouts.find_ab_params(1, 3)


@pytest.mark.parametrize(
    ("rows", "metric"), [(X, "euclidean"), (D, "precomputed"), (sp.csr_matrix(D), "precomputed")]
)
def test_nearest_neighbors(rows, metric):
    indices, distances, index = graphs.nearest_neighbors(rows, 10, metric, {}, False, np.random)
    np.testing.assert_array_equal(indices, INDICES)
    np.testing.assert_allclose(distances, DISTANCES, rtol=1e-5)
    assert (index is None) == (metric == "precomputed")
    np.testing.assert_array_equal(graphs.fast_knn_indices(D, 10), INDICES)


def test_the_index_answers_queries_and_serves_as_precomputed_knn():
    knn = graphs.nearest_neighbors(X, 10, "euclidean", None, False, 0)
    true = cdist(X[:9] + 1, X).argsort()[:, :25]
    np.testing.assert_array_equal(knn[2].query(X[:9] + 1, k=25)[0], true)
    given, searched = fitted(X, n_neighbors=10, precomputed_knn=knn), fitted(X, n_neighbors=10)
    assert abs(given.graph_ - searched.graph_).max() < 1e-5


@given(st.floats(0, 1), st.sampled_from([1, 1.5, 2]), st.sampled_from([1e-6, 1, 1e6]))
def test_the_steps_of_a_graph_agree_with_the_whole(mix, connectivity, scale):
    distances = DISTANCES * scale
    sigmas, rhos = graphs.smooth_knn_dist(distances, 10.0, local_connectivity=connectivity)
    rows, columns, weights, _ = graphs.compute_membership_strengths(
        INDICES, distances, sigmas, rhos
    )
    A = sp.coo_array((weights, (rows, columns))).toarray()
    np.testing.assert_allclose(A.sum(axis=1), np.log2(10), rtol=1e-3)
    given = {"knn_indices": INDICES, "knn_dists": distances, "local_connectivity": connectivity}
    whole = graphs.fuzzy_simplicial_set(X, 10, None, None, set_op_mix_ratio=mix, **given)
    true = mix * (A + A.T - A * A.T) + (1 - mix) * A * A.T
    np.testing.assert_allclose(whole[0].toarray(), true, atol=1e-4)
    np.testing.assert_allclose(whole[1:], [sigmas, rhos], rtol=1e-4)
    one_way = graphs.fuzzy_simplicial_set(X, 10, None, None, apply_set_operations=False, **given)
    np.testing.assert_allclose(one_way[0].toarray(), A, atol=1e-4)


def test_lists_without_the_row_itself_give_the_same_graph(graph):
    lists = {"knn_indices": INDICES[:, 1:], "knn_dists": DISTANCES[:, 1:]}
    assert abs(graphs.fuzzy_simplicial_set(X, 9, None, None, **lists)[0] - graph).max() < 1e-4


def test_return_dists():
    graph, _, _, lengths = graphs.fuzzy_simplicial_set(X, 10, 0, "euclidean", return_dists=True)
    np.testing.assert_allclose(lengths[graph.nonzero()].A1, D[graph.nonzero()], rtol=1e-5)
    assert graphs.fuzzy_simplicial_set(X, 10, 0, "euclidean", return_dists=False)[3] is None


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"data": None},
        {"init": "auto"},
        {"init": X[:, :2]},
        {"data": D, "metric": "precomputed"},
    ],
)
def test_layout(graph, given):
    before = graph.tocoo(copy=True)
    Y, extras = embedding(graph, **given)
    assert (Y.shape, Y.dtype, extras) == ((300, 2), np.float32, {})
    assert purity(Y, LABELS) == 1
    assert kept(X, Y) > 0.45
    np.testing.assert_array_equal(Y, embedding(before, **given)[0])
    assert (graph != before).nnz == 0


def test_any_weights_make_a_layout(graph):
    odd = sp.lil_array(1000 * sp.triu(graph) + sp.eye(300))
    odd[7], odd[:, [7]] = 0, 0
    Y = embedding(odd)[0]
    assert purity(np.delete(Y, 7, axis=0), np.delete(LABELS, 7)) == 1
    middle = (np.delete(Y, 7, axis=0).min(axis=0) + np.delete(Y, 7, axis=0).max(axis=0)) / 2
    assert np.linalg.norm(Y - middle, axis=1).argmax() == 7


def test_snapshots_and_the_start(graph):
    _, extras = embedding(graph, n_epochs=[0, 20, 40])
    assert len(extras["embedding_list"]) == 3
    np.testing.assert_array_equal(extras["embedding_list"][0], embedding(graph, n_epochs=0)[0])
    assert purity(layouts.spectral_layout(X, graph, 2, 0), LABELS) > 0.8


def test_densmap_from_a_graph():
    rows = X * np.float32([1, 3, 0.3, 9])[LABELS, None]
    graph, _, _, lengths = graphs.fuzzy_simplicial_set(rows, 10, 0, "l2", return_dists=True)
    kwds = {"lambda": 2.0, "frac": 0.3, "var_shift": 0.1, "n_neighbors": 10, "graph_dists": lengths}
    agreement = []
    for densmap in False, True:
        Y, extras = embedding(
            graph, data=rows, densmap=densmap, output_dens=True, densmap_kwds=kwds
        )
        for points, name in (rows, "rad_orig"), (Y, "rad_emb"):
            true = np.log(np.sort(cdist(points, points, "sqeuclidean"))[:, 1:10].mean(axis=1))
            np.testing.assert_allclose(extras[name], true, atol=1e-3)
        agreement.append(np.corrcoef(extras["rad_orig"], extras["rad_emb"])[0, 1])
    assert agreement[0] < 0.5 < 0.85 < agreement[1]


def test_an_output_metric(graph):
    Y = embedding(graph, n_components=3, output_metric="cosine", euclidean_output=False)[0]
    np.testing.assert_allclose(np.linalg.norm(Y, axis=1), 1, atol=1e-5)
    assert purity(Y, LABELS) > 0.99


def test_parameters_without_effect_are_logged(caplog):
    with caplog.at_level(logging.INFO, "briskmap"):
        graphs.nearest_neighbors(X, 5, "cosine", {}, True, 0, low_memory=False)
    assert "angular, low_memory" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: embedding(graph[:9]), "square"),
        (lambda graph: embedding(-graph), "negative"),
        (lambda graph: embedding(graph * np.nan), "missing"),
        (lambda graph: embedding(graph, init=X[:9, :2]), "init must have shape"),
        (lambda graph: embedding(graph, densmap=True), "graph_dists"),
        (lambda _: graphs.smooth_knn_dist(DISTANCES, 10, bandwidth=2), "bandwidth=2"),
        (lambda _: graphs.fuzzy_simplicial_set(X, 10, 0, "l2", knn_indices=INDICES), "both"),
        (lambda _: graphs.fuzzy_simplicial_set(X, 10, 0, "l2", set_op_mix_ratio=2), "0 to 1"),
        (lambda _: graphs.nearest_neighbors(X, 10, "precomputed", {}, False, 0), "square"),
        (lambda _: graphs.nearest_neighbors(X, 1, "l2", {}, False, 0), "counts the row itself"),
    ],
)
def test_errors(graph, call, message):
    with pytest.raises(ValueError, match=message):
        call(graph)
