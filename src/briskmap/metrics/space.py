"""A metric fitted to training data: how any rows, then or later, enter its coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from briskmap.metrics import catalog, changes
from briskmap.metrics.block import Block, DenseBlock, SparseBlock, as_block
from briskmap.metrics.catalog import Metric
from briskmap.metrics.checks import check_values
from briskmap.metrics.formulas import SQUARED
from briskmap.metrics.identity import hash_rows
from briskmap.metrics.keywords import gower_scales, read_keywords
from briskmap.metrics.measure import Measure, from_function, measurer
from briskmap.runtime.arrays import Array, aligned, padded, round_up
from briskmap.runtime.linalg import product
from briskmap.runtime.random import sample
from briskmap.runtime.threads import over
from briskmap.values import Matrix, Rows, SparseRows

FARTHEST = 1e15  # typical sizes; the square of such a coordinate still fits float32
_BLOCK = 1 << 18  # entries changed at a time: few for the cache, but many for each hold of the GIL


class Prepared(NamedTuple):
    rows: Rows
    hashes: Array
    ranges: Array
    """Each row's least and greatest value where the space forgets them, else no columns."""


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
    """Whether a user's function takes NaN and infinity."""

    @cached_property
    def metric(self) -> Metric:
        if callable(self.name):
            formula = from_function(self.name, self.arguments)
            return Metric(formula, proxy=changes.known, missing=self.missing)
        return catalog.named(self.name, self.arguments.get("p", 2))

    @cached_property
    def width(self) -> int:
        """The number of coordinates."""
        special = {changes.on_sphere: 3, changes.unpacked: 8 * self.n_features}
        return special.get(self.metric.change, self.n_features)

    @property
    def columns(self) -> int:
        """The length of a dense row as it is stored."""
        return round_up(-(-self.width // 32) if self.metric.bits else self.width)

    @cached_property
    def unit(self) -> float:
        """What a reported distance of 1 is in the user's units."""
        return float(np.float64(self.scale) ** (self.metric.degree or 0))

    @property
    def euclidean(self) -> bool:
        """Whether the proxy's neighbors are the metric's own."""
        return self.metric.formula is SQUARED

    @property
    def plain(self) -> bool:
        """Whether dense rows are their own proxy, and rounding them moves distances but little."""
        as_is = self.metric.proxy is changes.as_is
        return not self.sparse and as_is and (self.euclidean or self.metric.degree == 1)

    @property
    def forgets_range(self) -> bool:
        """Whether the change of coordinates loses a row's own size."""
        return self.metric.change not in (changes.as_is, changes.on_sphere, changes.unpacked)

    def _changed(self, block: Block) -> Block:
        metric = self.metric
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
            np.clip(out, -FARTHEST, FARTHEST, out=out)
        out += 0  # -0.0 becomes 0.0, so that equal rows have equal bits

    def prepare(self, X: Matrix, first_row: int = 0) -> Prepared:
        """Check the values of X, and bring its rows into these coordinates.

        An error counts rows from `first_row`.
        """
        n, bits = X.shape[0], self.metric.bits
        dtype, ranges = np.int32 if bits else np.float32, np.empty((n, 2 * self.forgets_range))

        def changed(some: Matrix, start: int) -> Block:
            block = as_block(_floats(some))
            check_values(block, self.metric, self.name, first_row + start)
            if self.forgets_range:
                ranges[start : start + some.shape[0]].T[:] = block.min(), block.max()
            return self._changed(block)

        if self.sparse:
            matrix = canonical(X)
            values, fill = np.ones(matrix.nnz, dtype), np.zeros(n, dtype)

            def prepare_sparse(start: int, stop: int) -> None:
                block = changed(matrix[start:stop], start)
                if isinstance(block, SparseBlock) and not bits:
                    first, last = matrix.indptr[[start, stop]]
                    self._write(block.above_fill(), values[first:last])
                    self._write(block.fill, fill[start:stop])

            over(n, 1 + _BLOCK * n // (1 + matrix.nnz), prepare_sparse)
            rows = SparseRows(sp.csr_array((values, matrix.indices, matrix.indptr), X.shape), fill)
            return Prepared(rows, hash_rows(rows), ranges)

        out = aligned((n, self.columns), dtype)
        hashes = np.empty(n, np.int64)

        def prepare_dense(start: int, stop: int) -> None:
            some = X[start:stop]
            values = changed(some if isinstance(some, np.ndarray) else some.toarray(), start).values
            if bits:
                packed = np.packbits(values, axis=1)
                out[start:stop].view(np.uint8)[:, : packed.shape[1]] = packed
            else:
                self._write(values, out[start:stop, : self.width])
            hashes[start:stop] = hash_rows(out[start:stop])

        over(n, 1 + _BLOCK // self.width, prepare_dense)
        return Prepared(out, hashes, ranges)

    def unpack(self, rows: Rows) -> Array:
        """Rows of any kind as plain dense coordinates."""
        if isinstance(rows, SparseRows):
            return rows.matrix.toarray() + rows.fill[:, None]
        if self.metric.bits:
            return np.unpackbits(rows.view(np.uint8), axis=1, count=self.width).astype(np.float32)
        return rows[:, : self.width]

    def proxy(self, rows: Rows) -> Matrix:
        """Float32 coordinates whose Euclidean distances follow the metric. A fill is left out."""
        change = self.metric.proxy
        if isinstance(rows, SparseRows):
            matrix = rows.matrix.astype(np.float32, copy=False)
            values = np.clip(change(as_block(matrix)).values, -FARTHEST, FARTHEST)
            return sp.csr_array(
                (values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape
            )
        if self.plain:
            return rows
        out = padded(change(DenseBlock(self.unpack(rows))).values)
        return np.clip(out, -FARTHEST, FARTHEST, out=out)

    def measurer(self, queries: Rows, rows: Rows) -> Measure:
        formula = self.metric.formula
        return measurer(formula, queries, rows, self.width, self.arguments.get("p", 2))

    def cutoff(self, rows: Rows) -> float:
        """The distance, less a rounding error, between rows that have nothing in common."""
        limit = self.metric.cutoff
        if self.metric.change is changes.unit:
            values = rows.matrix.data if isinstance(rows, SparseRows) else rows
            if not len(values) or (values[:64].min() >= 0 and values.min() >= 0):
                limit = 1  # without negative values, no angle is wider than a right one
        return limit * (1 - 1e-6)

    def report(self, raw: Array) -> Array:
        """Distances in `unit`s from the formula's values. Infinity stays."""
        return np.where(raw < np.inf, self.metric.report(raw, self.width), raw)


def _floats(X: Matrix) -> Matrix:
    """The same values as float32 where that is exact, else float64, so that any type sums alike."""
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    return np.ascontiguousarray(X, dtype) if isinstance(X, np.ndarray) else X.astype(dtype)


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
    if name == "gower":
        return Space(name, X.shape[1], sparse, {}, *gower_scales(X, kwds))
    space = Space(name, X.shape[1], sparse, *read_keywords(X, name, metric.keywords, kwds))
    if metric.degree is None and not metric.shifts:
        return space
    some = X[sample(0, X.shape[0], 64)].astype(np.float64)
    with np.errstate(all="ignore"):  # a bad value gets its own error when the rows are prepared
        # Values that float32 holds exactly lose nothing as they are, and might by an offset.
        exact = not sparse and space.weights is None and (some.astype(np.float32) == some).all()
        if metric.shifts and not sparse and (metric.missing or not exact):
            space = replace(space, offset=_offset(some, always=metric.missing))
        if metric.degree is not None:
            sizes = space._changed(as_block(some)).map(lambda x: np.abs(np.nan_to_num(x))).max()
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
