"""Folders as input, a budget and a checkpoint."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from support import blobs, embed

from briskmap.cli.main import main

X, LABELS = blobs(600)


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.mark.parametrize("vectors", [False, True])
def test_parquet_files_with_labels(tmp_path, vectors):
    (folder := tmp_path / "parts").mkdir()
    frame = pl.DataFrame({"vector": X}) if vectors else pl.DataFrame(X)
    frame = frame.with_columns(kind=LABELS, name=pl.int_range(len(X)).cast(pl.String))
    for number, part in enumerate(frame.iter_slices(50)):
        part.write_parquet(folder / f"{number}.parquet")
    out, model = tmp_path / "map.parquet", tmp_path / "model"
    flags = "--color", "kind", "--memory", "1GB", "--checkpoint", tmp_path / "steps"
    assert run("embed", folder, "-o", out, "--save-model", model, *flags).exit_code == 0
    result = pl.read_parquet(out)
    assert result.columns == ["kind", "name", "umap1", "umap2"]
    np.testing.assert_array_equal(result["umap1", "umap2"], embed(X))
    assert any((tmp_path / "steps").iterdir())
    assert run("transform", model, folder, "-o", tmp_path / "again.npy").exit_code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "again.npy"), embed(X))
    assert "would add to the input" in run("embed", folder, "-o", folder / "map.parquet").output


def test_a_zarr_array(tmp_path):
    pytest.importorskip("zarr").create_array(tmp_path / "X.zarr", data=X)
    assert run("embed", tmp_path / "X.zarr", "-o", tmp_path / "Y.npy").exit_code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "Y.npy"), embed(X))
