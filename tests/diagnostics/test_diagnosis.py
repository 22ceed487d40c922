import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from support import blobs, fitted, kept, nearest

from briskmap import UMAP
from briskmap.diagnostics import Diagnosis, fidelity

X, LABELS = blobs(600)
Y = PCA(2).fit_transform(X)


def test_scores_match_plain_references():
    found, D, E = Diagnosis(X, Y, clusters=LABELS), cdist(X, X), cdist(Y, Y)
    np.testing.assert_array_equal(found.neighbors, nearest(X))
    shared = (nearest(X)[:, :, None] == nearest(Y)[:, None]).any(axis=2).mean(axis=1)
    np.testing.assert_allclose(found.neighbors_kept_by_row, shared)
    assert found.neighbors_kept == pytest.approx(kept(X, Y))
    assert found.trustworthiness == pytest.approx(trustworthiness(X, Y, n_neighbors=15), abs=1e-5)
    assert found.continuity == pytest.approx(trustworthiness(Y, X, n_neighbors=15), abs=1e-5)
    a, b, c = np.random.default_rng(0).integers(len(X), size=(3, 100_000))
    agree = np.mean((D[a, b] < D[a, c]) == (E[a, b] < E[a, c]))
    assert found.triplet_accuracy == pytest.approx(agree, abs=0.01)
    radii = [np.sort(each)[:, 1:16].mean(axis=1) for each in (D, E)]
    assert found.density_correlation == pytest.approx(spearmanr(*radii).statistic, abs=1e-4)
    pairs = [np.ix_(i == LABELS, j == LABELS) for i in range(6) for j in range(i)]
    apart = spearmanr(*([each[pair].mean() for pair in pairs] for each in (D, E))).statistic
    assert found.cluster_distance_correlation == pytest.approx(apart, abs=0.05)


def test_sampled_ranks_estimate_the_exact_ones(monkeypatch):
    exact = Diagnosis(X, Y).scores()
    monkeypatch.setattr(fidelity, "RANKED", 200)
    assert Diagnosis(X, Y).scores() == pytest.approx(exact, abs=0.005)


@given(st.integers(4, 60), st.floats(0, 6), st.sampled_from([1e-20, 1, 1e20]))
def test_a_turned_and_scaled_copy_is_perfect(n, angle, scale):
    rows = np.random.default_rng(n).normal(size=(n, 2))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    found = Diagnosis(rows, rows @ turn * scale)
    assert found.neighbors_kept == found.trustworthiness == found.continuity == 1
    assert found.triplet_accuracy > 0.999


def test_a_random_map_scores_by_chance():
    found = Diagnosis(X, np.random.default_rng(0).normal(size=(600, 2)))
    chance = [found.trustworthiness, found.continuity, found.triplet_accuracy]
    assert chance == pytest.approx([0.5] * 3, abs=0.04)
    assert found.neighbors_kept < 0.04
    assert found.reliability.mean() < 0.12


def test_any_form_of_the_input_gives_the_same_scores():
    expected = Diagnosis(X, Y, metric="manhattan").scores()
    for rows, metric in [
        (sp.csr_matrix(X), "manhattan"),
        (pd.DataFrame(X), "manhattan"),
        (cdist(X, X, "cityblock"), "precomputed"),
    ]:
        assert Diagnosis(rows, Y, metric=metric).scores() == pytest.approx(expected, abs=1e-3)
    assert Diagnosis(X, Y, metric="manhattan", n_jobs=1).scores() == expected


def test_a_fitted_umap_gives_its_metric():
    np.testing.assert_array_equal(
        Diagnosis(X, fitted(X, metric="cosine")).neighbors,
        np.argsort(cdist(X, X, "cosine"))[:, 1:16],
    )


def test_copies_do_not_flatter_a_map():
    again = np.tile(np.arange(600), 20)
    plain, copied = Diagnosis(X, Y), Diagnosis(X[again], Y[again])
    assert copied.scores() == plain.scores()
    np.testing.assert_array_equal(copied.reliability, plain.reliability[again])
    assert [each.size for each in copied.clusters] == [20 * each.size for each in plain.clusters]


@pytest.mark.parametrize(
    ("rows", "embedding", "options", "message"),
    [
        (X, Y[1:], {}, "600 rows, but the embedding 599"),
        (X, Y * np.nan, {}, "embedding contains NaN"),
        (X * np.nan, Y, {}, "NaN in row 0"),
        (X, UMAP(), {}, "Fit it first"),
        (X, UMAP(output_metric="haversine"), {}, "need a flat map"),
        (X[:3], Y[:3], {}, "at least 4 distinct rows"),
        (X, Y, {"metric": "precomputed"}, "dense square"),
        (X, Y, {"n_neighbors": 0}, "at least 1"),
        (X, Y, {"clusters": [1, 2]}, "one label for each"),
    ],
)
def test_bad_input_is_named(rows, embedding, options, message):
    with pytest.raises(ValueError, match=message):
        Diagnosis(rows, embedding, **options)
