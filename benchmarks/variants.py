"""Supervised fits and densMAP on fashion, beside umap-learn."""

import datasets
import jobs
import numpy as np
from fidelity import TOLERANCES, K, Truth
from jobs import OURS, PEER
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsClassifier
from tables import header, line


def fit_labeled(library, repeats):
    X, labels = datasets.load("fashion")
    train, known, results = X[:60_000], labels[:60_000].astype(int), []
    for seed in range(repeats + 1):
        seconds, model = jobs.timed(jobs.new_estimator(library, seed, {}).fit, train, known)
        votes = KNeighborsClassifier(K).fit(model.embedding_, known)
        results.append((seconds, votes.score(model.transform(X[60_000:]), labels[60_000:])))
    return np.median(results[1:], axis=0)[0], np.mean(results[1:], axis=0)[1]


def supervised(repeats):
    """Fit 60,000 rows with their labels, then vote on the labels of the other 10,000."""
    header("Supervised fashion", "Seconds", "Ratio", "Held-out accuracy")
    results = {library: jobs.run(fit_labeled, library, repeats) for library in (OURS, PEER)}
    for library, (seconds, accuracy) in results.items():
        ratio = f"**{results[PEER][0] / seconds:.1f}**" * (library == OURS)
        line(library, seconds, ratio, f"{accuracy:.3f}")


def densmap(repeats):
    """A row's radius is its mean squared distance to its 15 exact neighbors, in either space."""
    X, labels = datasets.load("fashion")
    truth = Truth(X, labels, "euclidean")
    inner = np.square(X[truth.rows, None] - X[truth.nearest[:, :K]]).sum(axis=2).mean(axis=1)
    del X

    def measures(Y):
        outer = np.square(KDTree(Y).query(Y[truth.rows], K + 1)[0]).mean(axis=1)
        return spearmanr(inner, outer).statistic, *truth.score(Y).values()

    header("densMAP on fashion", "Seconds", "Ratio", "Peak MB", "Radii", *list(TOLERANCES)[:4])
    job = "fashion", {"densmap": True}, repeats, truth.rows
    results = {library: jobs.run(jobs.fit, library, *job) for library in (OURS, PEER)}
    for library, result in results.items():
        seconds = np.median(result["seconds"])
        ratio = f"**{np.median(results[PEER]['seconds']) / seconds:.1f}**" * (library == OURS)
        scores = np.mean([measures(np.nan_to_num(Y)) for Y in result["layouts"]], axis=0)
        line(library, seconds, ratio, round(result["megabytes"]), *(f"{x:.3f}" for x in scores))
