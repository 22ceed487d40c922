"""`metric_kwds`, checked and turned into numbers for the formula and weights for the columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.metrics.block import as_block
from briskmap.metrics.catalog import METRICS
from briskmap.metrics.checks import check_values
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.values import Matrix

_SCIPY_NAMES = {"V": "sigma", "VI": "vinv"}
_ESTIMATED_FROM = 1 << 24  # entries of X


def read_keywords(
    X: Matrix, name: str, allowed: tuple[str, ...], kwds: Mapping[str, Any]
) -> tuple[dict[str, Any], Array | None]:
    given = {_SCIPY_NAMES.get(key, key): value for key, value in kwds.items()}
    if unknown := sorted(given.keys() - set(allowed)):
        takes = " and ".join(allowed) or "none"
        raise ValueError(f"metric_kwds has {unknown[0]!r}, but metric={name!r} takes {takes}.")
    defaults = {"p": 2 if "minkowski" in name else 1, "z": 1e-11}
    numbers = {key: given.get(key, defaults[key]) for key in allowed if key in defaults}
    for key, value in numbers.items():
        if not (isinstance(value, Real) and float(value) > 0):
            raise ValueError(f"metric_kwds[{key!r}] must be a positive number, not {value!r}.")
    numbers, d = {key: float(value) for key, value in numbers.items()}, X.shape[1]
    if "w" in allowed:
        w = _array(given.get("w", np.ones(d)), "w", (d,))
        return numbers, np.where(w > 0, w ** (1 / numbers["p"]), 0)
    if "sigma" in allowed:
        variances = _array(given["sigma"], "sigma", (d,)) if given else _variances(_some(X))
        return numbers, 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    if "vinv" in allowed:
        return numbers, _root(_array(given["vinv"], "vinv", (d, d))) if given else _whitener(X)
    return numbers, None


def gower_scales(X: Matrix, kwds: Mapping[str, Any]) -> tuple[Array, Array]:
    """Weights and offsets that bring numbers between 0 and 1, and category numbers to 2 and up."""
    if unknown := sorted(kwds.keys() - {"categorical"}):
        raise ValueError(f"metric_kwds has {unknown[0]!r}, but metric='gower' takes categorical.")
    categorical = np.zeros(X.shape[1], bool)
    try:
        categorical[list(kwds.get("categorical", ()))] = True
    except (IndexError, TypeError) as error:
        raise ValueError(f"metric_kwds['categorical'] must list column numbers: {error}") from error
    if np.nanmax(X[:, categorical] % 1, initial=0):
        raise ValueError("metric='gower' needs whole numbers in the categorical columns.")
    low, high = (np.nan_to_num(f.reduce(X, axis=0, dtype=np.float64)) for f in (np.fmin, np.fmax))
    with np.errstate(over="ignore"):  # infinity gets its own error when the rows are prepared
        ranges = np.where(categorical | (high == low), 1, high - low)
    return 1 / ranges, low - 2 * categorical


def _array(value: Any, key: str, shape: tuple[int, ...]) -> Array:
    array = np.array(value, np.float64)
    if array.shape != shape:
        raise ValueError(f"metric_kwds[{key!r}] must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all() or (array.ndim == 1 and (array < 0).any()):
        raise ValueError(f"metric_kwds[{key!r}] has a negative or missing value.")
    return array


def _some(X: Matrix) -> Matrix:
    n, d = X.shape
    some = X[sample(0, n, n if sp.issparse(X) else max(10 * d, _ESTIMATED_FROM // d))]
    if not np.isfinite(as_block(some).values).all():
        check_values(as_block(X), METRICS["euclidean"], "", 0)
    return some.astype(np.float64)


def _variances(some: Any) -> Array:
    n = some.shape[0]
    if not sp.issparse(some):
        return np.var(some - some[0], axis=0, ddof=min(1, n - 1))
    return np.maximum((some * some).sum(axis=0) - some.sum(axis=0) ** 2 / n, 0) / max(1, n - 1)


def _scaled_eigen(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of `matrix / outer(s, s)`, and s, which evens out its columns."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(sizes, sizes))
    return values, vectors, sizes[:, None]


def _root(vinv: Array) -> Array:
    """L with `L @ L.T == vinv`."""
    values, vectors, sizes = _scaled_eigen(vinv)
    if values[0] < -1e-6 * abs(values[-1]):
        raise ValueError("metric_kwds['vinv'] must be positive semidefinite.")
    return sizes * vectors * np.sqrt(np.maximum(values, 0))


def _whitener(X: Matrix) -> Array:
    """The root of the inverse covariance. Directions without variance count for nothing."""
    some = _some(X)
    covariance = np.atleast_2d(np.cov(some - some[0], rowvar=False, ddof=min(1, len(some) - 1)))
    values, vectors, sizes = _scaled_eigen(covariance)
    return vectors / sizes / np.sqrt(np.where(values > 1e-9 * values[-1], values, np.inf))
