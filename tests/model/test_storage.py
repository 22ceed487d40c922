import copy
import pickle
from pathlib import Path

import joblib
import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import clone
from support import blobs, fitted

import briskmap
from briskmap.model import archive

X = blobs(700, 64)[0]
COUNTS = sp.csr_array(np.maximum(X.round(), 0))
SAVED = Path(__file__).parent / "saved"
SEARCHED = {"force_approximation_algorithm": True}
KINDS = {
    "exact": (X, {"n_epochs": [5, 50], "init": X[:600, :2], "random_state": np.int64(1)}),
    "scan": (X.astype(np.float64) + 1e9, SEARCHED),
    "copies": (X.repeat(2, axis=0)[:700], {"metric": "correlation", "n_components": 3}),
    "weights": (
        X,
        {"metric": "wminkowski", "metric_kwds": {"w": np.arange(64), "p": 3}, **SEARCHED},
    ),
    "frame": (pd.DataFrame(X).add_prefix("x"), {"pca": 8, "disconnection_distance": np.inf}),
    "sparse": (COUNTS, {"metric": "cosine", **SEARCHED}),
    "sparse pca": (COUNTS, {"pca": 8}),
    "bits": (X > 0, {"metric": "jaccard", **SEARCHED}),
    "distances": (cdist(X, X[:600]), {"metric": "precomputed"}),
}


def assert_same(model, other, rows):
    np.testing.assert_array_equal(model.embedding_, other.embedding_, strict=True)
    np.testing.assert_array_equal(model.disconnected_, other.disconnected_)
    assert (model.graph_ != other.graph_).nnz == 0
    assert vars(model).keys() == vars(other).keys()
    for method in "transform", "score_samples":
        np.testing.assert_array_equal(getattr(model, method)(rows), getattr(other, method)(rows))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.briskmap"


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_is_the_same_model(kind, path):
    rows, parameters = KINDS[kind]
    model = fitted(rows[:600], **parameters)
    model.save(path)
    loaded, content = briskmap.load(path), path.read_bytes()
    assert_same(model, loaded, rows)
    np.testing.assert_array_equal(clone(loaded).fit_transform(rows[:600]), model.embedding_)
    if kind != "distances":
        points = model.embedding_[:9]
        np.testing.assert_array_equal(*(each.inverse_transform(points) for each in (model, loaded)))
        assert_same(model.update(rows[600:650]), loaded.update(rows[600:650]), rows)
    assert path.read_bytes() == content
    loaded.save(path)
    assert_same(model, briskmap.load(path), rows)


@pytest.mark.parametrize("kind", ["scan", "sparse", "bits"])
def test_pickle_joblib_and_deepcopy(kind, path):
    rows, parameters = KINDS[kind]
    model = fitted(rows[:600], **parameters)
    joblib.dump(model, path)
    copies = pickle.loads(pickle.dumps(model)), copy.deepcopy(model), joblib.load(path, "r")
    for other in copies:
        assert_same(model, other, rows)


def test_a_sketched_sparse_index_is_saved(path):
    rows = sp.csr_array(np.maximum(blobs(6000, 200)[0].round(), 0))
    (model := fitted(rows[:5900])).save(path)
    assert model._model.index.plan.sketch is not None
    assert_same(model, briskmap.load(path), rows[5800:])


@pytest.mark.parametrize("n", [2000, 5000])
def test_a_compact_file_is_small_and_nearly_the_same(n, path):
    rows = blobs(n + 500, 400)[0]
    (model := fitted(rows[:n])).save(path, compact=True)
    assert path.stat().st_size < 0.4 * rows[:n].nbytes
    loaded = briskmap.load(path)
    np.testing.assert_array_equal(loaded.transform(rows[:n]), model.embedding_)
    assert (loaded.graph_ != model.graph_).nnz == 0
    assert np.median(np.abs(loaded.transform(rows[n:]) - model.transform(rows[n:]))) < 0.03


def test_rows_are_mapped_where_they_lie_and_numpy_can_read_the_file(path):
    fitted(X).save(path)
    base = rows = briskmap.load(path)._model.index.rows
    while not isinstance(base, np.memmap):
        base = base.base
    assert rows.ctypes.data % 64 == 0
    with np.load(path) as members:
        assert rows.shape in [members[name].shape for name in members if name != "model.json"]


def test_a_metric_function_is_not_in_the_file(path):
    metric = numba.njit(lambda x, y: np.abs(x - y).sum())
    (model := fitted(X[:200], metric=metric)).save(path)
    with pytest.raises(ValueError, match="metric=function"):
        briskmap.load(path)
    assert_same(model, briskmap.load(path, metric=metric), X)


def test_a_cut_or_damaged_file_never_loads_as_another_model(path):
    (model := fitted(X[:60, :4])).save(path)
    content = path.read_bytes()
    for size in 0, 10, len(content) // 2, len(content) - 1:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut short, damaged"):
            briskmap.load(path)
    refused = 0
    for at in range(0, len(content), 37):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :])
        try:
            loaded = briskmap.load(path)
        except ValueError:
            refused += 1
        else:  # the byte was padding or a date
            assert_same(model, loaded, X[50:70, :4])
            del loaded
    assert refused > len(content) // 50


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tree: tree.update(version=3), "version 3, which is newer"),
        (lambda tree: tree.update(format="other"), "not a briskmap model"),
        (lambda tree: tree["model"].pop("layout"), "damaged"),
        (lambda tree: tree["model"]["neighbors"]["indices"].fill(10**6), "values outside"),
        (lambda tree: tree["model"]["index"]["space"].update(n_features=999), "damaged"),
    ],
)
def test_a_newer_or_inconsistent_file_says_so(path, spoil, message):
    fitted(X[:100]).save(path)
    spoil(tree := archive.read(path))
    archive.write(path, tree)
    with pytest.raises(ValueError, match=message):
        briskmap.load(path)


def test_a_pickle_is_not_run(path):
    path.write_bytes(pickle.dumps(fitted(X[:100])))
    with pytest.raises(ValueError, match="not a briskmap model"):
        briskmap.load(path)


@pytest.mark.parametrize("name", ["v2-densmap", "v2-sphere", "v2-gower", "v2-sampled"])
def test_version_2_still_opens(name):
    """Each model was fitted on the rows beside it but the last 20, which it placed there."""
    model = briskmap.load(SAVED / f"{name}.briskmap")
    with np.load(SAVED / "v2-variants.npz") as expected:
        rows, positions = expected["rows"], expected[name]
    if name == "v2-gower":
        rows = (
            pd.DataFrame(rows).assign(kind=np.where(rows[:, 0] > 0, "a", "b")).rename(columns=str)
        )
    np.testing.assert_array_equal(model.embedding_, positions[:-20])
    np.testing.assert_array_equal(model.transform(rows[:-20]), positions[:-20])
    assert np.median(np.abs(model.transform(rows[-20:]) - positions[-20:])) < 0.2


@pytest.mark.parametrize("name", ["v1-dense", "v1-compact", "v1-sparse"])
def test_released_formats_still_open(name):
    """Each model was fitted on the first 80 of the rows beside it, and placed the rest there."""
    model = briskmap.load(SAVED / f"{name}.briskmap")
    with np.load(SAVED / "v1-expected.npz") as expected:
        rows, positions = expected["rows"], expected[name]
    np.testing.assert_array_equal(model.embedding_, positions[:80])
    np.testing.assert_array_equal(model.transform(rows[:80]), positions[:80])
    assert np.median(np.abs(model.transform(rows[80:]) - positions[80:])) < 0.2
    assert model.update(rows[80:]).embedding_.shape == (100, 2)
