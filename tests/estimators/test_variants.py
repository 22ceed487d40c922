"""Targets, densMAP, output metrics, Gower's distance and the combination of models."""

import inspect
import logging
import pickle

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from support import blobs, embed, fitted, nearest, purity

import briskmap
from briskmap import UMAP

X, LABELS = blobs(900)
RNG = np.random.default_rng(7)
HIDDEN = RNG.integers(4, size=len(X))
"""A target that the rows know nothing of."""


def supervised(y, **parameters):
    return UMAP(random_state=0, **parameters).fit_transform(X, y)


def roughness(Y, y):
    return np.abs(y[nearest(Y, 5)] - y[:, None]).mean()


@pytest.mark.parametrize("metric", ["ordinal", "count", "euclidean", "manhattan"])
def test_a_numeric_target_orders_the_layout(metric):
    y = HIDDEN + np.random.default_rng(8).random(len(X)) * (metric not in ("ordinal", "count"))
    rough = [roughness(supervised(y, target_metric=metric, target_weight=w), y) for w in (0, 0.9)]
    assert rough[1] < rough[0] < 0.8 * roughness(embed(X), y)


def test_target_neighbors_count_as_equal():
    y = np.random.default_rng(1).random((len(X), 2))
    few, many = (supervised(y, target_metric="l2", target_n_neighbors=k) for k in (5, len(X)))
    assert roughness(few, y) < 0.7 * roughness(many, y)


def test_minus_one_is_a_value_only_in_a_continuous_target():
    graphs = {
        (metric, blank): UMAP(target_metric=metric, transform_mode="graph")
        .fit(X, [blank if each == 0 else each for each in HIDDEN])
        .graph_.toarray()
        for metric in ("ordinal", "l1")
        for blank in (-1, None, np.nan)
    }
    np.testing.assert_array_equal(graphs["ordinal", -1], graphs["ordinal", None])
    np.testing.assert_array_equal(graphs["l1", np.nan], graphs["l1", None])
    assert not np.array_equal(graphs["l1", -1], graphs["l1", None])


@pytest.mark.parametrize("bad", [(np.inf, 1), (np.nan, 1)])
def test_a_bad_target_is_named_by_its_row(bad):
    y = X[:, :2].copy()
    y[:3], y[7] = np.nan, bad
    with pytest.raises(ValueError, match="in row 7"):
        supervised(y, target_metric="l2")


def test_an_ordered_categorical_is_ordinal_in_its_own_order():
    names = ["low", "medium", "high", "extreme"]
    ordered = pd.Categorical.from_codes(HIDDEN, names, ordered=True)
    expected = supervised(HIDDEN, target_metric="ordinal")
    for y in ordered, pd.Series(ordered), pl.Series(list(ordered), dtype=pl.Enum(names)):
        np.testing.assert_array_equal(supervised(y, target_metric="ordinal"), expected)
    with pytest.raises(ValueError, match="needs numbers as y"):
        supervised(list(ordered), target_metric="ordinal")


@pytest.mark.parametrize(
    "parameters",
    [
        {"target_metric": "string"},
        {
            "target_metric": "hierarchical_categorical",
            "target_metric_kwds": {
                "cat_hierarchy": [
                    {"cart": 0, "card": 1, "mole": 2, "mule": 3},
                    {"cart": "c", "card": "c", "mole": "m", "mule": "m"},
                ]
            },
        },
    ],
)
def test_related_labels_keep_stronger_edges(parameters, tmp_path):
    model = UMAP(random_state=0, **parameters).fit(
        X, np.array(["cart", "card", "mole", "mule"])[HIDDEN]
    )
    edges = model.graph_.tocoo()
    kinship = (HIDDEN[edges.row] == HIDDEN[edges.col]) * 1 + (
        HIDDEN[edges.row] // 2 == HIDDEN[edges.col] // 2
    )
    far, related, same = (np.median(edges.data[kinship == level]) for level in range(3))
    assert far < related / 3 < same / 9
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(briskmap.load(tmp_path / "model").embedding_, model.embedding_)


def radii(points, queries):
    return np.square(KDTree(points).query(queries, 15)[0]).mean(axis=1)


