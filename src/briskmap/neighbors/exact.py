"""Exact neighbors: every row is measured against every query."""

import numpy as np

from briskmap.metrics.measure import Measure
from briskmap.neighbors.shortlist import Shortlist
from briskmap.runtime.arrays import Array
from briskmap.runtime.threads import stop_if_failed

_PAIRS = 1 << 16  # measured at a time, so that the rows stay in the cache for all the queries


def offer_all(shortlist: Shortlist, measure: Measure, n: int, which: Array | None = None) -> None:
    """Offer all n rows to the queries `which`, or to all of them."""
    heads = shortlist.queries.numbers if which is None else shortlist.queries.numbers[which]
    step = max(64, _PAIRS // max(1, len(heads)))
    for start in range(0, n, step):
        stop_if_failed()
        rows = np.arange(start, min(n, start + step), dtype=np.int32)[None]
        shortlist.offer(rows, measure(heads, rows), which)


def recall(true: Array, found: Array) -> float:
    """The share of the true distances that the found ones match. A tie counts as a match."""
    last = np.where(true < np.inf, true, -np.inf).max(axis=1, keepdims=True)
    matched = (found[:, : true.shape[1]] <= last + 1e-6 * np.abs(np.nan_to_num(last))).sum()
    wanted = (true < np.inf).sum()
    return float(matched / wanted) if wanted else 1.0
