"""The calls of `umap.plot`, drawn by `briskmap.plot` in its own colors."""

import sys
import tempfile
import warnings
import webbrowser
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from briskmap import plot
from briskmap.estimators.neighbors import NeighborsTransformer
from briskmap.initialize.starts import principal_projection, projected
from briskmap.plot.colors import flat
from briskmap.plot.explorer import Page

_LOOKS = {
    *("theme", "cmap", "color_key", "color_key_cmap", "background", "alpha", "point_size"),
    *("edge_cmap", "edge_bundling", "tools", "width", "height", "local_variance_threshold"),
    *(
        "interactive_text_search_columns",
        "interactive_text_search_alpha_contrast",
        "local_variance_threshold",
    ),
}
_DIAGNOSTICS = {
    "pca": "First principal component",
    "vq": "Three k-means clusters of the input",
    "local_dim": "Local dimension",
    "neighborhood": "Neighbors kept",
}


def _ignore(looks: dict[str, Any]) -> None:
    if unknown := sorted(looks.keys() - _LOOKS):
        raise TypeError(f"umap.plot takes no {unknown[0]!r}.")
    if given := [name for name, value in looks.items() if value is not None]:
        warnings.warn(f"briskmap draws in its own style, without {', '.join(given)}.", stacklevel=3)


def _color(labels: Any, values: Any) -> Any:
    if labels is not None and values is not None:
        raise ValueError("Give labels or values, not both.")
    return values if labels is None else np.asarray(labels).astype(str)


def _axes(ax: Any, width: int, height: int) -> Any:
    pyplot = import_module("matplotlib.pyplot")
    return ax or pyplot.figure(figsize=(width, height, "px"), layout="constrained").subplots()


def points(
    umap_object: Any,
    points: Any = None,
    labels: Any = None,
    values: Any = None,
    *,
    width: int = 800,
    height: int = 800,
    show_legend: bool = True,
    subset_points: Any = None,
    ax: Any = None,
    **looks: Any,
) -> Any:
    _ignore(looks)
    draw, places = plot.points, flat(umap_object if points is None else points)
    color = _color(labels, values)
    if subset_points is not None:
        some = np.asarray(subset_points, bool)
        places, color = places[some], None if color is None else np.asarray(color)[some]
    draw(places, color, legend=show_legend, ax=(ax := _axes(ax, width, height)))
    return ax


def connectivity(
    umap_object: Any,
    *,
    show_points: bool = False,
    labels: Any = None,
    values: Any = None,
    width: int = 800,
    height: int = 800,
    **looks: Any,
) -> Any:
    _ignore(looks)
    color = _color(labels, values)
    plot.edges(umap_object, ax=(ax := _axes(None, width, height)))
    if show_points:
        plot.points(umap_object, color, ax=ax)
    return ax


def _diagnosed(fitted: Any, kind: str, size: int) -> Any:
    """One value or label for each distinct row."""
    n, near = len(fitted.first), fitted.neighbors
    if kind == "neighborhood":
        found = NeighborsTransformer(min(size, n) - 1).fit(fitted.points).kneighbors()[1]
        return (near.indices[:, : size - 1, None] == found[:, None]).any(axis=2).mean(axis=1)
    if kind == "local_dim":  # Levina and Bickel's estimate
        distances = np.where(near.indices >= 0, near.distances, np.nan)[:, : size - 1]
        with np.errstate(all="ignore"):
            return 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1).clip(1e-3)
    if fitted.index is None:
        raise ValueError(f"diagnostic_type={kind!r} needs rows, but the model has only distances.")
    features = fitted.index.features()
    scores = projected(features, principal_projection(features, n, 3, 0), n, 3)
    if kind == "pca":
        return scores[:, 0]
    return KMeans(min(3, n), random_state=0).fit_predict(scores).astype(str)


def diagnostic(
    umap_object: Any,
    diagnostic_type: str = "pca",
    nhood_size: int = 15,
    *,
    ax: Any = None,
    width: int = 800,
    height: int = 800,
    **looks: Any,
) -> Any:
    """The map colored by one of `_DIAGNOSTICS`, or four such maps for "all"."""
    _ignore(looks)
    if diagnostic_type == "all":
        pyplot = import_module("matplotlib.pyplot")
        panels = pyplot.subplots(2, 2, figsize=(width, height, "px"), layout="constrained")[1]
        for kind, panel in zip(_DIAGNOSTICS, panels.flat, strict=True):
            diagnostic(umap_object, kind, nhood_size, ax=panel)
        return panels
    if diagnostic_type not in _DIAGNOSTICS:
        raise ValueError(f"diagnostic_type must be 'all' or one of {', '.join(_DIAGNOSTICS)}.")
    fitted, ax = umap_object._fitted(), _axes(ax, width, height)
    color = _diagnosed(fitted, diagnostic_type, nhood_size)
    plot.points(fitted.fitted_layout, color, title=_DIAGNOSTICS[diagnostic_type], ax=ax)
    return ax


def nearest_neighbour_distribution(umap_object: Any, bins: int = 25, ax: Any = None) -> Any:
    """A histogram of each distinct row's mean distance to its neighbors."""
    near, ax = umap_object._fitted().neighbors, _axes(ax, 800, 600)
    means = near.mean_distances(0) * near.unit
    ax.hist(means[np.isfinite(means)], bins)
    ax.set(xlabel="Mean distance to the nearest neighbors", ylabel="Rows")
    return ax


def interactive(
    umap_object: Any,
    labels: Any = None,
    values: Any = None,
    hover_data: Any = None,
    *,
    subset_points: Any = None,
    interactive_text_search: bool = True,
    **looks: Any,
) -> Page:
    """Our explorer, which always has a search, in place of a Bokeh figure."""
    _ignore(looks)
    places, color = flat(umap_object), _color(labels, values)
    name = None if color is None else "value" if labels is None else "label"
    columns = {} if hover_data is None else {str(key): hover_data[key] for key in hover_data}
    columns |= {name: color} if name else {}
    rows = np.arange(len(places))
    if subset_points is not None:
        rows = rows[np.asarray(subset_points, bool)]
        columns = {key: np.asarray(column)[rows] for key, column in columns.items()}
    return plot.explore(places[rows], columns, color=name, row_numbers=rows)


def show(plot_to_show: Any) -> None:
    if not isinstance(plot_to_show, Page):
        import_module("matplotlib.pyplot").show()
    elif "ipykernel" in sys.modules:
        import_module("IPython.display").display(plot_to_show)
    else:
        plot_to_show.save(path := Path(tempfile.mkdtemp(prefix="briskmap-"), "map.html"))
        webbrowser.open(path.as_uri())
