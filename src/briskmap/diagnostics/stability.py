"""How far the points move when the seed or the rows change."""

from contextvars import Context
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import procrustes
from sklearn.base import clone

from briskmap.diagnostics.distances import checked, subset, with_umap
from briskmap.diagnostics.refits import Refits
from briskmap.estimators.umap import UMAP
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import mark, stage
from briskmap.runtime.random import derive, draws, sample

_SHARE = 0.8


@dataclass(frozen=True)
class Stability:
    """Movement after Procrustes alignment, in radii: the map's root mean square from its center."""

    by_row: Array
    """Each row's mean movement over the fits that held it, or NaN if none did."""
    seeds: float
    """The mean movement under other seeds, or NaN if none were tried."""
    subsamples: float
    """The same in fits of four fifths of the rows."""

    @property
    def overall(self) -> float:
        return float(np.nanmean(self.by_row))


def _movement(reference: Array, other: Array) -> Array:
    first, second, _ = procrustes(reference, other)
    return np.linalg.norm(first - second, axis=1) * np.sqrt(len(first))


def stability(
    X: Any,
    estimator: Any,
    y: Any = None,
    *,
    n_seeds: int = 2,
    n_subsamples: int = 2,
    max_rows: int = 100_000,
    random_state: int = 0,
) -> Stability:
    """Fit again with other seeds and on subsamples, and compare with the estimator's embedding.

    `estimator` is a UMAP or any scikit-learn embedder. Without an `embedding_`, it is fitted once
    more for reference. `y` is what it was fitted with. Above `max_rows`, a sample stands for X.
    """
    if min(n_seeds, n_subsamples) < 0 or n_seeds + n_subsamples == 0:
        raise ValueError(f"n_seeds={n_seeds} and n_subsamples={n_subsamples} leave no fit to run.")
    reference, settings = getattr(estimator, "embedding_", None), estimator.get_params()
    X, estimator = with_umap(X, estimator) if type(estimator) is UMAP else (checked(X), estimator)
    n, metric = X.shape[0], settings.get("metric")
    if reference is not None and len(reference) != n:
        raise ValueError(f"X has {n} rows, but the estimator was fitted on {len(reference)}.")
    if n_seeds and "random_state" not in settings:
        raise ValueError(f"{type(estimator).__name__} takes no random_state. Pass n_seeds=0.")
    rows = sample(derive(random_state, "rows"), n, max_rows)
    if len(rows) < 5:
        raise ValueError(f"Stability needs at least 5 rows, not {len(rows)}.")
    with stage("stability"):
        fit = _fitter(subset(X, rows, metric), estimator, _targets(y, n), rows)
        everyone = np.arange(len(rows))
        reference = fit(everyone) if reference is None else np.asarray(reference)[rows]
        moved = np.full((n_seeds + n_subsamples, len(rows)), np.nan)
        for run in range(len(moved)):
            key, some, changes = derive(random_state, f"run {run}"), everyone, {}
            if run < n_seeds:
                changes = {"random_state": key >> 32}
            else:
                some = np.sort(draws(key, len(rows)).argsort()[: round(_SHARE * len(rows))])
            layout = Context().run(fit, some, **changes)  # out of the progress bar's sight
            moved[run, some] = _movement(reference[some], layout)
            mark((run + 1) / len(moved))
    by_row = np.full(n, np.nan)
    by_row[rows] = _mean(moved, 0)
    return Stability(by_row, float(_mean(moved[:n_seeds])), float(_mean(moved[n_seeds:])))


def _mean(values: Array, axis: int | None = None) -> Array:
    """Like `np.nanmean`, without its warning where nothing is known."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.sum(values == values, axis)


def _targets(y: Any, n: int) -> Array | None:
    if y is None:
        return None
    if len(y) != n:
        raise ValueError(f"y must have one entry for each of {n} rows, not {len(y)}.")
    return np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)


def _fitter(X: Any, estimator: Any, y: Array | None, rows: Array) -> Any:
    """A function from some of the sampled `rows`, and changed parameters, to their layout."""
    estimator, y = clone(estimator), None if y is None else y[rows]
    if type(estimator) is UMAP:
        if not isinstance(estimator.init, str):
            estimator.set_params(init=np.asarray(estimator.init)[rows])
        # The lists are long enough that a subsample seldom leaves a row short of neighbors.
        return Refits(X, estimator, round(estimator.n_neighbors / _SHARE) + 5, y)

    def fit(some: Array, **changes: Any) -> Array:
        part = subset(X, some, estimator.get_params().get("metric"))
        fresh = clone(estimator).set_params(**changes)
        return np.asarray(fresh.fit_transform(part, None if y is None else y[some]))

    return fit
