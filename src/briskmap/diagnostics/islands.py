"""The clusters that the eye sees on a map: stretches of points with empty space between them."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.runtime.threads import thread_count

_SAMPLE = 30_000
_LINKS = 10
_NARROWEST = 0.025


def islands(points: Array, key: int) -> Array:
    """Each point's island, numbered from the largest.

    Points of a sample climb to peaks of density, and peaks join unless the pass between them is
    much sparser than either side. No point is left out, which would widen the gaps to be tested.
    """
    some = points[sample(key, len(points), _SAMPLE)]
    k, tree = int(np.clip(np.sqrt(len(some)) / 5, 3, 30)), KDTree(some)

    def spacing(places: Array) -> Array:
        return tree.query(places, [k + 1], workers=thread_count())[0][:, 0]

    spacings, near = spacing(some), tree.query(some, min(_LINKS + 1, len(some)))[1]
    densest = spacings.argsort(kind="stable")
    ranks = densest.argsort()  # without ties, so that no climb goes in a circle
    peaks = densest[np.minimum(ranks, ranks[near[:, : k + 1]].min(axis=1))]
    while (peaks != peaks[peaks]).any():
        peaks = peaks[peaks]
    heads, slots = np.nonzero(peaks[near] != peaks[:, None])
    tails = near[heads, slots]
    middles = spacing((some[heads] + some[tails]) / 2)
    passes = np.maximum(middles, np.maximum(spacings[heads], spacings[tails]))
    # A gap that is narrow for the whole map cannot be seen, however close the points beside it.
    narrow = _NARROWEST * np.median(np.linalg.norm(some - np.median(some, axis=0), axis=1))
    sparser = 1 + 2.7 / np.sqrt(k)  # a spacing from few neighbors varies more by chance
    sizes, sums = np.bincount(peaks), np.bincount(peaks, spacings)
    joined, order = DisjointSet(np.unique(peaks).tolist()), passes.argsort(kind="stable")
    for at in order:
        head, tail = peaks[heads[at]], peaks[tails[at]]
        if (pair := [joined[head], joined[tail]])[0] != pair[1]:
            usual = max(sums[pair] / sizes[pair])
            if passes[at] <= max(sparser * usual, narrow) or min(sizes[pair]) <= 2 * k:
                joined.merge(head, tail)
                sizes[joined[head]], sums[joined[head]] = sizes[pair].sum(), sums[pair].sum()
    labels = np.array([joined[peak] for peak in peaks.tolist()])
    return by_size(labels[tree.query(points, workers=thread_count())[1]])


def by_size(labels: Array) -> Array:
    """The same groups, numbered from the largest."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable")).astype(np.int32)[labels]


def homes(clusters: Array, true: Array) -> Array:
    """The cluster that holds over half of each row's true neighbors, or else the row's own."""
    theirs = np.sort(clusters[true], axis=1)
    middle = theirs[:, true.shape[1] // 2]  # a majority of a sorted row covers its middle
    return np.where(2 * (theirs == middle[:, None]).sum(axis=1) > true.shape[1], middle, clusters)