def test_densmap_keeps_density_in_fit_and_transform():
    rows = blobs(3000)[0] * (0.3 * 1.5 ** blobs(3000)[1])[:, None]
    train, test = rows[:2400], rows[2400:]

    def correlations(model):
        Y = model.embedding_
        pairs = (train, Y), (test, model.transform(test))
        return np.array([spearmanr(radii(train, a), radii(Y, b)).statistic for a, b in pairs])

    dense = fitted(train, densmap=True)
    assert (correlations(dense) > np.maximum(0.8, correlations(fitted(train)) + 0.2)).all()
    np.testing.assert_array_equal(dense.embedding_, embed(train, densmap=True, n_jobs=1))
    np.testing.assert_array_equal(dense.transform(test[5:6]), dense.transform(test)[5:6])


@pytest.mark.parametrize("change", [{"dens_lambda": 1}, {"dens_frac": 1}, {"dens_var_shift": 5}])
def test_each_density_parameter_counts(change):
    assert not np.allclose(embed(X, densmap=True, **change), embed(X, densmap=True))


def test_snapshots_run_through_the_density_epochs():
    model = fitted(X, densmap=True, n_epochs=[0, 70, 80, 100])
    assert len({each.tobytes() for each in model.embedding_list_}) == 4
    np.testing.assert_array_equal(model.embedding_list_[-1], embed(X, densmap=True, n_epochs=100))


def test_output_dens_gives_log_radii():
    Y, inner, outer = embed(X, output_dens=True)
    for points, found in (X, inner), (Y, outer):
        np.testing.assert_allclose(found, np.log(radii(points, points) * 15 / 14), atol=1e-4)


@numba.njit
def stretched(x, y, factor):
    gap = (x - y) * np.array([factor, 1.0])
    distance = np.sqrt((gap**2).sum())
    return distance, gap * np.array([factor, 1.0]) / distance


def on_sphere(Y):
    polar, around = Y.T
    return np.c_[np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)]


@pytest.mark.parametrize(
    ("metric", "n_components", "flattened"),
    [
        ("manhattan", 2, np.asarray),
        ("cosine", 3, np.asarray),
        ("haversine", 2, on_sphere),
        ("hyperboloid", 2, np.asarray),
        ("poincare", 2, np.asarray),
    ],
)
def test_output_metrics_fit_place_invert_and_save(metric, n_components, flattened, tmp_path):
    model = fitted(X[:800], output_metric=metric, n_components=n_components)
    placed = model.transform(X[800:])
    points = flattened(np.r_[model.embedding_, placed])
    assert purity(points, LABELS) > 0.99
    lengths = np.linalg.norm(points, axis=1)
    if metric in ("cosine", "haversine"):
        np.testing.assert_allclose(lengths, 1, atol=1e-5)
    assert metric != "poincare" or lengths.max() < 1
    assert np.mean((model.inverse_transform(placed) - X[800:]) ** 2) < 0.2 * X.var(axis=0).mean()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(briskmap.load(tmp_path / "model").transform(X[800:]), placed)
    again = embed(X[:800], output_metric=metric, n_components=n_components, n_jobs=1)
    np.testing.assert_array_equal(again, model.embedding_)


def test_an_output_function_shapes_the_layout_and_is_asked_for_on_loading(tmp_path):
    model = fitted(X, output_metric=stretched, output_metric_kwds={"factor": 3.0})
    across, up = model.embedding_[LABELS == 0].std(axis=0)
    assert up > 1.8 * across
    assert purity(model.embedding_, LABELS) > 0.99
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="output_metric=function"):
        briskmap.load(tmp_path / "model")
    loaded = briskmap.load(tmp_path / "model", output_metric=stretched)
    np.testing.assert_array_equal(loaded.transform(X[:9] + 1), model.transform(X[:9] + 1))


def test_two_views_combine(digits, tmp_path):
    rows, labels = digits
    left, right = fitted(rows[:, :32]), fitted(rows[:, 32:])
    both, alone = left * right, max(purity(each.embedding_, labels) for each in (left, right))
    assert (
        purity(both.embedding_, labels) > purity((left + right).embedding_, labels) > alone + 0.03
    )
    shared = (right.graph_ > 0.9).multiply(left.graph_ > 0).nonzero()
    assert (left - right).graph_[shared].mean() < left.graph_[shared].mean() / 2
    both.save(tmp_path / "model")
    loaded = briskmap.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.embedding_, (left * right).embedding_)
    assert (both * left).embedding_.shape == (len(rows), 2)
    with pytest.raises(ValueError, match="combination"):
        loaded.transform(X)
    with pytest.raises(ValueError, match="same rows"):
        left * fitted(X[:99])


