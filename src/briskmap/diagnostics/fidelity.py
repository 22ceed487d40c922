"""How much of one set of distances another keeps."""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from briskmap.diagnostics.distances import Distances
from briskmap.runtime.arrays import Array, offsets
from briskmap.runtime.random import draws, sample
from briskmap.runtime.threads import over, thread_count
from briskmap.values import Neighbors

RANKED = 2000
_TRIPLETS = 20_000
_NEARBY = 0.05
_MEMBERS = 32  # stand for a cluster when its distance to others is measured


def neighbors_kept(source: Distances, true: Neighbors, shown: Neighbors) -> Array:
    """For each row, the share of its `shown` neighbors that are as near as its last true one.

    So a row that ties with a true neighbor counts as one.
    """
    distances = source.between(np.arange(len(source)), np.maximum(shown.indices, 0))
    last = true.distances[:, -1:]
    return (distances <= last + 1e-6 * np.abs(last)).mean(axis=1)


def rank_score(judge: Distances, lists: Array, key: int) -> float:
    """1 less the scaled sum of how far past k each listed neighbor ranks by `judge`.

    With the map's lists and the input as judge it is trustworthiness, and the other way round
    continuity (Venna and Kaski 2001). Above `RANKED` rows, ranks are estimated from a sample.
    """
    (n, k), rows = lists.shape, sample(key, len(lists), RANKED)
    listed, excess = judge.between(rows, np.maximum(lists[rows], 0)), np.empty(len(rows))

    def rank(start: int, stop: int) -> None:
        others = judge.between(rows[start:stop], rows[None])
        others[np.arange(stop - start), np.arange(start, stop)] = np.inf
        nearer = (others[:, None] < listed[start:stop, :, None]).sum(axis=2)
        excess[start:stop] = np.maximum(1 + nearer * (n - 1) / (len(rows) - 1) - k, 0).sum(axis=1)

    over(len(rows), 32, rank)
    return float(1 - 2 * excess.mean() / (k * (2 * n - 3 * k - 1)))


def triplet_accuracy(source: Distances, layout: Distances, key: int) -> float:
    """The share of random triplets of distinct rows whose nearer pair is the nearer on the map."""
    triplets = (draws(key, 3 * _TRIPLETS) % np.uint64(len(source))).astype(np.int32).reshape(-1, 3)
    triplets = triplets[(triplets != np.roll(triplets, 1, axis=1)).all(axis=1)]
    true, shown = (
        np.sign(np.diff(side.between(triplets[:, 0], triplets[:, 1:]))) for side in (source, layout)
    )
    return float(np.mean((true == shown)[true != 0])) if true.any() else np.nan


def rank_correlation(first: Array, second: Array) -> float:
    """Spearman's, or NaN where either side has fewer than three values or only one distinct."""
    if len(first) < 3 or first.min() == first.max() or second.min() == second.max():
        return np.nan
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def between_groups(side: Distances, groups: list[Array], key: int) -> Array:
    """The mean distance from the rows of each group to those of each other, on a sample."""
    chosen = [group[sample(key, len(group), _MEMBERS)] for group in groups]
    rows, sizes = np.concatenate(chosen), np.array([len(each) for each in chosen])
    distances, starts = side.between(rows, rows[None]).astype(np.float64), offsets(sizes)[:-1]
    return np.add.reduceat(np.add.reduceat(distances, starts), starts, 1) / np.outer(sizes, sizes)


def cluster_distances(source: Distances, layout: Distances, groups: list[Array], key: int) -> float:
    """The rank correlation of those distances, over the pairs of groups."""
    if len(groups) < 3:
        return np.nan
    pairs = np.triu_indices(len(groups), 1)
    return rank_correlation(*(between_groups(s, groups, key)[pairs] for s in (source, layout)))


def reliability(points: Array, true: Array, clusters: Array, key: int) -> Array:
    """For each row, the share of its true neighbors that are drawn nearby, in its own cluster.

    Nearby is within the radius that holds a twentieth of the rows, or three times the neighbors.
    """
    (n, k), some = true.shape, points[sample(key, len(points), 2000)]
    tree, count = KDTree(some), max(_NEARBY, 3 * k / n) * len(some)
    radii = tree.query(some, [min(len(some), 1 + round(count))])[0][:, 0]
    squares = np.square(radii[tree.query(points, workers=thread_count())[1]])
    near = np.zeros(n)
    for column in true.T:
        offsets = points.take(column, axis=0) - points
        within = np.einsum("ij,ij->i", offsets, offsets) <= squares
        near += within & (clusters[column] == clusters)
    return near / k
