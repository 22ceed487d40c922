"""umap-learn's modules, and where in briskmap each of their names lives."""

from importlib import import_module
from types import ModuleType
from typing import Any

VERSION = "0.6.1"
"""The release of umap-learn whose interface this is. Seurat and scanpy choose arguments by it."""


def _from(home: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), home)


_PARAMETRIC = {"ParametricUMAP": "briskmap", "load_ParametricUMAP": "briskmap.interop.models"}
MODULES = {
    "umap": _from("briskmap", "UMAP AlignedUMAP") | _PARAMETRIC,
    "umap.umap_": _from("briskmap", "UMAP")
    | _from(
        "briskmap.interop.graphs",
        "nearest_neighbors smooth_knn_dist compute_membership_strengths fuzzy_simplicial_set "
        "INT32_MIN INT32_MAX",
    )
    | _from("briskmap.interop.layouts", "find_ab_params simplicial_set_embedding"),
    "umap.aligned_umap": _from("briskmap", "AlignedUMAP"),
    "umap.parametric_umap": _PARAMETRIC,
    "umap.plot": _from(
        "briskmap.interop.plots",
        "points connectivity diagnostic interactive show nearest_neighbour_distribution",
    ),
    "umap.spectral": _from("briskmap.interop.layouts", "spectral_layout tswspectral_layout"),
    "umap.utils": {
        "disconnected_vertices": "briskmap.interop.models",
        "fast_knn_indices": "briskmap.interop.graphs",
    },
    "umap.validation": _from("briskmap.interop.models", "trustworthiness_vector"),
}


def fill(module: ModuleType) -> None:
    """Make an empty module import each of its names on first use."""
    homes = MODULES[module.__name__]

    def look_up(name: str) -> Any:
        if name in homes:
            return getattr(import_module(homes[name]), name)
        if (inner := f"{module.__name__}.{name}") in MODULES:
            return import_module(inner)
        raise AttributeError(
            f"briskmap serves {module.__name__!r} here, and has no {name!r}. "
            f"It has {', '.join(homes)}."
        )

    vars(module).update(__getattr__=look_up, __dir__=lambda: list(homes), __all__=list(homes))
    if module.__name__ == "umap":
        vars(module)["__version__"] = VERSION
