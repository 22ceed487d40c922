"""What each of UMAP's parameters may be, and which cannot go together."""

import os
import re
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._param_validation import Options as OneOf

from briskmap.estimators.settings import WITHOUT_EFFECT, Settings
from briskmap.initialize.starts import NAMES
from briskmap.layout.forces import STEEPEST
from briskmap.layout.geometry import FLAT, GEOMETRIES
from briskmap.model.model import Options
from briskmap.runtime.progress import log

MOST_COMPONENTS = 512
_POSITIVE, _NOT_NEGATIVE = (Interval(Real, 0, None, closed=side) for side in ("neither", "left"))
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


def check_for_sample(given: Any, others: bool) -> None:
    """Refuse what needs every row at hand. `others` is whether pins or neighbors were given."""
    asked = {
        "pinned and precomputed_knn": others,
        "metric='precomputed'": given.metric == "precomputed",
        "an array as init": not isinstance(given.init, str),
        "a list as n_epochs": np.ndim(given.n_epochs),
        "transform_mode='graph'": given.transform_mode == "graph",
        "unique": given.unique,
        "output_dens": given.output_dens,
    }
    if names := [name for name, value in asked.items() if value]:
        raise ValueError(
            f"These rows are on Dask or their graph exceeds the memory, which rules out {names[0]}."
        )


def check_pinnable(given: Any, options: Options) -> None:
    if given.transform_mode == "graph":
        raise ValueError("pinned needs a layout, and transform_mode='graph' makes none.")
    if given.densmap or options.layout.geometry is not FLAT:
        raise ValueError("pinned goes with neither densmap nor an output_metric.")


def check_together(given: Any) -> None:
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
