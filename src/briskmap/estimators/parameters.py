"""From UMAP's parameters to the options of the stages."""

import re
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state

from briskmap.estimators.constraints import check_together
from briskmap.estimators.frames import Categories
from briskmap.estimators.targets import check_target
from briskmap.graph.build import GraphOptions
from briskmap.initialize.starts import StartOptions
from briskmap.layout.curve import fit_curve
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.catalog import named
from briskmap.model.model import Options, RowOptions
from briskmap.model.targets import Labels
from briskmap.neighbors.build import SearchOptions
from briskmap.runtime.random import derive

_NO_SCORES = ("hamming", "haversine", "levenshtein", "poincare")
OF_THE_LAYOUT = (
    *("n_components", "output_metric", "output_metric_kwds", "learning_rate", "min_dist", "spread"),
    *("n_jobs", "repulsion_strength", "negative_sample_rate", "a", "b", "random_state"),
    *("transform_mode", "verbose", "detail"),
)
"""What the combination of two models takes from the left one."""


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if not isinstance(random_state, np.random.Generator):
        random_state = check_random_state(random_state)
    return int.from_bytes(random_state.bytes(7))


def _memory(given: Any) -> float | None:
    """The budget in bytes."""
    if not isinstance(given.memory, str):
        return given.memory
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*([kmgt])(i?)b?\s*", given.memory.lower())
    if found is None or not float(found[1]):
        raise ValueError(f"memory must be bytes or a size such as '3GB', not {given.memory!r}.")
    return float(found[1]) * (1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1)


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
        return "auto" if given.init == "recursive" else given.init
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


def labels_of(given: Any, y: Any, n: int) -> Labels | None:
    k = given.n_neighbors if given.target_n_neighbors == -1 else given.target_n_neighbors
    return check_target(y, n, given.target_metric, given.target_metric_kwds or {}, int(k) - 1)


def _metric_kwds(given: Any, categories: Categories | None) -> dict[str, Any]:
    kwds = dict(given.metric_kwds or {})
    if categories is not None:
        texts = [column for column, known in enumerate(categories) if known is not None]
        kwds["categorical"] = [*kwds.get("categorical", ()), *texts]
    return kwds


def options_of(
    given: Any,
    shape: tuple[int, ...],
    finite: bool,
    labeled: bool,
    categories: Categories | None = None,
) -> Options:
    """The options for fitting data of this shape with the estimator `given`."""
    check_together(given)
    n, seed = shape[0], seed_of(given.random_state)
    if given.checkpoint is not None and given.random_state is None:
        seed = 0  # or no second run could have the same settings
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
        RowOptions(
            given.metric, _metric_kwds(given, categories), pca, finite, derive(seed, "rows")
        ),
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
            given.output_metric,
            dict(given.output_metric_kwds or {}),
            float(given.dens_lambda) if given.densmap and given.dens_frac else 0.0,
            float(given.dens_frac),
            float(given.dens_var_shift),
        ),
        given.device,
        _memory(given),
    )
