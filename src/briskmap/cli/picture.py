"""A picture of a two-dimensional embedding, colored by class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing


def draw(embedding: Array, labels: Array, names: Sequence[str], title: str, path: Path) -> None:
    """Write a PNG. A label is the place of its class in `names`."""
    figure = Figure(figsize=(8, 6.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    size = np.clip(30_000 / len(embedding), 0.3, 8)
    colors = {"c": labels, "cmap": "tab10" if len(names) <= 10 else "nipy_spectral"}
    points = axes.scatter(embedding[:, 0], embedding[:, 1], size, linewidths=0, **colors)  # type: ignore[arg-type]
    if len(names) <= 10:
        marks = points.legend_elements(num=np.unique(labels).tolist())[0]
        figure.legend(marks, names, loc="outside right center", frameon=False)
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()
    with replacing(path) as file:
        figure.savefig(file, format="png")
