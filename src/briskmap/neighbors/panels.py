"""Rows as one-byte codes, grouped into cells.

A row is coded as its offset from its cell's center, in steps that suit that one row. A query is
coded afresh for each cell it visits. So neither an outlier nor a far cluster costs any resolution.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from briskmap.neighbors.tile import PANEL
from briskmap.runtime.access import load, store
from briskmap.runtime.arrays import LANES, Array, aligned, grouped, offsets
from briskmap.runtime.elementary import ROUNDER
from briskmap.runtime.jit import inline, kernel
from briskmap.runtime.threads import over
from briskmap.runtime.vector import (
    absolute,
    float_bits,
    full,
    largest,
    maximum,
    total,
)

QUERY_ZERO = 64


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
def encode(x: Array, center: Array, levels: int, zero: int, out: Array) -> tuple[float, ...]:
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
        step, norm, sums = encode(block[i], panels.centers[cells[i]], panels.levels, 0, code)
        panels.steps[p, lane], panels.norms[p, lane] = step, norm
        panels.corrections[p, lane] = -QUERY_ZERO * np.int64(sums)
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
        levels=min(127, (1 << 31) // (QUERY_ZERO * width)),  # so that a dot product fits int32
    )
    panels.members.reshape(-1)[slots] = order
    panels.norms[:] = math.nan

    def pack_some(start: int, stop: int) -> None:
        code, some = np.empty(centers.shape[1], np.uint8), slice(start, stop)
        _pack(panels, coordinates(order[some]), cells[some], slots[some], code, code.view(np.int32))

    over(len(cells), 64 + (1 << 17) // width, pack_some)
    return panels
