import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from support import blobs, fitted, purity

from briskmap import UMAP

X, LABELS = blobs(12_000)
COUNTS = sp.csr_array(np.maximum(X.round() - 2, 0))


def moved(before, after):
    return np.linalg.norm(after[: len(before)] - before, axis=1) / before.std()


@pytest.mark.parametrize(
    ("rows", "n", "added", "parameters"),
    [
        (X, 1000, 1, {}),
        (X, 4000, 400, {"pca": 10}),
        (X, 5000, 500, {"n_components": 5}),
        (X, 5000, 7000, {}),
        (X, 5000, 500, {"metric": "canberra"}),
        (COUNTS, 5000, 500, {"metric": "cosine"}),
    ],
)
def test_more_of_the_same(rows, n, added, parameters):
    model = fitted(rows[:n], **parameters)
    before, everything = model.embedding_, rows[: n + added]
    assert model.update(rows[n : n + added]) is model
    assert np.percentile(moved(before, model.embedding_), 99) < 0.12
    assert purity(model.embedding_, LABELS[: n + added]) > 0.98
    np.testing.assert_array_equal(model.transform(everything), model.embedding_)
    afresh = fitted(everything, **parameters).graph_
    assert abs(model.graph_ - afresh).sum() < 0.1 * afresh.sum()


@pytest.mark.parametrize("new", [[0], [4], [3, 6]])
def test_new_clusters_get_places_of_their_own(digits, new):
    rows, labels = digits
    late = np.isin(labels, new)
    model = fitted(rows[~late])
    before = model.embedding_
    Y = model.update(rows[late]).embedding_
    assert np.median(moved(before, Y)) < 0.05
    assert purity(Y, np.r_[labels[~late], labels[late]]) > 0.975
    for label in new:
        cluster = Y[len(before) :][labels[late] == label]
        assert np.median(cdist(cluster, Y[: len(before)]).min(axis=1)) > 1
        assert np.percentile(np.linalg.norm(cluster - np.median(cluster, axis=0), axis=1), 90) < 2.5


def test_copies_join_their_originals():
    model = fitted(X[:500]).update(X[:5]).update(X[[3, 600, 600]])
    Y = model.embedding_
    np.testing.assert_array_equal(Y[500:], Y[[0, 1, 2, 3, 4, 3, 506, 506]])
    assert model.graph_.shape == (508, 508)


@pytest.mark.filterwarnings("ignore:X has only")
def test_a_model_can_grow_from_one_row():
    model = fitted(X[:1])
    for start, stop in (1, 2), (2, 5), (5, 60), (60, 600):
        model.update(X[start:stop])
    assert np.diff(model.graph_.indptr).min() >= 14
    assert purity(model.embedding_, LABELS[:600]) > 0.9


def test_updates_have_the_same_bits_on_any_number_of_threads():
    one, five = (fitted(X[:5000], n_jobs=n).update(X[5000:6000] * 1.5).embedding_ for n in (1, 5))
    np.testing.assert_array_equal(one, five)


@pytest.mark.parametrize("n", [600, 5000])
def test_pinned_rows_stay_and_their_clusters_follow(n):
    goals = np.c_[np.cos(np.arange(6)), np.sin(np.arange(6))] * 15 + 100.1
    pins = {int(np.argmax(label == LABELS)): goals[label] for label in range(6)}
    rows = X.astype(np.float64)
    model = UMAP(random_state=0).fit(rows[:n], pinned=pins)
    assert np.mean(cdist(model.embedding_, goals).argmin(axis=1) == LABELS[:n]) > 0.99
    np.testing.assert_array_equal(model.embedding_[list(pins)], goals)
    np.testing.assert_array_equal(model.transform(rows[list(pins)]), goals)
    np.testing.assert_array_equal(model.update(rows[n : n + 50]).embedding_[list(pins)], goals)


@pytest.mark.parametrize("count", [1, 900, 1000])
def test_an_array_pins_all_rows_that_are_not_nan(count):
    pins = fitted(X[:1000]).embedding_[:, ::-1].copy()
    pins[count:] = np.nan
    Y = UMAP(random_state=1).fit_transform(X[:1000], pinned=pins)
    np.testing.assert_array_equal(Y[:count], pins[:count])
    assert purity(Y, LABELS[:1000]) > 0.99


@pytest.mark.parametrize(
    ("pinned", "message"),
    [
        ({99: (0, 0)}, "names row 99"),
        ({0: (0, 0, 0)}, "2 coordinates"),
        ({3: (0, np.nan)}, "Row 3 is pinned"),
        (np.zeros((3, 2)), r"shape \(41, 2\)"),
        ({0: (0, 0), 40: (1, 1)}, "copies share one position"),
    ],
)
def test_bad_pins_name_their_cause(pinned, message):
    with pytest.raises(ValueError, match=message):
        UMAP().fit(X[[*range(40), 0]], pinned=pinned)
