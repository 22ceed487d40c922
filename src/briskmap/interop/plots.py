"""The calls of `umap.plot`, drawn by `briskmap.plot` in its own colors."""

import sys
import tempfile
import warnings
import webbrowser
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from briskmap import plot
from briskmap.plot.colors import flat
from briskmap.plot.explorer import Page

_LOOKS = {
    *("theme", "cmap", "color_key", "color_key_cmap", "background", "alpha", "point_size"),
    *("edge_cmap", "edge_bundling", "tools", "width", "height"),
    *("interactive_text_search_columns", "interactive_text_search_alpha_contrast"),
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
