"""UMAP's constructor: umap-learn's parameters in its order, and then ours."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from briskmap.layout.schedule import DEFAULT_DETAIL

type Distance = str | Callable[..., Any]


@dataclass(repr=False, eq=False)
class Settings:
    n_neighbors: int = 15
    n_components: int = 2
    metric: Distance = "euclidean"
    metric_kwds: dict[str, Any] | None = None
    output_metric: Distance = "euclidean"
    output_metric_kwds: dict[str, Any] | None = None
    n_epochs: int | Sequence[int] | None = None
    learning_rate: float = 1.0
    init: str | ArrayLike = "auto"
    min_dist: float = 0.1
    spread: float = 1.0
    low_memory: bool = True
    n_jobs: int | None = -1
    set_op_mix_ratio: float = 1.0
    local_connectivity: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5
    transform_queue_size: float = 4.0
    a: float | None = None
    b: float | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    angular_rp_forest: bool = False
    target_n_neighbors: int = -1
    target_metric: Distance = "categorical"
    target_metric_kwds: dict[str, Any] | None = None
    target_weight: float = 0.5
    transform_seed: int = 42
    transform_mode: str = "embedding"
    force_approximation_algorithm: bool = False
    verbose: bool = False
    tqdm_kwds: dict[str, Any] | None = None
    unique: bool = False
    densmap: bool = False
    dens_lambda: float = 2.0
    dens_frac: float = 0.3
    dens_var_shift: float = 0.1
    output_dens: bool = False
    disconnection_distance: float | None = None
    precomputed_knn: tuple[Any, ...] | None = (None, None, None)
    compatibility_layout: bool | None = None
    optimizer: str | None = None
    negative_selection_range: int | str = "auto"
    negative_sample_scale: float | None = None
    exclude_graph_neighbors: bool = False
    negative_sample_scale_adaptation_samples: int = 128
    recursive_coarsening_ratio: float = 4
    nearest_neighbor_backend: str = "auto"
    coarse_layout_weights: str = "transition"
    coarsen_on_layout_weights: bool = True
    init_rescale: str = "balance"
    init_scale_factor: float = 1.0
    recursive_init_kwds: dict[str, Any] | None = None
    umato: bool = False
    umato_n_hubs: int | None = None
    umato_global_epochs: int | None = None
    _: KW_ONLY
    detail: float = DEFAULT_DETAIL
    pca: int | None = None
    device: str = "cpu"
    memory: float | str | None = None
    checkpoint: str | os.PathLike[str] | None = None


WITHOUT_EFFECT = (
    *("low_memory", "transform_queue_size", "angular_rp_forest", "transform_seed"),
    *("compatibility_layout", "optimizer", "nearest_neighbor_backend"),
    *("negative_selection_range", "negative_sample_scale", "exclude_graph_neighbors"),
    *("negative_sample_scale_adaptation_samples", "recursive_coarsening_ratio"),
    *("coarse_layout_weights", "coarsen_on_layout_weights", "init_rescale", "init_scale_factor"),
    *("recursive_init_kwds", "umato_n_hubs", "umato_global_epochs"),
)
"""These tune umap-learn's own search and optimizer. A fit logs any that is set."""
