"""The graph stage on the device. `graph/bandwidths.py` and `graph/union.py` give the formulas."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from briskmap.backends.gpu.tensors import block, counting, download, launch, upload
from briskmap.graph.bandwidths import NARROWEST, goals
from briskmap.graph.build import GraphOptions, cut_distance
from briskmap.graph.union import csr
from briskmap.values import Graph, Neighbors


@triton.jit
def _at_rank(
    known: tl.tensor, rank: tl.tensor, copies: tl.tensor, count: tl.tensor, slot: tl.tensor
) -> tl.tensor:
    """The distance at a whole rank, where copies do not count."""
    wanted = tl.where(rank == 0, 0, tl.maximum(tl.minimum(copies + rank, count) - 1, 0))
    found = tl.sum(tl.where(slot == wanted[:, None], known, 0.0), 1)
    return tl.where(rank == 0, tl.minimum(found, 0.0), found)


@triton.jit(do_not_specialize=["n", "k", "whole"])
def _memberships(
    distances: tl.tensor,
    goals: tl.tensor,
    out: tl.tensor,
    limit: tl.tensor,
    narrowest: tl.tensor,
    share: tl.tensor,
    whole: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """Weights 2 ** (-s * gap) that sum to `goals[count]`, by Newton's method on the sum's log."""
    row, slot = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, K)[None, :]
    inside = (row[:, None] < n) & (slot < k)
    d = tl.load(distances + row[:, None] * k + slot, inside, float("inf"))
    present = d < limit
    known, count = tl.where(present, d, 0.0), tl.sum(present.to(tl.int32), 1)
    copies = tl.where(tl.min(known, 1) >= 0, tl.sum((present & (d == 0)).to(tl.int32), 1), 0)
    rho = _at_rank(known, whole, copies, count, slot)
    rho += share * (_at_rank(known, whole + 1, copies, count, slot) - rho)
    size = tl.max(tl.abs(known), 1)
    size = tl.where(size > 0, size, 1.0)[:, None]
    mean = tl.sum(tl.abs(known) / size, 1) / (count + 1)
    most = 1.4426950408889634 / narrowest / tl.maximum(mean, 1.0 / (k + 1))
    gaps, goal = tl.maximum(known - rho[:, None], 0.0) / size, tl.load(goals + count)
    s = tl.zeros([ROWS], tl.float32)
    for _ in range(24):
        weights = tl.where(present, tl.exp2(-s[:, None] * gaps), 0.0)
        sums = tl.maximum(tl.sum(weights, 1), 1e-30)
        excess = tl.maximum(tl.log2(sums / tl.maximum(goal, 1e-30)), 0.0)
        s = tl.minimum(s + excess * sums / tl.maximum(tl.sum(weights * gaps, 1), 1e-30), most)
    weights = tl.where(present, tl.exp2(tl.maximum(-s[:, None] * gaps, -100.0)), 0.0)
    tl.store(out + row[:, None] * k + slot, weights, inside)


def edge_weights(neighbors: Neighbors, options: GraphOptions, device: torch.device) -> Tensor:
    (n, k), distances = neighbors.distances.shape, upload(neighbors.distances, device)
    out, width = torch.empty_like(distances), triton.next_power_of_2(k)
    rows = max(1, block(1024, 1 << 16) // width)
    whole, share = divmod(options.local_connectivity, 1)
    numbers = float(cut_distance(neighbors, options)), NARROWEST, float(share), int(whole), n, k
    arrays = distances, distances.new_tensor(goals(k)), out
    launch(_memberships, (triton.cdiv(n, rows),), *arrays, *numbers, rows, width)
    return out


def fuzzy_graph(neighbors: Neighbors, options: GraphOptions, device: torch.device) -> Graph:
    weights, tails = edge_weights(neighbors, options, device), upload(neighbors.indices, device)
    n, kept, mix = len(tails), weights > 0, options.set_op_mix_ratio
    heads = counting(tails, n)[:, None].expand_as(tails)[kept].long()
    tails, weights = tails[kept].long(), weights[kept]
    edges = torch.cat([heads << 32 | tails, tails << 32 | heads])
    del heads, tails, kept
    edges, order = edges.sort()
    a = weights.repeat(2)[order]
    del order, weights
    # An edge that both its ends have comes twice in a row, and the first takes both weights.
    twice = edges == edges.roll(-1)
    b = a.roll(-1) * twice
    joined = (a + b).mul_(mix).addcmul_(a, b, value=1 - 2 * mix).clamp_(max=1)
    joined = torch.where(twice, joined, a * mix)
    kept = (joined > 0) & ~twice.roll(1)
    edges = edges[kept]
    starts = torch.searchsorted(edges, counting(edges, n + 1).long() << 32)
    return csr(download(joined[kept]), download(edges.int()), download(starts), n)
