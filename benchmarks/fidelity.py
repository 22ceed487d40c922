"""How true a layout is to its rows, and how many of the true neighbours a search found."""

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_mutual_info_score, pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

K = 15
TOLERANCES = {"local": 0.005, "triplet": 0.015, "label": 0.015, "cluster": 0.08, "recall": 0.01}


class Truth:
    """What the measures need from the input, computed once for all layouts of a data set."""

    def __init__(self, X, labels, metric):
        rng, n = np.random.default_rng(0), X.shape[0]
        self.labels = labels
        self.rows = rng.choice(n, min(n, 2000), replace=False)
        self.clustered = rng.choice(n, min(n, 10_000), replace=False)
        self.triplets = rng.integers(n, size=(3, 20_000))
        self.nearest = self.in_input(X, metric)
        self.nearer = _first_is_nearer(X, self.triplets, metric)

    def in_input(self, X, metric):
        """The 200 nearest other rows of each of `rows`."""
        nearest = []
        for rows in np.array_split(self.rows, 40):
            distances = _distances(X, rows, metric)
            distances[np.arange(len(rows)), rows] = np.inf
            some = np.argpartition(distances, 200, axis=1)[:, :200]
            order = np.take_along_axis(distances, some, 1).argsort(axis=1, kind="stable")
            nearest.append(np.take_along_axis(some, order, 1))
        return np.concatenate(nearest)

    def in_layout(self, Y):
        found = NearestNeighbors(n_neighbors=K + 1).fit(Y).kneighbors(Y[self.rows])[1]
        return np.array([row[row != i][:K] for row, i in zip(found, self.rows, strict=True)])

    def recall(self, indices):
        """Share of the exact neighbours among `indices`, one list for each of `rows` and itself."""
        return _overlap(self.nearest[:, : indices.shape[1] - 1], indices)

    def score(self, Y):
        Y = np.nan_to_num(Y)  # the peer gives NaN for isolated rows
        found = self.in_layout(Y)
        scores = {
            "local": _overlap(self.nearest[:, :K], found),
            "triplet": np.mean(self.nearer == _first_is_nearer(Y, self.triplets, "euclidean")),
        }
        if self.labels is not None:
            votes = [np.bincount(row).argmax() for row in self.labels[found]]
            scores["label"] = np.mean(votes == self.labels[self.rows])
            finder = HDBSCAN(len(self.clustered) // 100, min_samples=10, copy=True)
            clusters = finder.fit_predict(Y[self.clustered])
            scores["cluster"] = adjusted_mutual_info_score(self.labels[self.clustered], clusters)
        return {name: float(value) for name, value in scores.items()}


def _distances(X, rows, metric):
    if metric == "jaccard":  # by a matrix product, which is many times faster than SciPy's loop
        shared, counts = X[rows] @ X.T, X.sum(axis=1)
        return 1 - shared / np.maximum(counts[rows, None] + counts - shared, 1)
    return pairwise_distances(X[rows], X, metric=metric, n_jobs=-1 if metric == "manhattan" else 1)


def _overlap(true, found):
    return float((true[:, :, None] == found[:, None, :]).any(axis=2).mean())


def _first_is_nearer(X, triplets, metric):
    anchor, first, second = (X[rows] for rows in triplets)
    return _paired(anchor, first, metric) < _paired(anchor, second, metric)


def _paired(A, B, metric):
    match metric:
        case "euclidean":
            return np.linalg.norm(A - B, axis=1)
        case "manhattan":
            return np.abs(A - B).sum(axis=1)
        case "jaccard":
            return (A != B).sum(axis=1) / np.maximum((A + B > 0).sum(axis=1), 1)
        case "cosine":
            return 1 - (sp.csr_array(normalize(A)) * sp.csr_array(normalize(B))).sum(axis=1)
    raise ValueError(f"no paired distance for {metric}")


def scores(truth, result):
    """Each measure's mean over the repeated fits."""
    each = [truth.score(layout) for layout in result["layouts"]]
    for measures, found in zip(each, result["neighbors"], strict=True):
        if found is not None:
            measures["recall"] = truth.recall(found)
    return {name: float(np.mean([measures[name] for measures in each])) for name in each[0]}
