"""Which stages run on the device for a job. The others run on the CPU, and the log says so."""

from collections.abc import Mapping
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from briskmap.backends.budget import Budget
from briskmap.backends.gpu import epochs, sampling  # noqa: F401  (they register their steps)
from briskmap.backends.gpu.graph import fuzzy_graph
from briskmap.backends.gpu.index import DeviceIndex, search_members
from briskmap.backends.gpu.rows import ON_DEVICE, prepare
from briskmap.backends.gpu.tensors import DeviceGraph, device_named, free_bytes, upload
from briskmap.backends.stages import Stages
from briskmap.graph.build import GraphOptions
from briskmap.layout.geometry import FLAT, Geometry
from briskmap.metrics.space import Prepared, Space, fit_space
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.index import Index
from briskmap.runtime.places import on_host
from briskmap.runtime.progress import log
from briskmap.runtime.random import sample
from briskmap.values import Graph, Matrix, Neighbors

_PER_EDGE = 96  # bytes at the peak of the union, for each neighbor of each row
_SCRATCH = 0.15  # the share of the memory that is left for the pieces in hand


class GpuStages(Stages):
    def __init__(self, name: str, budget: Budget | None = None) -> None:
        super().__init__(budget)
        self._device = device_named(name)

    def _room(self) -> float:
        return free_bytes(self._device) * (1 - _SCRATCH)

    def _rows_that_fit(self, columns: int, k: int) -> float:
        """Float32 rows beside their codes and neighbors, or beside the graph's sort."""
        return self._room() / (4 * columns + max(2.5 * columns + 16 * k + 200, _PER_EDGE * k))

    def adopt(self, X: Any) -> Any:
        return (X if isinstance(X, Tensor) else torch.from_dlpack(X)).detach()

    def rows(
        self, X: Matrix, metric: Any, kwds: Mapping[str, Any], missing: bool, k: int | None
    ) -> tuple[Space, Prepared]:
        n, d = X.shape
        if k is None or sp.issparse(X) or metric not in ON_DEVICE or n > self._rows_that_fit(d, k):
            log.info("The rows are prepared on the CPU.")
            return super().rows(X, metric, kwds, missing, k)
        space = fit_space(on_host(X[sample(0, n, 64)]), metric, kwds)
        return space, prepare(space, X, self._device)

    def index(self, space: Space, rows: Any, options: SearchOptions) -> Index:
        if not isinstance(rows, Tensor):
            fits = len(rows) <= self._rows_that_fit(space.columns, options.k)
            if space.sparse or not space.euclidean or not fits:
                return Index(space, rows)
            rows = upload(rows, self._device)
        return DeviceIndex(space, rows, options=options)

    def neighbors(self, space: Space, rows: Any, options: SearchOptions) -> tuple[Index, Neighbors]:
        if space.sparse or not space.euclidean:
            log.info("The GPU has no search for these rows and this metric, so the CPU searches.")
            return super().neighbors(space, rows, options)
        if isinstance(index := self.index(space, rows, options), DeviceIndex):
            return index, search_members(space, index.rows, options)
        log.info("The rows exceed the GPU's memory, so they pass through it in parts.")
        most = self._rows_that_fit(space.columns, options.k)
        if self._budget is not None:  # a part is gathered on the host first
            most = min(most, self._budget.limit / (8 * space.columns))
        # A round number, since the free memory varies a little from one run to the next.
        return self._in_parts(space, rows, options, 1 << int(most).bit_length() - 1)

    def search(self, space: Space, rows: Any, options: SearchOptions) -> Neighbors:
        if space.sparse or not space.euclidean:
            return super().search(space, rows, options)
        return search_members(space, upload(rows, self._device), options)

    def graph(self, neighbors: Neighbors, options: GraphOptions) -> Graph:
        if options.target_weight is not None:
            log.info("The targets weigh the edges on the CPU.")
        if neighbors.indices.size * _PER_EDGE > free_bytes(self._device):
            log.info("The graph exceeds the GPU's memory, so the CPU builds it.")
            return super().graph(neighbors, options)
        return fuzzy_graph(neighbors, options, self._device)

    def for_layout(self, graph: Graph, geometry: Geometry) -> Any:
        if geometry is not FLAT or 40 * graph.nnz + 400 * graph.shape[0] > self._room():
            log.info("The GPU has no such output_metric, or no room, so the CPU lays the rows out.")
            return graph
        arrays = graph.indptr, graph.indices, graph.data
        return DeviceGraph(*(upload(each, self._device) for each in arrays), host=graph)  # type: ignore[misc]
