"""Fast, reproducible UMAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from briskmap.estimators.umap import UMAP, load

__all__ = ["UMAP", "__version__", "load"]
__version__ = "0.1.0"

_HOMES = {"UMAP": "briskmap.estimators.umap", "load": "briskmap.estimators.umap"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `briskmap --help` does not wait for Numba and scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module 'briskmap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
