"""The finder for sparse rows: an inverted index meets only the rows that share a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from briskmap.metrics.measure import Measure
from briskmap.metrics.space import Space
from briskmap.neighbors.shortlist import Queries, Shortlist, distance_of, insert, key_of
from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import kernel
from briskmap.runtime.linalg import parts
from briskmap.values import Rows, SparseRows

_BUDGET = 1 << 15  # postings that a query may read


@kernel
def _accumulate(
    postings: tuple[Array, ...],
    norms: Array,
    queries: tuple[Array, ...],
    lists: tuple[Array, ...],
    size: int,
    dots: Array,
    met: Array,
) -> None:
    """Rank the rows that share a column with a query by |x|² - 2 q·x, the rarest columns first."""
    starts, rows, values = postings
    query_starts, columns, weights = queries
    keys, salts, selves = lists
    for query in range(len(keys)):
        count, left = 0, len(met)
        for entry in range(query_starts[query], query_starts[query + 1]):
            first, weight = starts[columns[entry]], weights[entry]
            stop = min(starts[columns[entry] + 1], first + left)
            left -= stop - first
            for at in range(np.uint64(first), np.uint64(stop)):
                row = np.uint32(rows[at])
                met[np.uint64(count)] = row
                count += dots[row] == 0
                dots[row] += weight * values[at]
        limit = distance_of(keys[query, size - 1])
        for at in range(count):
            row = np.uint32(met[at])
            dot, dots[row] = dots[row], 0
            score = norms[row] - (dot + dot)
            if score <= limit and dot != 0 and row != selves[query]:
                insert(keys, query, key_of(score, row, salts[query]))
                limit = distance_of(keys[query, size - 1])


@dataclass(frozen=True)
class Postings:
    space: Space
    by_column: tuple[Array, Array, Array]
    """For each column, its rows and their values, the largest first."""
    norms: Array
    shortest: Array
    """Rows by rising norm. Short rows can be near a query that shares nothing with them."""
    faithful: bool
    """Whether it ranks by the metric itself and nearly every query reads all its postings."""

    @classmethod
    def build(cls, space: Space, rows: Rows) -> Self:
        matrix: sp.csr_array = space.proxy(rows)
        n = matrix.shape[0]
        starts, members, values = parts(sp.csr_array(matrix.T))
        lengths = np.diff(starts)
        for column in np.flatnonzero(lengths > _BUDGET // 4):  # likely to be cut short
            span = slice(starts[column], starts[column + 1])
            scrambled = members[span].astype(np.uint32) * np.uint32(0x9E3779B1)
            order = np.lexsort((scrambled, -np.abs(values[span])))
            members[span], values[span] = members[span][order], values[span][order]
        owners = np.repeat(np.arange(n), np.diff(matrix.indptr))
        norms = np.bincount(owners, np.square(matrix.data, dtype=np.float64), n).astype(np.float32)
        within_budget = np.mean(np.bincount(owners, lengths[matrix.indices], n) <= _BUDGET) > 0.99
        unfilled = isinstance(rows, SparseRows) and not rows.fill.any()
        faithful = bool(space.euclidean and within_budget and unfilled)
        shortest = np.argsort(norms, kind="stable").astype(np.int32)
        return cls(space, (starts, members, values), norms, shortest, faithful)

    def order(self) -> Array:
        return np.arange(len(self.norms), dtype=np.int32)

    def propose(self, rows: Rows, queries: Queries, k: int, exact: Measure) -> Array:
        starts, columns, weights = parts(self.space.proxy(rows[queries.numbers]))
        owners = np.repeat(np.arange(len(queries)), np.diff(starts))
        lengths = self.by_column[0][columns + 1] - self.by_column[0][columns]
        order = np.argsort(owners << 32 | lengths, kind="stable")
        shortlist = Shortlist(queries, k + 2 if self.faithful else 2 * k + 20)
        lists = shortlist.keys, queries.salts, queries.selves
        scratch = np.zeros(len(self.norms), np.float32), np.empty(_BUDGET, np.int32)
        sorted_queries = starts, columns[order], weights[order]
        _accumulate(self.by_column, self.norms, sorted_queries, lists, shortlist.size, *scratch)
        both = np.concatenate([shortlist.read()[0], self._short_rows(queries, k + 1)], axis=1)
        both.sort(axis=1)
        both[:, 1:][both[:, 1:] == both[:, :-1]] = -1
        return np.ascontiguousarray(np.sort(both, axis=1)[:, ::-1])

    def _short_rows(self, queries: Queries, count: int) -> Array:
        """The `count` shortest rows. Among rows of one length, each query takes its own."""
        count = min(count, len(self.shortest))
        edge = self.norms[self.shortest[count - 1]]
        bounds = np.array([edge * (1 - 1e-5), edge * (1 + 1e-5)], np.float32)
        shorter = np.searchsorted(self.norms, bounds[0], "left", self.shortest)
        tied = np.searchsorted(self.norms, bounds[1], "right", self.shortest) - shorter
        places = np.tile(np.arange(count), (len(queries), 1))
        strides = np.arange(count - shorter) * (tied // (count - shorter))
        places[:, shorter:] = shorter + (queries.salts[:, None] % tied + strides) % tied
        return self.shortest[places]
