"""An estimator in a file: its parameters, its input's columns and its model, under a version."""

import os
import struct
import zipfile
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from briskmap.model import archive, state
from briskmap.model.model import Model
from briskmap.model.state import Tree
from briskmap.runtime.threads import using

FORMAT, VERSION = "briskmap", 2
FUNCTION = "<function>"
_HOMES = {"UMAP": "umap", "AlignedUMAP": "aligned", "ParametricUMAP": "parametric"}
_FAULTS = (
    *(zipfile.BadZipFile, struct.error, NotImplementedError, OverflowError, RecursionError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


class ArgumentError(ValueError):
    """A fault in what was passed to `load`, not in the file."""


def fitted_tree(model: Model, compact: bool = False) -> Tree:
    return {"format": FORMAT, "version": VERSION, "model": state.describe(model, compact)}


def columns_of(estimator: Any) -> Tree:
    """The input's columns, as a saved tree has them."""
    names = getattr(estimator, "feature_names_in_", None)
    names = None if names is None else list(names)
    return {"n_features": estimator.n_features_in_, "feature_names": names}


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


def _set_function(tree: Tree, name: str, function: Any) -> None:
    model, tree["parameters"][name] = tree["model"], function
    if name == "output_metric":
        model["options"]["layout"][name] = function
    else:
        model["options"]["rows"][name] = model["index"]["space"]["name"] = function


def describe(parameters: dict[str, Any], model: Model, compact: bool) -> Tree:
    """The tree of a UMAP's model and parameters, less what a file cannot or need not hold."""
    parameters = parameters | {
        "tqdm_kwds": None,
        "precomputed_knn": None,
        "device": "cpu",
        "checkpoint": None,
    }
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    for name in ("init", "n_epochs"):
        if not isinstance(parameters[name], list) and np.ndim(parameters[name]):
            parameters[name] = np.asarray(parameters[name])
    if callable(parameters["target_metric"]):
        parameters["target_metric"] = FUNCTION
    if levels := (parameters["target_metric_kwds"] or {}).get("cat_hierarchy"):
        # JSON would turn the keys into text
        parameters["target_metric_kwds"] = {"cat_hierarchy": [[*dict(x).items()] for x in levels]}
    tree = fitted_tree(model, compact) | {"parameters": parameters}
    fitted = {
        "metric": model.options.rows.metric,
        "output_metric": model.options.layout.output_metric,
    }
    for name, value in fitted.items():
        if callable(value):
            _set_function(tree, name, FUNCTION)
    return tree


def rebuild(tree: Tree, functions: dict[str, Callable[..., Any] | None]) -> Model:
    """The model in a tree, with the user's functions in their places there."""
    for name, function in functions.items():
        if (tree["parameters"].get(name) == FUNCTION) != (function is not None):
            raise ArgumentError(
                f"The model was fitted with a {name} function, and a file holds no code. "
                f"Pass the function: load(path, {name}=function)."
                if function is None
                else f"The model names its own {name}, so load takes none."
            )
        if function is not None:
            _set_function(tree, name, function)
    with using(tree["parameters"]["n_jobs"]):
        return state.rebuild(tree["model"])


def load(
    path: str | os.PathLike[str], metric: Callable[..., Any] | None = None, **keywords: Any
) -> Any:
    """Open a file that an estimator's `save` wrote. It runs no code from the file.

    A model fitted with a function as `metric` or `output_metric` needs that function again.
    """
    damaged = f"{path} is cut short, damaged or not a briskmap model"
    try:
        tree = archive.read(path)
        if tree["format"] != FORMAT or not isinstance(tree["version"], int):
            raise ValueError("it names another format")
    except _FAULTS as error:
        raise ValueError(f"{damaged}: {error}") from error
    _check_version(tree, path)
    try:
        home = import_module(f"briskmap.estimators.{_HOMES[tree.get('estimator', 'UMAP')]}")
        return home.from_tree(tree, **keywords, **({"metric": metric} if metric else {}))
    except ArgumentError:
        raise
    except _FAULTS as error:
        raise ValueError(f"{damaged}: {error}") from error
