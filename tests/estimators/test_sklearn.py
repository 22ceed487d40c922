"""The estimators inside scikit-learn's own tools."""

from importlib.resources import files

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from support import blobs, embed

from briskmap import UMAP, NeighborsTransformer

X, LABELS = blobs(240, d=6, centers=3)
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(240) * 7)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
        "global_set_output_transform_polars",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "get_feature_names_out_error",
        "dataframe_column_names_consistency",
    ],
)
@pytest.mark.parametrize("estimator", [UMAP(5, random_state=0), NeighborsTransformer(3)], ids=repr)
def test_checks_that_check_estimator_leaves_out(name, estimator):
    getattr(estimator_checks, f"check_{name}")(type(estimator).__name__, estimator)


def test_set_output_keeps_the_index_and_names_the_columns():
    model = UMAP(random_state=0).set_output(transform="pandas")
    Y = model.fit_transform(FRAME)
    assert list(Y.columns) == ["umap0", "umap1"]
    assert Y.index.equals(FRAME.index)
    assert model.transform(FRAME[5:9] + 0.01).index.equals(FRAME.index[5:9])
    np.testing.assert_array_equal(Y, embed(X))
    with config_context(transform_output="polars"):
        assert isinstance(embed(X), pl.DataFrame)


def test_names_pass_through_a_pipeline():
    columns = make_column_transformer(
        (UMAP(random_state=0), list("abcde")), remainder="passthrough"
    )
    pipeline = make_pipeline(StandardScaler(), columns).set_output(transform="pandas")
    names = ["umap__umap0", "umap__umap1", "remainder__f"]
    assert list(pipeline.fit_transform(FRAME).columns) == names
    assert list(pipeline.get_feature_names_out()) == names


@pytest.mark.parametrize("precomputed", [False, True])
def test_grid_search(precomputed):
    rows = np.linalg.norm(X[:, None] - X, axis=2) if precomputed else FRAME
    model = UMAP(metric="precomputed" if precomputed else "euclidean", random_state=0)
    grid = {"umap__n_neighbors": [5, 20], "umap__min_dist": [0.0, 0.5]}
    search = GridSearchCV(make_pipeline(model, KNeighborsClassifier()), grid, cv=2)
    assert search.fit(rows, LABELS).cv_results_["mean_test_score"].min() > 0.97
    assert search.best_estimator_[0].n_neighbors == search.best_params_["umap__n_neighbors"]


def test_types_are_published():
    assert files("briskmap").joinpath("py.typed").is_file()
