"""`umap.plot`, `umap.validation` and the other small modules."""

from pathlib import Path
from urllib.request import url2pathname

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import trustworthiness
from support import blobs, fitted

from briskmap import plot

X, LABELS = blobs(200, centers=3)


@pytest.fixture(scope="module")
def model():
    yield fitted(X)
    plt.close("all")


def test_points(umap, model):
    some = LABELS > 0
    ax = umap.plot.points(model, labels=LABELS, subset_points=some, width=500, height=300)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1", "2"]
    drawn = ax.collections[0].get_offsets().data
    np.testing.assert_array_equal(np.sort(drawn, axis=0), np.sort(model.embedding_[some], axis=0))
    assert ax.figure.canvas.get_width_height() == (500, 300)
    with pytest.warns(UserWarning, match="without theme"):
        assert len(umap.plot.points(model, values=X[:, 0], theme="fire").figure.axes) == 2
    with pytest.raises(ValueError, match="not both"):
        umap.plot.points(model, labels=LABELS, values=LABELS)
    with pytest.raises(TypeError, match="colour"):
        umap.plot.points(model, colour="red")


def test_diagnostic(umap, model):
    kept = umap.plot.diagnostic(model, "neighborhood").figure.axes[1].get_ylim()
    assert 0 <= kept[0] < kept[1] <= 1
    titles = [ax.get_title() for ax in umap.plot.diagnostic(model, diagnostic_type="all").flat]
    assert len(set(titles)) == 4
    with pytest.raises(ValueError, match="local_dim"):
        umap.plot.diagnostic(model, "other")


def test_the_distribution_of_distances(umap, model):
    bars = umap.plot.nearest_neighbour_distribution(model, bins=7).patches
    assert (len(bars), sum(bar.get_height() for bar in bars)) == (7, len(X))


def test_connectivity(umap, model):
    lines, points = umap.plot.connectivity(model, show_points=True, labels=LABELS).collections
    n_edges = sum(len(path.vertices) for path in lines.get_paths()) // 3
    assert (n_edges, len(points.get_offsets())) == (model.graph_.nnz // 2, 200)


def test_interactive(umap, model, monkeypatch, tmp_path):
    hover = pd.DataFrame({"name": [f"row {i}" for i in range(200)]})
    page = umap.plot.interactive(model, LABELS, hover_data=hover, subset_points=np.arange(200) < 50)
    columns = {"name": hover["name"][:50], "label": LABELS[:50].astype(str)}
    assert page == plot.explore(
        model.embedding_[:50], columns, color="label", row_numbers=range(50)
    )
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    umap.plot.show(page)
    assert Path(url2pathname(opened[0], require_scheme=True)).read_text("utf-8") == page.html


def test_trustworthiness_vector(umap, model):
    true = [trustworthiness(X, model.embedding_, n_neighbors=k) for k in range(1, 6)]
    found = umap.validation.trustworthiness_vector(X, model.embedding_, 5)
    np.testing.assert_allclose(found, [1, *true], atol=1e-4)
    with pytest.raises(ValueError, match="under half"):
        umap.validation.trustworthiness_vector(X, model.embedding_, 100)


def test_disconnected_vertices(umap):
    model = fitted(np.r_[X, X[:1] + 1000], disconnection_distance=100)
    assert np.flatnonzero(umap.utils.disconnected_vertices(model)).tolist() == [200]


def test_load_parametric(umap, tmp_path):
    with pytest.raises(ValueError, match="Keras"):
        umap.load_ParametricUMAP(tmp_path)
    pytest.importorskip("torch")
    model = umap.ParametricUMAP(n_training_epochs=0.02, random_state=0).fit(X)
    model.save(tmp_path / "model")
    loaded = umap.parametric_umap.load_ParametricUMAP(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
