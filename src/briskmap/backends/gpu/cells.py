"""Cells of rows, and for each the tiles that its queries scan."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from briskmap.backends.gpu import scan
from briskmap.backends.gpu.scan import MOST_STEPS, TILE, Coder, Tiles, split_lists, tiled
from briskmap.backends.gpu.tensors import counting, download, draws, group_means, offsets, upload
from briskmap.neighbors.build import EXACT_BELOW, SearchOptions
from briskmap.neighbors.scanner import WORTH
from briskmap.runtime.progress import log, mark
from briskmap.runtime.random import derive, sample

WHOLE_BELOW = 100_000
"""Rows that are quicker to scan whole than to split into cells."""
_SAMPLED_PER_CELL, _ITERATIONS = 32, 6
_VOTES = 8  # cells that each row names as near
_PRICE = 1.5e-7  # the recall that one column of one more tile must bring
_CANDIDATES = 1 << 25  # held at a time


@dataclass(frozen=True)
class Cells:
    tiles: Tiles
    """The rows cell by cell. The last tile is empty."""
    homes: Tensor
    """The cell of each tile."""
    lists: Tensor
    """(cells, steps): tile numbers, the likeliest first."""
    centers: "Cells | None" = None

    @classmethod
    def whole(cls, rows: Tensor, coder: Coder, key: int) -> "Cells":
        """One cell, in which every query scans every row."""
        order = draws(rows, key, len(rows)).argsort().int()
        tiles = tiled(rows, torch.nn.functional.pad(order, (0, TILE), value=-1), coder)
        return cls(tiles, order.new_zeros(len(tiles)), counting(rows, len(tiles) - 1)[None])

    def candidates(self, queries: Tiles, size: int, rank: int) -> Tensor:
        """For a whole cell: each place's nearest rows by their codes alone."""
        lists = split_lists(self.lists, len(self.tiles) - 1, size)
        homes = self.homes.new_zeros(len(queries))
        return scan.shortlist(queries, homes, self.tiles, lists, size, rank)

    def nearest_to(self, rows: Tensor, size: int) -> Tensor:
        """The same for each of `rows`, a piece at a time."""
        pieces, coder = counting(rows, len(rows)).split(1 << 20), self.tiles.coder
        found = [self.candidates(tiled(rows, x, coder), max(4, size), 3)[: len(x)] for x in pieces]
        return torch.cat(found)[:, :size]

    def search(
        self, queries: Tiles, homes: Tensor, k: int, members: bool, splits: int = 1
    ) -> tuple[Tensor, Tensor]:
        """For each row of `queries.rows` that has a place: k rows and their squared distances."""
        size, rows = k + 6 + k // 8, self.tiles.rows
        if len(rows) < EXACT_BELOW:
            splits = len(self.tiles) // 2  # two tiles each, so that no place overflows
        lists = split_lists(self.lists, len(self.tiles) - 1, size, splits)
        indices = rows.new_empty((len(queries.rows) + 1, k), dtype=torch.int32)  # and a last, -1
        squares = torch.empty_like(indices, dtype=torch.float32)
        step = max(1, _CANDIDATES // (TILE * lists.shape[1] * min(size, 2 * TILE)))
        for start in range(0, len(queries), step):
            some = queries.part(start, start + step)
            found = scan.shortlist(some, homes[start:], self.tiles, lists, size, k - (not members))
            if members:
                found = found.masked_fill(found == some.members[:, None], -1)
            near, order = scan.measure(some.rows, some.members, rows, found).sort(stable=True)
            indices[some.members], squares[some.members] = (
                found.gather(1, order[:, :k]),
                near[:, :k],
            )
            mark(start / len(queries))
        return indices[:-1], squares[:-1]

    def query(self, rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
        members, homes = counting(rows, len(rows)), self.homes.new_zeros(-(-len(rows) // TILE))
        if self.centers is not None:
            members, homes = _arranged(self.centers.nearest_to(rows, 1)[:, 0], members)
        return self.search(tiled(rows, members, self.tiles.coder), homes, k, members=False)


def _arranged(cells: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """Each place's row and each tile's cell, with a cell's rows in `order` in tiles of its own."""
    ordered, places = cells[order].sort(stable=True)
    sizes = torch.bincount(ordered)
    n_tiles = (sizes + TILE - 1) // TILE
    homes = torch.repeat_interleave(n_tiles).int()
    members = order.new_full((len(homes) * TILE,), -1)
    shifts = offsets(n_tiles) * TILE - offsets(sizes)
    members[counting(order, len(order)) + shifts[ordered]] = order[places]
    return members, homes


def _k_means(rows: Tensor, n_cells: int, coder: Coder, key: int) -> Tensor:
    chosen = sample(derive(key, "training"), len(rows), _SAMPLED_PER_CELL * n_cells)
    some = rows[upload(chosen, rows.device)]
    queries = tiled(some, counting(some, len(some)), coder)
    centers = some[sample(derive(key, "centers"), len(some), n_cells)]
    for done in range(_ITERATIONS):
        homes = Cells.whole(centers, coder, key).candidates(queries, 4, 3)[: len(some), 0]
        sizes, means = torch.bincount(homes, minlength=n_cells), group_means(some, homes)
        centers[: len(means)] = torch.where(
            sizes[: len(means), None] > 0, means, centers[: len(means)]
        )
        if done < _ITERATIONS - 1:
            # In many dimensions a diffuse cell would only grow, so the emptiest take half of each.
            ordered, small = sizes.sort(stable=True)
            large, crowded = small.flip(0), ordered.flip(0) > 2 * _SAMPLED_PER_CELL
            pairs = (crowded & (ordered < _SAMPLED_PER_CELL // 2)).nonzero()[:, 0]
            small, large = small[pairs], large[pairs]
            members, starts = homes.argsort(stable=True), offsets(sizes)
            nudge = (some[members[starts[large]]] - some[members[starts[large + 1] - 1]]) / 32
            centers[small], centers[large] = centers[large] + nudge, centers[large] - nudge
    return centers


def _ranked_tiles(centers: Tensor, near: Tensor, homes: Tensor) -> Tensor:
    """For each cell: its own tiles, those of cells that its rows lie near, then the nearest."""
    n_cells = len(centers)
    n_tiles = torch.bincount(homes, minlength=n_cells)
    named = near[:, :1].long() * n_cells + torch.where(near >= 0, near, near[:, :1])
    votes = torch.bincount(named.view(-1), minlength=n_cells**2).view(n_cells, n_cells)
    costs = torch.cdist(centers.double(), centers.double()).float()
    costs = torch.where(votes > 0, -votes / n_tiles.clamp(min=1), costs).fill_diagonal_(-torch.inf)
    cells = costs.argsort(stable=True)[:, :MOST_STEPS]
    ends = n_tiles[cells].cumsum(1)
    steps = counting(ends, min(MOST_STEPS, int(ends[:, -1].min()))).long().repeat(n_cells, 1)
    ranks = torch.searchsorted(ends, steps, right=True)
    return ((n_tiles.cumsum(0)[cells] - ends).gather(1, ranks) + steps).int()


def _enough_steps(cells: Cells, own: Tensor, k: int, key: int) -> int:
    """The length of the lists at which the recall of a sample best pays for the scanning."""
    tiles, rows, k = cells.tiles, cells.tiles.rows, min(k, 64)
    chosen = upload(sample(derive(key, "sample"), len(rows), 1024), rows.device)
    everyone = replace(cells, lists=counting(rows, len(tiles) - 1)[None])
    queries = tiled(rows[chosen], counting(rows, len(chosen)), tiles.coder)
    true = everyone.search(queries, own.new_zeros(len(queries)), k + 1, False, splits=64)[0][:, 1:]
    tile_of = own.new_empty(len(rows) + 1)
    tile_of[tiles.members] = counting(rows, len(tiles.members)) // TILE
    hits = (cells.lists[own[chosen]][:, None, :] == tile_of[true][:, :, None]).sum((0, 1))
    recalls = download(hits).cumsum() / true.numel()
    spent = _PRICE * (tiles.coder.columns + 128) * np.arange(len(recalls))
    best = int((np.interp(recalls, *WORTH) - spent).argmax())
    log.debug("recall on a sample with %d tiles: %.3f", best + 1, recalls[best])
    return max(best + 1, 32, k // 2)


def build_cells(rows: Tensor, width: int, options: SearchOptions) -> Cells:
    n, key, coder = len(rows), options.key, Coder.of(rows, width)
    if n < (4 * TILE if options.approximate else WHOLE_BELOW):
        return Cells.whole(rows, coder, key)
    n_cells = max(4, min(n // 512, int(3 * n**0.5)))
    centers = Cells.whole(_k_means(rows, n_cells, coder, key), coder, key)
    near = centers.nearest_to(rows, _VOTES)
    members, homes = _arranged(near[:, 0], draws(rows, key, n).argsort().int())
    lists, own = _ranked_tiles(centers.tiles.rows, near, homes), near[:, 0].clone()
    del near
    tiles = tiled(rows, torch.nn.functional.pad(members, (0, TILE), value=-1), coder)
    cells = Cells(tiles, torch.nn.functional.pad(homes, (0, 1)), lists, centers)
    steps = max(_enough_steps(cells, own, options.k, key), options.k // 8)
    return replace(cells, lists=lists[:, :steps].contiguous())
