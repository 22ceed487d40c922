"""The two comparisons of the UMAP paper (McInnes, Healy and Melville 2018, section 5)."""

from functools import cache

import datasets
import jobs
import numpy as np
from jobs import OURS, PEER
from scipy.spatial import procrustes
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from tables import header, line

TSNE = "openTSNE"
METHODS = OURS, PEER, TSNE, "PCA"
METRICS = {"digits": "euclidean", "fashion": "euclidean", "glosses": "cosine"}
VOTERS = 10, 20, 40, 80, 160, 320
SHARES = 0.05, 0.1, 0.2, 0.5


def _subsample(n, share, seed):
    return np.sort(np.random.default_rng(seed).permutation(n)[: round(share * n)])


def embed(method, data, shares, seeds):
    """For each seed and share, the seconds and the layout of a fit of that share of the rows."""
    X, parameters = datasets.load(data)[0], {"metric": METRICS[data]}

    def fit(rows, seed):
        if method == TSNE:
            import openTSNE

            return np.array(openTSNE.TSNE(n_jobs=-1, random_state=seed, **parameters).fit(rows))
        if method == "PCA":
            return PCA(2, random_state=seed).fit_transform(rows)
        return jobs.new_estimator(method, seed, parameters).fit_transform(rows)

    return [
        [
            jobs.timed(fit, X[_subsample(len(X), share, seed)], 100 * seed + round(99 * share))
            for share in shares
        ]
        for seed in seeds
    ]


@cache
def whole(method, data):
    """The seconds and the layout of one fit of all rows."""
    return jobs.run(embed, method, data, [1], [0])[0][0]


def _accuracies(layout, labels):
    right = np.zeros(len(VOTERS))
    for known, asked in StratifiedKFold(10, shuffle=True, random_state=0).split(layout, labels):
        finder = NearestNeighbors(n_neighbors=max(VOTERS), n_jobs=-1).fit(layout[known])
        votes = labels[known][finder.kneighbors(layout[asked], return_distance=False)]
        for at, k in enumerate(VOTERS):
            winners = [np.bincount(row).argmax() for row in votes[:, :k]]
            right[at] += np.sum(winners == labels[asked])
    return right / len(labels)


def classifier(repeats):
    """The accuracy of a vote of k neighbors in the layout, by tenfold cross-validation."""
    header("Data", "Method", *(f"k = {k}" for k in VOTERS))
    for data in METRICS:
        labels = datasets.load(data)[1]
        for method in METHODS:
            accuracies = _accuracies(whole(method, data)[1], labels)
            line(data * (method == OURS), method, *(f"{each:.3f}" for each in accuracies))


def _distances(full, fits, seed):
    """Each fit's root-mean-square gap to `full` after Procrustes alignment, in radii of the map."""
    return [
        np.sqrt(procrustes(full[_subsample(len(full), share, seed)], layout)[2])
        for share, (_, layout) in zip(SHARES, fits, strict=True)
    ]


def stability(repeats):
    """How far a subsample's own layout lies from the same rows in the layout of all."""
    header("Data", "Method", *(f"{share:.0%} of the rows" for share in SHARES))
    for data in METRICS:
        seeds = range(repeats * (10 if data == "digits" else 1))  # small maps vary far more
        for method in METHODS:
            if method == TSNE:
                runs = [[whole(method, data), *jobs.run(embed, method, data, SHARES, [0])[0]]]
            else:
                runs = jobs.run(embed, method, data, (1, *SHARES), seeds)
            each = [_distances(full, fits, seed) for seed, ((_, full), *fits) in enumerate(runs)]
            line(data * (method == OURS), method, *(f"{x:.3f}" for x in np.mean(each, axis=0)))
