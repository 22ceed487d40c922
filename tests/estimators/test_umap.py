import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator
from support import blobs, embed, fitted, purity

from briskmap import UMAP
from briskmap.metrics.catalog import METRICS

X, LABELS = blobs(400)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 30},
        {"metric": "cosine"},
        {"n_epochs": 50},
        {"learning_rate": 0.5},
        {"init": "random"},
        {"min_dist": 0.5},
        {"spread": 2},
        {"set_op_mix_ratio": 0.5},
        {"local_connectivity": 2},
        {"repulsion_strength": 2},
        {"negative_sample_rate": 10.0},
        {"a": 1, "b": 1},
        {"random_state": 1},
        {"random_state": np.random.RandomState(0)},
        {"random_state": np.random.default_rng(0)},
        {"random_state": None},
        {"disconnection_distance": 3},
        {"detail": 0.5},
        {"pca": 5},
    ],
    ids=" ".join,
)
def test_each_parameter_has_an_effect(parameters):
    Y = embed(X, **parameters)
    assert not np.array_equal(Y, embed(X))
    assert np.isfinite(Y).all()


def rows_for(name):
    if name == "haversine":
        return X[:, :2] / 100 + np.c_[LABELS, -LABELS] / 5
    if name == "levenshtein":
        return np.digitize(X, [-2, 2]) + 1
    if name.startswith("bit_"):
        return np.packbits(X > 0, axis=1)
    if METRICS[name].bits or METRICS[name].nonnegative or name == "hamming":
        return np.maximum(X.round(), 0)
    return X / 40 if name in ("poincare", "dot") else X


@pytest.mark.parametrize("name", {metric: name for name, metric in METRICS.items()}.values())
@pytest.mark.parametrize("approximate", [False, True])
def test_each_metric_fits_places_and_inverts(name, approximate):
    rows = rows_for(name)
    model = fitted(rows[:350], metric=name, force_approximation_algorithm=approximate)
    Y = np.r_[model.embedding_, model.transform(rows[350:])]
    assert purity(Y, LABELS) > 0.8
    np.testing.assert_array_equal(model.transform(rows[377:378]), Y[377:378])
    assert np.isfinite(model.score_samples(rows)).all()
    back = model.inverse_transform(model.embedding_)
    if name not in ("gower", "levenshtein") and not METRICS[name].bits:
        assert np.mean((back - rows[:350]) ** 2) < 0.3 * rows.var(axis=0).mean()


def test_a_list_of_epochs_keeps_each_layout():
    model = fitted(X, n_epochs=[90, 0, 7])
    start, early, last = model.embedding_list_
    np.testing.assert_array_equal(last, model.embedding_)
    np.testing.assert_array_equal(last, embed(X, n_epochs=90))
    np.testing.assert_array_equal(start, embed(X, n_epochs=0))
    assert not np.array_equal(early, start)
    assert not hasattr(model.set_params(n_epochs=5).fit(X), "embedding_list_")


def test_graph_mode():
    model = UMAP(transform_mode="graph", random_state=0)
    graph = model.fit_transform(X[:300])
    assert (graph != fitted(X[:300]).graph_).nnz == 0
    assert not hasattr(model, "embedding_")
    assert model.transform(X[:300]) is graph
    edges = model.transform(X[300:])
    assert edges.shape == (100, 300)
    np.testing.assert_allclose(edges.sum(axis=1), np.log2(15), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_output_takes_the_inputs_float_type(dtype):
    model = fitted(X.astype(dtype))
    assert model.embedding_.dtype == model.transform(X[:3].astype(dtype) + 1).dtype == dtype


def test_only_verbose_shows_progress(capsys):
    embed(X)
    assert capsys.readouterr() == ("", "")
    embed(X, verbose=True, tqdm_kwds={"ascii": " =", "mininterval": 0})
    assert "100%|=====" in capsys.readouterr().err


def test_frames_keep_their_names():
    frame = pd.DataFrame(X).add_prefix("gene")
    model = UMAP().set_output(transform="pandas")
    assert list(model.fit_transform(frame)) == ["umap0", "umap1"]
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame.iloc[:, ::-1])


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = fitted(X)
    before = model.transform(X + 1)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((30, 3), np.nan))
    np.testing.assert_array_equal(model.transform(X + 1), before)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    assert "failed" not in {each["status"] for each in check_estimator(UMAP(), on_fail=None)}


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        UMAP().transform(X)
