"""The cell scan: k-means splits the rows into cells, and a query scans the cells near it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from briskmap.metrics.formulas import SQUARED
from briskmap.metrics.measure import Measure, measurer
from briskmap.neighbors.panels import Panels, pack, scan
from briskmap.neighbors.shortlist import Queries, Shortlist
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.linalg import product
from briskmap.runtime.random import derive, sample
from briskmap.runtime.threads import over, piece

type Coordinates = Callable[[Array], Array]
"""From row numbers to those rows, as padded float32."""

CELL_SIZE = 256
_FLAT = 1024  # centers that are quicker to scan whole than through cells of their own
_SAMPLED_PER_CELL, _ITERATIONS = 32, 3


@dataclass(frozen=True)
class Cells:
    panels: Panels
    width: int
    directory: "Cells | None"
    """The same structure over the centers, which finds a query's nearest cells."""

    def __len__(self) -> int:
        return len(self.panels.centers)

    def homes(self) -> Array:
        """The cell of each row."""
        members = self.panels.members
        of_panel = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.panels.first))
        homes = np.empty(members.max() + 2, np.int32)
        homes[members] = of_panel[:, None]
        return homes[:-1]

    def assign(self, coordinates: Coordinates, n: int) -> Array:
        """The nearest cell of each of n rows."""
        if self.directory is None:
            return np.zeros(n, np.int32)
        return _assign(coordinates, n, self.panels.centers, self.directory)

    def near(self, block: Array, count: int) -> tuple[Array, Array]:
        """The `count` nearest cells of each row of `block`, and their squared distances."""
        if self.directory is None:
            return np.zeros((len(block), 1), np.int32), np.zeros((len(block), 1), np.float32)
        return _nearest(self.directory, self.panels.centers, block, min(count, len(self)))

    def visit(
        self,
        block: Array,
        shortlist: Shortlist,
        near: tuple[Array, Array],
        exact: Measure,
        reach: float = np.inf,
        rank: int = -1,
    ) -> None:
        """Fill `shortlist` from each query's own cell and from the `near` cells within `reach`."""
        cells, everyone = near[0], np.arange(len(block))
        steps = scan(self.panels, block, everyone, cells[:, 0], shortlist)
        chosen = cells >= 0
        if cells.shape[1] > 1:
            if reach < np.inf:
                chosen &= gaps(near[1], shortlist.distances_at(rank)) <= reach
            queries, slots = np.nonzero(chosen[:, 1:])
            scan(self.panels, block, queries, cells[queries, slots + 1], shortlist)
        # Rounding adds step² / 12 for each column. Where that rivals a distance, codes cannot rank.
        blur = steps * steps * np.float32((16 * self.width + 1000) / 12)
        blurred = np.flatnonzero(shortlist.distances_at(rank % shortlist.size) < blur)
        if len(blurred):
            shortlist.clear(blurred)
            visited = np.where(chosen[blurred], cells[blurred], -1)
            for cell in np.unique(visited[visited >= 0]):
                which = blurred[(visited == cell).any(axis=1)]
                first, stop = self.panels.first[cell : cell + 2]
                rows = self.panels.members[first:stop].reshape(1, -1)
                shortlist.offer(rows, exact(shortlist.queries.numbers[which], rows), which)


def gaps(to_centers: Array, radii: Array) -> Array:
    """How much farther each cell is than the query's own, over its neighborhood's size there.

    All are squared distances. A query deep in its cell has large gaps and need visit few others.
    """
    with np.errstate(all="ignore"):
        return np.nan_to_num((to_centers - to_centers[:, :1]) / radii[:, None], nan=0)


def _nearest(cells: Cells, points: Array, block: Array, count: int) -> tuple[Array, Array]:
    """The `count` nearest of `points`, which `cells` holds, to each row of `block`."""
    shortlist = Shortlist(Queries.strangers(np.zeros(len(block), np.int64)), count)
    near = cells.near(block, 4 if count == 1 else 6 + count // 16)
    cells.visit(block, shortlist, near, measurer(SQUARED, block, points, cells.width, 2))
    return shortlist.read()


def _directory(centers: Array, width: int) -> Cells:
    if len(centers) > _FLAT:
        return partition(centers.__getitem__, len(centers), width, CELL_SIZE // 2, key=0)
    some = np.sort(centers[:: 1 + len(centers) // 16], axis=0)
    middle = padded(some[len(some) // 2][None])  # a median, which no outlier can drag away
    return assemble(centers.__getitem__, width, middle, np.zeros(len(centers), np.int32))


def _assign(coordinates: Coordinates, n: int, centers: Array, directory: Cells) -> Array:
    homes = np.empty(n, np.int32)

    def assign_some(start: int, stop: int) -> None:
        block = coordinates(np.arange(start, stop))
        homes[start:stop] = _nearest(directory, centers, block, 1)[0][:, 0]

    over(n, piece(n, 256, max(256, (1 << 18) // directory.width)), assign_some)
    return homes


def assemble(coordinates: Coordinates, width: int, centers: Array, homes: Array) -> Cells:
    """Cells from their centers and the cell of each row."""
    directory = _directory(centers, width) if len(centers) > 1 else None
    return Cells(pack(coordinates, width, centers, homes), width, directory)


def partition(coordinates: Coordinates, n: int, width: int, cell_size: int, key: int) -> Cells:
    """Split n rows into cells of about `cell_size`, by a few rounds of k-means on a sample."""
    n_cells = -(-n // cell_size)
    some = coordinates(sample(derive(key, "training"), n, _SAMPLED_PER_CELL * n_cells))
    centers = padded(some[sample(derive(key, "centers"), len(some), n_cells)])
    for _ in range(_ITERATIONS):
        homes = _assign(some.__getitem__, len(some), centers, _directory(centers, width))
        sizes = np.bincount(homes, minlength=n_cells)
        shares = (1 / sizes[homes]).astype(np.float32), (homes, np.arange(len(some)))
        means = product(sp.csr_array(shares, (n_cells, len(some))), some)
        centers[sizes > 0] = means[sizes > 0]
    homes = _assign(coordinates, n, centers, _directory(centers, width))
    used = np.bincount(homes, minlength=n_cells) > 0
    renumbered = (np.cumsum(used, dtype=np.int32) - 1)[homes]
    return assemble(coordinates, width, padded(centers[used]), renumbered)
