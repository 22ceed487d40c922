"""The scan: a tile of queries against a list of tiles of rows, on the tensor cores.

A query keeps the two best rows in each of a tile's 128 places, which needs no sorting. With rows in
random order, that loses 1 in 500 of 14 neighbors. More neighbors split the list among programs.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from briskmap.backends.gpu.tensors import block, launch
from briskmap.runtime.arrays import round_up
from briskmap.runtime.random import sample

TILE = 128
MOST_STEPS = 4096
"""Tiles that one program scans. A step's number takes the low bits of a distance."""
_NOBODY = tl.constexpr(1e37)  # the squared length of an empty place
_BLUR = 2.0**-14  # of a query's squared length, below which float16 cannot rank distances
_EXACT_STEPS = 128  # a blurred query's neighbors are near, so a ranked list's start is enough
_PER_SPLIT = 24  # neighbors that one program can hold
_HELD, _DEPTH, _WARPS, _STAGES = 128, 64, 8, 3  # with which the scan spills no register on sm_90


@dataclass(frozen=True)
class Coder:
    """Float16 codes are `(row - middle) * scale`, padded to `columns`."""

    middle: Tensor
    scale: Tensor
    width: int

    @classmethod
    def of(cls, rows: Tensor, width: int) -> "Coder":
        some = rows[sample(0, len(rows), 256)]
        middle = some.sort(dim=0).values[len(some) // 2]
        spans = (some - middle).abs().amax(1)
        return cls(middle, 4 / spans.quantile(0.9).clamp(min=1e-12), width)

    @property
    def columns(self) -> int:
        return (
            round_up(self.width, 64)
            if self.width > 128
            else max(32, 1 << (self.width - 1).bit_length())
        )


@dataclass(frozen=True)
class Tiles:
    rows: Tensor
    members: Tensor
    """The row in each place, or -1."""
    codes: Tensor
    norms: Tensor
    coder: Coder

    def __len__(self) -> int:
        return len(self.members) // TILE

    def part(self, start: int, stop: int) -> "Tiles":
        some = slice(start * TILE, stop * TILE)
        return Tiles(self.rows, self.members[some], self.codes[some], self.norms[some], self.coder)


@triton.jit
def _encode(
    rows: tl.tensor,
    members: tl.tensor,
    middle: tl.tensor,
    scale: tl.tensor,
    codes: tl.tensor,
    norms: tl.tensor,
    stride: tl.tensor,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    place = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    row, sums = tl.load(members + place).to(tl.int64), tl.zeros([ROWS, 32], tl.float32)
    for first in range(0, COLUMNS, 32):
        column = first + tl.arange(0, 32)[None, :]
        inside = (row[:, None] >= 0) & (column < stride)
        x = tl.load(rows + row[:, None] * stride + column, inside, 0.0)
        x = (x - tl.load(middle + column, column < stride, 0.0)) * tl.load(scale)
        code = tl.where(inside, tl.minimum(tl.maximum(x, -6e4), 6e4), 0.0).to(tl.float16)
        tl.store(codes + place[:, None] * COLUMNS + column, code)
        sums += code.to(tl.float32) * code.to(tl.float32)
    tl.store(norms + place, tl.where(row >= 0, tl.sum(sums, 1), _NOBODY))


def tiled(rows: Tensor, members: Tensor, coder: Coder) -> Tiles:
    """These rows in this order, with empty places after them up to a whole tile."""
    if spare := -len(members) % TILE:
        members = torch.nn.functional.pad(members, (0, spare), value=-1)
    codes = rows.new_empty((len(members), coder.columns), dtype=torch.float16)
    norms, each = rows.new_empty(len(members)), block(32, TILE)
    arrays = rows, members, coder.middle, coder.scale, codes, norms
    launch(_encode, (len(members) // each,), *arrays, rows.shape[1], coder.columns, each)
    return Tiles(rows, members, codes, norms, coder)


@triton.jit
def _offer(best: tl.tensor, second: tl.tensor, distances: tl.tensor, step: tl.tensor) -> tuple:
    """Keep the two least in each place, each with its step in its low 12 bits."""
    keys = (distances.to(tl.int32, bitcast=True) & -4096 | step).to(tl.float32, bitcast=True)
    return tl.minimum(best, keys), tl.minimum(second, tl.maximum(best, keys))


@triton.jit
def _emit(
    best: tl.tensor,
    second: tl.tensor,
    listed: tl.tensor,
    members: tl.tensor,
    keys: tl.tensor,
    found: tl.tensor,
    at: tl.tensor,
    size: tl.tensor,
    wanted: tl.tensor,
) -> None:
    """Write each wanted query's `size` least keys, and their rows, from `at` on."""
    place = tl.arange(0, 128)[None, :]
    for rank in range(size):
        least = tl.min(best, 1)
        where = tl.min(tl.where(best == least[:, None], place, 127), 1)
        hit = place == where[:, None]
        best, second = tl.where(hit, second, best), tl.where(hit, 4 * _NOBODY, second)
        real = wanted & (least < _NOBODY / 2)
        tile = tl.load(listed + (least.to(tl.int32, bitcast=True) & 4095), real, 0)
        tl.store(found + at + rank, tl.load(members + tile * 128 + where, real, -1), wanted)
        tl.store(keys + at + rank, least, wanted)


@triton.jit(do_not_specialize=["steps", "size"])
def _scan(
    queries: tl.tensor,
    query_norms: tl.tensor,
    homes: tl.tensor,
    codes: tl.tensor,
    norms: tl.tensor,
    members: tl.tensor,
    lists: tl.tensor,
    keys: tl.tensor,
    found: tl.tensor,
    steps: tl.tensor,
    size: tl.tensor,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    QUERIES: tl.constexpr,
) -> None:
    """Squared distances as |q|² + |r|² - 2 q·r. `lists` is (cells, splits, steps) tile numbers."""
    first, split = tl.program_id(0).to(tl.int64) * QUERIES, tl.program_id(1)
    listed = (
        lists + (tl.load(homes + first // 128).to(tl.int64) * tl.num_programs(1) + split) * steps
    )
    query, place, depth = tl.arange(0, QUERIES), tl.arange(0, 128), tl.arange(0, DEPTH)
    own = tl.load(query_norms + first + query)
    left = queries + first * COLUMNS + (query[:, None] * COLUMNS + depth[None, :])
    within = place[None, :] * COLUMNS + depth[:, None]
    best = tl.full([QUERIES, 128], 4 * _NOBODY, tl.float32)
    second = tl.full([QUERIES, 128], 4 * _NOBODY, tl.float32)
    if COLUMNS == DEPTH:
        held = tl.load(left)
    for step in range(steps):
        start = tl.load(listed + step).to(tl.int64) * 128
        if COLUMNS == DEPTH:
            dots = tl.dot(held, tl.load(codes + start * COLUMNS + within))
        else:
            dots = tl.zeros([QUERIES, 128], tl.float32)
            for column in range(0, COLUMNS, DEPTH):
                right = tl.load(codes + start * COLUMNS + column + within)
                dots = tl.dot(tl.load(left + column), right, dots)
        distances = own[:, None] + tl.load(norms + start + place)[None, :] - 2 * dots
        best, second = _offer(best, second, distances, step)
    at = ((first + query) * tl.num_programs(1) + split) * size
    _emit(best, second, listed, members, keys, found, at, size, query >= 0)


@triton.jit(do_not_specialize=["steps", "taken", "size"])
def _scan_exactly(
    queries: tl.tensor,
    numbers: tl.tensor,
    blurred: tl.tensor,
    homes: tl.tensor,
    rows: tl.tensor,
    members: tl.tensor,
    scale: tl.tensor,
    lists: tl.tensor,
    keys: tl.tensor,
    found: tl.tensor,
    steps: tl.tensor,
    taken: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    QUERIES: tl.constexpr,
) -> None:
    """The same for the `blurred` queries, from the differences of float32 rows."""
    first, split = tl.program_id(0).to(tl.int64) * QUERIES, tl.program_id(1)
    query = first + tl.arange(0, QUERIES)
    wanted = tl.load(blurred + query)
    if tl.max(wanted.to(tl.int32), 0) > 0:
        cell = tl.load(homes + first // 128).to(tl.int64)
        listed = lists + (cell * tl.num_programs(1) + split) * steps
        left = queries + tl.maximum(tl.load(numbers + query), 0).to(tl.int64) * stride
        best = tl.full([QUERIES, 128], 4 * _NOBODY, tl.float32)
        second = tl.full([QUERIES, 128], 4 * _NOBODY, tl.float32)
        factor = tl.load(scale) * tl.load(scale)
        for step in range(taken):
            row = tl.load(members + tl.load(listed + step) * 128 + tl.arange(0, 128))
            right, sums = rows + tl.maximum(row, 0).to(tl.int64) * stride, tl.zeros_like(best)
            for column in range(width):
                gaps = tl.load(left + column)[:, None] - tl.load(right + column)[None, :]
                sums += gaps * gaps
            sums = tl.minimum(sums * factor + 1e-30, _NOBODY / 4)  # never a subnormal key
            best, second = _offer(best, second, tl.where(row[None, :] >= 0, sums, _NOBODY), step)
        at = (query * tl.num_programs(1) + split) * size
        _emit(best, second, listed, members, keys, found, at, size, wanted)


def split_lists(lists: Tensor, spare: int, size: int, at_least: int = 1) -> Tensor:
    """(cells, splits, steps): each list dealt out in turns, and filled up with the tile `spare`."""
    n_cells, length = lists.shape
    splits = min(length, max(at_least, -(-size // _PER_SPLIT), -(-length // MOST_STEPS)))
    lists = torch.nn.functional.pad(lists, (0, -length % splits), value=spare)
    return lists.view(n_cells, -1, splits).mT.contiguous()


def shortlist(
    queries: Tiles, homes: Tensor, base: Tiles, lists: Tensor, size: int, rank: int
) -> Tensor:
    """For each place of `queries`, about the `size` nearest rows of `base`, nearest first.

    A tile of queries scans `lists[its home]`. `rank` is that of the last neighbor that matters.
    """
    (n_cells, splits, steps), n, coder = lists.shape, len(queries.members), base.coder
    each = min(2 * TILE, size)
    if steps > 2:  # a split then holds about its share of the neighbors
        each = min(each, max(64, 2 * size // splits + 16))
    keys = base.norms.new_empty((n, splits * each))
    found = torch.empty_like(keys, dtype=torch.int32)
    held, depth = block(_HELD, TILE), coder.columns if coder.columns <= 128 else _DEPTH
    launch(
        _scan,
        (n // held, splits),
        *(queries.codes, queries.norms, homes, base.codes, base.norms, base.members),
        *(lists, keys, found, steps, each, coder.columns, depth, held),
        num_warps=_WARPS,
        num_stages=_STAGES,
    )
    last = keys[:, rank] if splits == 1 else keys.topk(rank + 1, largest=False).values[:, rank]
    blurred, held = (last < queries.norms * _BLUR) & (queries.members >= 0), block(32, TILE)
    taken = steps if n_cells == 1 else min(steps, -(-_EXACT_STEPS // splits))
    launch(
        _scan_exactly,
        (n // held, splits),
        *(queries.rows, queries.members, blurred, homes, base.rows, base.members, coder.scale),
        *(lists, keys, found, steps, taken, each, coder.width, base.rows.shape[1], held),
    )
    return found if splits == 1 else found.gather(1, keys.argsort(stable=True)[:, :size])


@triton.jit(do_not_specialize=["n_pairs", "size"])
def _measure(
    queries: tl.tensor,
    heads: tl.tensor,
    rows: tl.tensor,
    tails: tl.tensor,
    out: tl.tensor,
    n_pairs: tl.tensor,
    size: tl.tensor,
    stride: tl.tensor,
    PAIRS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    pair = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    head = tl.load(heads + pair // size, pair < n_pairs, -1).to(tl.int64)[:, None]
    tail = tl.load(tails + pair, pair < n_pairs, -1).to(tl.int64)[:, None]
    sums = tl.zeros([PAIRS, DEPTH], tl.float32)
    for first in range(0, stride, DEPTH):
        column = first + tl.arange(0, DEPTH)[None, :]
        inside = (head >= 0) & (tail >= 0) & (column < stride)
        gaps = tl.load(queries + head * stride + column, inside, 0.0)
        gaps -= tl.load(rows + tail * stride + column, inside, 0.0)
        sums += gaps * gaps
    tl.store(out + pair, tl.sum(sums, 1), pair < n_pairs)


def measure(queries: Tensor, heads: Tensor, rows: Tensor, tails: Tensor) -> Tensor:
    """The squared distance from each head to each of its tails, and infinity to a tail of -1."""
    out, pairs = torch.empty_like(tails, dtype=torch.float32), block(32, 4096)
    grid, sizes = (triton.cdiv(tails.numel(), pairs),), (tails.numel(), tails.shape[1])
    launch(_measure, grid, queries, heads, rows, tails, out, *sizes, rows.shape[1], pairs, 32)
    return out.masked_fill_(tails < 0, torch.inf)
