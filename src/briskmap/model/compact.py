"""Dense rows as one byte a column: a cell's center plus whole numbers of the row's own step."""

from functools import partial

import numpy as np

from briskmap.neighbors.cells import CELL_SIZE, partition
from briskmap.neighbors.index import Index
from briskmap.runtime.arrays import Array, aligned, round_up, take_rows
from briskmap.runtime.threads import over

_PIECE = 512


def encode(index: Index, rows: Array) -> dict[str, Array]:
    n, width = len(rows), index.space.width
    if index.plan is None:
        cells = partition(partial(take_rows, rows), n, width, CELL_SIZE, key=0)
        centers, homes = cells.panels.centers[:, :width], cells.homes
    else:
        centers, homes = index.plan.centers[:, :width], index.plan.homes
    codes, steps = np.empty((n, width), np.int8), np.empty((n, 1), np.float32)

    def encode_some(start: int, stop: int) -> None:
        offsets = rows[start:stop, :width] - centers[homes[start:stop]]
        steps[start:stop] = np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-30) / 127
        codes[start:stop] = np.rint(offsets / steps[start:stop])

    over(n, _PIECE, encode_some)
    return {"centers": centers, "homes": homes, "steps": steps, "codes": codes}


def decode(centers: Array, homes: Array, steps: Array, codes: Array) -> Array:
    n, width = codes.shape
    rows = aligned((n, round_up(width)))

    def decode_some(start: int, stop: int) -> None:
        some = slice(start, stop)
        rows[some, :width] = centers[homes[some]] + codes[some] * steps[some]

    over(n, _PIECE, decode_some)
    return rows
