"""The real scanpy: after `accelerate()`, and beside `briskmap.scanpy`."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import homogeneity_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from support import blobs, fitted, output, purity, python, recall

import briskmap
from briskmap import scanpy as ours

sc = pytest.importorskip("scanpy")
plt = pytest.importorskip("matplotlib.pyplot")


def cells(n=500, d=20, kind=np.asarray):
    X, labels = blobs(n, d, centers=5)
    names = pd.DataFrame({"kind": pd.Categorical(labels.astype(str))}, np.arange(n).astype(str))
    return sc.AnnData(kind(X), obs=names)


def codes(adata):
    return adata.obs["kind"].cat.codes.to_numpy()


@pytest.fixture(autouse=True)
def _no_peer():
    yield
    plt.close("all")
    assert "pynndescent" not in sys.modules


@pytest.fixture(params=["accelerate", "briskmap.scanpy"])
def calls(request):
    """neighbors, umap and ingest, by either way of switching."""
    if request.param == "briskmap.scanpy":
        return ours.neighbors, ours.umap, ours.ingest
    request.getfixturevalue("umap")
    return sc.pp.neighbors, sc.tl.umap, sc.tl.ingest


def test_a_whole_analysis(calls, tmp_path):
    (neighbors, umap, _), adata = calls, cells()
    neighbors(adata)
    umap(adata)
    assert abs(adata.obsp["connectivities"] - fitted(adata.X).graph_).max() < 1e-4
    assert (adata.obsp["distances"].count_nonzero(axis=1) == 14).all()
    assert purity(adata.obsm["X_umap"], codes(adata)) == 1
    sc.tl.leiden(adata, resolution=2, flavor="igraph", n_iterations=2)
    assert homogeneity_score(codes(adata), adata.obs["leiden"]) > 0.999
    sc.tl.paga(adata, "leiden")
    sc.pl.paga(adata, show=False)
    umap(adata, init_pos="paga")
    assert purity(adata.obsm["X_umap"], codes(adata)) == 1
    axes = sc.pl.umap(adata, color="leiden", show=False)
    np.testing.assert_array_equal(axes.collections[0].get_offsets(), adata.obsm["X_umap"])
    adata.write_h5ad(tmp_path / "cells.h5ad")
    read = sc.io.read_h5ad(tmp_path / "cells.h5ad")
    assert read.uns["umap"]["params"]["a"] == pytest.approx(0.583, abs=1e-3)
    for each in adata, read:
        umap(each)
    np.testing.assert_array_equal(read.obsm["X_umap"], adata.obsm["X_umap"])


def test_many_cells_take_the_approximate_search(calls):
    (neighbors, umap, _), adata = calls, cells(9000)
    neighbors(adata, 20, metric="cosine")
    umap(adata, maxiter=60)
    indices = adata.obsp["distances"].indices.reshape(9000, -1)[:, -19:]
    assert recall(adata.X, indices, "cosine") > 0.98
    assert purity(adata.obsm["X_umap"], codes(adata)) > 0.999


def test_a_seed_decides(calls):
    (neighbors, umap, _), adata, layouts = calls, cells(100), []
    neighbors(adata)
    for seed in 1, 1, 2:
        umap(adata, random_state=seed)
        layouts.append(adata.obsm["X_umap"])
    assert [np.array_equal(layouts[0], each) for each in layouts] == [True, True, False]


@pytest.mark.parametrize(
    ("d", "kind", "n_pcs"), [(20, np.asarray, None), (80, np.asarray, 8), (80, sp.csr_matrix, None)]
)
def test_ingest(calls, d, kind, n_pcs):
    (neighbors, umap, ingest), everyone = calls, cells(500, d, kind)
    reference, new = everyone[:400].copy(), everyone[400:].copy()
    sc.pp.pca(reference, n_comps=12)
    neighbors(reference, n_pcs=n_pcs)
    umap(reference)
    true, again = new.obs.pop("kind"), reference.copy()
    ingest(new, reference, obs="kind")
    pd.testing.assert_series_equal(new.obs["kind"], true)
    classifier = KNeighborsClassifier().fit(reference.obsm["X_umap"], codes(reference))
    assert classifier.score(new.obsm["X_umap"], codes(new)) == 1
    ingest(again, reference)
    np.testing.assert_allclose(again.obsm["X_pca"], reference.obsm["X_pca"], atol=1e-3)
    assert np.median(np.abs(again.obsm["X_umap"] - reference.obsm["X_umap"])) < 0.5


@pytest.mark.filterwarnings("ignore:.*deprecated:FutureWarning")
@pytest.mark.parametrize("given", [{}, {"n_pcs": 5}, {"use_rep": "X", "key_added": "other"}])
def test_ours_write_the_slots_that_scanpys_own_do(umap, given):
    theirs, key = cells(200, 80), given.get("key_added")
    sc.pp.pca(theirs, n_comps=10)
    own = ours.neighbors(theirs, copy=True, **given)
    own = ours.umap(own, copy=True, neighbors_key=key, key_added=key and "map")
    assert not theirs.obsp
    sc.pp.neighbors(theirs, transformer="sklearn", **given)
    sc.tl.umap(theirs, neighbors_key=key, key_added=key and "map")
    del theirs.uns["map" if key else "umap"]["params"]["compatibility_layout"]
    np.testing.assert_equal(dict(own.uns), dict(theirs.uns))
    assert (own.obsm.keys(), own.obsp.keys()) == (theirs.obsm.keys(), theirs.obsp.keys())
    for name, matrix in theirs.obsp.items():
        assert (type(own.obsp[name]), own.obsp[name].nnz) == (type(matrix), matrix.nnz)
        assert abs(own.obsp[name] - matrix).max() < 1e-3


def test_ours_ingest_into_an_old_file_that_umap_learn_embedded():
    reference = sc.datasets.pbmc68k_reduced()
    new = reference[::7].copy()
    new.X += np.float32(0.01)
    ours.ingest(new, reference, obs="bulk_labels")
    assert (new.obs["bulk_labels"] == reference.obs["bulk_labels"][::7]).mean() > 0.75
    gaps = np.linalg.norm(new.obsm["X_umap"] - reference.obsm["X_umap"][::7], axis=1)
    assert np.median(gaps) < 1


def test_the_transformer_without_accelerate():
    graphs = []
    for search in briskmap.NeighborsTransformer(10), KNeighborsTransformer(n_neighbors=10):
        sc.pp.neighbors(adata := cells(), transformer=search, method="gauss")
        graphs.append(adata.obsp["connectivities"])
    assert abs(graphs[0] - graphs[1]).max() < 1e-4


def test_other_kernels_and_batches(umap):
    adata = cells(300)
    sc.pp.neighbors(adata, method="gauss", knn=False)
    assert isinstance(adata.obsp["distances"], np.ndarray)
    adata.obs["batch"], graphs = pd.Categorical(np.arange(300) % 2), []
    for transformer in None, "sklearn":
        sc.pp.bbknn(adata, batch="obs.batch", transformer=transformer)
        graphs.append(adata.obsp["connectivities"])
    assert abs(graphs[0] - graphs[1]).max() < 1e-3


def test_an_unchanged_script_under_briskmap_run(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import gc, sys
import scanpy as sc
from support import blobs
adata = sc.AnnData(blobs(9000)[0])
sc.pp.neighbors(adata)
sc.tl.umap(adata, maxiter=5)
print(adata.obsm["X_umap"].shape, "pynndescent" in sys.modules, gc.isenabled(), sys.argv[1:])
""")
    command = f"from briskmap.cli.main import main; main(['run', {str(script)!r}, '--help'])"
    assert output(python(command)) == "(9000, 2) False True ['--help']"


