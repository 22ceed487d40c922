"""Rows on disk, a budget for memory, and checkpoints."""

import logging
import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blobs, embed, fitted, kept, purity, python, recall

import briskmap
from briskmap.backends.partitions import members_of
from briskmap.layout import optimize

X, LABELS = blobs(12_000, 400)
SMALL = X[:700, :20].copy()
IN_PARTS, SAMPLED = "16MB", "5MB"


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("rows") / "X.npy", X)
    return np.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def in_memory():
    return kept(X, embed(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_rows_beyond_the_budget_go_to_disk_and_are_searched_in_parts(mapped, metric, caplog):
    with caplog.at_level(logging.INFO, "briskmap"):
        model = fitted(mapped, memory=IN_PARTS, metric=metric)
    assert "parts of at most" in caplog.text
    assert isinstance(model._model.index.rows.base, np.memmap)
    found = model._model.neighbors.indices
    assert recall(X, found, metric.replace("manhattan", "cityblock")) > 0.95
    assert (np.diff(np.sort(found, axis=1)) > 0).all()
    assert (
        purity(
            np.r_[model.embedding_, model.transform(X[:500] + 0.01)], np.r_[LABELS, LABELS[:500]]
        )
        > 0.99
    )


def test_parts_keep_fidelity_and_a_seeds_bits(mapped, in_memory):
    Y = embed(mapped, memory=IN_PARTS, n_jobs=1)
    np.testing.assert_array_equal(Y, embed(X, memory=16e6, n_jobs=3))
    assert kept(X, Y) > 0.95 * in_memory


@given(st.integers(1, 400), st.integers(1, 9), st.integers(20, 200), st.integers(0, 99))
def test_every_row_is_in_a_part_and_no_part_is_too_large(n, n_parts, most, seed):
    assigned = np.random.default_rng(seed).integers([0, -1], n_parts, (n, 2), dtype=np.int32)
    assigned[assigned[:, 0] == assigned[:, 1], 1] = -1
    parts = list(members_of(assigned, most))
    assert set(np.concatenate(parts)) == set(range(n))
    assert all(len(each) <= most and (np.diff(each) > 0).all() for each in parts)


def test_a_graph_beyond_the_budget_is_laid_out_from_a_sample(mapped, caplog, tmp_path):
    model = fitted(mapped, memory=SAMPLED)
    assert "a sample of" in caplog.text
    assert model.graph_.shape == (len(X), len(X))
    assert 0 < (np.diff(model.graph_.indptr) > 0).mean() < 0.6
    assert purity(model.embedding_, LABELS) > 0.99
    assert not model.disconnected_.any()
    model.save(tmp_path / "model")
    for copy in briskmap.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.embedding_, model.embedding_)
        np.testing.assert_array_equal(copy.transform(X[::9]), model.embedding_[::9])
        assert (copy.graph_ != model.graph_).nnz == 0
    with pytest.raises(ValueError, match="only a sample"):
        model.update(X[:9] + 1)
    with pytest.raises(ValueError, match="rules out output_dens"):
        fitted(mapped, memory=SAMPLED, output_dens=True)


@pytest.mark.parametrize("memory", [IN_PARTS, SAMPLED])
def test_a_bad_value_is_named_by_its_row_in_the_input(memory):
    for row in 11_000, 11_001, 11_002:
        rows = X.copy()
        rows[row, 3] = np.nan
        with pytest.raises(ValueError, match=f"NaN in row {row}, column 3"):
            fitted(rows, memory=memory)


@pytest.mark.parametrize("memory", ["lots", "0GB", -1])
def test_a_bad_budget_is_refused(memory):
    with pytest.raises(ValueError, match="memory"):
        fitted(SMALL, memory=memory)


@pytest.mark.parametrize("vectors", [False, True])
def test_a_folder_of_parquet_files_is_read_in_the_order_of_their_numbers(tmp_path, vectors):
    for number, some in enumerate(np.array_split(SMALL, 12)):
        frame = pl.DataFrame({"vector": some.tolist()} if vectors else some).cast(
            pl.List(pl.Float32) if vectors else pl.Float32
        )
        frame.with_columns(__index_level_0__=7).write_parquet(tmp_path / f"part-{number}.PARQUET")
    (tmp_path / "_SUCCESS").touch()
    model = fitted(tmp_path)
    np.testing.assert_array_equal(model.embedding_, embed(SMALL))
    np.testing.assert_array_equal(model.transform(str(tmp_path)), model.embedding_)
    assert hasattr(model, "feature_names_in_") != vectors


def test_parquet_files_that_are_no_rows_of_numbers_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"no \.npy file, Zarr array, Parquet"):
        fitted(tmp_path)
    pl.DataFrame({"a": [1.0, 2, None], "b": 2.0}).write_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="NaN in row 2, column 0"):
        fitted(tmp_path, n_neighbors=2)
    pl.DataFrame({"a": [1.0], "c": 2.0}).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match="not one table"):
        fitted(tmp_path)
    pl.DataFrame({"a": [1.0], "name": "x"}).write_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="Column 'name'"):
        fitted(tmp_path / "0.parquet")


