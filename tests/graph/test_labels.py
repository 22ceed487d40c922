import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import blobs, embed, fitted, purity

import briskmap
from briskmap import UMAP

X = blobs(400)[0]
CLASSES = np.random.default_rng(0).integers(-1, 3, 400)


def supervised(y, rows=X, **parameters):
    return UMAP(random_state=0, **parameters).fit(rows, y)


@pytest.mark.parametrize("weight", [0, 0.5, 0.9])
def test_the_graph_matches_plain_numpy(weight):
    factors = np.where(CLASSES[:, None] == CLASSES, 1, np.exp(-2.5 / (1 - weight)))
    factors[CLASSES < 0] = factors[:, CLASSES < 0] = np.exp(-1)
    A = fitted(X).graph_.toarray() * factors
    A /= A.max(axis=1, keepdims=True)
    found = supervised(CLASSES, target_weight=weight).graph_.toarray()
    np.testing.assert_allclose(found, A + A.T - A * A.T, atol=1e-5)


def named(missing):
    return [["ant", "bee", "cat", missing][number] for number in CLASSES]


@pytest.mark.parametrize(
    "y",
    [
        np.where(CLASSES < 0, np.nan, CLASSES / 2),
        CLASSES[:, None],
        *(named(missing) for missing in (None, np.nan, -1)),
        pd.Series(named(None), dtype="category"),
        pd.Series(named(None), dtype="string"),
        pd.Series(CLASSES, dtype="Int64").mask(CLASSES < 0),
        pl.Series(named(None)),
    ],
)
def test_the_form_of_the_labels_does_not_matter(y):
    np.testing.assert_array_equal(supervised(y).embedding_, supervised(CLASSES).embedding_)


def test_no_label_at_all_is_an_unsupervised_fit():
    np.testing.assert_array_equal(supervised([None] * 400).embedding_, embed(X))


@pytest.mark.parametrize("n", [1000, 5000])
def test_labels_separate_classes_that_the_rows_do_not(n):
    rows, y = blobs(n)[0], np.arange(n) % 2
    assert purity(supervised(y, rows).embedding_, y) > 0.95


def test_a_compact_file_keeps_the_labeled_graph(tmp_path):
    (model := supervised(CLASSES)).save(tmp_path / "model", compact=True)
    assert (briskmap.load(tmp_path / "model").graph_ != model.graph_).nnz == 0


def test_what_labels_rule_out():
    with pytest.raises(ValueError, match="one label for each of 400 rows"):
        supervised(CLASSES[:5])
    with pytest.raises(ValueError, match="cannot be updated"):
        supervised(CLASSES).update(X + 1)
