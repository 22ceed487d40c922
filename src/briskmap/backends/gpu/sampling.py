"""The device's versions of the steps that order points, draw edges and coarsen a graph."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from briskmap.backends.gpu.tensors import (
    DeviceGraph,
    block,
    counting,
    draws,
    launch,
    segment_sums,
    upload,
)
from briskmap.initialize import starts
from briskmap.layout import levels, sampling
from briskmap.layout.sampling import PHASES, dilated_grid
from briskmap.runtime.arrays import LANES
from briskmap.runtime.random import uniform


@cache
def _grid(n_axes: int, device: torch.device) -> Tensor:
    """(axes, cells): each cell's share of a Z-order code."""
    return torch.stack([upload(dilated_grid(n_axes), device).int() << i for i in range(n_axes)])


@sampling.spatial_order.register
def _(points: Tensor, key: int) -> Tensor:
    axes = points[:, :6].T.contiguous()
    grid, (lows, highs) = _grid(len(axes), axes.device), axes.aminmax(dim=1, keepdim=True)
    extent = (highs - lows).max().clamp(min=1e-20)
    shifts = axes.new_tensor((uniform(key, (1, len(axes))).T + 1) / 4)
    cells = (((axes - lows) / extent + shifts) * (grid.shape[1] / 1.501)).long()
    codes = grid.gather(1, cells.clamp_(0, grid.shape[1] - 1)).sum(0, dtype=torch.int32)
    return codes.argsort(stable=True).int()


@triton.jit(do_not_specialize=["n", "n_blocks"])
def _sample_edges(
    indptr: tl.tensor,
    columns: tl.tensor,
    totals: tl.tensor,
    order: tl.tensor,
    places: tl.tensor,
    keys: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    n_blocks: tl.tensor,
    PHASES: tl.constexpr,
    SLOTS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Systematic sampling: each mark bisects the running sum of its row's weights."""
    at = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    mark = tl.arange(0, PHASES * SLOTS)[None, :]
    row, bits = tl.load(order + at, at < n, 0), tl.load(keys + at, at < n, 0)
    first, stop = tl.load(indptr + row).to(tl.int64), tl.load(indptr + row + 1).to(tl.int64)
    before = tl.load(totals + first)
    degree = tl.load(totals + stop) - before
    share = (mark + 1 - (bits >> 44 & 0xFFFFF).to(tl.float32) / (1 << 20)) / (PHASES * SLOTS)
    goal = before + tl.minimum(tl.maximum((share * degree).to(tl.int64), 1), degree)
    edge, longest = first + tl.zeros_like(goal), tl.max(stop - first)
    jump = tl.full([], 1, tl.int64)
    while 2 * jump < longest:
        jump *= 2
    while jump > 0:
        inside = edge + jump < stop
        edge += tl.where(inside & (tl.load(totals + edge + jump, inside, 0) < goal), jump, 0)
        jump //= 2
    drawn = (at < n) & (degree > 0) & (mark >= 0)
    tail = tl.load(places + tl.load(columns + edge, drawn, 0), drawn, 0)
    phase = (mark + bits) & (PHASES - 1)
    place = ((phase * n_blocks + at // 16) * SLOTS + mark // PHASES) * 16 + at % 16
    tl.store(out + place, tail, at < n_blocks * 16)


def _sample(graph: DeviceGraph, order: Tensor, places: Tensor, keys: Tensor, slots: int) -> Tensor:
    n, n_blocks, rows = len(order), triton.cdiv(len(order), LANES), block(32, 2048)
    out = order.new_empty((PHASES, n_blocks, slots, LANES))
    arrays = graph.indptr, graph.indices, graph.totals, order, places, keys, out
    launch(_sample_edges, (triton.cdiv(n, rows),), *arrays, n, n_blocks, PHASES, slots, rows)
    return out


@sampling.sample_edges.register
def _(graph: DeviceGraph, order: Tensor, places: Tensor, key: int, slots: int) -> Tensor:
    return _sample(graph, order, places, draws(order, key, len(order)), slots)


@sampling.sample_lists.register
def _(indices: Tensor, weights: Tensor, places: Tensor, keys: Tensor, slots: int) -> Tensor:
    n, k = indices.shape
    graph = DeviceGraph(counting(keys, n + 1).long() * k, indices.clamp(min=0), weights.view(-1))
    return _sample(graph, counting(keys, n), places, keys, slots)


@levels.choose_groups.register
def _(graph: DeviceGraph, key: int) -> Tensor:
    n = graph.shape[0]
    seeds, everyone = draws(graph.data, key, n) % levels.SEED_SHARE == 0, counting(graph.data, n)
    edges = seeds[graph.indices].nonzero()[:, 0]
    heads = torch.searchsorted(graph.indptr.long(), edges, right=True) - 1
    # A weight's bits and then a column, turned so that the first of equals is the greatest.
    ranked = graph.data[edges].view(torch.int32).long() << 32 | n - graph.indices[edges]
    best = ranked.new_zeros(n).scatter_reduce_(0, heads, ranked, "amax")
    parents = torch.where(seeds | (best == 0), everyone, n - best.int())
    return ((parents == everyone).cumsum(0, dtype=torch.int32) - 1)[parents]


@levels.graph_of_pairs.register
def _(heads: Tensor, tails: Tensor, linked: Tensor, n: int) -> DeviceGraph:
    heads, tails = heads[linked].long(), tails[:, linked].long()
    edges = torch.cat([heads << 32 | tails, tails << 32 | heads]).view(-1).sort().values
    starts = torch.searchsorted(edges, counting(edges, n + 1).long() << 32)
    return DeviceGraph(starts, edges.int(), torch.ones_like(edges, dtype=torch.float32))


@starts.smoothed.register
def _(start: Tensor, graph: DeviceGraph) -> Tensor:
    spread = torch.nn.functional.pad(start, (0, 1), value=1)
    for _ in range(starts.SMOOTHING):
        for some in spread.split(5, dim=1):  # each edge holds these columns at once
            some[:] = segment_sums(some[graph.indices].mul_(graph.data[:, None]), graph.indptr)
    return torch.where(spread[:, -1:] > 1e-30, spread[:, :-1] / spread[:, -1:], start)
