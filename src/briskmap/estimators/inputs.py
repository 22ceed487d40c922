"""From whatever a user passes as X to a NumPy or CSR array, without copying what need not be."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from briskmap.backends.stages import stages_for
from briskmap.estimators.frames import Categories, encoded
from briskmap.estimators.sources import dask_rows, is_stored, read_stored
from briskmap.graph.labels import UNLABELED
from briskmap.model.large import is_dask
from briskmap.runtime.arrays import Array
from briskmap.values import Matrix

_FARTHEST_PIN = 10_000


def _check_shape(estimator: Any, shape: tuple[int, ...], names: Any, reset: bool) -> None:
    """The checks of an array of this shape and these columns, without reading its values."""
    if names is None or not shape[0]:
        check_rows(estimator, np.broadcast_to(np.float32(0), shape), reset)
    else:
        import polars as pl

        check_rows(estimator, pl.DataFrame(dict.fromkeys(names, (0.0,))), reset)


def check_rows(
    estimator: Any,
    X: Any,
    reset: bool,
    categories: Categories | None = None,
    device: str = "cpu",
    lazy: bool = False,
) -> Matrix:
    """Check the type, shape and column names of X. Its values are checked as they are read.

    A Dask collection is fetched unless it may stay `lazy`.
    """
    if is_stored(X) or is_dask(X):
        X, names = dask_rows(X) if is_dask(X) else read_stored(X)
        _check_shape(estimator, X.shape, names, reset)
        return X if lazy and is_dask(X) else np.asarray(X)
    if categories is not None:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_array(encoded(X, categories), ensure_all_finite=False)
    if device != "cpu" and hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):
        X = stages_for(device).adopt(X)
        _check_shape(estimator, tuple(X.shape), None, reset)
        return X
    if (
        not reset
        and type(X) is np.ndarray
        and X.dtype.kind == "f"
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X)
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X  # scikit-learn's checks would take longer than placing one row
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    elif nw.dependencies.is_into_dataframe(X):
        for name, dtype in nw.from_native(X).schema.items():
            if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
                raise ValueError(
                    f"Column {name!r} of X holds {dtype}, not numbers. Drop it, encode it, "
                    "or use metric='gower'."
                )
    if len(shape := X.shape if hasattr(X, "shape") else (X := np.asarray(X)).shape) != 2:
        raise ValueError(
            f"X must have rows and columns, but it has shape {shape}. Reshape your data."
        )
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if sp.issparse(X):
        X = sp.csr_array(X)
        X.check_format()
    elif X.dtype.kind == "O":
        X = X.astype(np.float64)
    elif X.dtype.kind not in "biuf":
        raise ValueError(f"X holds {X.dtype}, not numbers.")
    return X


def check_points(X: Any, width: int, finite: bool = True) -> Array:
    """X as points of an embedding of `width` columns."""
    points = check_array(X, ensure_all_finite=finite)
    if points.shape[1] != width:
        raise ValueError(f"X has shape {points.shape}, but the embedding has {width} columns.")
    return points


def check_labels(y: Any, n: int) -> Array | None:
    """A number for each row's class and -1 for none, or None if no row has a label."""
    if y is None:
        return None
    # NumPy would turn the NaN and -1 in a list of strings into strings.
    labels = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must have one label for each of {n} rows, not shape {labels.shape}.")
    if labels.dtype.kind in "iuf":
        classes = np.unique(labels, return_inverse=True)[1]
        classes = np.where((labels == -1) | (labels != labels), UNLABELED, classes).ravel()
    else:
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(x, len(numbers)) for x in labels.ravel().tolist()])
        classes = np.where(np.array([missing(x) for x in numbers])[codes], UNLABELED, codes)
    return classes.astype(np.int32) if (classes != UNLABELED).any() else None


def missing(label: Any) -> bool:
    same = label == label  # neither NaN nor pandas' NA says that it is
    return label is None or not (same is True or same is np.True_) or label == -1


def check_pins(pinned: Any, n: int, n_components: int) -> Array | None:
    """Coordinates for each pinned row and NaN for the others, or None if no row is pinned."""
    if pinned is None:
        return None
    shape = n, n_components
    if isinstance(pinned, Mapping):
        pins = np.full(shape, np.nan)
        for row, place in pinned.items():
            if not isinstance(row, Integral) or not 0 <= int(row) < n:
                raise ValueError(f"pinned names row {row!r}, but X has rows 0 to {n - 1}.")
            if np.size(place) != n_components:
                raise ValueError(f"pinned[{row}] must be {n_components} coordinates, not {place}.")
            pins[int(row)] = place
    elif (pins := np.array(pinned, np.float64)).shape != shape:
        raise ValueError(f"pinned must be a dict or of shape {shape}, not {pins.shape}.")
    free = np.isnan(pins).all(axis=1)
    if (bad := ~free & ~(np.abs(pins) <= _FARTHEST_PIN).all(axis=1)).any():
        raise ValueError(
            f"Row {bad.argmax()} is pinned to {pins[bad.argmax()]}. Its coordinates must be "
            f"all NaN or all within ±{_FARTHEST_PIN:,}."
        )
    return None if free.all() else pins


def output_dtype(X: Matrix) -> type:
    return np.float64 if str(X.dtype).endswith("float64") else np.float32
