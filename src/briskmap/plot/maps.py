"""One embedding on one pair of matplotlib axes."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from briskmap.plot import raster
from briskmap.plot.colors import GRAY, PALETTE, PLAIN, RAMP, Labels, Values, coloring, flat
from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing
from briskmap.runtime.random import draws, sample

MOST_MARKS = 30_000
"""More points or edges than this are summed into an image."""
_MOST_EDGES = 2_000_000
_PATHS = 128
_INK = "#243347"
_SCALE = LinearSegmentedColormap.from_list("briskmap", RAMP).with_extremes(bad=GRAY)


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot knows, so that `plt.show()` and notebooks display it."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), dpi=110, layout="constrained")


def _framed(ax: Axes | None, title: str | None) -> Axes:
    ax = ax or new_figure(8, 6.4).subplots()
    ax.set_title(title or "", parse_math=False)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _figure_of(ax: Axes) -> Any:
    return ax.get_figure(root=True)


def _side(ax: Axes) -> float:
    """About how many inches the map will span."""
    return min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi


def _image(ax: Axes, grid: raster.Grid, pixels: Array) -> None:
    ax.imshow(pixels, extent=grid.extent, origin="lower", interpolation_stage="rgba")
    ax.use_sticky_edges = False
    ax.margins(0.03)


def _draw_legend(ax: Axes, labels: Labels, name: str | None) -> None:
    entries = [
        (text if len(text) <= 32 else f"{text[:31]}…", color)
        for text, color in zip(labels.names, labels.palette, strict=False)
    ]
    others = [f"{len(labels.names) - len(PALETTE):,} others"] * (len(labels.names) > len(PALETTE))
    if gray := others + ["missing"] * bool((labels.codes < 0).any()):
        entries.append((", ".join(gray), GRAY))
    legend = ax.legend(
        [Line2D([], [], color=color, marker="o", linestyle="") for _, color in entries],
        [text for text, _ in entries],
        title=name,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        ncols=1 + (len(entries) > 21),
        fontsize="small",
        handletextpad=0.2,
    )
    for text in [*legend.get_texts(), legend.get_title()]:
        text.set_parse_math(False)


def draw_points(
    ax: Axes | None,
    places: Array,
    colored: Labels | Values | None,
    title: str | None = None,
    legend: bool = True,
    name: str | None = None,
) -> Axes:
    ax, n = _framed(ax, title), len(places)
    if isinstance(colored, Labels):
        colors = to_rgba_array([*colored.palette, GRAY])[np.minimum(colored.codes, len(PALETTE))]
        if legend:
            _draw_legend(ax, colored, name)
    elif isinstance(colored, Values):
        scale = ScalarMappable(Normalize(colored.low, colored.high), _SCALE)
        colors = scale.to_rgba(colored.values)
        if legend:
            bar = ax.figure.colorbar(scale, ax=ax, shrink=0.6, aspect=25)
            bar.set_label(name or "", parse_math=False)
    else:
        colors = np.broadcast_to(to_rgba_array(PLAIN), (n, 4))
    if n > MOST_MARKS:
        grid = raster.Grid.over(places, int(min(1.4 * n**0.5, 1.2 * _side(ax) * ax.figure.dpi)))
        _image(ax, grid, raster.shade_points(grid, places, colors))
    else:
        order = draws(0, n).argsort()  # or the last class would cover the others
        size = np.clip(800 * _side(ax) ** 2 / n, 1, 30 * min(1, _side(ax) / 5)) / (1 + (n > 500))
        ax.scatter(places[order, 0], places[order, 1], s=size, c=colors[order], linewidths=0)
    return ax


def points(
    embedding: Any,
    color: Any = None,
    *,
    title: str | None = None,
    name: str | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Draw an array of coordinates or a fitted estimator, colored by a label or value for each row.

    `name` heads the legend. A series gives its own.
    """
    places, name = flat(embedding), name or getattr(color, "name", None)
    colored = None if color is None else coloring(color, len(places))
    return _figure_of(draw_points(ax, places, colored, title, legend, name and str(name)))


def edges(
    embedding: Any,
    graph: Any = None,
    *,
    color: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a fitted UMAP's graph, or any sparse `graph`. With `color`, the points go on top.

    Long edges join rows that are neighbors in the input and apart on the map.
    """
    places, graph = flat(embedding), getattr(embedding, "graph_", None) if graph is None else graph
    if np.shape(graph) != (len(places),) * 2:
        raise ValueError(
            f"edges needs a graph of shape {(len(places),) * 2}: pass one, or a UMAP that was "
            "fitted with unique=False."
        )
    graph = sp.csr_array(graph)
    upper = sp.triu(graph.maximum(graph.T), 1, "coo")
    some = sample(0, upper.nnz, _MOST_EDGES) if upper.nnz else np.arange(0)
    starts, ends, weights = places[upper.row[some]], places[upper.col[some]], upper.data[some]
    colored = None if color is None else coloring(color, len(places))
    ax = _framed(ax, title)
    if len(weights) > MOST_MARKS:
        grid = raster.Grid.over(places, int(1.2 * _side(ax) * ax.figure.dpi))
        pixels = np.empty((grid.height, grid.width, 4))
        pixels[..., :3], pixels[..., 3] = (
            to_rgb(_INK),
            raster.shade_lines(grid, starts, ends, weights),
        )
        _image(ax, grid, pixels)
    elif len(weights):
        # matplotlib's cost is for each path, so edges of like weight share one, with gaps between.
        groups = np.array_split(weights.argsort(kind="stable"), min(len(weights), _PATHS))
        inks = to_rgba_array([_INK]).repeat(len(groups), axis=0)
        inks[:, 3] = [0.05 + 0.4 * weights[group].mean() / weights.max() for group in groups]
        lines = np.stack([starts, ends, ends * np.nan], axis=1)
        paths = [lines[group].reshape(-1, 2) for group in groups]
        ax.add_collection(LineCollection(paths, colors=inks, linewidths=0.4, zorder=0))
    if colored is not None:
        draw_points(ax, places, colored, title)
    ax.update_datalim(places)
    ax.autoscale_view()
    return _figure_of(ax)


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure whole or not at all, in the format that the extension names."""
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower())
