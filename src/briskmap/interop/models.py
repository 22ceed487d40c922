"""umap-learn's functions of fitted models and finished embeddings."""

import os
from typing import Any

import numpy as np

from briskmap.diagnostics import Diagnosis
from briskmap.estimators.storage import load
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import log


def disconnected_vertices(model: Any) -> Array:
    """Which rows of a fitted `UMAP` have no edge."""
    return model.disconnected_


def trustworthiness_vector(
    source: Any, embedding: Any, max_k: int, metric: Any = "euclidean"
) -> Array:
    """Trustworthiness for each size of neighborhood from 0 to `max_k`."""
    if not 0 <= max_k < len(embedding) / 2:
        raise ValueError(f"{max_k=} must be under half of the {len(embedding)} rows.")
    each = (Diagnosis(source, embedding, metric=metric, n_neighbors=k + 1) for k in range(max_k))
    return np.array([1, *(diagnosis.trustworthiness for diagnosis in each)], float)


def load_ParametricUMAP(save_location: str | os.PathLike[str], verbose: bool = True) -> Any:
    """Open what our `ParametricUMAP.save` wrote."""
    if os.path.isdir(save_location):
        raise ValueError(
            f"{save_location} is a folder. briskmap saves a model as one file, and cannot open "
            "umap-learn's Keras models. Fit it again."
        )
    if verbose:
        log.info("Loading %s", save_location)
    return load(save_location)
