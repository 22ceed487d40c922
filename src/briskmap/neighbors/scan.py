"""The scan that scores queries against the codes of whole cells.

Few scores enter a list, and no CPU can predict which. So the hits of eight queries are first
noted without a branch, and then inserted in one loop.
"""

from typing import Any

import numpy as np

from briskmap.neighbors.panels import QUERY_ZERO, Panels, encode
from briskmap.neighbors.shortlist import Shortlist, distance_of, insert, key_of
from briskmap.neighbors.tile import PANEL, QUERIES, tile
from briskmap.runtime.access import load, prefetch, store
from briskmap.runtime.arrays import LANES, Array, aligned
from briskmap.runtime.jit import inline, kernel
from briskmap.runtime.scalar import count_bits, lowest_bit
from briskmap.runtime.vector import (
    Vector,
    absolute,
    full,
    largest,
    mask_bits,
    maximum,
    minimum,
    to_float,
    where,
)

_HELD = 16  # panels whose scores are held at a time
_SPAN = _HELD * PANEL


@inline
def _bound(scores: Array, count: int, wanted: int, minima: Array) -> Any:
    """A score that `wanted` of the first `count` reach, and few more. It spares most insertions.

    It comes from bisection on the minima of a few groups for each score that is wanted.
    """
    n_groups = min(count, (3 * wanted + LANES - 1) // LANES * LANES)
    lows, highs, bound = full(np.inf), full(0.0), np.float32(np.inf)
    for group in range(0, n_groups, LANES):
        least = full(np.inf)
        for at in range(group, count, n_groups):
            least = minimum(absolute(load(scores, at)), least)
        store(minima, group, least)
        lows, highs = minimum(least, lows), maximum(where(least < np.inf, least, 0.0), highs)
    low, high = -largest(0.0 - lows), largest(highs)
    if wanted == 1:
        return low
    for _ in range(7):
        middle, within = (low + high) * np.float32(0.5), 0
        for group in range(0, n_groups, LANES):
            within += count_bits(mask_bits(load(minima, group) <= middle))
        low, high, bound = (low, middle, middle) if within >= wanted else (middle, high, bound)
    return bound


@inline
def _score(panels: Panels, at: tuple[int, int], dots: Vector, norm: float, factor: float) -> Vector:
    return load(panels.norms, at) + norm - to_float(dots) * load(panels.steps, at) * factor


@inline
def _note(hits: Array, noted: Any, spot: int, low: Vector, high: Vector, limit: float) -> Any:
    """Add the place of a panel's scores and the bits of those within the limit, if any are."""
    mask = mask_bits(low <= limit) | mask_bits(high <= limit) << LANES
    hits[noted] = spot << 32 | mask
    return noted + np.uint64(mask != 0)


@kernel
def _scan(
    panels: Panels,
    block: Array,
    visits: Array,
    lists: tuple[Array, ...],
    size: int,
    work: tuple[Array, ...],
) -> None:
    """Score |q|² + |x|² - 2 q·x on the codes, and keep what beats a query's last key."""
    keys, salts, selves = lists
    code, words, dots, scores, minima, hits, norms, factors, limits, visitors, steps = work
    at = 0
    while at < len(visits):
        cell, count = visits[at] >> 32, 0
        while count < QUERIES and at < len(visits) and visits[at] >> 32 == cell:
            visitors[count] = query = np.uint32(visits[at])
            step, norms[count], _ = encode(
                block[query], panels.centers[cell], 63, QUERY_ZERO, code[count]
            )
            steps[query], factors[count], count, at = step, step + step, count + 1, at + 1
        for first in range(panels.first[cell], panels.first[cell + 1], _HELD):
            held, noted, open_ = min(_HELD, panels.first[cell + 1] - first), np.uint64(0), False
            for q in range(QUERIES):
                limits[q] = distance_of(keys[visitors[q], size - 1]) if q < count else np.nan
                open_ |= limits[q] == np.inf
            for p in range(held):
                for q in range(p, QUERIES, held):  # fetch the next queries meanwhile
                    upcoming = np.uint32(visits[min(at + q, len(visits) - 1)])
                    prefetch(keys, (upcoming, size - 1))
                    for column in range(0, block.shape[1], LANES):
                        prefetch(block, (upcoming, column))
                panel = first + p
                tile(words, panels.codes[panel], panels.corrections[panel], dots)
                for q in range(QUERIES):
                    norm, factor, spot = norms[q], factors[q], q * _SPAN + p * PANEL
                    low = _score(panels, (panel, 0), load(dots, q), norm, factor)
                    high = _score(panels, (panel, LANES), load(dots, (q, LANES)), norm, factor)
                    store(scores, spot, low)
                    store(scores, spot + LANES, high)
                    noted = _note(hits, noted, spot, low, high, limits[q])
            if open_:
                for q in range(count):
                    wanted = size + (selves[visitors[q]] >= 0)
                    bound = _bound(scores[q * _SPAN :], held * PANEL, wanted, minima)
                    limits[q], noted = min(limits[q], bound), np.uint64(0)
                for p in range(held):
                    for q in range(QUERIES):
                        spot = q * _SPAN + p * PANEL
                        low, high = load(scores, spot), load(scores, spot + LANES)
                        noted = _note(hits, noted, spot, low, high, limits[q])
            done = np.uint64(0)
            while done < noted:
                hit = hits[done]
                hits[done] = rest = hit & hit - 1
                done += np.uint64(np.uint32(rest) == 0)
                place = np.uint64((hit >> 32) + lowest_bit(hit))
                query = visitors[place // np.uint64(_SPAN)]
                holder = first + np.int64(place // np.uint64(PANEL) % np.uint64(_HELD))
                row = panels.members[np.uint64(holder), place % np.uint64(PANEL)]
                if row != selves[query]:
                    insert(keys, query, key_of(abs(scores[place]), row, salts[query]))


def scan(panels: Panels, block: Array, queries: Array, cells: Array, shortlist: Shortlist) -> Array:
    """Offer the rows of `cells[i]` to `queries[i]`, a row of `block`, at their coded distances.

    Return the step in which each query was last coded.
    """
    visits = np.sort(cells.astype(np.int64) << 32 | queries)
    code, steps = aligned((QUERIES, block.shape[1]), np.uint8), np.zeros(len(block), np.float32)
    dots, scores = aligned((QUERIES, PANEL), np.int32), aligned((QUERIES + 1, _SPAN), zeros=False)
    work = (
        *(code, code.view(np.int32), dots, scores[1:].ravel(), scores[0]),
        np.empty(QUERIES * _HELD + 1, np.int64),
        *(*np.zeros((3, QUERIES), np.float32), np.zeros(QUERIES, np.uint32), steps),
    )
    lists = shortlist.keys, shortlist.queries.salts, shortlist.queries.selves
    _scan(panels, block, visits, lists, shortlist.size, work)
    return steps
