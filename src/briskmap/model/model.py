"""What a fit is asked for, and what it leaves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from briskmap.graph.build import GraphOptions
from briskmap.initialize.starts import StartOptions
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.reduction import Reduction
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.index import Index
from briskmap.runtime.arrays import Array
from briskmap.values import Graph, Neighbors


@dataclass(frozen=True)
class RowOptions:
    metric: str | Callable[..., Any] = "euclidean"
    metric_kwds: dict[str, Any] = field(default_factory=dict)
    pca: int | None = None
    finite: bool = True
    """False lets a user's function see NaN, and precomputed distances hold infinity."""
    key: int = 0


@dataclass(frozen=True)
class Options:
    rows: RowOptions
    search: SearchOptions
    graph: GraphOptions
    start: StartOptions
    layout: LayoutOptions


@dataclass(frozen=True)
class Model:
    """Copies of a row are fitted once, so all but `kinds` has one entry for each distinct row."""

    options: Options
    reduction: Reduction | None
    index: Index | None
    """None where the user gave distances."""
    hashes: Array
    first: Array
    """Each distinct row's first place in the input."""
    kinds: Array
    """For each row of the input, which distinct row it is."""
    neighbors: Neighbors
    graph: Graph
    layout: Array | None = None