def test_a_zarr_array_gives_the_same_bits(tmp_path):
    array = pytest.importorskip("zarr").create_array(tmp_path / "X", data=SMALL, chunks=(64, 8))
    for source in array, tmp_path / "X":
        np.testing.assert_array_equal(embed(source), embed(SMALL))


_KILLED = """
import os, signal, numpy
from briskmap import UMAP
from briskmap.runtime import checkpoint
savez, left = numpy.savez, [int(os.environ["STEPS"])]
def dying(*arguments):
    savez(*arguments)
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)
    left[0] -= 1
numpy.savez = dying
UMAP(memory="16MB", n_epochs=[9, 200], checkpoint=os.environ["FOLDER"]).fit(os.environ["ROWS"])
"""


def test_a_killed_fit_resumes_with_the_same_result(mapped, tmp_path, monkeypatch):
    def fit(folder):
        return briskmap.UMAP(memory="16MB", n_epochs=[9, 200], checkpoint=folder).fit(mapped)

    whole, folder = fit(tmp_path / "whole"), tmp_path / "killed"
    n_steps = len(list((tmp_path / "whole").glob("*.npz")))
    for steps in 3, n_steps - 5:  # among the parts, and then among the epochs
        process = python(_KILLED, STEPS=str(steps), FOLDER=str(folder), ROWS=str(mapped.filename))
        process.communicate()
        assert process.returncode == -9
    epochs, advance = [], optimize.advance
    monkeypatch.setattr(optimize, "advance", lambda *a: [epochs.append(a[4] - a[3]), advance(*a)])
    resumed = fit(folder)
    assert 0 < sum(epochs) < 150
    np.testing.assert_array_equal(resumed.embedding_list_, whole.embedding_list_)
    np.testing.assert_array_equal(resumed.embedding_, embed(mapped, memory="16MB", n_epochs=200))
    np.testing.assert_array_equal(resumed.transform(X[:50] + 1), whole.transform(X[:50] + 1))


def test_a_checkpoint_of_other_data_or_settings_is_refused(tmp_path):
    Y = embed(SMALL, checkpoint=tmp_path, densmap=True)
    np.testing.assert_array_equal(embed(SMALL, checkpoint=tmp_path, densmap=True, n_jobs=1), Y)
    with pytest.raises(ValueError, match="other settings"):
        embed(SMALL, checkpoint=tmp_path)
    for rows in SMALL[::-1], SMALL * 2, np.r_[SMALL, SMALL[:1]]:
        with pytest.raises(ValueError, match="other data"):
            embed(rows, checkpoint=tmp_path, densmap=True)
    with pytest.raises(ValueError, match="other data"):
        briskmap.UMAP(checkpoint=tmp_path, densmap=True).fit(SMALL, LABELS[:700])
