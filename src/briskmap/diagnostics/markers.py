"""The input columns that set some rows apart from the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from briskmap.diagnostics.distances import checked
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.values import Matrix

_SAMPLE = 2000


@dataclass(frozen=True)
class Marker:
    column: Any
    """The column's name, or its number where X has no names."""
    effect: float
    """The difference of the two means, in standard deviations. Positive is higher inside."""
    inside: float
    outside: float


def _moments(X: Matrix, rows: Array) -> tuple[Array, Array]:
    """Each column's mean and variance over a sample of the rows, leaving out NaN."""
    some: Any = X[rows[sample(0, len(rows), _SAMPLE)]].astype(np.float64)
    if sp.issparse(some):
        mean = some.mean(axis=0)
        return mean, np.maximum(some.power(2).mean(axis=0) - mean**2, 0)
    known = some == some
    with np.errstate(invalid="ignore"):
        mean = some.sum(axis=0, where=known) / known.sum(axis=0)
        return mean, np.square(some - mean).sum(axis=0, where=known) / known.sum(axis=0)


def _mask(selection: ArrayLike, n: int) -> Array:
    chosen = np.asarray(selection)
    if chosen.dtype.kind in "iu" and chosen.ndim == 1 and ((chosen >= 0) & (chosen < n)).all():
        chosen = np.bincount(chosen.astype(np.int64), minlength=n) > 0
    if chosen.dtype != bool or chosen.shape != (n,):
        raise ValueError(f"selection must be {n} booleans, or row numbers from 0 to {n - 1}.")
    if chosen.all() or not chosen.any():
        raise ValueError("selection must hold some of the rows, and leave some out.")
    return chosen


def markers(
    X: Any, selection: ArrayLike, top: int = 10, names: Sequence[Any] | None = None
) -> list[Marker]:
    """The `top` columns whose means differ most between the selected rows and the others.

    `selection` is a mask or row numbers. `names` defaults to the columns of a data frame.
    """
    names, X = getattr(X, "columns", None) if names is None else names, checked(X)
    names = range(X.shape[1]) if names is None else list(names)
    if len(names) != X.shape[1]:
        raise ValueError(f"There are {len(names)} names for the {X.shape[1]} columns of X.")
    chosen = _mask(selection, X.shape[0])
    (inside, spread), (outside, rest) = (_moments(X, np.flatnonzero(m)) for m in (chosen, ~chosen))
    difference = np.where(np.isclose(inside, outside, 1e-12, 0), 0, inside - outside)
    # A column that is constant on both sides would have no finite effect; this caps it at 100.
    deviation = np.maximum(np.sqrt((spread + rest) / 2), np.abs(difference) / 100)
    effects = np.divide(difference, deviation, out=np.zeros_like(inside), where=deviation > 0)
    return [
        Marker(names[at], float(effects[at]), float(inside[at]), float(outside[at]))
        for at in np.argsort(-np.abs(effects), kind="stable")[:top]
        if effects[at]
    ]
