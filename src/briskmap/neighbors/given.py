"""Neighbors from distances or neighbor lists that the user computed."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.metrics.block import as_block
from briskmap.metrics.changes import power_of_two
from briskmap.metrics.checks import refuse
from briskmap.metrics.identity import hash_rows
from briskmap.neighbors.shortlist import Queries, Shortlist, search_in_pieces
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.threads import over
from briskmap.values import Matrix, Neighbors, SparseRows

_ENTRIES = 1 << 18  # read at a time


def unit_of(D: Matrix) -> float:
    """A power of two near a typical distance."""
    values = np.ravel(as_block(D[:: 1 + D.shape[0] // 16]).values)
    values = np.sort(np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64)))
    return power_of_two(values[len(values) // 2]) if len(values) else 1.0


def _scaled(distances: Array, unit: float) -> Array:
    return np.multiply(distances, 1 / unit, dtype=np.float64).astype(np.float32, order="C")


def check_distances(D: Matrix, unit: float, infinite: bool) -> Array:
    """Refuse NaN, negative values and, unless `infinite`, infinity. Return each row's hash."""
    hashes = np.empty(D.shape[0], np.int64)

    def check(start: int, stop: int) -> None:
        some: Any = D[start:stop]
        block = as_block(some)
        bad = ~(block.values >= 0) if infinite else ~np.isfinite(block.values) | (block.values < 0)
        if bad.any():
            refuse(block, bad, start, "Negative values in data, NaN and infinity are no distances.")
        if sp.issparse(some):
            scaled = sp.csr_array((_scaled(some.data, unit), some.indices, some.indptr), some.shape)
            rows = SparseRows(scaled.sorted_indices(), np.zeros(stop - start, np.float32))
            hashes[start:stop] = hash_rows(rows)
        else:
            hashes[start:stop] = hash_rows(padded(_scaled(some, unit)))

    over(len(hashes), 1 + _ENTRIES * len(hashes) // (1 + D.size), check)
    return hashes


def from_distances(
    D: Matrix, rows: Array, columns: Array, queries: Queries, k: int, unit: float
) -> Neighbors:
    """The k smallest of `D[rows][:, columns]` for each query. A sparse D's gaps are infinite."""
    everyone = np.arange(len(columns), dtype=np.int32)[None]
    subset = len(columns) < D.shape[1]

    def search(some: Queries) -> Shortlist:
        shortlist, block = Shortlist(some, k), D[rows[some.numbers]]
        if subset:
            block = block[:, columns]
        if isinstance(block, np.ndarray):
            shortlist.offer(everyone, _scaled(block, unit))
            return shortlist
        block.sum_duplicates()
        stored = np.arange(np.diff(block.indptr).max()) < np.diff(block.indptr)[:, None]
        listed, distances = np.full(stored.shape, -1, np.int32), np.zeros(stored.shape, np.float32)
        listed[stored], distances[stored] = block.indices, _scaled(block.data, unit)
        shortlist.offer(listed, distances)
        return shortlist

    longest = D.shape[1] if isinstance(D, np.ndarray) else np.diff(D.indptr).max()
    return Neighbors(*search_in_pieces(queries, k, search, 1 + _ENTRIES // (1 + longest)), unit)


def from_lists(indices: Any, distances: Any, n: int, k: int) -> Neighbors:
    """The k nearest other rows in each list, whether or not it holds the row itself."""
    indices, distances = np.asarray(indices), np.asarray(distances)
    if indices.ndim != 2 or indices.shape != distances.shape or len(indices) != n:
        raise ValueError(
            f"precomputed_knn needs indices and distances of one shape with {n} rows, "
            f"not {indices.shape} and {distances.shape}."
        )
    ordered = np.sort(indices, axis=1)
    faults = {
        f"an index that is not -1 or a row number below {n}": (
            (indices < -1) | (indices >= n) | (indices % 1 != 0)
        ),
        "a NaN distance": np.isnan(distances) & (indices >= 0),
        "the same index twice": (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0),
    }
    for fault, bad in faults.items():
        if bad.any():
            raise ValueError(f"precomputed_knn has {fault} in row {bad.any(axis=1).argmax()}.")
    unit, shortlist = unit_of(distances), Shortlist(Queries.members(np.arange(n)), k)
    scaled = _scaled(np.where(indices < 0, np.inf, distances), unit)
    shortlist.offer(np.maximum(indices, 0).astype(np.int32, order="C"), scaled)
    return Neighbors(*shortlist.read(), unit)
