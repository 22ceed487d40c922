"""From a user's `y` and `target_metric` to classes or a target."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from briskmap.estimators.inputs import check_labels, missing
from briskmap.graph.labels import UNLABELED
from briskmap.model.targets import Labels, Target
from briskmap.runtime.arrays import Array

_KEYWORDS = {
    "categorical": set(),
    "ordinal": {"support_size"},
    "count": set(),
    "hierarchical_categorical": {"cat_hierarchy"},
    "string": set(),
    "myers": set(),
}
_LONGEST_STRING = 1024


def check_target(y: Any, n: int, metric: Any, kwds: Mapping[str, Any], k: int) -> Labels | None:
    """What `y` says of n rows, or None if it says nothing."""
    if y is None:
        return None
    if metric not in _KEYWORDS:
        values = _numbers(y, n, metric)
        return None if np.isnan(values).all() else Target(values, metric, dict(kwds), k=k)
    if unknown := sorted(kwds.keys() - _KEYWORDS[metric]):
        raise ValueError(f"target_metric={metric!r} takes no {unknown[0]!r} in target_metric_kwds.")
    if (classes := check_labels(y, n)) is None or metric == "categorical":
        return classes
    unlabeled = classes[:, None] == UNLABELED
    if metric in ("ordinal", "count"):
        values = np.where(unlabeled, np.nan, _numbers(_ranks(y), n, metric))
        if metric == "count":
            if np.nanmin(values) < 0:
                raise ValueError("target_metric='count' needs counts, but y has a negative one.")
            values = np.sqrt(values)  # on which scale the noise of a Poisson count is constant
        half = float(np.nanmax(values) - np.nanmin(values)) / 2
        return Target(values, "manhattan", {}, kwds.get("support_size", half) or 1.0)
    codes, first = np.unique(classes, return_index=True)
    names = np.array(y, object).ravel()[first[codes != UNLABELED]].tolist()
    if metric == "hierarchical_categorical":
        table, measured = _levels(names, kwds.get("cat_hierarchy")), ("hamming", 1.0)
    else:
        table = _letters(names)
        measured = "levenshtein", table.shape[1] / 3
    values = table[np.searchsorted(codes[codes != UNLABELED], classes)]
    return Target(np.where(unlabeled, np.nan, values), measured[0], {}, measured[1])


def _ranks(y: Any) -> Any:
    """An ordered categorical as the place of each value among its categories."""
    if nw.dependencies.is_into_series(y) or hasattr(y, "categories"):
        series = nw.from_native(y, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and nw.is_ordered_categorical(series):
            places = {name: at for at, name in enumerate(series.cat.get_categories().to_list())}
            return [places.get(name) for name in series.to_list()]
        if getattr(y, "ordered", False):
            return y.codes
    return y


def _numbers(y: Any, n: int, metric: Any) -> Array:
    values = np.asarray(y)
    if values.ndim not in (1, 2) or len(values) != n:
        raise ValueError(f"y must have one target for each of {n} rows, not shape {values.shape}.")
    if values.dtype.kind == "O":
        absent = np.array([missing(x) and str(x) != "-1" for x in values.flat])
        values = np.where(absent.reshape(values.shape), np.nan, values)
    try:
        values = values.astype(np.float64).reshape(n, -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"target_metric={metric!r} needs numbers as y: {error}") from error
    gaps = np.isnan(values) & (metric not in ("nan_euclidean", "gower"))
    if (bad := np.isinf(values).any(axis=1) | (gaps.any(axis=1) & ~gaps.all(axis=1))).any():
        raise ValueError(
            f"y has {values[bad.argmax()]} in row {bad.argmax()}. A target must be finite, or NaN "
            "in every column for none."
        )
    return values


def _levels(names: list[Any], hierarchy: Sequence[Mapping[Any, Any]] | None) -> Array:
    """For each class, the number of its group at each level."""
    if not hierarchy:
        raise ValueError(
            "target_metric='hierarchical_categorical' needs target_metric_kwds={'cat_hierarchy': "
            "[...]}, with one dict from label to group for each level."
        )
    table = np.empty((len(names), len(hierarchy)))
    for level, groups in enumerate(map(dict, hierarchy)):
        if absent := [name for name in names if name not in groups]:
            raise ValueError(f"Level {level} of cat_hierarchy has no group for {absent[0]!r}.")
        numbers: dict[Any, int] = {}
        table[:, level] = [numbers.setdefault(groups[name], len(numbers)) for name in names]
    return table


def _letters(names: list[Any]) -> Array:
    """Each string as its characters' numbers, followed by zeros."""
    strings = np.array([str(name) for name in names])
    if (length := strings.itemsize // 4) > _LONGEST_STRING:
        raise ValueError(f"y has a string of {length} characters. The limit is {_LONGEST_STRING}.")
    return strings.view(np.uint32).reshape(len(names), -1).astype(np.float64)