def test_an_unknown_scanpy_is_left_alone(undo_acceleration, monkeypatch):
    with monkeypatch.context() as context:
        context.delattr(sc.tl.Ingest, "_init_umap")
        with pytest.warns(UserWarning, match=r"briskmap\.scanpy\.ingest"):
            briskmap.accelerate()
    assert not hasattr(sys.modules["scanpy.neighbors"]._make_transformer, "__wrapped__")


def test_ours_run_a_missing_pca_and_vote_without_missing_labels():
    reference, new = cells(200, 80), cells(200, 80)
    with pytest.warns(UserWarning, match="PCA runs first"):
        ours.neighbors(reference, n_pcs=10)
    reference.obs.loc[np.arange(200) % 3 > 0, "kind"] = np.nan
    labeled = ours.ingest(new, reference, obs=["kind"], embedding_method="pca", inplace=False)
    assert (codes(labeled) == codes(new)).all()
    assert not new.obsm


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: ours.umap(cells(30)), "neighbors first"),
        (lambda adata: ours.umap(adata, init_pos="paga"), r"pl\.paga first"),
        (lambda adata: ours.neighbors(adata, use_rep="X_scvi"), "X_scvi"),
        (lambda adata: ours.neighbors(adata, 1), "counts the row itself"),
        (lambda adata: ours.ingest(cells(30, 5), adata), "variables"),
        (lambda adata: ours.ingest(cells(30), adata), "umap on it"),
        (lambda adata: ours.ingest(cells(30), adata, embedding_method="pca"), "PCs"),
        (lambda adata: ours.ingest(cells(30), adata, obs="type"), "obs.'type'"),
        (lambda adata: ours.ingest(cells(30), adata, embedding_method="tsne"), "tsne"),
    ],
)
def test_errors(call, message):
    ours.neighbors(adata := cells(30))
    with pytest.raises(ValueError, match=message):
        call(adata)
