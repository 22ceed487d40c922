"""The values that pass between stages: rows, then neighbors, then a graph, then a layout."""

from dataclasses import dataclass

import scipy.sparse as sp

from briskmap.runtime.arrays import Array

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


@dataclass(frozen=True)
class Neighbors:
    """Each row's nearest other rows, nearest first. A missing one is -1, at infinity.

    `distances * unit` is in the user's units, which float32 alone might not hold.
    """

    indices: Array
    distances: Array
    unit: float = 1.0


type Graph = sp.csr_array
"""Edge weights in (0, 1]: float32, with sorted int32 columns."""
