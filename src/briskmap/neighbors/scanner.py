"""The finder that proposes candidates from the cell scan, and how far it is set to look."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from briskmap.metrics.measure import Measure
from briskmap.metrics.pca import Projection, principal_axes
from briskmap.metrics.space import Space
from briskmap.neighbors.cells import CELL_SIZE, Cells, assemble, assign, gaps, partition
from briskmap.neighbors.kmeans import Coordinates
from briskmap.neighbors.scan import scan
from briskmap.neighbors.shortlist import Queries, Shortlist
from briskmap.runtime.arrays import Array, grouped
from briskmap.runtime.random import derive, sample
from briskmap.runtime.threads import over
from briskmap.values import Rows, take

_SKETCH = 122  # principal components that stand in for sparse rows
_MOST_CELLS = 192
_WARINESS = (0.0, 0.35, 0.65)
_PRICE = 5e-7  # the recall that a unit of cost must bring
_BUDGET = 3.2e5  # the most that a query may cost
WORTH = (0, 0.85, 0.975, 0.99, 1), (-2.55, 0.85, 0.975, 1.005, 1.007)
"""What a recall is worth. A poor one costs extra, 0.99 is worth a push, and more is not."""
_WIDER = 1.3  # how much farther a new row looks, since no row finds it in turn
_DESCENT = 10_500  # scanned rows that cost as much as descent does to find all missing neighbors


def _cell_size(n: int, width: int, k: int) -> int:
    """Among many narrow rows, finding a query's cells would cost more than scanning them."""
    return max(3 * k, int(CELL_SIZE * np.clip(np.sqrt(n / (1500 * (width + 64))), 1, 4)))


def coordinates_of(space: Space, rows: Rows, sketch: Projection | None) -> Coordinates:
    if sketch is None:
        return lambda numbers: space.proxy(take(rows, numbers))
    return lambda numbers: sketch(space.proxy(take(rows, numbers)))


@dataclass(frozen=True)
class ScanPlan:
    """A scanner without its codes, which take much memory and are quick to make again."""

    centers: Array
    homes: Array
    width: int
    sketch: Projection | None
    probes: int
    reach: float
    wariness: float

    def extended(self, space: Space, rows: Rows) -> Self | None:
        """The same cells with the further `rows` added, or None if that overfills them."""
        coordinates, n_old = coordinates_of(space, rows, self.sketch), len(self.homes)
        added = assign(
            lambda some: coordinates(some + n_old), len(rows) - n_old, self.centers, self.width
        )
        homes = np.concatenate([self.homes, added])
        crowded = np.square(np.bincount(homes)).sum() > 3 * max(
            CELL_SIZE, n_old / len(self.centers)
        ) * len(rows)
        return None if crowded else replace(self, homes=homes)

    def scanner(self, space: Space, rows: Rows) -> "Scanner":
        cells = assemble(
            coordinates_of(space, rows, self.sketch), self.width, self.centers, self.homes
        )
        return Scanner(space, cells, self.sketch, self.probes, self.reach, self.wariness)


