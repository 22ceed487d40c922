"""Which rows are copies of each other. Rows with the same 64-bit hash count as copies."""

from functools import singledispatch

import numpy as np

from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import kernel
from briskmap.runtime.random import draw
from briskmap.values import Rows, SparseRows


@kernel
def _hash(words: Array, starts: Array, out: Array) -> None:
    for i in range(len(out)):
        row, mixed = words[starts[i] : starts[i + 1]], np.uint64(0)
        for at in range(len(row)):
            mixed += draw(row[at], at + 1)
        out[i] += np.int64(mixed)


def hash_rows(rows: Rows) -> Array:
    if isinstance(rows, SparseRows):
        matrix, out = rows.matrix, rows.fill.view(np.int32).astype(np.int64)
        words = np.stack([matrix.data.view(np.int32), matrix.indices.astype(np.int32)], axis=1)
        starts = matrix.indptr.astype(np.int64)
    else:
        words, out = rows, np.zeros(len(rows), np.int64)
        starts = np.arange(len(rows) + 1) * (rows.shape[1] // 2)
    _hash(words.reshape(-1).view(np.uint64), starts, out)
    return out


@singledispatch
def distinct(hashes: Array) -> tuple[Array, Array]:
    """The first row of each kind, in order, and each row's place among those."""
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        everyone = np.arange(len(hashes), dtype=np.int32)
        return everyone, everyone
    order, opens = hashes.argsort(), np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    firsts, kinds = np.minimum.reduceat(order, opens), np.zeros(len(hashes), np.int32)
    kinds[firsts] = 1
    kept, places = np.flatnonzero(kinds).astype(np.int32), kinds.cumsum(dtype=np.int32) - 1
    kinds[order] = places[firsts].repeat(np.diff(opens, append=len(hashes)))
    return kept, kinds
