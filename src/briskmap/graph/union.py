"""The fuzzy union of each row's directed edges with their reverses.

An edge is one int64, the other row's number and then the weight's bits, so sorting a row's edges
sorts its columns.
"""

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array, offsets
from briskmap.runtime.jit import kernel
from briskmap.runtime.scalar import float_of
from briskmap.runtime.threads import over, thread_count
from briskmap.values import Graph

_END = 0x7FFFFFFF


@kernel
def _reverse(start: int, stop: int, edges: Array, cursors: Array, incoming: Array) -> None:
    """Advance the cursor of each edge's target, and file the reversed edge there if asked to."""
    for row in range(start, stop):
        for slot in range(edges.shape[1]):
            target = np.uint64(edges[row, slot] >> 32)
            if target == _END:
                break
            if len(incoming):
                incoming[np.uint64(cursors[target])] = row << 32 | edges[row, slot] & 0xFFFFFFFF
            cursors[target] += 1


@kernel
def _merge(
    edges: Array,
    starts: Array,
    incoming: Array,
    mix: float,
    counts: Array,
    out: tuple[Array, Array],
) -> int:
    """mix * (a + b - a b) + (1 - mix) * a b for the weights a out and b in, dropping zeros."""
    columns, weights = out
    size = np.uint64(0)
    for row in range(len(edges)):
        slot, at, stop, before = np.uint64(0), np.uint64(starts[row]), starts[row + 1], size
        while True:
            forth, back = edges[row, slot], incoming[at] if np.int64(at) < stop else _END << 32
            column = min(forth, back) >> 32
            if column == _END:
                break
            has_a, has_b = forth >> 32 == column, back >> 32 == column
            a, b = float_of(np.int32(forth * has_a)), float_of(np.int32(back * has_b))
            weight = mix * (np.float64(a) + b) + (1 - 2 * mix) * (np.float64(a) * b)
            columns[size], weights[size] = column, weight
            size += np.uint64(weights[size] > 0)
            slot, at = slot + np.uint64(has_a), at + np.uint64(has_b)
        counts[row] = size - before
    return int(np.int64(size))


def fuzzy_union(indices: Array, weights: Array, mix: float = 1) -> Graph:
    """A + Aᵀ - A∘Aᵀ at `mix` 1 and A∘Aᵀ at 0, where A[i, indices[i]] = weights[i]."""
    counts, pieces = _joined(indices, weights, mix)
    columns, data = map(np.concatenate, zip(*pieces, strict=True))
    return csr(data, columns, offsets(counts), len(indices))


def _joined(indices: Array, weights: Array, mix: float) -> tuple[Array, list[tuple[Array, Array]]]:
    """Each row's count of edges, and the columns and weights of one piece of rows after another."""
    n, k = indices.shape
    edges, step = np.empty((n, k + 1), np.int64), 1 + (1 << 17) // k

    def sort_some(start: int, stop: int) -> None:
        some, bits = edges[start:stop], weights[start:stop].view(np.int32)
        some[:, k] = _END << 32
        some[:, :k] = (indices[start:stop] & _END).astype(np.int64) << 32 | bits
        some.sort(axis=1)

    over(n, step, sort_some)
    share = max(step, -(-n // min(thread_count(), 8)))
    cursors = np.zeros((-(-n // share), n), np.int64)

    def reverse_some(start: int, stop: int, incoming: Array) -> None:
        _reverse(start, stop, edges, cursors[start // share], incoming)

    over(n, share, reverse_some, np.empty(0, np.int64))
    starts = offsets(cursors.sum(axis=0))
    cursors[:] = starts[:-1] + cursors.cumsum(axis=0) - cursors
    incoming = np.empty(starts[-1] + 1, np.int64)
    over(n, share, reverse_some, incoming)

    counts, pieces = np.empty(n, np.int64), {}

    def merge_some(start: int, stop: int) -> None:
        most = (stop - start) * k + starts[stop] - starts[start] + 1
        out, some = (np.empty(most, np.int32), np.empty(most, np.float32)), slice(start, stop)
        size = _merge(edges[some], starts[start:], incoming, float(mix), counts[some], out)
        pieces[start] = out[0][:size].copy(), out[1][:size].copy()

    over(n, step, merge_some)
    return counts, [pieces[at] for at in sorted(pieces)]


def csr(data: Array, columns: Array, starts: Array, n_columns: int) -> Graph:
    """A CSR array with int32 indices where they fit, which most graph libraries need."""
    narrow = starts.astype(np.int32) if starts[-1] < 1 << 31 else starts
    return sp.csr_array((data, columns, narrow), (len(starts) - 1, n_columns))
