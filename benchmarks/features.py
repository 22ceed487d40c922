"""The rows of the wide table.

A job takes a library, rows and labels, does what is not timed, and returns the call that is.
"""

import io
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import datasets
import jobs
import numba
import numpy as np
from jobs import OURS
from sklearn.metrics import pairwise_distances


@dataclass(frozen=True)
class Feature:
    job: Callable
    data: str = "patches"
    parameters: dict = field(default_factory=dict)
    most_rows: int = 70_000
    """The largest size that it runs at."""
    prepared: Callable | None = None
    """What turns the data into rows that suit the feature."""

    def rows(self, n):
        X, labels = (each[:n] for each in _loaded(self.data))
        return (X if self.prepared is None else self.prepared(X)), labels


_loaded = cache(datasets.load)
_FOLDER = tempfile.TemporaryDirectory()
MILLION = 1_000_000


def fit(library, X, labels, target=lambda X, labels: None, **parameters):
    y = target(X, labels)
    return lambda: jobs.new_estimator(library, 0, parameters).fit(X, y).embedding_


def aligned(library, X, labels):
    """Three slices, each of which shares half its rows with the next."""
    step = len(X) // 4
    slices = [X[t * step :][: 2 * step] for t in range(3)]
    relations = [{step + i: i for i in range(step)}] * 2
    return lambda: jobs.new_estimator(library, 0, {}, "AlignedUMAP").fit(
        slices, relations=relations
    )


_models = {}


