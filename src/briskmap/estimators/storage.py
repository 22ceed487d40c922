"""An estimator in a file: its parameters, its input's columns and its model, under a version."""

import os
import struct
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from briskmap.model import archive, state
from briskmap.model.model import Model
from briskmap.model.state import Tree
from briskmap.runtime.threads import using

FORMAT, VERSION = "briskmap", 1
_FUNCTION = "<function>"
_FAULTS = (
    *(zipfile.BadZipFile, struct.error, NotImplementedError, OverflowError, RecursionError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def fitted_tree(model: Model, compact: bool = False) -> Tree:
    return {"format": FORMAT, "version": VERSION, "model": state.describe(model, compact)}


def _check_version(tree: Tree, source: object) -> None:
    if tree["version"] > VERSION:
        raise ValueError(
            f"{source} is in format version {tree['version']}, which is newer than this briskmap "
            f"reads ({VERSION}). Upgrade briskmap."
        )


def unpickled(tree: Tree, n_jobs: int | None) -> Model:
    _check_version(tree, "The pickled model")
    with using(n_jobs):
        return state.rebuild(tree["model"])


def _set_metric(tree: Tree, metric: Any) -> None:
    tree["parameters"]["metric"] = tree["model"]["options"]["rows"]["metric"] = metric
    tree["model"]["index"]["space"]["name"] = metric


def save(estimator: Any, model: Model, path: str | os.PathLike[str], compact: bool) -> None:
    tree, parameters = fitted_tree(model, compact), estimator.get_params()
    parameters |= {
        "tqdm_kwds": None,
        "precomputed_knn": None,
    }  # a terminal; a copy of the neighbors
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    for name in ("init", "n_epochs"):
        if not isinstance(parameters[name], list) and np.ndim(parameters[name]):
            parameters[name] = np.asarray(parameters[name])
    names = getattr(estimator, "feature_names_in_", None)
    tree |= {
        "parameters": parameters,
        "n_features": estimator.n_features_in_,
        "feature_names": None if names is None else list(names),
        "snapshots": getattr(estimator, "embedding_list_", None),
    }
    if callable(model.options.rows.metric):
        _set_metric(tree, _FUNCTION)
    archive.write(path, tree)


def load[Estimator](
    build: Callable[[Tree, Model], Estimator], path: str | os.PathLike[str], metric: Any
) -> Estimator:
    damaged = f"{path} is cut short, damaged or not a briskmap model"
    try:
        tree = archive.read(path)
        if tree["format"] != FORMAT or not isinstance(tree["version"], int):
            raise ValueError("it names another format")
    except _FAULTS as error:
        raise ValueError(f"{damaged}: {error}") from error
    _check_version(tree, path)
    if (tree.get("parameters", {}).get("metric") == _FUNCTION) != (metric is not None):
        raise ValueError(
            f"{path} was fitted with a metric function, and a file holds no code. "
            "Pass the function: load(path, metric=function)."
            if metric is None
            else f"{path} names its own metric, so load takes none."
        )
    try:
        if metric is not None:
            _set_metric(tree, metric)
        with using(tree["parameters"]["n_jobs"]):
            return build(tree, state.rebuild(tree["model"]))
    except _FAULTS as error:
        raise ValueError(f"{damaged}: {error}") from error
