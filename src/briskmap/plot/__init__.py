"""Pictures of an embedding: matplotlib figures, and pages for a browser that need no extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from briskmap.plot.explorer import Page as Page
    from briskmap.plot.explorer import explore as explore
    from briskmap.plot.findings import report as report
    from briskmap.plot.maps import edges as edges
    from briskmap.plot.maps import points as points
    from briskmap.plot.maps import save as save
    from briskmap.plot.panels import compare as compare
    from briskmap.plot.panels import diagnostics as diagnostics
    from briskmap.plot.panels import grid as grid

_HOMES = {
    **dict.fromkeys(["points", "edges", "save"], "maps"),
    **dict.fromkeys(["diagnostics", "grid", "compare"], "panels"),
    **dict.fromkeys(["explore", "Page"], "explorer"),
    "report": "findings",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'briskmap.plot' has no attribute {name!r}")
    try:
        return getattr(import_module(f"briskmap.plot.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        raise ImportError(f"Figures need briskmap's `plot` extra: {error}.") from error


def __dir__() -> list[str]:
    return __all__
