"""Fast, reproducible UMAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from briskmap.runtime.version import __version__

if TYPE_CHECKING:
    from briskmap.estimators.aligned import AlignedUMAP as AlignedUMAP
    from briskmap.estimators.neighbors import NeighborsTransformer as NeighborsTransformer
    from briskmap.estimators.parametric import ParametricUMAP as ParametricUMAP
    from briskmap.estimators.storage import load as load
    from briskmap.estimators.umap import UMAP as UMAP
    from briskmap.interop.accelerate import accelerate as accelerate

_HOMES = {
    "UMAP": "briskmap.estimators.umap",
    "load": "briskmap.estimators.storage",
    "AlignedUMAP": "briskmap.estimators.aligned",
    "ParametricUMAP": "briskmap.estimators.parametric",
    "NeighborsTransformer": "briskmap.estimators.neighbors",
    "accelerate": "briskmap.interop.accelerate",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `briskmap --help` does not wait for Numba and scikit-learn."""
    if name in ("diagnostics", "plot", "scanpy"):
        return import_module(f"briskmap.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'briskmap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