def mixed(n):
    rng, (rows, labels) = np.random.default_rng(0), blobs(n)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rows[:, 0] * 1e6),
            "kind": pd.Categorical(np.array([*"abcdef"])[labels]),
            "note": [
                None if each < 0.1 else "yes" if each < 0.5 else "no" for each in rng.random(n)
            ],
            "odd": labels % 2 > 0,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=n), "D"),
        }
    )
    return frame, labels


@pytest.mark.parametrize("n", [300, 5000])
def test_gower_finds_the_neighbors_of_a_mixed_frame(n):
    frame, labels = mixed(n)
    model = fitted(frame, metric="gower")
    neighbors, rows = model._model.neighbors, range(0, len(model._model.first), n // 20)
    distinct, matched = frame.iloc[model._model.first], []
    for row in rows:
        gaps = {
            name: (column - column.iloc[row]).abs() / (column.max() - column.min())
            if name in ("size", "day")
            else (column != column.iloc[row])
            .astype(float)
            .where(column.notna() & pd.notna(column.iloc[row]))
            for name, column in distinct.items()
        }
        true = np.sort(pd.DataFrame(gaps).mean(axis=1))[1:15]
        matched.append(np.mean(neighbors.distances[row] <= true[-1] + 1e-6))
        assert (neighbors.distances[row] >= true - 1e-6).all()
    assert np.mean(matched) > 0.9
    assert purity(model.embedding_, labels) > 0.98


def test_gower_places_rows_of_any_frame_library_and_unseen_categories(tmp_path):
    frame, labels = mixed(300)
    fitted(frame, metric="gower").save(tmp_path / "model")
    model = briskmap.load(tmp_path / "model")
    cells = frame.astype(object).where(frame.notna(), None).to_dict("list")
    np.testing.assert_array_equal(
        model.transform(pl.DataFrame(cells)[::-1]), model.embedding_[::-1]
    )
    placed = model.transform(frame.assign(note="maybe"))
    assert np.mean(labels[KDTree(model.embedding_).query(placed)[1]] == labels) > 0.95
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame.drop(columns="odd"))
    with pytest.raises(ValueError, match="Column 'size' holds"):
        model.transform(frame.assign(size="large"))


@given(
    st.sampled_from(
        [
            {"densmap": True, "output_dens": True},
            {"output_metric": "haversine"},
            {"output_metric": "hyperboloid"},
            {"target_metric": "l2"},
            {"target_metric": "ordinal"},
            {"metric": "gower"},
        ]
    ),
    st.integers(2, 40),
    st.integers(1, 40),
)
def test_few_rows_and_copies_stay_finite(parameters, n, n_distinct):
    rows = X[np.arange(n) % n_distinct]
    model = UMAP(2, random_state=0, **parameters).fit(rows, HIDDEN[:n])
    combined = model + model
    for Y in model.embedding_, model.transform(X[-3:]), combined.embedding_:
        assert np.isfinite(Y).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"umato": True}, "no umato"),
        ({"output_metric": "hamming"}, "output_metric"),
        ({"output_metric": "haversine", "n_components": 3}, "two angles"),
        ({"output_metric": lambda x, y: 1.0}, "its gradient"),
        ({"output_metric_kwds": {"p": 2}}, "takes no output_metric_kwds"),
        ({"output_metric": "cosine", "densmap": True}, "densmap needs"),
        ({"target_metric": "eucildean"}, "euclidean"),
        ({"target_metric_kwds": {"p": 2}}, "takes no 'p'"),
        ({"target_metric": "hierarchical_categorical"}, "cat_hierarchy"),
        ({"target_n_neighbors": 1}, "target_n_neighbors"),
        ({"device": "gpu"}, "'cuda'"),
    ],
)
def test_what_cannot_be_given_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        supervised(HIDDEN, **parameters)


def test_umap_learns_own_tuning_is_logged_and_changes_nothing(caplog):
    with caplog.at_level(logging.INFO, "briskmap"):
        Y = embed(X, low_memory=False, optimizer="adam", init="recursive")
    assert "low_memory=False" in caplog.text
    np.testing.assert_array_equal(Y, embed(X))
    assert list(inspect.signature(UMAP).parameters)[4:7] == [
        "output_metric",
        "output_metric_kwds",
        "n_epochs",
    ]


def test_a_pickle_from_before_a_parameter_existed_gets_its_default():
    model = fitted(X)
    del model.__dict__["densmap"], model.__dict__["memory"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.embedding_)
