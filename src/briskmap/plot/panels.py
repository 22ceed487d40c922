"""Figures of several maps: diagnostics, a grid of parameters, and other methods."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, Isomap, SpectralEmbedding

from briskmap.diagnostics import Diagnosis, loss_by_epoch, stability
from briskmap.diagnostics.distances import distances_of, subset, with_umap
from briskmap.diagnostics.refits import Refits
from briskmap.estimators.umap import UMAP
from briskmap.plot.colors import PLAIN, Labels, Values, coloring, flat
from briskmap.plot.findings import centers, verdicts
from briskmap.plot.maps import draw_points, new_figure
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.runtime.threads import using
from briskmap.values import Matrix

_NO_PCA = "precomputed", "gower", "nan_euclidean"
_SCORES = {
    "neighbors_kept": "Neighbors kept",
    "trustworthiness": "Trustworthiness",
    "continuity": "Continuity",
    "triplet_accuracy": "Triplet accuracy",
    "density_correlation": "Density",
    "cluster_distance_correlation": "Cluster distances",
}


def _draw_scores(ax: Axes, diagnosis: Diagnosis) -> None:
    scores = {_SCORES[name]: value for name, value in diagnosis.scores().items() if value == value}
    ax.bar_label(ax.barh([*scores], [*scores.values()], color=PLAIN), fmt="%.2f", padding=3)
    ax.set(title="Scores (1 is best)", xlim=(min(0, 1.2 * min(scores.values())), 1.15))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)


def diagnostics(X: Any, embedding: Any, y: Any = None, **options: Any) -> Figure:
    """Where the map keeps neighbors, which clusters are real, and the overall scores.

    A fitted UMAP also shows its stability and loss, for which `y` is what it was fitted with.
    `options` are those of `Diagnosis`.
    """
    places, diagnosis = flat(embedding), Diagnosis(X, embedding, **options)
    fitted = isinstance(embedding, UMAP)
    figure = new_figure(15 if fitted else 10, 8.4)
    axes = (panel.subplots() for panel in figure.subfigures(2, 2 + fitted, False).flat)
    shares = {
        "Neighbors kept": diagnosis.neighbors_kept_by_row,
        "Reliability: true neighbors drawn nearby": diagnosis.reliability,
    }
    for title, values in shares.items():
        draw_points(next(axes), places, Values(values, 0, 1), title)
    if fitted:
        moved = stability(X, embedding, y).by_row
        scale = Values(moved, 0, max(0.25, np.nanquantile(moved, 0.99)))
        draw_points(next(axes), places, scale, "Movement between fits, in map radii")
    ax = draw_points(next(axes), places, verdicts(diagnosis), "Clusters")
    halo = [withStroke(linewidth=2, foreground="white")]
    for label, place in centers(diagnosis).items():
        ax.annotate(str(label), place, (3, 3), textcoords="offset points", path_effects=halo)
    _draw_scores(next(axes), diagnosis)
    if fitted:
        (ax := next(axes)).plot(*loss_by_epoch(X, embedding, y), color=PLAIN, marker=".")
        ax.set(title="Loss", xlabel="Epoch")
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _sheet(maps: dict[str, Array], n_columns: int, colored: Labels | Values | None) -> Figure:
    """Titled maps in rows, with one legend."""
    n_rows = -(-len(maps) // n_columns)
    figure = new_figure(3.4 * n_columns + 1.2, 3.7 * n_rows)
    axes = figure.subplots(n_rows, n_columns, squeeze=False).ravel()
    for ax, (title, places) in zip(axes, maps.items(), strict=False):
        draw_points(ax, places, colored, title, legend=ax is axes[n_columns - 1])
        ax.set_aspect("equal", "datalim")  # so that the titles line up
        ax.title.set_fontsize("medium")
    for ax in axes[len(maps) :]:
        ax.remove()
    return figure


def _rows_and_umap(X: Any, umap: UMAP | None) -> tuple[Matrix, UMAP]:
    umap = UMAP(random_state=0) if umap is None else umap
    if umap.n_components != 2:
        raise ValueError(f"A picture needs n_components=2, not {umap.n_components}.")
    return with_umap(X, umap)


def grid(
    X: Any,
    color: Any = None,
    *,
    n_neighbors: Sequence[int] = (5, 15, 50),
    min_dist: Sequence[float] = (0.0, 0.1, 0.5),
    umap: UMAP | None = None,
) -> Figure:
    """A map for each pair of values, from one neighbor search. `umap` gives other parameters."""
    X, umap = _rows_and_umap(X, umap)
    colored = None if color is None else coloring(color, X.shape[0])
    sizes, distances = dict.fromkeys(n_neighbors), dict.fromkeys(min_dist)
    if not sizes or not distances or min(sizes) < 2:
        raise ValueError("The grid needs a min_dist, and values of n_neighbors from 2 up.")
    fit = Refits(X, umap, max(sizes))
    maps = {
        f"n_neighbors={size}, min_dist={distance}": fit(n_neighbors=size, min_dist=distance)
        for size in sizes
        for distance in distances
    }
    return _sheet(maps, len(distances), colored)


def _by_other_methods(X: Any, umap: UMAP) -> dict[str, Array]:
    """All but PCA start from the distances that the UMAP does, so any metric serves."""
    with using(umap.n_jobs):
        source = distances_of(X, umap.metric, umap.metric_kwds, umap.pca)
        everyone = np.arange(len(source))
        D = source.between(everyone, everyone[None]).astype(np.float64)
    D = (D + D.T) / 2 - min(0, D.min())
    np.fill_diagonal(D, 0)
    k, perplexity = min(umap.n_neighbors, len(D) - 1), min(30, (len(D) - 1) / 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about graphs in pieces, which the maps show well enough
        maps = {} if umap.metric in _NO_PCA else {"PCA": PCA(2, random_state=0).fit_transform(X)}
        first = maps["PCA"] if maps else PCA(2, random_state=0).fit_transform(np.square(D))
        start = 1e-4 * first / first[:, 0].std()
        others = {
            "t-SNE": TSNE(perplexity=perplexity, metric="precomputed", init=start, random_state=0),
            "Isomap": Isomap(n_neighbors=k, metric="precomputed"),
            "Laplacian eigenmaps": SpectralEmbedding(
                affinity="precomputed_nearest_neighbors", n_neighbors=k, random_state=0
            ),
        }
        return maps | {name: method.fit_transform(D) for name, method in others.items()}


def compare(X: Any, color: Any = None, *, umap: UMAP | None = None, max_rows: int = 3000) -> Figure:
    """UMAP beside scikit-learn's PCA, t-SNE, Isomap and Laplacian eigenmaps, each with its scores.

    All embed the same sample of `max_rows`. PCA is left out where X is no plain numbers.
    """
    X, umap = _rows_and_umap(X, umap)
    rows = sample(0, X.shape[0], max_rows)
    colored = None if color is None else coloring(color, X.shape[0])
    if isinstance(colored, Labels):
        colored = Labels(colored.codes[rows], colored.names)
    elif colored is not None:
        colored = Values(colored.values[rows], colored.low, colored.high)
    X, maps = subset(X, rows, umap.metric), {}
    for name, places in ({"UMAP": umap.fit(X).embedding_} | _by_other_methods(X, umap)).items():
        found = Diagnosis(X, places, metric=umap.metric, metric_kwds=umap.metric_kwds, pca=umap.pca)
        title = (
            f"{name}\nneighbors kept {found.neighbors_kept:.2f}, "
            f"triplets {found.triplet_accuracy:.2f}\n"
            f"trustworthiness {found.trustworthiness:.2f}, continuity {found.continuity:.2f}"
        )
        maps[title] = places
    return _sheet(maps, 3, colored)
