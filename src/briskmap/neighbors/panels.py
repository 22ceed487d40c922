"""Rows as one-byte codes, grouped into cells, and the scan that scores queries against them.

A row is coded as its offset from its cell's center, in steps that suit that one row. A query is
coded afresh for each cell it visits. So neither an outlier nor a far cluster costs any resolution.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from briskmap.neighbors.shortlist import Shortlist, distance_of, insert, key_of
from briskmap.neighbors.tile import PANEL, QUERIES, tile
from briskmap.runtime.access import load, prefetch, store
from briskmap.runtime.arrays import LANES, Array, aligned, grouped, offsets
from briskmap.runtime.elementary import ROUNDER
from briskmap.runtime.jit import inline, kernel
from briskmap.runtime.scalar import lowest_bit
from briskmap.runtime.threads import over
from briskmap.runtime.vector import (
    absolute,
    float_bits,
    full,
    largest,
    mask_bits,
    maximum,
    to_float,
    total,
)

_QUERY_ZERO = 64


class Panels(NamedTuple):
    centers: Array
    """(cells, columns) float32."""
    first: Array
    """Cell c has the panels `first[c]` to `first[c + 1]`."""
    members: Array
    """(panels, 32) row numbers, with -1 after a cell's last."""
    codes: Array
    """(panels, words, 32): four columns of one row in each int32."""
    corrections: Array
    """(panels, 32): what cancels the zero point of the queries' codes."""
    steps: Array
    norms: Array
    """(panels, 32): the squared length of each coded offset, and NaN for no row."""
    levels: int
    """The largest code of a row."""


@inline
def _encode(x: Array, center: Array, levels: int, zero: int, out: Array) -> tuple[float, ...]:
    """Write `zero + round((x - center) / step)`. Return the step, the codes' norm and their sum."""
    peaks = full(1e-30)
    for at in range(0, len(x), LANES):
        peaks = maximum(absolute(load(x, at) - load(center, at)), peaks)
    step = largest(peaks) / np.float32(levels)
    per_step, rounder = np.float32(1) / step, np.float32(ROUNDER + zero)
    squares = sums = full(0.0)
    for at in range(0, len(x), LANES):
        rounded = (load(x, at) - load(center, at)) * per_step + rounder
        store(out, at, float_bits(rounded))
        code = rounded - rounder
        squares += code * code
        sums += code
    return step, total(squares) * step * step, total(sums)


@kernel
def _pack(
    panels: Panels, block: Array, cells: Array, slots: Array, code: Array, words: Array
) -> None:
    for i in range(len(block)):
        p, lane = slots[i] // PANEL, slots[i] % PANEL
        step, norm, sums = _encode(block[i], panels.centers[cells[i]], panels.levels, 0, code)
        panels.steps[p, lane], panels.norms[p, lane] = step, norm
        panels.corrections[p, lane] = -_QUERY_ZERO * np.int64(sums)
        for word in range(panels.codes.shape[1]):
            panels.codes[p, word, lane] = words[word]


def pack(coordinates: Callable[[Array], Array], width: int, centers: Array, cells: Array) -> Panels:
    """Code the rows, of which row i lies in `cells[i]`. Only `width` columns are not zero."""
    order = grouped(cells)
    cells, sizes = cells[order], np.bincount(cells, minlength=len(centers))
    first = offsets(-(-sizes // PANEL))
    slots = np.arange(len(cells)) + (first * PANEL - offsets(sizes))[cells]
    shape = int(first[-1]), PANEL
    panels = Panels(
        centers,
        first,
        members=np.full(shape, -1, np.int32),
        codes=aligned((shape[0], -(-width // 4), PANEL), np.int32),
        corrections=aligned(shape, np.int32),
        steps=aligned(shape),
        norms=aligned(shape),
        levels=min(127, (1 << 31) // (_QUERY_ZERO * width)),  # so that a dot product fits int32
    )
    panels.members.reshape(-1)[slots] = order
    panels.norms[:] = math.nan

    def pack_some(start: int, stop: int) -> None:
        code, some = np.empty(centers.shape[1], np.uint8), slice(start, stop)
        _pack(panels, coordinates(order[some]), cells[some], slots[some], code, code.view(np.int32))

    over(len(cells), 64 + (1 << 17) // width, pack_some)
    return panels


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
    code, words, dots, scores, numbers, visitors, steps = work
    norms, factors, limits = numbers[0], numbers[1], numbers[2]
    at = 0
    while at < len(visits):
        cell, count = visits[at] >> 32, 0
        while count < QUERIES and at < len(visits) and visits[at] >> 32 == cell:
            query = visits[at] & 0xFFFFFFFF
            step, norm, _ = _encode(
                block[query], panels.centers[cell], 63, _QUERY_ZERO, code[count]
            )
            visitors[count], steps[query], norms[count], factors[count] = (
                query,
                step,
                norm,
                2 * step,
            )
            limits[count] = distance_of(keys[query, size - 1])
            count, at = count + 1, at + 1
        for p in range(panels.first[cell], panels.first[cell + 1]):
            ahead = p - panels.first[cell]
            if ahead < QUERIES:  # fetch the next queries meanwhile
                upcoming = visits[min(at + ahead, len(visits) - 1)] & 0xFFFFFFFF
                for column in range(0, block.shape[1], LANES):
                    prefetch(block, (upcoming, column))
            tile(words, panels.codes[p], panels.corrections[p], dots)
            for pair in range(0, count, 2):
                hits = 0
                for part in range(4):
                    q, lane = pair + part // 2, part % 2 * LANES
                    products = to_float(load(dots, (q, lane))) * load(panels.steps, (p, lane))
                    score = load(panels.norms, (p, lane)) + norms[q] - products * factors[q]
                    store(scores, part * LANES, score)
                    hits |= mask_bits(score <= limits[q]) << part * LANES
                if pair + 1 == count:
                    hits &= 0xFFFFFFFF
                while hits:
                    hit = np.uint64(lowest_bit(hits))
                    hits &= hits - 1
                    visitor = np.uint64(pair) + hit // np.uint64(PANEL)
                    query, row = (
                        np.uint64(visitors[visitor]),
                        panels.members[p, hit % np.uint64(PANEL)],
                    )
                    if row != selves[query]:
                        insert(keys, query, key_of(abs(scores[hit]), row, salts[query]))
                        limits[visitor] = distance_of(keys[query, size - 1])


def scan(panels: Panels, block: Array, queries: Array, cells: Array, shortlist: Shortlist) -> Array:
    """Offer the rows of `cells[i]` to `queries[i]`, a row of `block`, at their coded distances.

    Return the step in which each query was last coded.
    """
    visits = np.sort(cells.astype(np.int64) << 32 | queries)
    code, steps = aligned((QUERIES, block.shape[1]), np.uint8), np.zeros(len(block), np.float32)
    floats = aligned((QUERIES + 3, PANEL))
    dots, scores = floats[:QUERIES].view(np.int32), floats[QUERIES:].reshape(-1)
    numbers, visitors = np.zeros((3, QUERIES), np.float32), np.empty(QUERIES, np.int64)
    lists = shortlist.keys, shortlist.queries.salts, shortlist.queries.selves
    work = code, code.view(np.int32), dots, scores, numbers, visitors, steps
    _scan(panels, block, visits, lists, shortlist.size, work)
    return steps
