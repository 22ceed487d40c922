import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import blobs, recall, search

from briskmap.metrics.space import fit_space
from briskmap.neighbors import build
from briskmap.neighbors.mutual import reciprocate
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner
from briskmap.neighbors.shortlist import Queries, Shortlist

rng = np.random.default_rng(0)


@given(st.integers(1, 40), st.integers(1, 80))
def test_a_shortlist_keeps_the_smallest_in_any_order(size, n):
    distances = np.random.default_rng(n).integers(-5, 5, (3, n)).astype(np.float32)
    rows, results = np.arange(n, dtype=np.int32)[None], []
    for order in np.arange(n), np.arange(n)[::-1]:
        shortlist = Shortlist(Queries.strangers(np.arange(3)), size)
        shortlist.offer(rows[:, order].copy(), distances[:, order].copy())
        results.append(shortlist.read())
    found, values = (part[:, :n] for part in results[0])
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(values, np.sort(distances)[:, :size])
    np.testing.assert_array_equal(values, np.take_along_axis(distances, found, 1))


@given(st.integers(2, 200), st.integers(1, 40), st.integers(1, 30))
def test_small_inputs_are_exact(n, d, k):
    X, k = np.random.default_rng(n).normal(size=(n, d)), min(k, n - 1)
    neighbors = search(X, k)[1]
    expected = np.sort(cdist(X, X))[:, 1 : k + 1]
    np.testing.assert_allclose(neighbors.distances * neighbors.unit, expected, rtol=1e-4, atol=1e-6)


def test_a_row_learns_of_those_that_found_it():
    X = blobs(300)[0]
    neighbors = search(X, k=6)[1]
    true, rows, distances = neighbors.indices, neighbors.indices.copy(), neighbors.distances.copy()
    rows[0], distances[0] = -1, np.inf
    reciprocate((rows, distances))
    finders = np.flatnonzero((true == 0).any(axis=1))
    expected = finders[cdist(X[:1], X[finders])[0].argsort()][:6]
    assert rows[0, : len(expected)].tolist() == expected.tolist() != []
    np.testing.assert_array_equal(rows[1:], true[1:])


def with_outliers():
    X = blobs(8000)[0]
    X[::800] *= np.geomspace(1e2, 1e11, 10, dtype=np.float32)[:, None]
    return X


def specks(size):
    centers = rng.normal(size=(8000 // size, 12)).repeat(size, axis=0) * 1000
    return (centers + rng.normal(size=centers.shape) / 10).astype(np.float32)


HARD = {
    "blobs": lambda: blobs(8000, 50)[0],
    "one column": lambda: rng.normal(size=(6000, 1)).astype(np.float32),
    "noise": lambda: rng.normal(size=(6000, 100)),
    "outliers": with_outliers,
    "skewed columns": lambda: rng.lognormal(0, 2, (8000, 12)) * np.geomspace(1, 1e5, 12),
    "small tight clusters far apart": lambda: specks(40),
    "large tight clusters far apart": lambda: specks(2000),
    "clusters of very different size": lambda: np.concatenate(
        [
            scale * (rng.normal(size=(n, 10)) + 5)
            for n, scale in ((6000, 1e-3), (60, 1), (2000, 1e3))
        ]
    ),
    "a tiny cluster at the origin": lambda: np.r_[
        rng.normal(size=(7000, 6)) + 5000, rng.normal(size=(1000, 6)) * 1e-5
    ].astype(np.float32),
    "cells of cells": lambda: blobs(290_000, 8)[0],
}


@pytest.mark.parametrize("kind", HARD)
def test_the_scan_holds_its_recall(kind):
    X = HARD[kind]()
    index, neighbors = search(X)
    assert isinstance(index.finder, Scanner)
    rows = np.arange(0, len(X), len(X) // 150)
    assert recall(X, neighbors.indices, rows=rows) >= 0.98


TIED = {
    "bits": lambda: (rng.random((3000, 200)) < 0.01).astype(np.float32),
    "near ties": lambda: np.eye(1500) + rng.normal(size=(1500, 1500)) * 1e-4,
}


@pytest.mark.parametrize("kind", HARD | TIED)
def test_codes_change_no_neighbor_of_a_small_input(kind, monkeypatch):
    X = (HARD | TIED)[kind]()
    X = X[:: 1 + len(X) // 4000]
    assert build._codes_pay(fit_space(X, "euclidean", {}), len(X), 14)
    narrowed = search(X)[1]
    monkeypatch.setattr(build, "_codes_pay", lambda *_: False)
    np.testing.assert_array_equal(narrowed.indices, search(X)[1].indices)


@pytest.mark.parametrize("k", [1, 49, 400])
def test_any_number_of_neighbors(k):
    X = blobs(5000)[0]
    indices = search(X, k)[1].indices
    assert indices.shape == (5000, k)
    assert recall(X, indices) >= 0.98


def test_very_wide_rows_do_not_overflow():
    X = np.sign(rng.normal(size=(100, 3)) @ rng.normal(size=(3, 300_000))).astype(np.float32)
    index, neighbors = search(X, approximate=True)
    assert isinstance(index.finder, Scanner)
    assert recall(X, neighbors.indices, rows=np.arange(20)) >= 0.98


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "canberra", "jaccard", "hamming"])
def test_other_metrics_hold_their_recall(metric):
    X = blobs(5000, 64)[0]
    X = X > 2 if metric == "jaccard" else X.round() if metric == "hamming" else X
    assert recall(X, search(X, metric=metric)[1].indices, metric) >= 0.95


def test_descent_finds_what_the_scan_cannot_see():
    import numba

    X = np.c_[rng.normal(size=(5000, 4)), 30 * rng.normal(size=(5000, 10))]
    index, neighbors = search(X, metric=numba.njit(lambda x, y: np.abs(x[:4] - y[:4]).sum()))
    assert recall(X[:, :4], neighbors.indices, "cityblock") >= 0.97
    new = index.space.prepare(X[:200] + 1e-3)
    assert np.mean(index.query(new.rows, new.hashes, 5).indices[:, 0] == np.arange(200)) >= 0.97


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "cityblock", "correlation", "jaccard"])
def test_sparse_text_takes_the_inverted_index(metric):
    columns = (rng.zipf(1.3, (5000, 8)) + 50 * rng.integers(10, size=(5000, 1))) % 600
    X = np.zeros((5000, 600), np.float32)
    np.put_along_axis(X, columns, rng.uniform(0.5, 2, columns.shape), axis=1)
    index, neighbors = search(sp.csr_array(X), metric=metric)
    assert isinstance(index.finder, Postings)
    assert recall(X > 0 if metric == "jaccard" else X, neighbors.indices, metric) >= 0.96


def test_crowded_sparse_counts_take_a_sketch():
    X = np.maximum(blobs(6000, 200)[0].round(), 0)
    index, neighbors = search(sp.csr_array(X))
    assert isinstance(index.finder, Scanner)
    assert recall(X, neighbors.indices) >= 0.98


@pytest.mark.parametrize("n", [3000, 6000])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["jaccard", "euclidean"])
def test_ties_do_not_favor_early_rows(n, kind, metric):
    X = np.zeros((n, 150), np.float32)
    np.put_along_axis(X, rng.random(X.shape).argsort(axis=1)[:, :3], 1, axis=1)
    indices = search(kind(X), metric=metric)[1].indices
    assert abs(indices.mean() / n - 0.5) < 0.02
    assert abs(np.corrcoef(np.arange(n), indices.mean(axis=1))[0, 1]) < 0.08
