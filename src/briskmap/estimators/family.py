"""What AlignedUMAP and ParametricUMAP share: most of UMAP's parameters, and their saved form."""

from collections.abc import Collection, Mapping
from dataclasses import field, fields, make_dataclass
from typing import Any

import numpy as np

from briskmap.estimators import storage
from briskmap.estimators.settings import Settings
from briskmap.model.state import Tree

_OF_UMAP_ALONE = (
    *("output_metric", "output_metric_kwds", "transform_mode", "precomputed_knn", "umato"),
    *(
        "densmap",
        "dens_lambda",
        "dens_frac",
        "dens_var_shift",
        "output_dens",
        "memory",
        "checkpoint",
    ),
)
SHARED = tuple(each.name for each in fields(Settings) if each.name not in _OF_UMAP_ALONE)


def shared_settings(positional: Collection[str] = ()) -> Any:
    """A dataclass of those parameters, to inherit from. The others are keyword-only."""
    specs = [
        (each.name, each.type, field(default=each.default, kw_only=each.name not in positional))
        for each in fields(Settings)
        if each.name in SHARED
    ]
    return make_dataclass("SharedSettings", specs, repr=False, eq=False)


def _plain(value: Any) -> Any:
    """A parameter as a file can hold it."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if callable(value):
        return storage.FUNCTION
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: _plain(each) for key, each in value.items()}
        return [*value.items()]  # JSON would turn the keys into text
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if np.ndim(value):
        return array if (array := np.asarray(value)).dtype.kind in "biuf" else array.tolist()
    return value


def tree_of(name: str, parameters: dict[str, Any]) -> Tree:
    """The part of a saved tree that every member has."""
    parameters = _plain(parameters | {"tqdm_kwds": None, "device": "cpu"})
    header = {"format": storage.FORMAT, "version": storage.VERSION, "estimator": name}
    return header | {"parameters": parameters}