def _fitted(library, X):
    """A model of the first nine tenths of X. Features that follow each other share it."""
    if X.shape not in _models:
        _models[X.shape] = jobs.new_estimator(library, 0, {}).fit(X[: len(X) * 9 // 10])
    return _models[X.shape]


def transform(library, X, labels, count=None):
    """The last tenth, or its `count` most varied rows, which are no copies of training rows."""
    new = X[len(X) * 9 // 10 :]
    return partial(
        _fitted(library, X).transform, new[np.sort(np.argsort(-new.std(axis=1))[:count])]
    )


def inverse(library, X, labels):
    model = _fitted(library, X)
    return partial(model.inverse_transform, model.embedding_[:100])


def update(library, X, labels):
    return partial(pickle.loads(pickle.dumps(_fitted(library, X))).update, X[len(X) * 9 // 10 :])


def save_and_load(library, X, labels):
    """Write a file, open it and place one row. The peer's way is a pickle."""
    model, path = _fitted(library, X), Path(_FOLDER.name, "model")

    def ours():
        model.save(path)
        import_module("briskmap").load(path).transform(X[-1:])

    def peer():
        with path.open("wb") as file:
            pickle.dump(model, file, protocol=5)
        with path.open("rb") as file:
            pickle.load(file).transform(X[-1:])

    return ours if library == OURS else peer


def trustworthiness(library, X, labels):
    layout = _fitted(library, X).embedding_
    if library == OURS:
        diagnose = partial(
            import_module("briskmap.diagnostics").Diagnosis, X[: len(layout)], layout
        )
        return lambda: diagnose().trustworthiness
    if len(X) > 10_000:
        raise TimeoutError("it sorts all rows for each row, in one call that cannot be stopped")
    vector = import_module("umap.validation").trustworthiness_vector
    return partial(vector, X[: len(layout)], layout, 15)


def picture(library, X, labels, edges=False):
    """Draw the points by label, or the graph, into a PNG file in memory."""
    import matplotlib.pyplot as plt

    model = _fitted(library, X)
    labels = labels[: len(model.embedding_)].astype(str)

    def draw():
        if library == OURS:
            plot = import_module("briskmap.plot")
            figure = plot.edges(model) if edges else plot.points(model, labels)
        else:
            plot = import_module("umap.plot")
            figure = (
                plot.connectivity(model) if edges else plot.points(model, labels=labels)
            ).figure
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return draw


def scanpy(library, X, labels, accelerated=False):
    """`neighbors`, then `umap`. The peer is scanpy on umap-learn's fastest engine."""
    import scanpy as sc

    neighbors, lay_out = sc.pp.neighbors, partial(sc.tl.umap, compatibility_layout=False, rng=None)
    if library == OURS and accelerated:
        import_module("briskmap").accelerate()
        neighbors, lay_out = sc.pp.neighbors, sc.tl.umap
    elif library == OURS:
        ours = import_module("briskmap.scanpy")
        neighbors, lay_out = ours.neighbors, ours.umap

    def both():
        neighbors(cells := sc.AnnData(X), use_rep="X")
        lay_out(cells)
        return cells.obsm["X_umap"]

    return both


def accelerated(library, X, labels):
    if library == OURS:
        import_module("briskmap").accelerate()
    return lambda: import_module("umap").UMAP(compatibility_layout=False).fit_transform(X)


_PEER_SCRIPT = """
import sys, polars, umap
rows = polars.read_csv(sys.argv[1]).to_numpy()
polars.DataFrame(umap.UMAP(compatibility_layout=False).fit_transform(rows)).write_csv(sys.argv[3])
"""


def command(library, X, labels):
    """A new process, from CSV to CSV. The peer has no command, so it is a short script."""
    table, out = Path(_FOLDER.name, "rows.csv"), Path(_FOLDER.name, "map.csv")
    import_module("polars").DataFrame(X).write_csv(table)
    program = ["-m", "briskmap", "embed"] if library == OURS else ["-c", _PEER_SCRIPT]
    words = [sys.executable, *program, table, "-o", out]
    return partial(subprocess.run, words, check=True, capture_output=True)


@numba.njit(fastmath=True)
def _own_metric(x, y):
    total = 0.0
    for i in range(len(x)):
        total += abs(x[i] - y[i])
    return total


def _bright(X):
    return (np.median(X, axis=1, keepdims=True) < X).astype(np.float32)


def _fit(data="patches", most_rows=70_000, prepared=None, **parameters):
    return Feature(fit, data, parameters, most_rows, prepared)


def _metric(name, **rest):
    return {name: _fit(metric=name, **rest)}


FEATURES = {
    **_metric("euclidean", most_rows=MILLION),
    **_metric("cosine", data="topics", most_rows=MILLION),
    **_metric("correlation"),
    **_metric("manhattan"),
    **_metric("chebyshev"),
    **_metric("minkowski", metric_kwds={"p": 3}),
    **_metric("canberra"),
    **_metric("braycurtis"),
    **_metric("mahalanobis", metric_kwds={"vinv": np.eye(108) + 0.5}),
    **_metric("hellinger"),
    **_metric("symmetric_kl", prepared=lambda X: X + 1),
    **_metric("ll_dirichlet", prepared=lambda X: X // 16 + 1),
    **_metric("hamming", prepared=lambda X: X // 16),
    **_metric("jaccard", prepared=_bright),
    **_metric("haversine", data="topics", prepared=lambda X: X[:, 1:3].copy()),
    **_metric("precomputed", most_rows=5000, prepared=pairwise_distances),
    "a Numba function": _fit(metric=_own_metric),
    "sparse cosine": _fit("words", metric="cosine"),
    "sparse euclidean": _fit("words"),
    "sparse manhattan": _fit("words", metric="manhattan"),
    "sparse jaccard": _fit("words", metric="jaccard"),
    "3 components": _fit("topics", n_components=3),
    "10 components": _fit("topics", MILLION, n_components=10),
    "50 components": _fit("topics", n_components=50),
    "5 neighbors": _fit(n_neighbors=5),
    "50 neighbors": _fit("topics", MILLION, n_neighbors=50),
    "200 neighbors": _fit(n_neighbors=200),
    "pca start": _fit(init="pca"),
    "spectral start": _fit("topics", MILLION, init="spectral"),
    "random start": _fit(init="random"),
    "on a sphere": _fit(output_metric="haversine"),
    "classes": _fit(most_rows=MILLION, target=lambda X, labels: labels),
    "continuous target": _fit(target=lambda X, labels: X.std(axis=1), target_metric="l2"),
    "densMAP": _fit("topics", MILLION, densmap=True),
    "aligned": Feature(aligned),
    "transform a tenth": Feature(transform, most_rows=MILLION),
    "transform one row": Feature(transform, parameters={"count": 1}, most_rows=MILLION),
    "inverse of 100 points": Feature(inverse, most_rows=MILLION),
    "update by a tenth": Feature(update, most_rows=MILLION),
    "save and load": Feature(save_and_load, most_rows=MILLION),
    "trustworthiness": Feature(trustworthiness),
    "plot points": Feature(picture, most_rows=MILLION),
    "plot edges": Feature(picture, parameters={"edges": True}, most_rows=MILLION),
    "command": Feature(command, most_rows=MILLION),
    "briskmap.scanpy": Feature(scanpy, "topics", most_rows=MILLION),
    # These come last, since they change the process.
    "accelerate(), UMAP": Feature(accelerated, "topics"),
    "accelerate(), scanpy": Feature(scanpy, parameters={"accelerated": True}),
}
