"""The cell scan: k-means splits the rows into cells, and a query scans the cells near it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from briskmap.metrics.formulas import SQUARED
from briskmap.metrics.measure import Measure, measurer
from briskmap.neighbors.kmeans import Coordinates, k_means, tour
from briskmap.neighbors.panels import Panels, pack
from briskmap.neighbors.scan import scan
from briskmap.neighbors.shortlist import Found, Queries, Shortlist
from briskmap.runtime.arrays import Array, offsets, padded, take_rows
from briskmap.runtime.threads import over, piece

CELL_SIZE = 320
_FLAT = 1024  # centers that are quicker to scan whole than through cells of their own


@dataclass(frozen=True)
class Cells:
    panels: Panels
    width: int
    homes: Array
    """The cell of each row."""
    directory: "Cells | None"
    """The same structure over the centers, which finds a query's nearest cells."""

    def __len__(self) -> int:
        return len(self.panels.centers)

    def near(self, block: Array, count: int) -> Found:
        """The `count` nearest cells of each row of `block`, and their squared distances."""
        if self.directory is None:
            return np.zeros((len(block), 1), np.int32), np.zeros((len(block), 1), np.float32)
        return _nearest(self.directory, self.panels.centers, block, min(count, len(self)))

    def wary(self, share: float) -> "Cells":
        """The same cells, whose distances count this share of their squared radii too.

        In many dimensions a diffuse cell's rows are far from a query even if its center is near.
        """
        if self.directory is None or not share:
            return self
        norms, sizes = self.panels.norms[self.panels.members >= 0], np.bincount(self.homes)
        cells = np.repeat(np.arange(len(self)), sizes)
        ordered = np.sort(cells << 32 | norms.view(np.int32))
        medians = ordered[offsets(sizes)[:-1] + sizes // 2].astype(np.int32).view(np.float32)
        radii = np.bincount(cells, np.minimum(norms, 8 * medians[cells])) / sizes  # less outliers
        listed = self.directory.panels
        listed = listed._replace(
            norms=listed.norms + (share * radii[listed.members]).astype(np.float32)
        )
        return replace(self, directory=replace(self.directory, panels=listed))

    def visit(
        self,
        block: Array,
        shortlist: Shortlist,
        own: Array,
        near: Found,
        exact: Measure,
        reach: float = np.inf,
        rank: int = -1,
    ) -> None:
        """Fill `shortlist` from each query's `own` cell and from the `near` cells within `reach`.

        `rank` is that of the last neighbor wanted. `exact` measures what codes cannot tell apart.
        """
        cells, rank = near[0], rank % shortlist.size
        steps = scan(self.panels, block, np.arange(len(block)), own, shortlist)
        chosen = (cells >= 0) & (cells != own[:, None])
        if reach < np.inf:
            chosen &= gaps(near[1], shortlist.distances_at(rank)) <= reach
        if len(visits := np.flatnonzero(chosen)):
            scan(self.panels, block, visits // cells.shape[1], cells.take(visits), shortlist)
        # Rounding adds step² / 12 for each column. Where that rivals a distance, codes cannot rank.
        blur = steps * steps * np.float32((16 * self.width + 1000) / 12)
        blurred = np.flatnonzero(shortlist.distances_at(rank) < blur)
        if len(blurred):
            shortlist.clear(blurred)
            visited = np.c_[own[blurred], np.where(chosen[blurred], cells[blurred], -1)]
            for cell in np.unique(visited[visited >= 0]):
                which = blurred[(visited == cell).any(axis=1)]
                first, stop = self.panels.first[cell : cell + 2]
                rows = self.panels.members[first:stop].reshape(1, -1)
                shortlist.offer(rows, exact(shortlist.queries.numbers[which], rows), which)


def gaps(to_centers: Array, radii: Array) -> Array:
    """How unlikely each of a query's nearest cells is to hold a neighbor, from squared distances.

    It is the cell's extra distance over the neighborhood's size, times the root of its rank. For
    the same recall that scans about a quarter fewer rows than the rank alone does.
    """
    ranks = np.sqrt(np.arange(to_centers.shape[1], dtype=np.float32))
    with np.errstate(invalid="ignore", over="ignore"):
        return (to_centers - to_centers[:, :1]) / np.clip(radii, 1e-30, 1e38)[:, None] * ranks


def _nearest(cells: Cells, points: Array, block: Array, count: int) -> Found:
    """The `count` nearest of `points`, which `cells` holds, to each row of `block`."""
    shortlist = Shortlist(Queries.strangers(np.zeros(len(block), np.int64)), count)
    near = cells.near(block, 4 if count == 1 else 6 + count // 16)
    cells.visit(
        block, shortlist, near[0][:, 0], near, measurer(SQUARED, block, points, cells.width, 2)
    )
    return shortlist.read()


def _directory(centers: Array, width: int) -> Cells:
    if len(centers) > _FLAT:
        return partition(partial(take_rows, centers), len(centers), width, CELL_SIZE // 2, key=0)
    some = np.sort(centers[:: 1 + len(centers) // 16], axis=0)
    middle = padded(some[len(some) // 2][None])  # a median, which no outlier can drag away
    return assemble(partial(take_rows, centers), width, middle, np.zeros(len(centers), np.int32))


def assign(coordinates: Coordinates, n: int, centers: Array, width: int) -> Array:
    """The nearest center to each of n rows."""
    homes, directory = np.empty(n, np.int32), _directory(centers, width)

    def assign_some(start: int, stop: int) -> None:
        block = coordinates(np.arange(start, stop))
        homes[start:stop] = _nearest(directory, centers, block, 1)[0][:, 0]

    over(n, piece(n, 256, max(256, min(4096, (1 << 20) // width))), assign_some)
    return homes


def assemble(coordinates: Coordinates, width: int, centers: Array, homes: Array) -> Cells:
    """Cells from their centers and the cell of each row."""
    directory = _directory(centers, width) if len(centers) > 1 else None
    return Cells(pack(coordinates, width, centers, homes), width, homes, directory)


def partition(coordinates: Coordinates, n: int, width: int, cell_size: int, key: int) -> Cells:
    """Split n rows into cells of about `cell_size`."""
    n_cells = -(-n // cell_size)
    centers = k_means(coordinates, n, n_cells, key, partial(assign, width=width))
    homes, directory = assign(coordinates, n, centers, width), _directory(centers, width)
    order = tour(_nearest(directory, centers, centers, min(16, n_cells))[0])
    order = order[np.bincount(homes, minlength=n_cells)[order] > 0]
    renumbered = np.empty(n_cells, np.int32)
    renumbered[order] = np.arange(len(order))
    return assemble(coordinates, width, take_rows(centers, order), renumbered[homes])
