"""What the layout's options mean for each epoch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from briskmap.layout.geometry import GEOMETRIES, Geometry, from_function
from briskmap.runtime.arrays import Array

DEFAULT_DETAIL = 0.2
_CLASSIC_RATE, _DEFAULT_RATE = 5, 12


@dataclass(frozen=True)
class LayoutOptions:
    a: float
    b: float
    n_components: int = 2
    n_epochs: int | None = None
    learning_rate: float = 1.0
    detail: float = DEFAULT_DETAIL
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5
    key: int = 0
    output_metric: str | Callable[..., Any] = "euclidean"
    output_metric_kwds: dict[str, Any] = field(default_factory=dict)
    dens_lambda: float = 0.0
    """The weight of the density term. It is 0 unless densMAP is asked for."""
    dens_frac: float = 0.3
    dens_var_shift: float = 0.1

    @property
    def length(self) -> float:
        """The distance at which similarity is a half. The optimizer works in this unit."""
        curved = isinstance(self.output_metric, str) and self.geometry.curved
        return 1.0 if curved else float(np.float32(self.a ** (-0.5 / self.b)))

    @cached_property
    def geometry(self) -> Geometry:
        if isinstance(self.output_metric, str):
            return GEOMETRIES[self.output_metric]
        arguments = tuple(self.output_metric_kwds.values())
        return from_function(self.output_metric, arguments, self.n_components, self.length)

    @property
    def n_axes(self) -> int:
        """The number of the optimizer's own coordinates."""
        return self.n_components + self.geometry.spare_axes


@dataclass(frozen=True)
class Schedule:
    steps: Array
    """For each epoch, about how far a point moves."""
    rates: Array
    """For each epoch, a point's repulsion from all points against its attraction to neighbors."""
    slots: int
    """Edges that pull on a point in an epoch."""
    negatives: int
    """Points that push it."""
    near: float
    """About how many of the nearest points matter as much as all farther ones."""
    softening: float
    leash: float
    """The stiffness of a weak spring to a start that shows the data's global shape."""
    n_sorts: int
    """How often the points are put in spatial order."""


def _rate(n: int, detail: float) -> float:
    """From classic UMAP's balance at detail 0 to t-SNE's, which grows with n, at detail 1."""
    rates = np.log([_CLASSIC_RATE, _DEFAULT_RATE, max(50, n / 70)])
    return float(np.exp(np.interp(detail, [0, DEFAULT_DETAIL, 1], rates)))


def final_rate(n: int, options: LayoutOptions) -> float:
    asked = options.repulsion_strength * options.negative_sample_rate / _CLASSIC_RATE
    crowding = 0.5 if options.n_components == 1 else 1  # on a line, far more points are near
    return _rate(n, options.detail) * asked * crowding


_STAGES = {"whole": (300, 2.5), "coarse": (200, 2.5), "fine": (150, 1.5), "settled": (24, 0.4)}
"""Epochs and first step: from scratch, the same for a coarse graph, from a coarse layout, and from
a finished one."""
_ROOMY = 4  # dimensions in which points pass each other freely, and so settle in half the epochs


def placing_schedule(n: int, options: LayoutOptions) -> Schedule:
    """For new rows among n that stay still. They feel no repulsion, unless density counts.

    No row pulls a new one back, so repulsion would leave it on the rim of its cluster.
    """
    settled = schedule_for(n, replace(options, n_epochs=32, learning_rate=2), "settled")
    return replace(settled, slots=16, negatives=32 if options.dens_lambda else 0, near=n)


def schedule_for(n: int, options: LayoutOptions, stage: str = "whole") -> Schedule:
    effort = max(0, options.detail - DEFAULT_DETAIL) / (1 - DEFAULT_DETAIL)
    (n_epochs, step), rate = _STAGES[stage], final_rate(n, options)
    if stage != "settled":
        n_epochs = round((n_epochs + 700 * effort) / (1 + (options.n_components >= _ROOMY)))
    if options.n_epochs is not None:
        n_epochs = options.n_epochs
    time = np.arange(n_epochs) / max(1, n_epochs)
    # Repulsion opens weak, which lets clusters gather, and reaches its full rate half way.
    full = _rate(n, options.detail)
    opening = {"fine": min(full, _DEFAULT_RATE), "settled": full}.get(stage, 3) / full
    # Among few rows, sampling noise shuffles neighbors, and more samples cost little.
    care = min(max(0, 2 - n / 1000), 1) * (stage == "whole")
    negatives = 16 * (1 + max(3 * effort, 2 * care)) * options.negative_sample_rate / _CLASSIC_RATE
    return Schedule(
        steps=options.learning_rate * step * (1 + effort) * (1 - care / 2) * (1 - time) ** 2,
        rates=rate * opening ** np.maximum(0, 1 - 2 * time),
        slots=8 if max(effort, care) < 0.3 else 16,
        negatives=max(4, round(negatives)),
        near=max(8, n / (8 * max(rate, 1))),
        softening=0.008 + max(0.06 * effort, 0.04 * care),
        leash=0.002 * (1 - effort) ** 4,
        n_sorts=max(1, round(n_epochs * (1 + effort) / 60)),
    )