@dataclass(frozen=True)
class Scanner:
    space: Space
    cells: Cells
    sketch: Projection | None
    probes: int = _MOST_CELLS
    """The most cells that a query visits."""
    reach: float = np.inf
    """The largest gap of a cell that it visits."""
    wariness: float = 0.0
    """The share of a cell's squared radius that is added to its distance."""

    @classmethod
    def build(cls, space: Space, rows: Rows, k: int, key: int) -> Self:
        sketch, width = None, space.width
        if space.sparse:
            some = space.proxy(rows[sample(derive(key, "sketched"), len(rows), 8192)])
            sketch, width = principal_axes(some, _SKETCH, derive(key, "sketch"), rounds=2), _SKETCH
        coordinates = coordinates_of(space, rows, sketch)
        return cls(
            space,
            partition(coordinates, len(rows), width, _cell_size(len(rows), width, k), key),
            sketch,
        )

    def plan(self) -> ScanPlan:
        cells, tuning = self.cells, (self.probes, self.reach, self.wariness)
        return ScanPlan(cells.panels.centers, cells.homes, cells.width, self.sketch, *tuning)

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
        coordinates, cells = coordinates_of(self.space, rows, self.sketch), self.cells
        return grouped(assign(coordinates, len(rows), cells.panels.centers, cells.width))

    @cached_property
    def _ranking(self) -> Cells:
        return self.cells.wary(self.wariness)

    def propose(self, rows: Rows, queries: Queries, k: int, exact: Measure) -> Array:
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        shortlist = Shortlist(queries, k + 2 + k // 16 if self.faithful else 2 * k + 20)
        member = queries.selves[0] >= 0
        wider = 1 if member else _WIDER
        near = self._ranking.near(block, int(self.probes * wider))
        if member:
            own = self.cells.homes[queries.selves]
        else:
            own = (self.cells.near(block, 1) if self.wariness else near)[0][:, 0]
        self.cells.visit(block, shortlist, own, near, exact, self.reach * wider, rank=k - 1)
        return shortlist.read()[0]

    def nearest_of_all(
        self, rows: Rows, queries: Queries, k: int, exact: Measure
    ) -> tuple[Shortlist, Array]:
        """The nearest k from a faithful scan of every cell, and the queries still in doubt.

        There is no doubt if the codes put all unmeasured rows far more than their error away.
        """
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        coded, own = Shortlist(queries, 2 * k + 12), self.cells.homes[queries.selves]
        cells = np.tile(np.arange(len(self.cells), dtype=np.int32), (len(block), 1))
        self.cells.visit(block, coded, own, (cells, cells), exact, rank=k - 1)
        (candidates, guesses), shortlist = coded.read(), Shortlist(queries, k)
        shortlist.offer(candidates, distances := exact(queries.numbers, candidates))
        least = guesses[:, -1] - 3 * np.abs(guesses - distances).max(axis=1)
        return shortlist, np.flatnonzero(~(least > shortlist.distances_at(k - 1)))

    def _row_cost(self, k: int) -> float:
        """What scanning one row costs, in columns for each neighbor wanted."""
        return (self.cells.width + 64) / k

    def enough(self, k: int) -> float:
        """The recall above which descent would not pay, at the price that the scan stops at."""
        return min(max(0.7, 1 - _PRICE * _DESCENT * self._row_cost(k)), 0.98)

    def tuned(self, rows: Rows, queries: Queries, true: Array) -> Self:
        """Choose the settings at which the recall of these queries best pays for the scanning."""
        k, homes = true.shape[1], self.cells.homes
        block = coordinates_of(self.space, rows, self.sketch)(queries.numbers)
        own, shortlist = homes[queries.selves], Shortlist(queries, k)
        scan(self.cells.panels, block, np.arange(len(block)), own, shortlist)
        found = np.zeros((len(block), len(self.cells)), np.int32)
        np.add.at(found, (np.arange(len(block))[:, None], homes[true]), true >= 0)
        costs = (np.bincount(homes) + 32) * self._row_cost(k) / len(block)
        at_home = found[np.arange(len(block)), own].sum()
        outcomes = {}

        def weigh(start: int, stop: int) -> None:
            wariness = _WARINESS[start]
            cells, distances = self.cells.wary(wariness).near(block, _MOST_CELLS)
            away = (cells >= 0) & (cells != own[:, None])
            # A float's leading bits sort gaps into buckets, eight to an octave.
            buckets = np.abs(gaps(distances, shortlist.distances_at(k - 1))).view(np.int32) >> 20
            hits = np.bincount(buckets[away], np.take_along_axis(found, cells, 1)[away], 1)
            spent = np.bincount(buckets[away], costs[cells[away]], 1).cumsum()
            recalls = (at_home + hits.cumsum()) / true.size
            gains = np.interp(recalls, *WORTH) - _PRICE * spent
            last = int(np.where(spent <= max(_BUDGET, spent[0]), gains, -np.inf).argmax())
            visited = np.sort((buckets <= last).sum(axis=1))
            outcomes[start] = (
                gains[last],
                replace(
                    self,
                    wariness=wariness,
                    probes=max(8, int(visited[len(visited) * 97 // 100])),
                    reach=float(np.int32(min(last + 1, 0x7F0) << 20).view(np.float32)),
                ),
            )

        over(len(_WARINESS), 1, weigh)
        return outcomes[max(sorted(outcomes), key=lambda i: outcomes[i][0])][1]
