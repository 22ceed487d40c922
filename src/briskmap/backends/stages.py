"""The stages that have more than one version, and the choice among them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from briskmap.graph.build import GraphOptions, fuzzy_graph
from briskmap.layout.geometry import Geometry
from briskmap.metrics.space import Prepared, Space, fit_space
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.index import Index
from briskmap.runtime.places import on_host
from briskmap.values import Graph, Matrix, Neighbors, Rows


class Stages:
    """On the CPU, in memory."""

    def adopt(self, X: Any) -> Matrix:
        """Another library's array as one that these stages take."""
        return np.from_dlpack(X)

    def rows(
        self, X: Matrix, metric: Any, kwds: Mapping[str, Any], missing: bool, k: int | None
    ) -> tuple[Space, Prepared]:
        """Fit the metric to X and prepare its rows. `k` neighbors will be searched for, if any."""
        space = fit_space(X := on_host(X), metric, kwds, missing)
        return space, space.prepare(X)

    def neighbors(
        self, space: Space, rows: Rows, options: SearchOptions
    ) -> tuple[Index, Neighbors]:
        index, neighbors = build_index(space, rows, options)
        return index.dormant(), neighbors

    def search(self, space: Space, rows: Rows, options: SearchOptions) -> Neighbors:
        """The neighbors alone, of rows in memory."""
        return build_index(space, rows, options)[1]

    def graph(self, neighbors: Neighbors, options: GraphOptions) -> Graph:
        return fuzzy_graph(neighbors, options)

    def for_layout(self, graph: Graph, geometry: Geometry) -> Graph:
        """The graph, where the start and the layout are to be computed."""
        return graph


def stages_for(device: str) -> Stages:
    if device == "cpu":
        return Stages()
    try:
        from briskmap.backends.gpu.stages import GpuStages
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"device={device!r} needs PyTorch and Triton, which briskmap's `gpu` extra installs."
        ) from error
    return GpuStages(device)
