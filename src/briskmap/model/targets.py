"""Targets that lie nearer or farther apart, unlike classes: how far for the ends of each edge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from briskmap.metrics.identity import distinct
from briskmap.metrics.space import fit_space
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import draws
from briskmap.runtime.threads import over
from briskmap.values import Graph, take


@dataclass(frozen=True)
class Target:
    values: Array
    """One row for each row of the input. It is all NaN for an unlabeled one."""
    metric: Any
    metric_kwds: dict[str, Any]
    unit: float | None = None
    """The distance that counts as two classes do. None is the median one between two targets."""
    k: int = 0
    """Each target counts as equal to this many nearest ones."""


type Labels = Array | Target
"""A class number for each row, or a target."""


def gaps_of(target: Target, graph: Graph, kinds: Array) -> Array:
    """For each edge, the gap between its ends' targets, and NaN if one has none.

    Copies of a row take the target of the first that has one.
    """
    labeled = np.flatnonzero(~np.isnan(target.values).all(axis=1))
    try:
        space = fit_space(target.values[labeled], target.metric, target.metric_kwds)
        rows, hashes, _ = space.prepare(target.values[labeled])
    except ValueError as error:
        raise ValueError(f"y does not fit its target_metric, which says: {error}") from error
    first, values = distinct(hashes)
    rows, counts = take(rows, first), np.bincount(values)
    value_of = np.full(graph.shape[0], -1, np.int32)
    value_of[kinds[labeled][::-1]] = values[::-1]
    measure = space.measurer(rows, rows)

    def distances(heads: Array, tails: Array) -> Array:
        out = np.empty(len(heads), np.float32)

        def measure_some(start: int, stop: int) -> None:
            out[start:stop] = space.report(measure(heads[start:stop], tails[start:stop, None]))[
                :, 0
            ]

        over(len(heads), 1 << 16, measure_some)
        return out

    reach = np.zeros(len(first), np.float32)
    if k := min(target.k, len(first) - 1):
        near = build_index(space, rows, SearchOptions(k))[1]
        nearer = (
            counts[:, None] - 1 + np.cumsum(counts[near.indices], axis=1) - counts[near.indices]
        )
        reach = np.where((nearer < k) & (near.indices >= 0), near.distances, 0).max(axis=1)
    if target.unit is None:
        pairs = values[(draws(0, 8192) % np.uint64(len(values))).astype(np.intp)]
        between = distances(pairs[:4096], pairs[4096:])
        unit = float(np.median(between[between > 0])) if (between > 0).any() else 1.0
    else:
        unit = target.unit / space.unit
    heads, tails = np.repeat(value_of, np.diff(graph.indptr)), value_of[graph.indices]
    heads, tails = np.minimum(heads, tails), np.maximum(heads, tails)
    known, gaps = heads >= 0, np.full(graph.nnz, np.nan, np.float32)
    heads, tails = heads[known], tails[known]
    beyond = distances(heads, tails) - np.maximum(reach[heads], reach[tails])
    gaps[known] = np.maximum(beyond, 0) / np.float32(unit)
    return gaps
