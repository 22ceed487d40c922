"""The values that pass between stages: rows, then neighbors, then a graph, then a layout."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array, aligned, copied, take_rows
from briskmap.runtime.places import rows_at
from briskmap.runtime.threads import over

type Matrix = Array | sp.csr_array
"""A user's data once its shape and type are checked. It is never written to."""


@dataclass(frozen=True)
class SparseRows:
    """Row i is `matrix[i] + fill[i]` in every column, so a centered row is still sparse."""

    matrix: sp.csr_array
    fill: Array

    def __len__(self) -> int:
        return len(self.fill)

    def __getitem__(self, which: Array | slice) -> "SparseRows":
        return SparseRows(self.matrix[which], self.fill[which])


type Rows = Array | SparseRows
"""Our own copy of the data, in a metric's coordinates: float32, or int32 words of bits.

Dense rows are padded with zeros to whole vectors.
"""


def take(rows: Rows, numbers: Array) -> Rows:
    return take_rows(rows, numbers) if isinstance(rows, np.ndarray) else rows[numbers]


def keep(rows: Rows, numbers: Array) -> Rows:
    """Like `take` for rising numbers, but it may reuse the memory of `rows`."""
    if len(numbers) == len(rows):
        return rows
    if isinstance(rows, SparseRows) or len(numbers) < len(rows) // 2:
        return take(rows, numbers)
    step = 1 + (1 << 16) // rows.shape[1] if isinstance(rows, np.ndarray) else 1 << 18
    for start in range(0, len(numbers), step):
        some = numbers[start : start + step]
        rows[start : start + len(some)] = rows_at(rows, some)
    return rows[: len(numbers)]


def stack(first: Rows, second: Rows) -> Rows:
    if isinstance(first, SparseRows) and isinstance(second, SparseRows):
        matrix = sp.vstack([first.matrix, second.matrix], format="csr")
        return SparseRows(matrix, np.concatenate([first.fill, second.fill]))
    if isinstance(first, SparseRows) or isinstance(second, SparseRows):
        raise TypeError("dense and sparse rows do not stack")
    out = aligned((len(first) + len(second), first.shape[1]), first.dtype, zeros=False)
    over(len(first), 4096, lambda start, stop: np.copyto(out[start:stop], first[start:stop]))
    out[len(first) :] = second
    return out


@dataclass(frozen=True)
class Neighbors:
    """Each row's nearest other rows, nearest first. A missing one is -1, at infinity.

    `distances * unit` is in the user's units, which float32 alone might not hold.
    """

    indices: Array
    distances: Array
    unit: float = 1.0

    def mean_distances(self, floor: float) -> Array:
        """How far above `floor` each row's neighbors lie on average. Infinity if it has none."""
        present = self.indices >= 0
        sums = np.where(present, np.maximum(self.distances - floor, 0), 0).sum(1, np.float64)
        return np.where(present[:, 0], sums / np.maximum(present.sum(axis=1), 1), np.inf)


type Graph = sp.csr_array
"""Edge weights in (0, 1]: float32, with sorted int32 columns."""


def linked_rows(graph: Graph) -> Array:
    """Which rows have an edge."""
    return graph.indptr[1:] > graph.indptr[:-1]


def copied_graph(graph: Graph) -> Graph:
    return sp.csr_array(tuple(map(copied, (graph.data, graph.indices, graph.indptr))), graph.shape)
