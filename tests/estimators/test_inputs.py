"""The kinds of input that break UMAP implementations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from support import blobs, embed, fitted, nearest, purity

from briskmap import UMAP

rng = np.random.default_rng(0)
WHOLE = np.abs(blobs(300)[0] * 4).round()


@pytest.mark.filterwarnings("ignore:X has only")
@pytest.mark.parametrize("n", range(1, 6))
@pytest.mark.parametrize("init", ["auto", "spectral"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_components": 5}, {"n_neighbors": 2}, {"metric": "cosine"}, {"metric": "precomputed"}],
)
def test_a_few_rows(n, init, parameters):
    X = rng.normal(size=(n, 4))
    Y = embed(cdist(X, X) if "precomputed" in parameters.values() else X, init=init, **parameters)
    assert Y.shape == (n, parameters.get("n_components", 2))
    assert np.abs(Y).max() < 100
    assert (pdist(Y) > 1e-3).all()


def test_too_few_rows_for_n_neighbors_is_a_warning():
    with pytest.warns(UserWarning, match="only 8 rows"):
        embed(WHOLE[:8])


@pytest.mark.parametrize(("n", "kinds"), [(100, 1), (20_000, 500), (9000, 6000)])
def test_copies_share_one_position(n, kinds):
    which = rng.integers(kinds, size=n)
    X = blobs(kinds)[0][which]
    model, count = fitted(X), len(set(which))
    assert len(np.unique(model.embedding_, axis=0)) == count
    assert len(np.unique(np.c_[which, model.embedding_], axis=0)) == count
    assert model.graph_.shape == (n, n)
    assert np.diff(model.graph_.indptr).min() > 0
    assert (model.graph_ != model.graph_.T).nnz == 0
    assert not model.disconnected_.any()
    unique = fitted(X, unique=True)
    assert unique.graph_.shape == (count, count)
    np.testing.assert_array_equal(unique.embedding_, model.embedding_)


@pytest.mark.parametrize("n", [500, 5000])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "correlation"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-30, 0), (1e30, 0), (1e200, 0)])
def test_position_and_size_do_not_matter(n, metric, scale, shift):
    X = blobs(n)[0].astype(np.float64)
    plain, moved = (fitted(rows, metric=metric) for rows in (X, X * scale + shift))
    assert abs(plain.graph_ - moved.graph_).sum() < 0.005 * plain.graph_.sum()
    assert np.isfinite(moved.embedding_).all()


def test_float32_at_its_extremes():
    X, labels = blobs(500)
    for scale in 1e-30, 1e30:
        assert purity(embed(X * np.float32(scale)), labels) == 1


def test_an_outlier_does_not_crush_the_layout():
    X, labels = blobs(5000)
    X[7] = 1e30
    assert purity(embed(X), labels) > 0.99


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "jaccard", "hellinger"])
def test_rows_that_share_nothing_are_set_apart(n, kind, metric):
    X = np.zeros((n, 45))
    X[5:, :40] = rng.random((n - 5, 40)) * (rng.random((n - 5, 40)) < 0.4)
    X[[2, 3, 4], [42, 43, 44]] = 1  # rows 0 and 1 stay all zero
    model = fitted(kind(X), metric=metric)
    assert np.flatnonzero(model.disconnected_).tolist() == [0, 1, 2, 3, 4]
    assert cdist(model.embedding_[:5], model.embedding_[5:]).min() > 1
    assert (pdist(model.embedding_[1:5]) > 0).all()


def test_a_zero_row_among_signed_rows_is_set_apart():
    X = rng.normal(size=(500, 100))
    X[9] = 0
    assert np.flatnonzero(fitted(X, metric="cosine").disconnected_).tolist() == [9]


def test_disconnection_distance_is_in_the_users_units():
    X = np.r_[WHOLE, WHOLE[:1] + 1000] * 1e6
    assert np.flatnonzero(fitted(X, disconnection_distance=5e8).disconnected_).tolist() == [300]
    assert not fitted(X).disconnected_.any()
    assert np.isfinite(embed(X, disconnection_distance=1)).all()


@pytest.mark.parametrize(
    "X", [blobs(400)[0], np.unique(WHOLE // 8, axis=0)], ids=["floats", "ties"]
)
def test_rows_distances_and_lists_give_the_same_graph(X):
    D, expected = cdist(X, X), fitted(X).graph_
    indices = D.argsort(axis=1)
    lists = indices, np.take_along_axis(D, indices, 1)
    models = [fitted(kind(D), metric="precomputed") for kind in (np.asarray, sp.csr_array)]
    for model in [*models, fitted(X, precomputed_knn=lists), fitted(sp.csr_array(X))]:
        assert abs(model.graph_ - expected).max() < 1e-3
        assert np.isfinite(model.embedding_).all()


def test_sparse_distances_may_hold_only_near_rows():
    X, labels = blobs(5000)
    heads, tails = np.arange(5000).repeat(10), nearest(X, 10).ravel()
    D = sp.coo_array((np.linalg.norm(X[heads] - X[tails], axis=1), (heads, tails)), (5000, 5000))
    assert purity(embed(D, metric="precomputed"), labels) > 0.99


def test_short_neighbor_lists_are_searched_again():
    with pytest.warns(UserWarning, match="searched for again"):
        Y = embed(WHOLE, precomputed_knn=(nearest(WHOLE, 3), np.ones((300, 3))))
    np.testing.assert_array_equal(Y, embed(WHOLE))


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = {
    **{
        dtype: lambda X, _, dtype=dtype: X.astype(dtype)
        for dtype in ("u1", "i2", "i8", "f2", "f8", ">f4", "g", "O")
    },
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: X[::-1].repeat(2, axis=1)[::-1, ::2],
    "list": lambda X, _: X.tolist(),
    "mapped": mapped,
    "pandas": lambda X, _: pd.DataFrame(X).astype({0: "Int64", 1: "float64"}),
    "polars": lambda X, _: pl.DataFrame(X),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_form_of_an_array_does_not_matter(form, metric, tmp_path):
    found = embed(FORMS[form](WHOLE, tmp_path), metric=metric)
    np.testing.assert_array_equal(found, embed(WHOLE, metric=metric))


def test_the_form_of_a_sparse_matrix_does_not_matter_and_it_is_not_changed():
    clean = sp.csr_array(WHOLE)
    backward = sp.csr_array(WHOLE[:, ::-1] / 2)
    parts = backward.data.repeat(2), (19 - backward.indices).repeat(2), backward.indptr * 2
    messy = sp.csr_matrix(parts, WHOLE.shape)
    before = messy.data.copy(), messy.indices.copy()
    for X in messy, clean.tocoo(), clean.tocsc(), clean.astype(np.int64):
        np.testing.assert_array_equal(embed(X), embed(clean))
    np.testing.assert_array_equal(before, (messy.data, messy.indices))


def test_a_huge_sparse_matrix_is_never_made_dense():
    labels = np.arange(5000) % 5
    columns = labels[:, None] * 200_000 + rng.integers(60, size=(5000, 8)) * 999
    X = sp.coo_array((np.ones(40_000), (np.arange(5000).repeat(8), columns.ravel())), (5000, 10**6))
    for parameters in {"metric": "cosine"}, {"metric": "correlation"}, {"pca": 8}:
        assert purity(embed(X, **parameters), labels) > 0.99


def spoiled(value):
    X = blobs(9000)[0]
    X[[4321, 8000], [7, 2]] = value
    return X


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        (spoiled(np.nan), {}, "NaN in row 4321, column 7"),
        (spoiled(-np.inf), {"metric": "nan_euclidean"}, "infinity in row 4321, column 7"),
        (sp.csr_array(spoiled(np.nan)), {"metric": "cosine"}, "NaN in row 4321, column 7"),
        (spoiled(np.nan), {"pca": 3}, "NaN in row 4321, column 7"),
        (spoiled(np.nan), {"metric": "seuclidean"}, "NaN in row 4321, column 7"),
        (np.ma.masked_equal(spoiled(99), 99), {}, "NaN in row 4321, column 7"),
        (np.empty((0, 3)), {}, r"shape=\(0, 3\)"),
        (np.ones(30), {}, r"shape \(30,\)"),
        (np.ones((30, 3, 3)), {}, r"shape \(30, 3, 3\)"),
        (pd.DataFrame({"a": [1, 2], "name": ["x", "y"]}), {}, "Column 'name'"),
        (WHOLE, {"metric": "precomputed"}, r"square X, but its shape is \(300, 20\)"),
        (-np.eye(20), {"metric": "precomputed"}, "row 0, column 0. Negative"),
        (WHOLE, {"precomputed_knn": (np.full((300, 15), 300), np.ones((300, 15)))}, "below 300"),
        (WHOLE, {"metric": "jaccard", "pca": 3}, "no meaning for pca"),
        (WHOLE, {"n_neighbors": 1}, "n_neighbors"),
        (WHOLE, {"detail": 2}, "detail"),
        (WHOLE, {"min_dist": 2}, "must not exceed spread"),
        (WHOLE, {"a": 1}, "both a and b"),
        (WHOLE, {"init": np.ones((3, 2))}, r"init must have shape \(300, 2\)"),
        (WHOLE, {"n_epochs": [5, -1]}, "whole numbers"),
    ],
)
def test_bad_input_names_its_cause(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        embed(X, **parameters)


def test_a_job_too_large_for_memory_or_disk_is_refused():
    with pytest.raises(MemoryError, match=r"needs at least 32,0\d\d\.\d GB"):
        embed(np.broadcast_to(np.float32(1), (10**8, 10)), n_neighbors=10_001)
    with pytest.raises(OSError, match=r"another 400,000\.0 GB of scratch space"):
        embed(np.broadcast_to(np.float32(1), (10**6, 10**8)), metric="cosine")


def test_missing_values_where_the_metric_takes_them():
    X, labels = blobs(5000)
    X[rng.random(X.shape) < 0.1], X[0] = np.nan, np.nan
    model = fitted(X, metric="nan_euclidean")
    assert np.flatnonzero(model.disconnected_).tolist() == [0]
    assert purity(model.embedding_, labels) > 0.99


def test_infinite_distances_are_no_edges_on_request():
    D = cdist(WHOLE, WHOLE)
    D[3] = D[:, 3] = np.inf
    model = UMAP(metric="precomputed").fit(D, ensure_all_finite=False)
    assert np.flatnonzero(model.disconnected_).tolist() == [3]
