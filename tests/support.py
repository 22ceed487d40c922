"""Data and plain references that several test files use."""

import os
import subprocess
import sys

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from briskmap import UMAP
from briskmap.metrics.space import fit_space
from briskmap.neighbors.build import SearchOptions, build_index


def blobs(n, d=20, centers=6, seed=0):
    """Clusters that each vary along five directions, with a little noise in all."""
    rng = np.random.default_rng(seed)
    labels, directions = rng.integers(centers, size=n), rng.normal(size=(centers, 5, d))
    X = 4 * rng.normal(size=(centers, d))[labels] + 0.1 * rng.normal(size=(n, d))
    X += np.einsum("ij,ijk->ik", rng.normal(size=(n, 5)), directions[labels]) / 2
    return X.astype(np.float32), labels


def embed(X, **parameters):
    return UMAP(**{"random_state": 0, **parameters}).fit_transform(X)


def fitted(X, **parameters):
    return UMAP(**{"random_state": 0, **parameters}).fit(X)


def search(X, k=14, metric="euclidean", approximate=False, **kwds):
    space = fit_space(X, metric, kwds)
    return build_index(space, space.prepare(X).rows, SearchOptions(k, 0, approximate))


def recall(X, indices, metric="euclidean", rows=None):
    """The share of listed neighbors that are no farther than the true last one."""
    rows = np.arange(0, len(X), 1 + len(X) // 300) if rows is None else rows
    distances = cdist(X[rows], X, metric)
    distances[np.arange(len(rows)), rows] = np.inf
    last = np.sort(distances, axis=1)[:, indices.shape[1] - 1, None]
    return np.mean(np.take_along_axis(distances, indices[rows], 1) <= last * (1 + 1e-6))


def nearest(points, k=15):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors()[1]


def kept(X, Y):
    """The share of each row's 15 nearest that are among its 15 nearest in the layout."""
    return (nearest(X)[:, :, None] == nearest(Y)[:, None]).any(axis=2).mean()


def purity(Y, labels):
    return np.mean(labels[nearest(Y, 5)] == labels[:, None])


def python(script, **variables):
    """Start a script in a new process. `output` waits for it."""
    folders = filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)


def output(process):
    printed, errors = process.communicate(timeout=500)
    assert process.returncode == 0, errors
    return printed.strip()
