"""UMAP's parameters: what each may be, and the options of the stages that they stand for."""

import os
import re
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._param_validation import Options as OneOf

from briskmap.estimators.frames import Categories
from briskmap.estimators.settings import WITHOUT_EFFECT, Settings
from briskmap.estimators.targets import check_target
from briskmap.graph.build import GraphOptions
from briskmap.initialize.starts import NAMES, StartOptions
from briskmap.layout.curve import fit_curve
from briskmap.layout.forces import STEEPEST
from briskmap.layout.geometry import FLAT, GEOMETRIES
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.catalog import named
from briskmap.model.model import Options, RowOptions
from briskmap.model.targets import Labels
from briskmap.neighbors.build import SearchOptions
from briskmap.runtime.progress import log
from briskmap.runtime.random import derive

MOST_COMPONENTS = 512
_POSITIVE, _NOT_NEGATIVE = (Interval(Real, 0, None, closed=side) for side in ("neither", "left"))
_NO_SCORES = ("hamming", "haversine", "levenshtein", "poincare")
_SHARE = Interval(Real, 0, 1, closed="both")

CONSTRAINTS: dict[str, Any] = {
    "n_neighbors": [Interval(Integral, 2, None, closed="left")],
    "n_components": [Interval(Integral, 1, MOST_COMPONENTS, closed="both")],
    "metric": [str, callable],
    "metric_kwds": [dict, None],
    "output_metric": [StrOptions(set(GEOMETRIES)), callable],
    "output_metric_kwds": [dict, None],
    "n_epochs": [Interval(Integral, 0, None, closed="left"), "array-like", None],
    "learning_rate": [Interval(Real, 0, 100, closed="right")],
    "init": [StrOptions({*NAMES, "recursive"}), "array-like"],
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
    "target_n_neighbors": [Interval(Integral, 2, None, closed="left"), OneOf(Integral, {-1})],
    "target_metric": [str, callable],
    "target_metric_kwds": [dict, None],
    "target_weight": [_SHARE],
    "transform_mode": [StrOptions({"embedding", "graph"})],
    "force_approximation_algorithm": ["boolean"],
    "verbose": ["verbose"],
    "tqdm_kwds": [dict, None],
    "unique": ["boolean"],
    "densmap": ["boolean"],
    "dens_lambda": [Interval(Real, 0, 100, closed="both")],
    "dens_frac": [_SHARE],
    "dens_var_shift": [_NOT_NEGATIVE],
    "output_dens": ["boolean"],
    "umato": ["boolean"],
    "device": [str],
    "memory": [_POSITIVE, str, None],
    "checkpoint": [str, os.PathLike, None],
    "disconnection_distance": [Interval(Real, 0, np.inf, closed="right"), None],
    "precomputed_knn": [tuple, list, None],
    "detail": [_SHARE],
    "pca": [Interval(Integral, 1, None, closed="left"), None],
    **dict.fromkeys(WITHOUT_EFFECT, "no_validation"),
}
OF_THE_LAYOUT = (
    *("n_components", "output_metric", "output_metric_kwds", "learning_rate", "min_dist", "spread"),
    *("n_jobs", "repulsion_strength", "negative_sample_rate", "a", "b", "random_state"),
    *("transform_mode", "verbose", "detail"),
)
"""What the combination of two models takes from the left one."""


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if not isinstance(random_state, np.random.Generator):
        random_state = check_random_state(random_state)
    return int.from_bytes(random_state.bytes(7))


def memory_of(given: Any) -> float | None:
    """The budget in bytes."""
    if not isinstance(given.memory, str):
        return given.memory
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*([kmgt])(i?)b?\s*", given.memory.lower())
    if found is None or not float(found[1]):
        raise ValueError(f"memory must be bytes or a size such as '3GB', not {given.memory!r}.")
    return float(found[1]) * (1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1)


def check_for_sample(given: Any, others: bool) -> None:
    """Refuse what needs every row at hand. `others` is whether pins or neighbors were given."""
    asked = {
        "pinned and precomputed_knn": others,
        "metric='precomputed'": given.metric == "precomputed",
        "an array as init": not isinstance(given.init, str),
        "a list as n_epochs": snapshots(given.n_epochs),
        "transform_mode='graph'": given.transform_mode == "graph",
        "unique": given.unique,
        "output_dens": given.output_dens,
    }
    if names := [name for name, value in asked.items() if value]:
        raise ValueError(
            f"These rows are on Dask or their graph exceeds the memory, which rules out {names[0]}."
        )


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


def check_pinnable(given: Any, options: Options) -> None:
    if given.transform_mode == "graph":
        raise ValueError("pinned needs a layout, and transform_mode='graph' makes none.")
    if given.densmap or options.layout.geometry is not FLAT:
        raise ValueError("pinned goes with neither densmap nor an output_metric.")


def _check_together(given: Any) -> None:
    """Refuse what cannot be given, and log what has no effect."""
    for name in WITHOUT_EFFECT:
        if (value := getattr(given, name)) != getattr(Settings, name):
            log.info("%s=%r tunes umap-learn's own engine, and has no effect here.", name, value)
    if given.umato:
        raise ValueError(
            "There is no umato. The default start already keeps the distances between clusters; "
            "raise n_neighbors for more of the global shape."
        )
    if not re.fullmatch(r"cpu|cuda(:\d+)?", given.device):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {given.device!r}.")
    space = given.output_metric
    if given.output_metric_kwds and not callable(space):
        raise ValueError(f"output_metric={space!r} takes no output_metric_kwds.")
    if space == "haversine" and given.n_components != 2:
        raise ValueError("output_metric='haversine' gives two angles, so n_components must be 2.")
    if space == "cosine" and given.n_components < 2:
        raise ValueError("output_metric='cosine' needs at least 2 components.")
    if given.densmap and space not in ("euclidean", "l2"):
        raise ValueError("densmap needs output_metric='euclidean'.")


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
    _check_together(given)
    n, seed = shape[0], _seed(given.random_state)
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
        memory_of(given),
    )
