"""UMAP's parameters: what each may be, and the options of the stages that they stand for."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from briskmap.graph.build import GraphOptions
from briskmap.initialize.starts import NAMES, StartOptions
from briskmap.layout.curve import fit_curve
from briskmap.layout.forces import STEEPEST
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.catalog import named
from briskmap.model.model import Options, RowOptions
from briskmap.neighbors.build import SearchOptions
from briskmap.runtime.random import derive

MOST_COMPONENTS = 512
_POSITIVE, _NOT_NEGATIVE = (Interval(Real, 0, None, closed=side) for side in ("neither", "left"))
_NO_SCORES = ("hamming", "haversine", "poincare")
_SHARE = Interval(Real, 0, 1, closed="both")

CONSTRAINTS: dict[str, list[Any]] = {
    "n_neighbors": [Interval(Integral, 2, None, closed="left")],
    "n_components": [Interval(Integral, 1, MOST_COMPONENTS, closed="both")],
    "metric": [str, callable],
    "metric_kwds": [dict, None],
    "n_epochs": [Interval(Integral, 0, None, closed="left"), "array-like", None],
    "learning_rate": [Interval(Real, 0, 100, closed="right")],
    "init": [StrOptions(set(NAMES)), "array-like"],
    "min_dist": [_NOT_NEGATIVE],
    "spread": [Interval(Real, 1e-6, 1e6, closed="both")],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
    "set_op_mix_ratio": [_SHARE],
    "local_connectivity": [_NOT_NEGATIVE],
    "repulsion_strength": [Interval(Real, 0, 1e6, closed="both")],
    "negative_sample_rate": [Interval(Real, 0, 1e4, closed="both")],
    "a": [Interval(Real, 1e-6, 1e6, closed="both"), None],
    "b": [Interval(Real, 0.1, STEEPEST, closed="both"), None],
    "random_state": ["random_state", np.random.Generator],
    "target_weight": [_SHARE],
    "transform_mode": [StrOptions({"embedding", "graph"})],
    "force_approximation_algorithm": ["boolean"],
    "verbose": ["verbose"],
    "tqdm_kwds": [dict, None],
    "unique": ["boolean"],
    "disconnection_distance": [Interval(Real, 0, np.inf, closed="right"), None],
    "precomputed_knn": [tuple, list, None],
    "detail": [_SHARE],
    "pca": [Interval(Integral, 1, None, closed="left"), None],
}


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if not isinstance(random_state, np.random.Generator):
        random_state = check_random_state(random_state)
    return int.from_bytes(random_state.bytes(7))


def _curve(given: Any) -> tuple[float, float]:
    if given.a is not None and given.b is not None:
        return float(given.a), float(given.b)
    if given.a is not None or given.b is not None:
        raise ValueError("Give both a and b, or neither to fit them from min_dist and spread.")
    if given.min_dist > given.spread:
        raise ValueError(f"min_dist={given.min_dist} must not exceed spread={given.spread}.")
    return fit_curve(float(given.spread), float(given.min_dist))


def snapshots(n_epochs: Any) -> list[int]:
    """The distinct epochs of a list, in order, and none for a plain number."""
    if n_epochs is None or isinstance(n_epochs, Integral):
        return []
    epochs = np.asarray(n_epochs)
    if epochs.ndim != 1 or not epochs.size or epochs.dtype.kind not in "iu" or epochs.min() < 0:
        raise ValueError(f"A list as n_epochs must hold whole numbers from 0 up, not {n_epochs}.")
    return sorted(set(epochs.tolist()))


def _init(given: Any, n: int) -> Any:
    if isinstance(given.init, str):
        return given.init
    init = check_array(given.init, dtype=np.float64, copy=True, input_name="init")
    if init.shape != (n, given.n_components):
        raise ValueError(f"init must have shape {(n, given.n_components)}, not {init.shape}.")
    return init


def neighbor_lists(given: Any, n: int) -> tuple[Any, Any] | None:
    """The indices and distances of `precomputed_knn`, if it has enough of them."""
    lists = given.precomputed_knn or (None, None)
    if len(lists) not in (2, 3) or (lists[0] is None) != (lists[1] is None):
        raise ValueError("precomputed_knn must be (indices, distances).")
    if lists[0] is None:
        return None
    if given.unique:
        raise ValueError("precomputed_knn names every row, so it cannot go with unique=True.")
    if np.ndim(lists[0]) == 2 and (width := np.shape(lists[0])[1]) < min(n, given.n_neighbors):
        warnings.warn(
            f"precomputed_knn has {width} neighbors, fewer than n_neighbors={given.n_neighbors}, "
            "so they are searched for again.",
            stacklevel=4,
        )
        return None
    return lists[0], lists[1]


def options_of(given: Any, shape: tuple[int, ...], finite: bool, labeled: bool) -> Options:
    """The options for fitting data of this shape with the estimator `given`."""
    n, seed = shape[0], _seed(given.random_state)
    if given.metric == "precomputed":
        if shape[1] != n:
            raise ValueError(f"metric='precomputed' needs a square X, but its shape is {shape}.")
        if given.pca is not None or given.metric_kwds:
            raise ValueError("metric='precomputed' takes neither pca nor metric_kwds.")
    elif given.pca is not None and isinstance(given.metric, str):
        metric = named(given.metric)
        if metric.bits or metric.nonnegative or metric.missing or given.metric in _NO_SCORES:
            raise ValueError(f"metric={given.metric!r} has no meaning for pca's scores.")
    if given.n_neighbors > n:
        message = f"X has only {n} rows, so n_neighbors={given.n_neighbors} is lowered to {n}."
        warnings.warn(message, stacklevel=4)
    n_epochs = max(snapshots(given.n_epochs), default=given.n_epochs)
    cutoff, pca = given.disconnection_distance, given.pca and int(given.pca)
    return Options(
        RowOptions(given.metric, dict(given.metric_kwds or {}), pca, finite, derive(seed, "rows")),
        SearchOptions(
            int(given.n_neighbors) - 1,
            derive(seed, "search"),
            bool(given.force_approximation_algorithm),
        ),
        GraphOptions(
            float(given.local_connectivity),
            float(given.set_op_mix_ratio),
            None if cutoff is None else float(cutoff),
            float(given.target_weight) if labeled else None,
        ),
        StartOptions(_init(given, n), int(given.n_components), derive(seed, "start")),
        LayoutOptions(
            *_curve(given),
            int(given.n_components),
            None if n_epochs is None else int(n_epochs),
            float(given.learning_rate),
            float(given.detail),
            float(given.repulsion_strength),
            float(given.negative_sample_rate),
            derive(seed, "layout"),
        ),
    )
