"""Kernels that apply a formula to pairs of dense or sparse rows.

Every search asks the same question: for each `heads[i]` among the queries, how far are the rows
`tails[i]`? One row of tails serves all heads. A negative tail ends its list;
in a shared list, all later tails are negative too.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from briskmap.metrics.formulas import Formula
from briskmap.runtime.access import prefetch
from briskmap.runtime.arrays import LANES, Array, aligned, round_up
from briskmap.runtime.jit import Compiled, kernel
from briskmap.runtime.linalg import parts
from briskmap.runtime.vector import Lowering
from briskmap.values import Rows, SparseRows

type Measure = Callable[[Array, Array], Array]
"""From heads and tails to the formula's value for each pair."""

_CACHED = 5000  # values of shared rows that stay in the first cache while all heads pass


def _compiled(function: Compiled, formula: Formula) -> Compiled:
    if formula.name:
        return kernel(function, f"_{formula.name}")
    if numba.extending.is_jitted(formula.function):
        return numba.njit(nogil=True)(function)
    return function


@lru_cache(maxsize=64)
def _dense(formula: Formula) -> Compiled:
    distance, ahead = formula.function, 6 if formula.name else 0

    def measure(
        queries: Array, rows: Array, heads: Array, tails: Array, n: int, p: float, out: Array
    ) -> None:
        width, count, shared = rows.shape[1], tails.shape[1], len(tails) == 1
        step = 1 + _CACHED // width if shared and len(heads) > 1 else max(1, count)
        for first in range(0, count, step):
            for i in range(len(heads)):
                x, listed = queries[heads[i]], tails[0 if shared else i]
                for slot in range(first, min(first + step, count)):
                    if listed[slot] < 0:
                        break
                    if ahead and not shared:
                        wraps = slot + ahead >= count  # into the next list
                        later = min(slot + ahead - wraps * count, count - 1)
                        row = tails[min(i + wraps, len(tails) - 1), later]
                        for at in range(0, min(width, 16 * LANES), LANES):
                            prefetch(rows, (row, at))
                    out[i, slot] = distance(x, rows[np.uint32(listed[slot])], width, n, p)

    return _compiled(measure, formula)


@lru_cache(maxsize=64)
def _sparse(formula: Formula) -> Compiled:
    distance, degree, ordered = formula.function, formula.degree, formula.ordered

    def measure(
        queries: Any, rows: Any, heads: Array, tails: Array, n: int, p: float, scratch: Any
    ) -> None:
        """Line two rows up in x and y: the query's columns first, then those only the row has."""
        query_starts, query_columns, query_values, query_fills = queries
        starts, columns, values, fills = rows
        place, x, y, out = scratch
        for i in range(len(heads)):
            first, stop = query_starts[heads[i]], query_starts[heads[i] + 1]
            own_fill, listed = query_fills[heads[i]], tails[min(i, len(tails) - 1)]
            own = n if ordered else stop - first
            for at in range(own):
                x[at] = 0
            for entry in range(first, stop):
                at = query_columns[entry] if ordered else entry - first
                place[query_columns[entry]], x[at] = at + 1, query_values[entry] + own_fill
            for slot in range(len(listed)):
                j, count = listed[slot], own
                if j < 0:
                    break
                fill, below = fills[j], starts[j + 1] - starts[j]
                for at in range(own):
                    y[at] = fill
                for at in range(own, min(own + below + LANES + 1, len(x))):
                    x[at] = own_fill
                for entry in range(starts[j], starts[j + 1]):
                    column = np.uint32(columns[np.uint64(entry)])
                    seen = column + 1 if ordered else place[column]
                    y[np.uint64(seen - 1 if seen else count)] = values[np.uint64(entry)] + fill
                    count += seen == 0
                rest = np.sqrt(n - count) if degree == 2 else n - count
                x[count], y[count] = own_fill * rest, fill * rest
                width = (count + LANES) // LANES * LANES
                for at in range(count + 1, width):
                    x[at] = y[at] = 0
                out[i, slot] = distance(x, y, width, n, p)
            for entry in range(first, stop):
                place[query_columns[entry]] = 0

    return _compiled(measure, formula)


def measurer(formula: Formula, queries: Rows, rows: Rows, n_features: int, p: float) -> Measure:
    """Bind a formula to two sets of rows of one kind. Any thread may call the result."""
    if isinstance(queries, SparseRows) and isinstance(rows, SparseRows):
        compiled, dtype = _sparse(formula), rows.fill.dtype
        operands = [(*parts(side.matrix), side.fill) for side in (queries, rows)]

        def run(heads: Array, tails: Array, out: Array) -> None:
            x, y = aligned((2, round_up(n_features) + 2 * LANES), dtype, zeros=False)
            scratch = np.zeros(n_features, np.int32), x, y, out
            compiled(*operands, heads, tails, n_features, float(p), scratch)
    else:
        compiled = _dense(formula)

        def run(heads: Array, tails: Array, out: Array) -> None:
            compiled(queries, rows, heads, tails, n_features, float(p), out)

    def measure(heads: Array, tails: Array) -> Array:
        out = np.empty((len(heads), tails.shape[1]), np.float32)
        run(heads, tails, out)
        return out

    return measure


def from_function(function: Compiled, arguments: dict[str, Any]) -> Formula:
    """A user's `function(x, y, ...)` of two dense rows, which may also return a gradient.

    A Numba function is compiled into the kernel, and takes the values of `arguments` in order.
    """
    if not numba.extending.is_jitted(function):

        def interpreted(x: Array, y: Array, count: int, n: int, p: float) -> float:
            result = function(x[:n].copy(), y[:n].copy(), **arguments)
            return result[0] if isinstance(result, tuple) else result

        return Formula("", interpreted, ordered=True)
    values = tuple(arguments.values())
    frozen = all(isinstance(value, int | float | str) for value in values)
    return (_from_jitted if frozen else _from_jitted.__wrapped__)(function, *values)


@lru_cache(maxsize=8, typed=True)
def _from_jitted(function: Compiled, *values: Any) -> Formula:
    def compiled(x: Array, y: Array, count: int, n: int, p: float) -> float:
        return _distance_part(function(x[:n], y[:n], *values))

    return Formula("", numba.njit(compiled), ordered=True)


@intrinsic
def _distance_part(_: Any, result: Any) -> Lowering:
    """A function's result, or the first item of it where that is a tuple."""
    if isinstance(result, numba.types.BaseTuple):
        return result[0](result), lambda _, builder, __, args: builder.extract_value(args[0], 0)
    return result(result), lambda _, __, ___, args: args[0]
