"""What `accelerate` changes in scanpy, which searches by itself and builds models by hand.

Each patch is a function that takes the original first.
"""

import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from briskmap.estimators.neighbors import NeighborsTransformer
from briskmap.interop.graphs import index_of
from briskmap.interop.reference import placer
from briskmap.metrics.catalog import METRICS
from briskmap.neighbors.build import EXACT_BELOW

type Original = Callable[..., Any]


def _n_jobs() -> int:
    return import_module("scanpy").settings.n_jobs


def _seed(rng: Any) -> Any:
    """scanpy wraps a `random_state` as `rng.arg`."""
    return getattr(rng, "arg", rng)


def _make_transformer(original: Original, transformer: Any, /, **given: Any) -> Any:
    """Our search, unless the caller chose one, or scanpy's would be exact where ours is not."""
    metric, k, n = given["metric"], given["n_neighbors"], given["n_index"]
    if (
        transformer is not None
        or not (callable(metric) or metric in METRICS)
        or (given["shortcut"] and (n >= EXACT_BELOW or k >= n - 1))
        or k < 2
    ):
        return original(transformer, **given)
    return NeighborsTransformer(
        k - 1,  # scanpy counts the cell itself
        metric=metric,
        metric_params=dict(given["metric_params"]),
        n_jobs=_n_jobs(),
        random_state=_seed(given.get("rng")),
    )


def _init_coords(original: Original, adata: Any, init_pos: Any, **given: Any) -> Any:
    """scanpy turns "auto" into "spectral" for umap-learn 0.5, which had no "auto"."""
    return original(adata, init_pos, **given | {"compatibility_layout": False})


def _init_pynndescent(_: Original, self: Any, distances: Any, rng: Any) -> None:
    self._nnd_idx = index_of(
        self._rep, self._n_neighbors, self._metric, self._metric_kwds, _seed(rng), _n_jobs()
    )


def _init_umap(_: Original, self: Any, adata: Any, keys: Any) -> None:
    self._umap = placer(self._nnd_idx, adata.obsm[keys.obsm], adata.uns[keys.uns]["params"])


PATCHES: list[tuple[str, Original]] = [
    ("scanpy.neighbors", _make_transformer),
    ("scanpy.neighbors._bbknn", _make_transformer),
    ("scanpy.tools._umap", _init_coords),
    ("scanpy.tools._ingest:Ingest", _init_pynndescent),
    ("scanpy.tools._ingest:Ingest", _init_umap),
]


def _patched(original: Original, patch: Original) -> Original:
    return wraps(original)(lambda *args, **kwargs: patch(original, *args, **kwargs))


def apply() -> None:
    try:
        owners = [resolve_name(owner) for owner, _ in PATCHES]
        patched = [
            (owner, patch.__name__, _patched(getattr(owner, patch.__name__), patch))
            for owner, (_, patch) in zip(owners, PATCHES, strict=True)
        ]
    except (ImportError, AttributeError) as error:
        warnings.warn(
            f"briskmap does not know this release of scanpy ({error}), so sc.pp.neighbors keeps "
            "its own search and sc.tl.ingest will fail. Use briskmap.scanpy.neighbors and "
            "briskmap.scanpy.ingest.",
            stacklevel=2,
        )
        return
    for owner, name, function in patched:
        setattr(owner, name, function)
