"""A metric fitted to training data: how any rows, then or later, enter its coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.metrics import catalog, changes
from briskmap.metrics.block import Block, DenseBlock, SparseBlock, as_block
from briskmap.metrics.catalog import Metric
from briskmap.metrics.checks import check_values
from briskmap.metrics.formulas import SQUARED
from briskmap.metrics.identity import hash_rows
from briskmap.metrics.keywords import read_keywords
from briskmap.metrics.measure import Measure, from_function, measurer
from briskmap.runtime.arrays import Array, aligned, padded, round_up
from briskmap.runtime.linalg import product
from briskmap.runtime.random import sample
from briskmap.runtime.threads import over
from briskmap.values import Matrix, Rows, SparseRows

_FARTHEST = 1e15  # typical sizes; the square of such a coordinate still fits float32
_BLOCK = 1 << 17  # entries that are changed at a time, so that they stay in the cache


@dataclass(frozen=True)
class Space:
    """Rows enter as `change(X - offset) * weights / scale`.

    The offset and the scale, a power of two, let float32 hold data of any size and position.
    """

    name: str | Callable[..., Any]
    n_features: int
    sparse: bool
    arguments: dict[str, Any] = field(default_factory=dict)
    """`p` or `z`, or whatever a user's function takes."""
    weights: Array | None = None
    """One factor for each column, or a matrix to multiply by."""
    offset: Array | None = None
    scale: float = 1.0
    missing: bool = False
    """Whether a user's function takes NaN."""

    @cached_property
    def metric(self) -> Metric:
        if callable(self.name):
            formula = from_function(self.name, self.arguments)
            return Metric(formula, proxy=changes.known, missing=self.missing)
        return catalog.named(self.name, self.arguments.get("p", 2))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "metric"}

    @property
    def width(self) -> int:
        """The number of coordinates."""
        special = {changes.on_sphere: 3, changes.unpacked: 8 * self.n_features}
        return special.get(self.metric.change, self.n_features)

    @property
    def unit(self) -> float:
        """What a reported distance of 1 is in the user's units."""
        return float(np.float64(self.scale) ** (self.metric.degree or 0))

    @property
    def euclidean(self) -> bool:
        """Whether the proxy's neighbors are the metric's own."""
        return self.metric.formula is SQUARED

    def _changed(self, X: Matrix, first_row: int | None) -> Block:
        block, metric = as_block(_floats(X)), self.metric
        if first_row is not None:
            check_values(block, metric, self.name, first_row)
        if self.offset is not None:
            block = DenseBlock(block.values - self.offset)
        block = metric.change(block, *([self.arguments["z"]] if "z" in metric.keywords else []))
        if self.weights is None:
            return block
        if self.weights.ndim == 1:
            return block.scale_columns(self.weights)
        mixed = product(padded(block.values), padded(self.weights))
        return DenseBlock(mixed[:, : self.width])

    def _write(self, values: Array, out: Array) -> None:
        exact = np.result_type(values, np.float32) if 1e-30 < self.scale < 1e30 else np.float64
        with np.errstate(over="ignore"):
            np.multiply(values, 1 / self.scale, out=out, dtype=exact, casting="unsafe")
        if self.metric.degree is not None:
            np.clip(out, -_FARTHEST, _FARTHEST, out=out)
        out += 0  # -0.0 becomes 0.0, so that equal rows have equal bits

    def prepare(self, X: Matrix) -> tuple[Rows, Array]:
        """Check the values of X. Return its rows in these coordinates, and a hash of each."""
        if self.sparse:
            rows = self._prepare_sparse(canonical(X))
            return rows, hash_rows(rows)
        n, bits = X.shape[0], self.metric.bits
        columns = round_up(-(-self.width // 32) if bits else self.width)
        out, hashes = aligned((n, columns), np.int32 if bits else np.float32), np.empty(n, np.int64)

        def prepare_block(start: int, stop: int) -> None:
            some = X[start:stop]
            values = self._changed(some.toarray() if sp.issparse(some) else some, start).values
            if bits:
                packed = np.packbits(values, axis=1)
                out[start:stop].view(np.uint8)[:, : packed.shape[1]] = packed
            else:
                self._write(values, out[start:stop, : self.width])
            hashes[start:stop] = hash_rows(out[start:stop])

        over(n, 1 + _BLOCK // self.width, prepare_block)
        return out, hashes

    def _prepare_sparse(self, X: sp.csr_array) -> SparseRows:
        n, dtype = X.shape[0], np.int32 if self.metric.bits else np.float32
        values, fill = np.ones(X.nnz, dtype), np.zeros(n, dtype)

        def prepare_block(start: int, stop: int) -> None:
            block = self._changed(X[start:stop], start)
            if isinstance(block, SparseBlock) and not self.metric.bits:
                self._write(block.above_fill(), values[X.indptr[start] : X.indptr[stop]])
                self._write(block.fill, fill[start:stop])

        over(n, 1 + _BLOCK * n // (1 + X.nnz), prepare_block)
        return SparseRows(sp.csr_array((values, X.indices, X.indptr), X.shape), fill)

    def proxy(self, rows: Rows) -> Matrix:
        """Float32 coordinates whose Euclidean distances follow the metric. A fill is left out."""
        change = self.metric.proxy
        if isinstance(rows, SparseRows):
            matrix = rows.matrix.astype(np.float32, copy=False)
            values = np.clip(change(as_block(matrix)).values, -_FARTHEST, _FARTHEST)
            return sp.csr_array(
                (values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape
            )
        if self.metric.bits:
            rows = np.unpackbits(rows.view(np.uint8), axis=1, count=self.width).astype(np.float32)
        elif change is changes.as_is and (self.euclidean or self.metric.degree):
            return rows
        values = change(DenseBlock(rows[:, : self.width])).values
        return padded(np.clip(values, -_FARTHEST, _FARTHEST))

    def measurer(self, queries: Rows, rows: Rows) -> Measure:
        formula = self.metric.formula
        return measurer(formula, queries, rows, self.width, self.arguments.get("p", 2))

    def cutoff(self, rows: Rows) -> float:
        """The distance, less a rounding error, between rows that have nothing in common."""
        limit = self.metric.cutoff
        if self.metric.change is changes.unit:
            values = rows.matrix.data if isinstance(rows, SparseRows) else rows
            if values[:64].min(initial=0) >= 0 and values.min(initial=0) >= 0:
                limit = 1  # without negative values, no angle is wider than a right one
        return limit * (1 - 1e-6)

    def report(self, raw: Array) -> Array:
        """Distances in `unit`s from the formula's values. Infinity stays."""
        return np.where(raw < np.inf, self.metric.report(raw, self.width), raw)


def _floats(X: Matrix) -> Matrix:
    """The same values as float32 where that is exact, else float64, so that any type sums alike."""
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    return X.astype(dtype, copy=False) if sp.issparse(X) else np.ascontiguousarray(X, dtype)


def canonical(X: Matrix) -> sp.csr_array:
    """A CSR copy with sorted, distinct columns and no stored zeros."""
    matrix = sp.csr_array(X, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def fit_space(
    X: Matrix, name: str | Callable[..., Any], kwds: Mapping[str, Any], missing: bool = False
) -> Space:
    """Read the metric's keywords, and choose the offset and the scale from a sample of X."""
    sparse = sp.issparse(X)
    if callable(name):
        return Space(name, X.shape[1], sparse, dict(kwds), missing=missing)
    metric = catalog.named(name)
    if sparse and not metric.sparse:
        raise ValueError(f"metric={name!r} needs dense rows, but X is sparse.")
    if metric.change is changes.on_sphere and X.shape[1] != 2:
        raise ValueError(f"haversine needs latitude and longitude, but X has shape {X.shape}.")
    space = Space(name, X.shape[1], sparse, *read_keywords(X, name, metric.keywords, kwds))
    if metric.degree is None and not metric.shifts:
        return space
    some = X[sample(0, X.shape[0], 64)].astype(np.float64)
    with np.errstate(all="ignore"):  # a bad value gets its own error when the rows are prepared
        if metric.shifts and not sparse:
            space = replace(space, offset=_offset(some, always=metric.missing))
        if metric.degree is not None:
            sizes = space._changed(some, None).map(lambda x: np.abs(np.nan_to_num(x))).max()
            sizes = np.sort(sizes[sizes > 0])
            typical = sizes[len(sizes) // 2] if len(sizes) else 0
            space = replace(space, scale=changes.power_of_two(typical))
    return space


def _offset(some: Array, always: bool) -> Array | None:
    """The median of each column that lies far from zero for its spread, if there is one."""
    ordered, known = np.sort(some, axis=0), (~np.isnan(some)).sum(axis=0)
    low, middle, high = (ordered[known * q // 4, np.arange(some.shape[1])] for q in (1, 2, 3))
    far = np.isfinite(middle) & (always | (np.abs(middle) > 256 * (high - low)))
    return np.where(far, middle, 0) if far.any() else None
