"""A few rows, dense or sparse, behind the row-wise operations that changes of coordinates need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import kernel

type Elementwise = Callable[..., Array]


@kernel
def _normalize(values: Array, lengths: Array, out: Array) -> None:
    for i in range(len(values)):
        row, whole = values[i], values.shape[1] // 4 * 4
        a = b = c = d = 0.0  # four sums hide each other's latency
        for at in range(np.uint64(0), np.uint64(whole), np.uint64(4)):
            four = row[at:]
            a, b = a + np.float64(four[0]) ** 2, b + np.float64(four[1]) ** 2
            c, d = c + np.float64(four[2]) ** 2, d + np.float64(four[3]) ** 2
        for at in range(whole, len(row)):
            a += np.float64(row[at]) ** 2
        lengths[i] = np.sqrt((a + b) + (c + d))
        factor = 1 / lengths[i] if lengths[i] > 0 else 1.0
        for at in range(len(row)):
            out[i, at] = row[at] * factor


@dataclass(frozen=True)
class DenseBlock:
    values: Array

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    def map(self, function: Elementwise, *per_row: Array) -> "DenseBlock":
        """`function(x, *numbers)` for each entry x, given the numbers of its row."""
        return DenseBlock(function(self.values, *(numbers[:, None] for numbers in per_row)))

    def sum(self) -> Array:
        return self.values.sum(axis=1)

    def max(self) -> Array:
        return self.values.max(axis=1)

    def min(self) -> Array:
        return self.values.min(axis=1)

    def normalized(self) -> tuple["DenseBlock", Array]:
        """The rows at length 1, unless they are zero, and the lengths that they had."""
        lengths, out = np.empty(len(self.values)), np.empty(self.values.shape, np.float32)
        _normalize(np.ascontiguousarray(self.values), lengths, out)
        return DenseBlock(out), lengths

    def scale_columns(self, factors: Array) -> "DenseBlock":
        return DenseBlock(self.values * factors)

    def ranks(self) -> "DenseBlock":
        """Each entry's rank within its row. Tied entries share the mean of their ranks."""
        from scipy.stats import rankdata

        return DenseBlock(rankdata(self.values, axis=1))

    def place(self, entry: int) -> tuple[int, int]:
        """The row and column of an entry of the flattened values."""
        return divmod(entry, self.n_features)


@dataclass(frozen=True)
class SparseBlock:
    """`values` at the entries of `pattern`, and a row's `fill` in its other columns."""

    values: Array
    fill: Array
    pattern: sp.csr_array

    @property
    def n_features(self) -> int:
        return self.pattern.shape[1]

    @property
    def _lengths(self) -> Array:
        return np.diff(self.pattern.indptr)

    @property
    def _rows(self) -> Array:
        return np.repeat(np.arange(len(self.fill)), self._lengths)

    def map(self, function: Elementwise, *per_row: Array) -> "SparseBlock":
        values = function(self.values, *(np.repeat(numbers, self._lengths) for numbers in per_row))
        return SparseBlock(values, function(self.fill, *per_row), self.pattern)

    def sum(self) -> Array:
        absent = self.n_features - self._lengths
        return np.bincount(self._rows, self.values, len(self.fill)) + absent * self.fill

    def max(self) -> Array:
        peaks = np.where(self._lengths < self.n_features, self.fill, -np.inf)
        np.maximum.at(peaks, self._rows, self.values)
        return peaks

    def min(self) -> Array:
        return -self.map(np.negative).max()

    def normalized(self) -> tuple["SparseBlock", Array]:
        lengths = np.sqrt(self.map(lambda x: np.square(x, dtype=np.float64)).sum())
        return self.map(np.multiply, 1 / np.where(lengths > 0, lengths, 1)), lengths

    def scale_columns(self, factors: Array) -> "SparseBlock":
        return replace(self, values=self.values * factors[self.pattern.indices])

    def ranks(self) -> "SparseBlock":
        from scipy.stats import rankdata

        rows, absent = self._rows, self.n_features - self._lengths
        codes = np.unique(self.values, return_inverse=True)[1]
        among_stored = rankdata(rows * len(codes) + codes) - self.pattern.indptr[rows]
        below = np.bincount(rows, self.values < 0, len(self.fill))
        ranks = among_stored + absent[rows] * (self.values > 0)
        return SparseBlock(ranks, below + (absent + 1) / 2, self.pattern)

    def place(self, entry: int) -> tuple[int, int]:
        return int(self._rows[entry]), int(self.pattern.indices[entry])

    def above_fill(self) -> Array:
        return self.values - np.repeat(self.fill, self._lengths)


type Block = DenseBlock | SparseBlock


def as_block(rows: Array | sp.csr_array) -> Block:
    if isinstance(rows, np.ndarray):
        return DenseBlock(rows)
    return SparseBlock(rows.data, np.zeros(rows.shape[0], rows.dtype), rows)
