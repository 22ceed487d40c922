"""Fast, reproducible UMAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from briskmap.estimators.storage import load as load
    from briskmap.estimators.umap import UMAP as UMAP

__version__ = "0.1.0"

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
