"""The clusters that the eye sees on a map: stretches of points with empty space between them."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.runtime.threads import thread_count

_SAMPLE = 5000
_CORE = 10


def islands(points: Array, key: int) -> Array:
    """Each point's island, numbered from the largest, by DBSCAN on a sample.

    Every point joins the nearest island: leaving some out would widen the gaps to be tested.
    """
    some = points[sample(key, len(points), _SAMPLE)]
    if len(some) <= _CORE:
        return np.zeros(len(points), np.int32)
    spacing = np.median(KDTree(some).query(some, [_CORE])[0])
    radius = np.median(np.linalg.norm(some - np.median(some, axis=0), axis=1))
    # A gap is visible if it is wide both for the points beside it and for the whole map.
    reach = max(1.8 * spacing, 0.04 * radius, 1e-300)
    pieces = DBSCAN(reach, min_samples=_CORE // 2).fit_predict(some) + 1
    core = (pieces > 0) & (np.bincount(pieces)[pieces] >= _CORE)
    if not core.any():
        return np.zeros(len(points), np.int32)
    nearest = KDTree(some[core]).query(points, workers=thread_count())[1]
    return by_size(pieces[core][nearest])


def by_size(labels: Array) -> Array:
    """The same groups, numbered from the largest."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable")).astype(np.int32)[labels]


def homes(clusters: Array, true: Array) -> Array:
    """The cluster that holds over half of each row's true neighbors, or else the row's own."""
    theirs = np.sort(clusters[true], axis=1)
    middle = theirs[:, true.shape[1] // 2]  # a majority of a sorted row covers its middle
    return np.where(2 * (theirs == middle[:, None]).sum(axis=1) > true.shape[1], middle, clusters)
