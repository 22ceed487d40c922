"""Dask collections, on the local scheduler and on a cluster of processes on loopback."""

import logging
import os
import signal

import numpy as np
import pandas as pd
import pytest
from support import blobs, embed, fitted, kept, nearest, purity

import briskmap
from briskmap.backends import budget

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

X, LABELS = blobs(9000, 100)
X[100:110] = X[8000]
BUDGET = "12MB"


def lazy(rows=X):
    return da.from_array(rows, (1000, 60))


@pytest.fixture(scope="module")
def model():
    return fitted(lazy(), memory=BUDGET)


def test_a_fit_keeps_fidelity_but_not_the_rows(model):
    assert kept(X, model.embedding_) > 0.95 * kept(X, embed(X))
    assert len(model._model.index.rows) < len(X) // 4
    assert model.graph_.shape == (len(X), len(X))
    assert (model.embedding_[100:110] == model.embedding_[8000]).all()


def test_the_result_does_not_depend_on_the_blocks_or_the_collection(model):
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=7)
    other = fitted(frame, memory=BUDGET)
    np.testing.assert_array_equal(other.embedding_, model.embedding_)
    assert other.feature_names_in_[3] == "c3"


def test_many_small_parts_keep_the_neighbors(monkeypatch):
    monkeypatch.setattr(budget, "_PART_ROWS", 700)
    rows = blobs(9000, 20, centers=2)[0]
    graph = fitted(da.from_array(rows, 3000), n_epochs=0).graph_
    assert graph[np.arange(len(rows))[:, None], nearest(rows, 14)].nnz > 0.85 * 14 * len(rows)


def test_few_rows_are_simply_fetched():
    np.testing.assert_array_equal(embed(lazy(X[:500])), embed(X[:500]))


def test_transform_is_lazy_and_blockwise(model):
    read = []

    def noting(block):
        read.append(len(block))
        return block

    rows = np.r_[X[:1000], X[1000:3000] + 0.01]
    placed = model.transform(da.from_array(rows, (1000, -1)).map_blocks(noting, meta=rows[:0]))
    assert not read
    np.testing.assert_array_equal(placed[:1000], model.embedding_[:1000])
    assert read == [1000]
    np.testing.assert_array_equal(placed, model.transform(rows))
    assert purity(placed.compute(), LABELS[:3000]) > 0.99


def test_labels_pca_and_a_sampled_layout(caplog, tmp_path):
    model = briskmap.UMAP(memory="6MB", pca=10, metric="cosine", checkpoint=tmp_path)
    Y = model.fit_transform(lazy(), da.from_array(LABELS))
    assert "a sample of" in caplog.text
    assert purity(Y, LABELS) > 0.99
    np.testing.assert_array_equal(model.fit_transform(lazy(), LABELS), Y)


def test_bad_input_is_named():
    for row in range(7000, 7008):  # one of which is in the sample
        rows = X.copy()
        rows[row, 70] = np.inf
        with pytest.raises(ValueError, match=f"infinity in row {row}, column 70"):
            fitted(lazy(rows), memory=BUDGET)
    with pytest.raises(ValueError, match="Column 'name'"):
        fitted(dd.from_pandas(pd.DataFrame({"x": [1.0], "name": "a"})))
    with pytest.raises(ValueError, match="rules out unique"):
        fitted(lazy(), memory=BUDGET, unique=True)


def killer(path):
    class Killer(distributed.WorkerPlugin):
        """Kills the first worker that has finished a part's search, with all that it holds."""

        def transition(self, key, start, finish, **_):
            if str(key).startswith("_search") and finish == "memory" and not path.exists():
                path.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_worker_killed_in_mid_fit_changes_nothing(model, tmp_path):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(killer(tmp_path / "killed"))
        other = fitted(lazy(), memory=BUDGET)
        placed = other.transform(lazy(X[:2000] + 0.01)).compute()
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(other.embedding_, model.embedding_)
    np.testing.assert_array_equal(placed, model.transform(X[:2000] + 0.01))
