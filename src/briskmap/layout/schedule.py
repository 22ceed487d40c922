"""What the layout's options mean for each epoch."""

from dataclasses import dataclass

import numpy as np

from briskmap.runtime.arrays import Array

DEFAULT_DETAIL = 0.2
_CLASSIC_RATE = 5


@dataclass(frozen=True)
class LayoutOptions:
    a: float
    b: float
    n_epochs: int | None = None
    learning_rate: float = 1.0
    detail: float = DEFAULT_DETAIL
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5
    key: int = 0

    @property
    def length(self) -> float:
        """The distance at which similarity is a half. The optimizer works in this unit."""
        return float(np.float32(self.a ** (-0.5 / self.b)))


@dataclass(frozen=True)
class Schedule:
    steps: Array
    """For each epoch, about how far a point moves."""
    rates: Array
    """For each epoch, a point's repulsion from all points against its attraction to neighbors."""
    tensions: Array
    slots: int
    """Edges that pull on a point in an epoch."""
    negatives: int
    """Points that push it."""
    near: float
    """About how many of the nearest points matter as much as all farther ones."""
    softening: float
    n_sorts: int
    """How often the points are put in spatial order."""


def final_rate(n: int, options: LayoutOptions) -> float:
    """From classic UMAP's 5 at detail 0 to t-SNE's, which grows with n, at detail 1."""
    rate = _CLASSIC_RATE * (max(50, n / 100) / _CLASSIC_RATE) ** options.detail
    return rate * options.repulsion_strength * options.negative_sample_rate / _CLASSIC_RATE


def schedule_for(n: int, options: LayoutOptions, warm: bool = False) -> Schedule:
    """The schedule of a fit. A `warm` one resumes from a layout that is nearly settled."""
    effort = max(0, options.detail - DEFAULT_DETAIL) / (1 - DEFAULT_DETAIL)
    n_epochs = options.n_epochs
    if n_epochs is None:
        n_epochs = round((300 if n <= 200_000 else 200) * (1 + 2.5 * effort))
    rate, n_epochs = final_rate(n, options), n_epochs // 4 if warm else n_epochs
    time = np.arange(n_epochs) / max(1, n_epochs)
    early = 0 * time if warm else np.maximum(0, 1 - 2 * time)
    opening = min(1, 3 / final_rate(n, LayoutOptions(1, 1, detail=options.detail)))
    negatives = 16 * (1 + 3 * effort) * options.negative_sample_rate / _CLASSIC_RATE
    return Schedule(
        steps=options.learning_rate * (0.5 if warm else 2.5) * (1 + effort) * (1 - time) ** 2,
        rates=rate * opening**early,
        tensions=0.2 * early**2,
        slots=8 if effort < 0.3 else 16,
        negatives=max(4, round(negatives)),
        near=max(8, n / (8 * max(rate, 1))),
        softening=0.008 + 0.06 * effort,
        n_sorts=1 + int(n_epochs * (1 + effort) // 80),
    )
