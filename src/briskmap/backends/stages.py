"""The stages that have more than one version, and the choice among them."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from briskmap.backends.budget import Budget
from briskmap.backends.partitions import search_in_parts
from briskmap.graph.build import GraphOptions, fuzzy_graph
from briskmap.layout.geometry import Geometry
from briskmap.metrics.space import Prepared, Space, fit_space
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.index import Index
from briskmap.runtime.places import on_host
from briskmap.runtime.scratch import spilling
from briskmap.values import Graph, Matrix, Neighbors, Rows


class Stages:
    """On the CPU. Rows that the budget does not hold go to disk, and are searched in parts."""

    def __init__(self, budget: Budget | None = None) -> None:
        self._budget = budget

    def _overflow(self, n: int, width: int, sparse: bool) -> Budget | None:
        """The budget, if it does not hold these rows."""
        budget = self._budget
        return None if sparse or budget is None or budget.holds_rows(n, width) else budget

    def room_for(self, n: int, width: int, sparse: bool) -> AbstractContextManager[None]:
        """A context in which large arrays go to disk, if rows of this shape must."""
        budget = self._overflow(n, width, sparse)
        return spilling(budget.spill_from if budget else np.inf)

    def adopt(self, X: Any) -> Matrix:
        """Another library's array as one that these stages take."""
        return np.from_dlpack(X)

    def rows(
        self, X: Matrix, metric: Any, kwds: Mapping[str, Any], missing: bool, k: int | None
    ) -> tuple[Space, Prepared]:
        """Fit the metric to X and prepare its rows. `k` neighbors will be searched for, if any."""
        space = fit_space(X := on_host(X), metric, kwds, missing)
        with self.room_for(X.shape[0], space.columns, space.sparse):
            return space, space.prepare(X)

    def index(self, space: Space, rows: Rows, options: SearchOptions) -> Index:
        """An index that does its work when new rows first need it."""
        return Index(space, rows)

    def neighbors(
        self, space: Space, rows: Rows, options: SearchOptions
    ) -> tuple[Index, Neighbors]:
        if budget := self._overflow(len(rows), space.columns, space.sparse):
            return self._in_parts(space, rows, options, budget.part_rows(space.columns))
        index, neighbors = build_index(space, rows, options)
        return index.dormant(), neighbors

    def _in_parts(
        self, space: Space, rows: Rows, options: SearchOptions, most: int
    ) -> tuple[Index, Neighbors]:
        with self.room_for(len(rows), space.columns, space.sparse):
            return Index(space, rows), search_in_parts(space, rows, options, most, self.search)

    def search(self, space: Space, rows: Rows, options: SearchOptions) -> Neighbors:
        """The neighbors alone, of rows in memory."""
        return build_index(space, rows, options)[1]

    def graph(self, neighbors: Neighbors, options: GraphOptions) -> Graph:
        return fuzzy_graph(neighbors, options)

    def for_layout(self, graph: Graph, geometry: Geometry) -> Graph:
        """The graph, where the start and the layout are to be computed."""
        return graph


def stages_for(device: str, budget: Budget | None = None) -> Stages:
    if device == "cpu":
        return Stages(budget)
    try:
        from briskmap.backends.gpu.stages import GpuStages
    except ModuleNotFoundError as error:
        raise ValueError(
            f"device={device!r} needs PyTorch and Triton, which briskmap's `gpu` extra installs."
        ) from error
    return GpuStages(device, budget)


def has_device(device: str) -> bool:
    try:
        stages_for(device)
    except ValueError:
        return False
    return True
