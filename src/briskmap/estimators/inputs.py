"""From whatever a user passes as X to a NumPy or CSR array, without copying what need not be."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from briskmap.runtime.arrays import Array
from briskmap.values import Matrix

_FARTHEST_PIN = 10_000


def check_rows(estimator: Any, X: Any, reset: bool) -> Matrix:
    """Check the type, shape and column names of X. Its values are checked as they are read."""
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
        X = X.astype(np.float64).filled(np.nan)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    elif nw.dependencies.is_into_dataframe(X):
        for name, dtype in nw.from_native(X).schema.items():
            if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
                raise ValueError(
                    f"Column {name!r} of X holds {dtype}, not numbers. Drop it or encode it."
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


def check_pins(pinned: Any, n: int, n_components: int) -> Array | None:
    """Coordinates for each pinned row and NaN for the others, or None if no row is pinned."""
    if pinned is None:
        return None
    if isinstance(pinned, Mapping):
        pins = np.full((n, n_components), np.nan)
        for row, place in pinned.items():
            if not isinstance(row, Integral) or not 0 <= int(row) < n:
                raise ValueError(f"pinned names row {row!r}, but X has rows 0 to {n - 1}.")
            if np.size(place) != n_components:
                raise ValueError(f"pinned[{row}] must be {n_components} coordinates, not {place}.")
            pins[int(row)] = place
    elif (pins := np.array(pinned, np.float64)).shape != (n, n_components):
        raise ValueError(
            f"pinned must be a dict or have shape {n, n_components}, not {pins.shape}."
        )
    free = np.isnan(pins).all(axis=1)
    if (bad := ~free & ~(np.abs(pins) <= _FARTHEST_PIN).all(axis=1)).any():
        raise ValueError(
            f"Row {bad.argmax()} is pinned to {pins[bad.argmax()]}. Its coordinates must be all NaN "
            f"or all within ±{_FARTHEST_PIN:,}."
        )
    return None if free.all() else pins


def output_dtype(X: Matrix) -> type:
    return np.float64 if X.dtype == np.float64 else np.float32
