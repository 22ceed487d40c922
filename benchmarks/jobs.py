"""What is timed. Each job runs in a process of its own, which imports only the library it times."""

import importlib
import inspect
import logging
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import datasets
import numpy as np

OURS, PEER, OLD_PEER = "briskmap", "umap-learn", "umap-learn, 0.5 engine"
STAGES = ("rows", "neighbors", "graph", "start", "layout")
FITS = {
    "digits": ("digits", {}),
    "fashion": ("fashion", {}),
    "fashion_50": ("fashion", {"n_neighbors": 50}),
    "glosses": ("glosses", {"metric": "cosine"}),
    "glosses_5d": ("glosses", {"metric": "cosine", "n_components": 5, "min_dist": 0.0}),
    "million": ("million", {}),
    "glosses_tfidf": ("glosses_tfidf", {"metric": "cosine"}),
    "fashion_manhattan": ("fashion", {"metric": "manhattan"}),
    "fashion_jaccard": ("fashion_bits", {"metric": "jaccard"}),
    "tokens": ("tokens", {"metric": "cosine"}),
}


def environment(**extra):
    """The caller's environment, less what holds OpenBLAS back or stops bytecode caching."""
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in unset} | extra


def run(job, *arguments, **variables):
    """Call a function of any module here in a new process, with these environment variables."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job")
        path.write_bytes(pickle.dumps((Path(inspect.getfile(job)).stem, job.__name__, arguments)))
        subprocess.run([sys.executable, __file__, path], env=environment(**variables), check=True)
        return pickle.loads(path.read_bytes())


def new_estimator(library, seed, parameters, name="UMAP"):
    if library == OURS:
        return getattr(importlib.import_module("briskmap"), name)(random_state=seed, **parameters)
    estimator = getattr(importlib.import_module("umap"), name)
    return estimator(compatibility_layout=library == OLD_PEER, **parameters)


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def megabytes(field):
    """One of this process's figures in /proc: VmHWM is the peak, and RssAnon the private part."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 976.5625


@contextmanager
def stage_times():
    """Yields, for each stage's name, its seconds in each of the fits within."""
    stages, log = defaultdict(list), logging.getLogger("briskmap")

    def note(record):
        if hasattr(record, "stage"):
            stages[record.stage].append(record.seconds)

    log.setLevel(logging.DEBUG)
    log.addFilter(note)
    yield stages
    log.removeFilter(note)


def neighbors_of(model, library, rows):
    """These rows' neighbors, each itself among them. None where the peer searched exactly."""
    if library != OURS:
        found = getattr(model, "_knn_indices", None)
        return None if found is None else found[rows]
    fitted = model._model
    kinds = fitted.kinds[rows]
    return fitted.first[np.c_[kinds, fitted.neighbors.indices[kinds]]]


def compile_only(library, data, parameters):
    """Fill the library's cache on disk."""
    new_estimator(library, 0, parameters).fit(datasets.load(data)[0][:32_000])


def fit(library, data, parameters, repeats, recall_rows):
    """A warm-up fit, then `repeats` timed ones."""
    X = datasets.load(data)[0]
    new_estimator(library, 0, parameters).fit(X[:100_000])
    return timed_fits(library, X, parameters, repeats, recall_rows)


def timed_fits(library, X, parameters, repeats, recall_rows):
    result = defaultdict(list)
    with stage_times() as stages:
        for seed in range(repeats):
            seconds, model = timed(new_estimator(library, seed, parameters).fit, X)
            result["seconds"].append(seconds)
            result["layouts"].append(model.embedding_)
            result["neighbors"].append(neighbors_of(model, library, recall_rows))
            del model
    return {**result, "stages": dict(stages), "megabytes": megabytes("VmHWM")}


def serve(library, repeats):
    """Fit 60,000 rows of fashion, then place the other 10,000 and store the model."""
    from sklearn.neighbors import KNeighborsClassifier

    X, labels = datasets.load("fashion")
    train, test = X[:60_000], X[60_000:]

    def accuracy(model):
        classifier = KNeighborsClassifier(15).fit(model.embedding_, labels[:60_000])
        return classifier.score(model.transform(test), labels[60_000:])

    def median_seconds(function, inputs):
        return np.median([timed(function, each)[0] for each in inputs])

    model = new_estimator(library, 0, {}).fit(train)
    model.transform(test[:1])
    result = {
        "accuracy": accuracy(model),
        "10,000 rows, s": median_seconds(model.transform, [test] * repeats),
        "one row, ms": 1000 * median_seconds(model.transform, test[:500, None]),
        "pickle, MB": len(pickle.dumps(model)) / 1e6,
    }
    if library == OURS:
        import briskmap

        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"), compact=True)
            result["compact file, MB"] = path.stat().st_size / 1e6
            result["compact accuracy"] = accuracy(briskmap.load(path))
        updates, fits = [], []
        for _ in range(repeats + 1):
            fresh = new_estimator(library, 0, {})
            fits.append(timed(fresh.fit, X[:66_000])[0])
            updates.append(timed(fresh.fit(train).update, test[:6000])[0])
        result["update with 6,000 rows, s"] = np.median(updates[1:])
        result["fit 66,000 rows, s"] = np.median(fits[1:])
    return result


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    module, name, given = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(
        pickle.dumps(getattr(importlib.import_module(module), name)(*given))
    )
