"""The AlignedUMAP estimator."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import _num_samples, check_is_fitted

from briskmap.estimators import storage, umap
from briskmap.estimators.family import SHARED, shared_settings, tree_of
from briskmap.estimators.umap import UMAP
from briskmap.model import archive
from briskmap.model.aligned import AlignOptions, align
from briskmap.model.state import Tree
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import showing
from briskmap.runtime.threads import using

_Shared: Any = shared_settings(
    ("n_neighbors", "n_components", "metric", "metric_kwds", "n_epochs", "learning_rate", "init")
)
_FOR_ALL = ("n_components", "n_jobs", "verbose", "tqdm_kwds")
_CONSTRAINTS = {
    "alignment_regularisation": [Interval(Real, 0, 1e6, closed="both")],
    "alignment_window_size": [Interval(Integral, 1, None, closed="left")],
    **{name: UMAP._parameter_constraints[name] for name in _FOR_ALL},
}


@dataclass(repr=False, eq=False)
class AlignedUMAP(_Shared, BaseEstimator):
    """Embeddings of a sequence of data sets, in which related rows stay in the same places.

    It takes UMAP's parameters, but for those of densMAP, `output_metric`, `transform_mode`,
    `precomputed_knn`, `umato`, `memory` and `checkpoint`. Each but `n_components`, `n_jobs`,
    `verbose` and `tqdm_kwds` may be a list with a value for each slice.

    Parameters
    ----------
    alignment_regularisation : float
        How firmly related rows are held together. At 0, each slice is only turned and shifted.
    alignment_window_size : int
        How many slices on each side hold a slice.

    Attributes
    ----------
    embeddings_ : list of arrays of shape (n_rows, n_components)
    mappers_ : list of UMAP
        For each slice, a fitted model whose `transform` places new rows in its aligned embedding.
    n_models_ : int
    dict_relations_ : list of dicts
    """

    alignment_regularisation: float = 0.01
    alignment_window_size: int = 3

    def fit(
        self,
        X: Sequence[Any],
        y: Sequence[Any] | None = None,
        *,
        relations: Sequence[Mapping[int, int]] | None = None,
        window_size: int | None = None,
    ) -> Self:
        """Embed the slices X. `relations[t]` maps rows of slice t to their rows in slice t + 1.

        `y` has each slice's targets, or None. `window_size` overrides `alignment_window_size`.
        """
        options = self._options(window_size)
        if not (isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 3) or not len(X):
            raise ValueError("X must be a list of one or more slices, each with rows and columns.")
        if relations is None and len(X) == 1:
            relations = []
        if not isinstance(relations, list | tuple) or len(relations) != len(X) - 1:
            raise ValueError(
                f"{len(X)} slices need relations=[...] with {len(X) - 1} dicts, each from rows of "
                "one slice to their rows in the next."
            )
        if y is not None and len(y) != len(X):
            raise ValueError(f"y must have an entry for each of {len(X)} slices, not {len(y)}.")
        sizes = [_size(rows, t) for t, rows in enumerate(X)]
        onward = [_onward(relations[t], t, *pair) for t, pair in enumerate(pairwise(sizes))]
        mappers = [self._mapper(t, {}) for t in range(len(X))]
        for t, mapper in enumerate(mappers):
            with _in_slice(t):
                mapper.fit(X[t], None if y is None else y[t])
        return self._align(mappers, onward, options, 0)

    def fit_transform(
        self,
        X: Sequence[Any],
        y: Sequence[Any] | None = None,
        *,
        relations: Sequence[Mapping[int, int]] | None = None,
        window_size: int | None = None,
    ) -> list[Array]:
        """Fit, and return `embeddings_`."""
        return self.fit(X, y, relations=relations, window_size=window_size).embeddings_

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        relations: Mapping[int, int] | None = None,
        window_size: int | None = None,
        **parameters: Any,
    ) -> Self:
        """Add one slice. `relations` maps rows of the last slice to rows of X.

        Earlier embeddings stay exactly as they are. `parameters` are UMAP's, for this slice alone.
        """
        check_is_fitted(self)
        options, t, last = self._options(window_size), self.n_models_, self.mappers_[-1]
        if refused := [name for name in parameters if name not in SHARED or name in _FOR_ALL]:
            raise ValueError(f"{refused[0]} is not a parameter that a slice can have for itself.")
        if self.n_components != (width := last.embedding_.shape[1]):
            raise ValueError(f"n_components must stay {width}, as in the earlier slices.")
        onward = _onward(relations, t - 1, len(last.embedding_), _size(X, t))
        mapper = self._mapper(t, parameters)
        with _in_slice(t):
            mapper.fit(X, y)
        return self._align([*self.mappers_, mapper], [*self._relations, onward], options, t)

    def _options(self, window_size: int | None) -> AlignOptions:
        window = self.alignment_window_size if window_size is None else window_size
        given = self.get_params(deep=False) | {"alignment_window_size": window}
        validate_parameter_constraints(_CONSTRAINTS, given, type(self).__name__)
        return AlignOptions(float(self.alignment_regularisation), int(window))

    def _mapper(self, t: int, overrides: dict[str, Any]) -> UMAP:
        """The unfitted model of slice t."""
        parameters = {name: getattr(self, name) for name in SHARED if name not in overrides}
        for name, value in parameters.items():
            if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) in (1, 3):
                if len(value) <= t:
                    raise ValueError(f"{name} lists {len(value)} values, and none for slice {t}.")
                parameters[name] = value[t]
        mapper = UMAP(**parameters, **overrides)
        with _in_slice(t):
            mapper._validate_params()
            if not isinstance(mapper.n_epochs, Integral | None):
                raise ValueError("n_epochs must be one number. There are no snapshots.")
        return mapper

    def _align(
        self, mappers: list[UMAP], relations: list[Array], options: AlignOptions, n_fixed: int
    ) -> Self:
        models = [mapper._fitted() for mapper in mappers]
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            layouts = align(models, relations, options, n_fixed)
        for t, mapper in enumerate(mappers[n_fixed:], n_fixed):
            names = getattr(mapper, "feature_names_in_", None)
            mapper._adopt(replace(models[t], layout=layouts[t]), mapper.n_features_in_, names)
        return self._adopt(mappers, relations)

    def _adopt(self, mappers: list[UMAP], relations: list[Array]) -> Self:
        self.mappers_, self.n_models_, self._relations = mappers, len(mappers), relations
        self.embeddings_ = [mapper.embedding_ for mapper in mappers]
        return self

    @property
    def dict_relations_(self) -> list[dict[int, int]]:
        check_is_fitted(self)
        return [{i: j for i, j in enumerate(each.tolist()) if j >= 0} for each in self._relations]

    def save(self, path: str | os.PathLike[str], compact: bool = False) -> None:
        """Write a file for `briskmap.load`. A `compact` one rounds the rows to a byte a column."""
        check_is_fitted(self)
        tree = tree_of("AlignedUMAP", self.get_params(deep=False))
        with using(self.n_jobs):
            mappers = [umap.to_tree(mapper, compact) for mapper in self.mappers_]
        archive.write(path, tree | {"mappers": mappers, "relations": self._relations})


def from_tree(tree: Tree, metric: Any = None) -> AlignedUMAP:
    """`metric` is the function that slices were fitted with, or a list with one for each slice."""
    saved = [each["parameters"]["metric"] == storage.FUNCTION for each in tree["mappers"]]
    functions = metric if isinstance(metric, list | tuple) else [metric] * len(saved)
    if len(functions) != len(saved):
        raise storage.ArgumentError(f"metric must be a function, or a list of {len(saved)}.")
    mappers = [
        umap.from_tree(each, function if needed or not any(saved) else None)
        for each, function, needed in zip(tree["mappers"], functions, saved, strict=True)
    ]
    relations = [np.array(each, np.int32) for each in tree["relations"]]
    sizes = pairwise(len(mapper.embedding_) for mapper in mappers)
    for onward, (n, n_next) in zip(relations, sizes, strict=True):
        if onward.ndim != 1 or len(onward) > n or onward.max() >= n_next:
            raise ValueError("its relations do not fit its slices")
    estimator = AlignedUMAP(**tree["parameters"])
    if estimator.metric == storage.FUNCTION:
        estimator.metric = mappers[0].metric
    elif isinstance(estimator.metric, list):
        estimator.metric[: len(mappers)] = [mapper.metric for mapper in mappers]
    return estimator._adopt(mappers, relations)


@contextmanager
def _in_slice(t: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This is about slice {t}, counted from 0.")
        raise


def _size(rows: Any, t: int) -> int:
    with _in_slice(t):
        return _num_samples(rows)


def _onward(relation: Any, t: int, n: int, n_next: int) -> Array:
    """For each row of slice t, its row in the next slice or -1."""
    if not hasattr(relation, "items"):
        raise ValueError(
            f"relations must have a dict from rows of slice {t} to rows of slice {t + 1}, "
            f"not {type(relation).__name__}."
        )
    onward = np.full(n, -1, np.int32)
    for i, j in relation.items():
        for row, size, number in (i, n, t), (j, n_next, t + 1):
            if not (
                isinstance(row, int | float | np.number) and 0 <= row < size and row == int(row)
            ):
                raise ValueError(
                    f"relations maps {i!r} to {j!r}, but slice {number} has rows 0 to {size - 1}. "
                    "Relate rows by their positions, not by labels."
                )
        onward[int(i)] = j
    return onward
