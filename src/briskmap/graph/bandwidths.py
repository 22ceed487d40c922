"""Each row's rho and sigma, and the weights exp(-max(0, d - rho) / sigma) of its neighbors."""

import math
from dataclasses import dataclass

import numpy as np

from briskmap.runtime.access import load, store
from briskmap.runtime.arrays import LANES, Array, padded
from briskmap.runtime.elementary import exp2, log2
from briskmap.runtime.jit import kernel
from briskmap.runtime.threads import over
from briskmap.runtime.vector import full, mask_bits, minimum, where

_LOG2_E = 1.4426950408889634
NARROWEST = 1e-3  # the least sigma, as a share of the row's mean distance


@dataclass(frozen=True)
class Memberships:
    weights: Array
    rho: Array
    sigma: Array


@kernel
def _solve(gaps: Array, bounds: Array, weights: Array) -> None:
    """Find for each column the s ≤ bounds[1] at which Σ 2 ** (-s * gap) is bounds[0].

    The log of that sum is convex and falls with s, so Newton's method climbs to the answer from 0
    and never passes it. A negative gap marks a missing neighbor. s is written over bounds[1].
    """
    for lane in range(0, gaps.shape[1], LANES):
        goal, most, s = log2(load(bounds, (0, lane))), load(bounds, (1, lane)), full(0.0)
        for _ in range(64):
            sums = slopes = full(0.0)
            for rank in range(len(gaps)):
                gap = load(gaps, (rank, lane))
                weight = where(gap < 0.0, 0.0, exp2((0.0 - s) * gap))
                store(weights, (rank, lane), weight)
                sums += weight
                slopes += weight * gap
            store(bounds, (1, lane), s)
            excess = log2(sums) - goal
            moving = (excess > 2e-6) & (s < most)
            if not mask_bits(moving):
                break
            s = where(moving, minimum(s + excess * sums / slopes, most), s)


def _rho(distances: Array, counts: Array, local_connectivity: float) -> Array:
    """The distance at the (fractional) rank `local_connectivity`, where copies do not count."""
    zeros = (distances == 0).sum(axis=0) - (len(distances) - counts)  # a missing one reads as 0
    copies = zeros * (distances[0] >= 0)
    whole, share, everyone = int(local_connectivity), local_connectivity % 1, np.arange(len(counts))

    def at(rank: int) -> Array:
        if rank == 0:
            return np.minimum(distances[0], 0)
        return distances[np.maximum(np.minimum(copies + rank, counts) - 1, 0), everyone]

    return at(whole) + np.float32(share) * (at(whole + 1) - at(whole)) if share else at(whole)


def goals(k: int) -> list[float]:
    """The weights' sum, by how many of k neighbors are left. Too few aim at their own log."""
    return [math.log2((k if count > math.log2(k + 1) else count) + 1) for count in range(k + 1)]


def memberships(distances: Array, local_connectivity: float = 1) -> Memberships:
    """Weights that sum to log2(k + 1) over a row's k sorted distances. Infinity gets weight 0."""
    n, k = distances.shape
    weights, (rho, sigma) = np.empty((n, k), np.float32), np.empty((2, n), np.float32)
    sums = goals(k)

    def solve_some(start: int, stop: int) -> None:
        m, columns = stop - start, np.ascontiguousarray(distances[start:stop].T)
        present = columns < np.inf
        counts, known = present.sum(axis=0), np.where(present, columns, np.float32(0))
        rho[start:stop] = np.where(counts > 0, _rho(known, counts, local_connectivity), 0)
        sizes = np.abs(known).max(axis=0)
        sizes[sizes == 0] = 1
        means = np.abs(known / sizes).cumsum(axis=0)[-1] / (counts + 1)
        gaps = padded(np.where(present, np.maximum(known - rho[start:stop], 0) / sizes, -1))
        sharpest = _LOG2_E / NARROWEST / np.maximum(means, 1 / (k + 1))
        bounds, out = padded(np.stack([np.take(sums, counts), sharpest])), np.empty_like(gaps)
        _solve(gaps, bounds, out)
        weights[start:stop] = out[:, :m].T
        sigma[start:stop] = sizes * (_LOG2_E / np.maximum(bounds[1, :m], 1e-6))

    over(n, 1 + (1 << 17) // k, solve_some)
    return Memberships(weights, rho, sigma)
