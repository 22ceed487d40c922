"""What a fit is asked for, and what it leaves."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from briskmap.backends.budget import Budget, machine_memory
from briskmap.backends.stages import Stages, stages_for
from briskmap.graph.build import GraphOptions, with_copies
from briskmap.initialize.starts import StartOptions
from briskmap.layout.geometry import FLAT
from briskmap.layout.place import Field
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.reduction import Reduction
from briskmap.metrics.space import fit_space
from briskmap.model.density import log_radii, moments
from briskmap.neighbors.build import SearchOptions, search_index
from briskmap.neighbors.index import Index
from briskmap.runtime.arrays import Array, copied
from briskmap.runtime.places import beside
from briskmap.values import Graph, Neighbors, copied_graph, linked_rows


@dataclass(frozen=True)
class RowOptions:
    metric: str | Callable[..., Any]
    metric_kwds: dict[str, Any]
    pca: int | None = None
    finite: bool = True
    """False lets a user's function see any value, and precomputed distances hold infinity."""
    key: int = 0
    views: bool = False
    """Whether the distances came from combining two models, so that no new row can have any."""


@dataclass(frozen=True)
class Options:
    rows: RowOptions
    search: SearchOptions
    graph: GraphOptions
    start: StartOptions
    layout: LayoutOptions
    device: str = "cpu"
    memory: float | None = None
    """The budget in bytes. It is None for rows in memory unless the user gave one.

    A file holds neither this nor the device.
    """
    held: int = 0
    """The bytes of the machine's memory that the input itself takes."""

    @property
    def budget(self) -> Budget:
        return Budget.of(
            self.memory or max(machine_memory() - self.held, 1e9),
            self.search.k,
            self.start.n_components,
        )

    def afresh(self) -> "Options":
        """These options without the start and the epochs that were chosen for the first rows."""
        start = dataclasses.replace(self.start, init="auto")
        return dataclasses.replace(
            self, start=start, layout=dataclasses.replace(self.layout, n_epochs=None)
        )


def stages_of(options: Options) -> Stages:
    return stages_for(options.device, options.budget)


class _Finder:
    """Looks rows up by their `hashes`."""

    hashes: Array

    @cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        order = np.argsort(self.hashes, kind="stable")
        return self.hashes[order], order

    def find(self, hashes: Array) -> Array:
        """The first row that has each of these hashes, or -1."""
        ordered, order = self._by_hash
        at = np.minimum(ordered.searchsorted(hashes), len(order) - 1)
        return np.where(ordered[at] == hashes, order[at], -1)


@dataclass(frozen=True)
class Whole(_Finder):
    """Every row of the input, where the model itself holds only a sample of them."""

    hashes: Array
    layout: Array
    linked: Array
    graph: Graph


@dataclass(frozen=True)
class Model(_Finder):
    """Copies of a row are fitted once, so all but `kinds` has one entry for each distinct row."""

    options: Options
    reduction: Reduction | None
    index: Index | None
    """None where the user gave distances."""
    hashes: Array
    ranges: Array
    first: Array
    """Each distinct row's first place in the input."""
    kinds: Array
    """For each row of the input, which distinct row it is."""
    neighbors: Neighbors
    graph: Graph
    layout: Array | None = None
    """In the float type of the input. None where only the graph was asked for."""
    pinned: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    """The distinct rows that stay where the user put them."""
    categories: list[list[str] | None] | None = None
    """For metric="gower" on a data frame: each column's categories, or None for a scale."""
    whole: Whole | None = None

    @cached_property
    def linked(self) -> Array:
        """Which distinct rows have an edge."""
        return linked_rows(self.graph)

    def by_input_row(self, unique: bool) -> tuple[Array | None, Array, Graph]:
        """The layout, which rows are linked, and the graph unless it is `unique`, as copies."""
        if (whole := self.whole) is not None:
            return copied(whole.layout), whole.linked, copied_graph(whole.graph)
        layout = None if self.layout is None else self.layout.take(self.kinds, axis=0)
        if unique or len(self.first) == len(self.kinds):
            return layout, self.linked[self.kinds], copied_graph(self.graph)
        return layout, self.linked[self.kinds], with_copies(self.graph, self.first, self.kinds)

    def on_host(self) -> "Model":
        """The model for the CPU to use. That of a GPU fetches its rows when first asked."""
        return self if self.options.device == "cpu" else self._fetched

    @cached_property
    def _fetched(self) -> "Model":
        options = dataclasses.replace(self.options, device="cpu")
        return dataclasses.replace(self, options=options, index=self.index and self.index.on_host())

    @cached_property
    def searchable(self) -> Index | None:
        """The index, with the finder that it is given only when new rows first need it."""
        index = self.index
        if index is None or index.finder is not None or type(index) is not Index:
            return index
        space, rows = index.space, index.rows
        with Stages(self.options.budget).room_for(len(rows), space.columns, space.sparse):
            if index.plan is None:
                return search_index(space, rows, self.options.search)
            return dataclasses.replace(index, finder=index.plan.scanner(space, rows), plan=None)

    @cached_property
    def radii(self) -> tuple[float, Array, float]:
        """The least distance if negative, each row's mean distance above that, and their median."""
        floor = min(0.0, float(self.neighbors.distances.min()))
        radii = self.neighbors.mean_distances(floor)
        usual = radii[(radii > 0) & (radii < np.inf)]
        return floor, radii, float(np.median(usual)) if len(usual) else 1.0

    @cached_property
    def density(self) -> tuple[float, float]:
        return moments(log_radii(self.neighbors))

    @cached_property
    def field(self) -> Field:
        flat = self.options.layout.geometry is FLAT  # the GPU has no other geometry
        like = self.index.rows if flat and self.index is not None else None
        return Field(beside(like, self.points.astype(np.float32, copy=False)), self.options.layout)

    @cached_property
    def points(self) -> Array:
        """The layout in the optimizer's coordinates."""
        return self.options.layout.geometry.unreport(self.fitted_layout)

    @property
    def fitted_layout(self) -> Array:
        if self.layout is None:
            raise ValueError(
                "This model has no layout, as it was fitted with transform_mode='graph'."
            )
        return self.layout

    @cached_property
    def layout_index(self) -> Index:
        """An index of the points of the layout."""
        space = fit_space(self.points, "euclidean", {})
        return search_index(space, space.prepare(self.points).rows, self.options.search)
