import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from support import blobs, embed, fitted, kept, output, python

from briskmap import UMAP, plot
from briskmap.backends import stages
from briskmap.diagnostics import distances
from briskmap.plot import maps
from briskmap.plot.colors import PALETTE, Labels, Values, coloring

X, LABELS = blobs(200)
Y = X[:, :2]


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def pixel(figure, point):
    figure.canvas.draw()
    x, y = figure.axes[0].transData.transform(point).astype(int)
    return np.asarray(figure.canvas.buffer_rgba())[-y, x, :3] / 255


@given(st.lists(st.none() | st.text(max_size=4), min_size=1, max_size=90))
def test_labels_keep_every_rows_text(texts):
    labels = coloring(texts, len(texts))
    assert [None if code < 0 else labels.names[code] for code in labels.codes] == texts


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ([10, 9, None], ["9", "10"]),
        (np.array([1.0, np.nan, 0]), ["0", "1"]),
        (pd.Series(["b10", None, "b9"], dtype="string"), ["b9", "b10"]),
        (pd.Series([0.5, 1.5, 0.5], dtype="category"), ["0.5", "1.5"]),
        (pl.Series([True, None, False]), ["False", "True"]),
        (np.array([2**60 + 1, 2**60, 2**60]), [str(2**60), str(2**60 + 1)]),
        ([np.nan] * 3, []),
        ([0.5, None, 2], None),
    ],
)
def test_what_is_a_label_and_what_a_value(column, names):
    found = coloring(column, 3)
    assert isinstance(found, Values if names is None else Labels)
    assert getattr(found, "names", None) == names


def test_a_legend_shows_any_text_and_at_most_the_palette(tmp_path):
    figure = plot.points(Y, ["_hidden", r"$\bad{$", None, "x"] * 50, title="$^$")
    plot.save(figure, tmp_path / "map.SVG")
    assert legend(figure) == [r"$\bad{$", "_hidden", "x", "missing"]
    assert b"<svg" in (tmp_path / "map.SVG").read_bytes()
    assert legend(plot.points(Y, [f"id {at}" for at in range(200)]))[40:] == ["160 others"]
    assert plot.points(Y, pd.Series(X[:, 2], name="depth")).axes[1].get_ylabel() == "depth"


def test_at_a_million_rows_no_class_hides_another():
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(1_000_000, 2))
    points[500_000:] += [0.5, 0.3]
    figure = plot.points(points, np.arange(1_000_000) // 500_000)
    first, second = np.array([to_rgb(color) for color in PALETTE[:2]])
    for place, color in [((0.2, 0.1), first), ((1.3, 1.2), second), ((1.3, 0.1), 1)]:
        np.testing.assert_allclose(pixel(figure, place), color, atol=0.35)
    mixed = np.mean([pixel(figure, (0.7 + at / 100, 0.6)) for at in range(6)], axis=0)
    np.testing.assert_allclose(mixed, (first + second) / 2, atol=0.2)


@pytest.mark.parametrize("most_marks", [1000, 0])
def test_edges_are_drawn_where_the_graph_has_them(most_marks, monkeypatch):
    monkeypatch.setattr(maps, "MOST_MARKS", most_marks)
    figure = plot.edges([[0, 0], [1, 1], [1, 0]], np.array([[0, 0, 0], [1, 0, 0], [0, 0, 0]]))
    near = np.linspace(-0.004, 0.004, 5)
    assert min(pixel(figure, (0.5, 0.5 + at)).min() for at in near) < 0.99
    assert min(pixel(figure, (0.999 + at, 0.5)).min() for at in near) == 1


def test_edges_of_a_model():
    model = fitted(X)
    paths = plot.edges(model).axes[0].collections[0].get_paths()
    drawn = np.concatenate([path.vertices for path in paths]).reshape(-1, 3, 2)[:, :2]
    ends = model.embedding_[np.transpose(np.triu(model.graph_.toarray()).nonzero())]
    assert sorted(drawn.tolist()) == sorted(ends.tolist())


def test_diagnostics_of_a_model_and_of_any_array():
    titles = [{ax.get_title() for ax in plot.diagnostics(X, e).axes} for e in (Y, fitted(X))]
    assert {"Neighbors kept", "Clusters", "Scores (1 is best)"} < titles[0]
    assert titles[1] - titles[0] == {"Loss", "Movement between fits, in map radii"}


def test_the_grid_searches_once(monkeypatch):
    expected, searches, search = embed(X, n_neighbors=20, min_dist=0.5), [], stages.build_index
    for module in distances, stages:
        monkeypatch.setattr(module, "build_index", lambda *a: searches.append(a) or search(*a))
    figure = plot.grid(X, LABELS, n_neighbors=[5, 20], min_dist=[0, 0.5])
    assert len(searches) == 1
    assert figure.axes[3].get_title() == "n_neighbors=20, min_dist=0.5"
    drawn = figure.axes[3].collections[0].get_offsets()
    np.testing.assert_array_equal(np.sort(drawn, axis=0), np.sort(expected, axis=0))


def test_compare_scores_each_method():
    figure = plot.compare(X[:100], LABELS[:100], umap=UMAP(random_state=0))
    titles = [ax.get_title().splitlines() for ax in figure.axes]
    assert [each[0] for each in titles] == ["UMAP", "PCA", "t-SNE", "Isomap", "Laplacian eigenmaps"]
    assert titles[0][1].startswith(f"neighbors kept {kept(X[:100], embed(X[:100])):.2f}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.points(X), "2 columns, not 20"),
        (lambda: plot.points(Y, [1, 2]), "one entry for each of 200 rows"),
        (lambda: plot.edges(Y), "needs a graph"),
        (lambda: plot.grid(X, umap=UMAP(n_components=3)), "n_components=2"),
        (lambda: plot.explore(Y, {"a": LABELS}, color="b"), "none of the columns: a"),
        (lambda: plot.explore(Y, LABELS), "must be a data frame"),
        (lambda: plot.explore(Y, metric="cosine"), "only to an input X"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pages_need_no_matplotlib_and_figures_name_the_extra():
    script = """
import sys
sys.modules["matplotlib"] = None
from briskmap import plot
plot.report, plot.explore([[0, 1], [1, 0]])
try:
    plot.points
except ImportError as error:
    print(error)
"""
    assert "`plot` extra" in output(python(script))
