"""The finder that proposes candidates from the cell scan, and how far it is set to look."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from briskmap.metrics.measure import Measure
from briskmap.metrics.pca import Projection, principal_axes
from briskmap.metrics.space import Space
from briskmap.neighbors.cells import CELL_SIZE, Cells, Coordinates, gaps, partition
from briskmap.neighbors.panels import scan
from briskmap.neighbors.shortlist import Queries, Shortlist
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, sample
from briskmap.values import Rows

_SKETCH = 122  # principal components that stand in for sparse rows
_MOST_CELLS = 192
_PRICE = 6e-8  # the recall, times k, that one more column of one more scanned row must bring
_BUDGET = 6e5  # columns that a query may scan for each neighbor


def coordinates_of(space: Space, rows: Rows, sketch: Projection | None) -> Coordinates:
    if sketch is None:
        return lambda numbers: space.proxy(rows[numbers])
    return lambda numbers: sketch(space.proxy(rows[numbers]))


@dataclass(frozen=True)
class Scanner:
    space: Space
    cells: Cells
    sketch: Projection | None
    probes: int = _MOST_CELLS
    """The most cells that a query visits."""
    reach: float = np.inf
    """The largest gap of a cell that it visits."""

    @classmethod
    def build(cls, space: Space, rows: Rows, k: int, key: int) -> Self:
        sketch, width = None, space.width
        if space.sparse:
            some = space.proxy(rows[sample(derive(key, "sketched"), len(rows), 8192)])
            sketch, width = principal_axes(some, _SKETCH, derive(key, "sketch"), rounds=2), _SKETCH
        coordinates = coordinates_of(space, rows, sketch)
        return cls(space, partition(coordinates, len(rows), width, max(CELL_SIZE, 3 * k), key), sketch)

    @property
    def faithful(self) -> bool:
        """Whether it ranks by the metric itself, but for the rounding of the codes."""
        return self.space.euclidean and self.sketch is None

    def order(self) -> Array:
        """The rows cell by cell. Queries in this order visit the same cells, which stay cached."""
        members = self.cells.panels.members
        return members[members >= 0]

    def order_for(self, rows: Rows) -> Array | None:
        """The same for other rows, if they are too many for one piece of work."""
        if len(rows) <= 4096:
            return None
        coordinates = coordinates_of(self.space, rows, self.sketch)
        return np.argsort(self.cells.assign(coordinates, len(rows)), kind="stable")

    def propose(self, rows: Rows, queries: Queries, k: int, exact: Measure) -> Array:
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        shortlist = Shortlist(queries, k + 2 + k // 16 if self.faithful else 2 * k + 20)
        near = self.cells.near(block, self.probes)
        self.cells.visit(block, shortlist, near, exact, self.reach, rank=k - 1)
        return shortlist.read()[0]

    def propose_from_all(self, rows: Rows, queries: Queries, k: int, exact: Measure) -> Array:
        """Candidates from every cell, with enough to spare that they hold the true neighbors."""
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        shortlist, own = Shortlist(queries, 2 * k + 16), self.cells.near(block, 1)[0]
        cells = (own + np.arange(len(self.cells), dtype=np.int32)) % len(self.cells)
        self.cells.visit(block, shortlist, (cells, cells), exact, rank=k - 1)
        return shortlist.read()[0]

    def tuned(self, rows: Rows, queries: Queries, true: Array) -> Self:
        """Set the reach where more recall on these queries no longer pays for the scanning."""
        k, homes = true.shape[1], self.cells.homes()
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        (cells, distances), shortlist = self.cells.near(block, _MOST_CELLS), Shortlist(queries, k)
        scan(self.cells.panels, block, np.arange(len(block)), cells[:, 0], shortlist)
        gap = np.where(cells >= 0, gaps(distances, shortlist.distances_at(k - 1)), np.inf)
        found = np.zeros(cells.shape, np.int64)
        for neighbor in true.T:
            found += (cells == homes[neighbor][:, None]) & (neighbor >= 0)[:, None]
        order = np.argsort(gap, axis=None, kind="stable")[: (cells >= 0).sum()]
        recalls = np.cumsum(found.flat[order]) / true.size
        scanned = np.cumsum(np.bincount(homes)[cells.flat[order]] + 32) / len(block)
        costs = scanned * (self.cells.width + 64) / max(k, 14)
        gains = np.where(costs <= max(_BUDGET, costs[0]), recalls - _PRICE * costs, -np.inf)
        reach = float(gap.flat[order[gains.argmax()]])
        visited = np.sort((gap <= reach).sum(axis=1))
        return replace(self, probes=max(4, int(visited[len(visited) * 97 // 100])), reach=reach)
