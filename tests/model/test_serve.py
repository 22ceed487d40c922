import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from support import blobs, fitted

X, LABELS = blobs(10_000, 40)
COUNTS = np.maximum(X.round() - 3, 0)


def given_lists():
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X[:5000]).kneighbors(X[:5000])
    return X, 5000, {"precomputed_knn": (indices, distances)}


KINDS = {
    "exact": lambda: (X[:1500], 1000, {}),
    "scan": lambda: (X, 5000, {}),
    "cosine in 5 components": lambda: (X, 5000, {"metric": "cosine", "n_components": 5}),
    "descent": lambda: (X[:6000], 5000, {"metric": "canberra"}),
    "pca": lambda: (X, 5000, {"pca": 10}),
    "sparse": lambda: (sp.csr_array(COUNTS[:6000]), 5000, {"metric": "cosine"}),
    "sparse pca": lambda: (sp.csr_array(COUNTS[:1500]), 1000, {"pca": 10}),
    "bits": lambda: (X[:6000] > 0, 5000, {"metric": "jaccard"}),
    "distances": lambda: (cdist(X[:1500], X[:1000]), 1000, {"metric": "precomputed"}),
    "sparse distances": lambda: (
        sp.csr_array(cdist(X[:700], X[:500])),
        500,
        {"metric": "precomputed"},
    ),
    "given lists": given_lists,
    "python": lambda: (X[:150], 100, {"metric": lambda x, y: abs(x - y).sum(), "n_neighbors": 6}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_position_depends_on_the_row_and_the_model_alone(kind):
    rows, n, parameters = KINDS[kind]()
    model = fitted(rows[:n], **parameters)
    Y, scores = model.transform(rows), model.score_samples(rows)
    np.testing.assert_array_equal(Y[:n], model.embedding_)
    classifier = KNeighborsClassifier().fit(Y[:n], LABELS[:n])
    assert classifier.score(Y[n:], LABELS[n : len(Y)]) > 0.97
    shuffled = np.random.default_rng(0).permutation(len(Y))
    for batch in np.split(shuffled[:400], [1, 2, 3, 4, 5, 22]):
        np.testing.assert_array_equal(model.set_params(n_jobs=1).transform(rows[batch]), Y[batch])
        np.testing.assert_array_equal(model.score_samples(rows[batch]), scores[batch])


def test_dense_and_sparse_rows_serve_each_others_models():
    for kind in np.asarray, sp.csr_array:
        model = fitted(kind(COUNTS[:500]), metric="cosine")
        new = COUNTS[400:600]
        np.testing.assert_array_equal(model.transform(new), model.transform(sp.csr_array(new)))


def test_new_rows_sit_as_deep_in_their_clusters_as_training_rows():
    model = fitted(X[:5000])
    Y = np.r_[model.embedding_, model.transform(X[5000:])]
    centers = np.array([Y[:5000][LABELS[:5000] == label].mean(axis=0) for label in range(6)])
    old, new = np.linalg.norm(Y - centers[LABELS], axis=1).reshape(2, -1)
    assert new.mean() == pytest.approx(old.mean(), rel=0.08)
    assert np.percentile(new, 99) <= np.percentile(old, 99) * 1.02


def test_threads_may_share_a_model():
    model, batches = fitted(X[:5000]), np.split(X[5000:], 50)
    with ThreadPoolExecutor(8) as pool:
        together = np.concatenate(list(pool.map(model.transform, batches)))
    np.testing.assert_array_equal(together, model.transform(X[5000:]))


def test_many_calls_leave_no_memory_behind():
    model = fitted(X[:5000])
    model.transform(X[-1:])
    tracemalloc.start()
    for row in range(5000, 6000):
        model.transform(X[row : row + 1])
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 200_000


def test_changing_x_or_the_attributes_changes_no_answer():
    rows = X[:1000].copy()
    model = fitted(rows)
    before = model.transform(X[900:1100]), model.inverse_transform([[0, 0]])
    rows[:] = model.embedding_[:] = model.graph_.data[:] = 0
    np.testing.assert_array_equal(model.transform(X[900:1100]), before[0])
    np.testing.assert_array_equal(model.inverse_transform([[0, 0]]), before[1])


def test_a_new_row_that_shares_nothing_is_set_apart():
    model = fitted(np.c_[COUNTS[:500], np.zeros(500)], metric="cosine")
    strangers = np.r_[np.eye(41)[-1:], np.zeros((1, 41))]
    assert cdist(model.transform(strangers), model.embedding_).min() > 1


def test_strangers_score_low(digits):
    rows, labels = digits
    model = fitted(rows[::2][labels[::2] != 0])
    scores = model.score_samples(rows[1::2])
    assert roc_auc_score(labels[1::2] != 0, scores) > 0.95
    assert np.median(scores[labels[1::2] != 0]) == pytest.approx(-1, abs=0.1)
    assert (
        model.score_samples(np.random.default_rng(0).uniform(0, 16, (20, 64))).max() < scores.min()
    )


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "parameters", [{"n_components": 1}, {}, {"n_components": 20}, {"pca": 20}, {"metric": "cosine"}]
)
def test_the_inverse_resembles_the_rows(digits, kind, parameters):
    rows = digits[0]
    model = fitted(kind(rows[::2]), **parameters)
    back = model.inverse_transform(model.transform(rows[1::2]))
    assert np.mean((back - rows[1::2]) ** 2) < 0.45 * rows.var(axis=0).mean()


def test_the_inverse_of_a_large_model_restores_offset_and_scale():
    rows = X[:5000].astype(np.float64) * 1e3 + 1e12
    model = fitted(rows)
    assert np.abs(model.inverse_transform(model.embedding_) - rows).mean() < 700


def test_wrong_shapes_and_kinds_are_named():
    model = fitted(X[:100])
    with pytest.raises(ValueError, match="3 features"):
        model.transform(X[:5, :3])
    with pytest.raises(ValueError, match="NaN in row 0, column 0"):
        model.transform(X[:1] * np.nan)
    with pytest.raises(ValueError, match="embedding has 2 columns"):
        model.inverse_transform(X[:5])
    distances = cdist(X[:100], X[:100])
    for method, argument in ("inverse_transform", [[0, 0]]), ("update", distances):
        with pytest.raises(ValueError, match="needs rows"):
            getattr(fitted(distances, metric="precomputed"), method)(argument)
