"""Centers for cells of about equal size, and an order for the cells."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array, grouped, offsets
from briskmap.runtime.linalg import product
from briskmap.runtime.random import derive, sample
from briskmap.runtime.threads import over

type Coordinates = Callable[[Array], Array]
"""From row numbers to those rows, as padded float32."""
type Assign = Callable[[Coordinates, int, Array], Array]
"""From some rows, their count and the centers to each row's nearest center."""

_SAMPLED_PER_CELL, _ITERATIONS = 32, 3


def k_means(coordinates: Coordinates, n: int, n_cells: int, key: int, assign: Assign) -> Array:
    """Centers after a few rounds on a sample."""
    chosen = sample(derive(key, "training"), n, _SAMPLED_PER_CELL * n_cells)

    def some(numbers: Array) -> Array:
        return coordinates(chosen[numbers])

    def move(start: int, stop: int, members: Array, starts: Array) -> None:
        """Move these cells' centers to the means of their members."""
        bounds = starts[start : stop + 1]
        sizes, block = np.diff(bounds), some(members[bounds[0] : bounds[-1]])
        shares = (1 / np.repeat(sizes, sizes)).astype(np.float32)
        means = product(
            sp.csr_array(
                (shares, np.arange(len(block)), bounds - bounds[0]), (len(sizes), len(block))
            ),
            block,
        )
        centers[start:stop][sizes > 0] = means[sizes > 0]

    centers = some(sample(derive(key, "centers"), len(chosen), n_cells))
    for _ in range(_ITERATIONS):
        homes = assign(some, len(chosen), centers)
        _halve_largest(some, homes, n_cells)
        starts = offsets(np.bincount(homes, minlength=n_cells + 1))
        over(n_cells, 1 + (1 << 15) // centers.shape[1], move, grouped(homes), starts)
    return centers


def _halve_largest(some: Coordinates, homes: Array, n_cells: int) -> None:
    """Hand half of each crowded cell to one of the emptiest, whose own rows go to `n_cells`.

    In many dimensions the mean of a diffuse cell is near every row, so it would only grow.
    """
    sizes = np.bincount(homes, minlength=n_cells)
    by_size, members, starts = np.argsort(sizes, kind="stable"), grouped(homes), offsets(sizes)
    for small, large in zip(by_size, by_size[::-1], strict=True):
        if sizes[large] < 2 * _SAMPLED_PER_CELL or sizes[small] > _SAMPLED_PER_CELL // 4:
            return
        rows = members[starts[large] : starts[large + 1]]
        block = some(rows)
        along = (block * (block[0] - block[-1])).sum(axis=1, dtype=np.float64)
        homes[members[starts[small] : starts[small + 1]]] = n_cells
        homes[rows[np.argsort(along, kind="stable")[: len(rows) // 2]]] = small


def tour(nearest: Array) -> Array:
    """An order in which each cell follows a near one, so that a piece of work shares its cells."""
    lists, seen, order = nearest.tolist(), [False] * len(nearest) + [True], []
    waiting = list(range(len(nearest)))
    while waiting:
        if not seen[cell := waiting.pop()]:
            seen[cell] = True
            order.append(cell)
            waiting += reversed(lists[cell])
    return np.array(order)
