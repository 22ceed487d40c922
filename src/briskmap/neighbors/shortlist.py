"""The best candidates so far for each of a batch of queries.

A candidate is one int64 key: its distance's bits, then its row number scrambled by the query's
salt. Keys are totally ordered, so the result does not depend on the order of offers, and each
query breaks ties its own way instead of favoring early rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from briskmap.runtime.access import load, store
from briskmap.runtime.arrays import LANES, Array, aligned, round_up
from briskmap.runtime.jit import inline, kernel
from briskmap.runtime.progress import mark
from briskmap.runtime.scalar import bits_of, float_of
from briskmap.runtime.threads import over, piece
from briskmap.runtime.vector import full, maximum, minimum, slide

type Found = tuple[Array, Array]
"""For each query, row numbers and distances, nearest first. A missing one is -1, at infinity."""

_EMPTY = 0x7F800000 << 32  # infinitely far
_LOW = 0xFFFFFFFF
_SCRAMBLE = 0x2C1B3C6D
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 1 << 32)
_KEYS = LANES // 2


@inline
def _ordered(bits: int) -> int:
    """Float bits that sort as integers do. It is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@inline
def key_of(distance: float, row: int, salt: int) -> int:
    return _ordered(np.int64(bits_of(distance))) << 32 | ((row ^ salt) * _SCRAMBLE & _LOW)


@inline
def distance_of(key: int) -> float:
    return float_of(np.int32(_ordered(key >> 32)))


@inline
def insert(keys: Array, query: int, key: int) -> None:
    """Put `key` into a sorted row of keys, without a branch. The largest drops out."""
    before = full(key)
    for at in range(0, keys.shape[1], _KEYS):
        old = load(keys, (query, at))
        store(keys, (query, at), minimum(old, maximum(slide(before, old), key)))
        before = old


@kernel
def _offer(
    keys: Array, size: int, salts: Array, selves: Array, which: Array, rows: Array, values: Array
) -> None:
    for i in range(len(which)):
        query, listed, distances = which[i], rows[min(i, len(rows) - 1)], values[i]
        limit = distance_of(keys[query, size - 1])
        for slot in range(len(listed)):
            if listed[slot] < 0:
                break
            if distances[slot] <= limit and listed[slot] != selves[query]:
                insert(keys, query, key_of(distances[slot], listed[slot], salts[query]))
                limit = distance_of(keys[query, size - 1])


@kernel
def _read(keys: Array, salts: Array, rows: Array, distances: Array) -> None:
    for query in range(len(rows)):
        for slot in range(rows.shape[1]):
            key = keys[query, slot]
            row = ((key & _LOW) * _UNSCRAMBLE ^ salts[query]) & _LOW
            rows[query, slot], distances[query, slot] = (
                row if key < _EMPTY else -1,
                distance_of(key),
            )


@dataclass(frozen=True)
class Queries:
    """A batch of queries: their numbers, their salts, and the row that each is itself, or -1."""

    numbers: Array
    salts: Array
    selves: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: Array | slice) -> "Queries":
        return Queries(self.numbers[which], self.salts[which], self.selves[which])

    @classmethod
    def strangers(cls, salts: Array) -> "Queries":
        """Queries that are not among the rows."""
        n = len(salts)
        return cls(np.arange(n, dtype=np.int32), salts, np.full(n, -1, np.int32))

    @classmethod
    def members(cls, numbers: Array) -> "Queries":
        """Rows that look for other rows."""
        numbers = numbers.astype(np.int32, copy=False)
        return cls(numbers, numbers.astype(np.int64) * 0x9E3779B1 >> 7, numbers)


class Shortlist:
    def __init__(self, queries: Queries, size: int) -> None:
        self.queries, self.size = queries, size
        self.keys = aligned((len(queries), round_up(size, _KEYS)), np.int64, zeros=False)
        self.clear()

    def clear(self, which: Array | slice = slice(None)) -> None:
        self.keys[which] = _EMPTY

    def offer(self, rows: Array, distances: Array, which: Array | None = None) -> None:
        """Offer rows to the queries `which`, or to all. No query may be offered a row twice.

        One list of rows serves all queries, a negative row ends a list, and NaN is never kept.
        """
        which = np.arange(len(self.keys)) if which is None else which
        queries = self.queries
        _offer(self.keys, self.size, queries.salts, queries.selves, which, rows, distances)

    def distances_at(self, rank: int) -> Array:
        """Each query's distance at `rank`, where none is negative."""
        return (self.keys[:, rank] >> 32).astype(np.int32).view(np.float32)

    def read(self) -> Found:
        shape = len(self.keys), self.size
        rows, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
        _read(self.keys, self.queries.salts, rows, distances)
        return rows, distances


def search_in_pieces(
    queries: Queries,
    k: int,
    search: Callable[[Queries], Shortlist],
    most: int,
    order: Array | None = None,
) -> Found:
    """Spread a search over the threads, at most `most` queries at a time, taken in `order`."""
    n = len(queries)
    rows, distances = np.empty((n, k), np.int32), np.empty((n, k), np.float32)

    def search_some(start: int, stop: int) -> None:
        some = slice(start, stop) if order is None else order[start:stop]
        rows[some], distances[some] = (found[:, :k] for found in search(queries[some]).read())
        if order is not None:
            mark(stop / n)

    over(n, piece(n, 16, most), search_some)
    return rows, distances
