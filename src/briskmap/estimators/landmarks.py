"""The rows that ParametricUMAP holds in place: which they are, and their saved form."""

from math import ceil
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_scalar

from briskmap.estimators.inputs import check_pins
from briskmap.estimators.parameters import seed_of
from briskmap.model.state import Tree
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, sample
from briskmap.values import Matrix


def chosen(n: int, sample_pct: float, sample_mode: str, idx: Any, random_state: Any) -> Array:
    """Which of n rows the arguments of `add_landmarks` name."""
    if sample_mode not in ("uniform", "predetermined", "predefined"):
        raise ValueError(f"sample_mode is 'uniform' or 'predetermined', not {sample_mode!r}.")
    if idx is None and sample_mode == "uniform":
        check_scalar(
            sample_pct, "sample_pct", Real, min_val=0, max_val=1, include_boundaries="right"
        )
        key = derive(seed_of(random_state), "landmarks")
        idx = sample(key, n, ceil(sample_pct * n))
    numbers = np.asarray(idx)
    usable = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not usable or not 0 <= numbers.min() <= numbers.max() < n:
        raise ValueError(f"idx must list one or more of the rows 0 to {n - 1}.")
    return numbers


def pins_of(positions: Any, n: int, n_components: int) -> Array:
    """A goal for each of n rows, with NaN for free ones."""
    try:
        pins = check_pins(positions, n, n_components)
    except ValueError as error:
        raise ValueError(f"landmark_positions is like UMAP's pinned: {error}") from None
    return np.full((n, n_components), np.nan) if pins is None else pins


def stacked(X: Any, more: Any) -> Matrix:
    """The rows of X and then `more`, sparse if X is."""
    if sp.issparse(X):
        return sp.vstack([X, sp.csr_array(more)], format="csr")
    return np.concatenate([X, more.toarray() if sp.issparse(more) else more])


def with_unlabeled(y: Any, n: int, count: int) -> Array:
    """The targets of n rows, and None for `count` more."""
    targets = np.array(y, object)
    if targets.shape[:1] != (n,):
        raise ValueError(f"y must have one target for each of {n} rows, not shape {targets.shape}.")
    return np.concatenate([targets, np.full((count, *targets.shape[1:]), None)])


def describe(rows: Any, positions: Array, weight: float) -> Tree:
    if sp.issparse(rows):
        rows = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    return {"rows": rows, "positions": positions, "weight": weight}


def rebuild(tree: Tree, n_features: int) -> tuple[Matrix, Array, float]:
    rows, shape = tree["rows"], (len(tree["positions"]), n_features)
    if isinstance(rows, dict):
        rows = sp.csr_array((rows["data"], rows["indices"], rows["indptr"]), shape)
        rows.check_format(full_check=True)
    return rows, tree["positions"], tree["weight"]
