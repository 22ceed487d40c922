"""The UMAP estimator."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from briskmap.estimators import parameters, storage
from briskmap.estimators.inputs import check_labels, check_pins, check_rows, output_dtype
from briskmap.graph.build import with_copies
from briskmap.layout.schedule import DEFAULT_DETAIL
from briskmap.model import serve
from briskmap.model.fit import fit_graph, fit_layout
from briskmap.model.model import Model
from briskmap.model.pins import pins_of_distinct
from briskmap.model.state import Tree
from briskmap.model.update import update
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import showing
from briskmap.runtime.threads import using


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Uniform Manifold Approximation and Projection.

    Parameters
    ----------
    n_neighbors : int
        The size of a neighborhood, the row itself included. More shows broader structure.
    n_components : int
        The dimensions of the embedding.
    metric : str or callable
        The distance between rows: a name, "precomputed", or a Numba or Python function of two rows.
    metric_kwds : dict
        The metric's own parameters.
    n_epochs : int or list of int
        Epochs at full size; None chooses. A list keeps the layout after each in `embedding_list_`.
    learning_rate : float
        A factor on the optimizer's steps.
    init : "auto", "pca", "spectral", "random" or array
        The start. It is centered and rescaled.
    min_dist, spread : float
        How tightly points may pack, and the distance over which their similarity fades.
    n_jobs : int
        Threads; -1 is every core. The result does not depend on it.
    set_op_mix_ratio : float
        From 1, the union of the two directions of an edge, to 0, their intersection.
    local_connectivity : float
        How many neighbors of each row get the full weight.
    repulsion_strength, negative_sample_rate : float
        Factors on the repulsion that `detail` sets. The rate also scales how many points push.
    a, b : float
        The similarity 1 / (1 + a d^2b), in place of `min_dist` and `spread`.
    random_state : int, RandomState or Generator
        A seed gives the same bits on any number of threads, at no cost in speed.
    target_weight : float
        How much the labels `y` count against the rows, from 0 to 1.
    transform_mode : "embedding" or "graph"
        With "graph" there is no layout, and the transforms return edge weights.
    force_approximation_algorithm : bool
        Search approximately below 4,096 rows too.
    verbose : bool
        Show a progress bar, made with `tqdm_kwds`.
    unique : bool
        Give `graph_` one row for each distinct row. Copies always share one position.
    disconnection_distance : float
        Cut edges this long or longer. By default, those between rows with nothing in common.
    precomputed_knn : (indices, distances)
        Each row's neighbors, the row itself first, to use in place of a search.
    detail : float
        The strength of repulsion, from 0 (classic UMAP) to 1 (keeps neighbors as t-SNE does).
    pca : int
        Reduce the rows to this many principal components first.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
    graph_ : sparse matrix of shape (n_rows, n_rows)
    disconnected_ : bool array of shape (n_rows,)
        Rows without an edge. They lie in a halo around the others.
    """

    _parameter_constraints = parameters.CONSTRAINTS
    _model: Model

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Callable[..., Any] = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        *,
        n_epochs: int | Sequence[int] | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "auto",
        min_dist: float = 0.1,
        spread: float = 1.0,
        n_jobs: int | None = -1,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: float = 5,
        a: float | None = None,
        b: float | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        target_weight: float = 0.5,
        transform_mode: str = "embedding",
        force_approximation_algorithm: bool = False,
        verbose: bool = False,
        tqdm_kwds: dict[str, Any] | None = None,
        unique: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: tuple[Any, ...] | None = (None, None, None),
        detail: float = DEFAULT_DETAIL,
        pca: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.n_jobs = n_jobs
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.random_state = random_state
        self.target_weight = target_weight
        self.transform_mode = transform_mode
        self.force_approximation_algorithm = force_approximation_algorithm
        self.verbose = verbose
        self.tqdm_kwds = tqdm_kwds
        self.unique = unique
        self.disconnection_distance = disconnection_distance
        self.precomputed_knn = precomputed_knn
        self.detail = detail
        self.pca = pca

    def fit(
        self,
        X: Any,
        y: Any = None,
        ensure_all_finite: bool | str = True,
        *,
        pinned: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Self:
        """Embed the rows of X. Class labels `y` draw classes apart; None, NaN and -1 are no label.

        `pinned` fixes rows at given coordinates: `{row: coordinates}`, or an array like
        `embedding_` with NaN for free rows. `ensure_all_finite=False` lets a metric function see
        NaN, and lets precomputed distances hold infinity for no edge.
        """
        self._validate_params()
        draft = UMAP()  # checking X sets attributes, and a failed fit must change nothing
        X = check_rows(draft, X, reset=True)
        classes = check_labels(y, X.shape[0])
        options = parameters.options_of(
            self, X.shape, ensure_all_finite is True, classes is not None
        )
        lists = parameters.neighbor_lists(self, X.shape[0])
        pins = check_pins(pinned, X.shape[0], self.n_components)
        snapshots: list[Array] = []
        if pins is not None and self.transform_mode == "graph":
            raise ValueError("pinned needs a layout, and transform_mode='graph' makes none.")
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            model = fit_graph(X, options, lists, classes)
            if pins is not None:
                pins = pins_of_distinct(model, pins)
                model = replace(model, pinned=np.flatnonzero(~np.isnan(pins[:, 0])))
            if self.transform_mode == "embedding":
                layouts = fit_layout(model, X, parameters.snapshots(self.n_epochs), pins, classes)
                snapshots = [each.astype(output_dtype(X), copy=False) for each in layouts]
                model = replace(model, layout=snapshots.pop())
        names = getattr(draft, "feature_names_in_", None)
        return self._adopt(model, X.shape[1], names, [each[model.kinds] for each in snapshots])

    def _adopt(self, model: Model, n_features: int, names: Any, snapshots: Any = None) -> Self:
        """Make `model` the fitted one, and set the attributes that show it."""
        graph = model.graph
        if not self.unique and len(model.first) < len(model.kinds):
            graph = with_copies(graph, model.first, model.kinds)
        shown = {
            "n_features_in_": n_features,
            "feature_names_in_": None if names is None else np.array(names, object),
            "embedding_": None if model.layout is None else model.layout.take(model.kinds, axis=0),
            "embedding_list_": snapshots or None,
            "graph_": sp.csr_matrix(graph, copy=graph is model.graph),
            "disconnected_": ~model.linked[model.kinds] & (len(model.first) > 1),
            "_n_features_out": len(model.kinds) if model.layout is None else model.layout.shape[1],
            "_model": model,
        }
        for name, value in shown.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)
        return self

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("This UMAP is not fitted yet. Call fit first.")
        return self._model

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        ensure_all_finite: bool | str = True,
        *,
        pinned: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Any:
        """Fit, and return `embedding_`, or `graph_` under `transform_mode="graph"`."""
        self.fit(X, y, ensure_all_finite, pinned=pinned)
        return self.graph_ if self.transform_mode == "graph" else self.embedding_

    def transform(self, X: Any) -> Any:
        """Place rows in the embedding. A training row gets its fitted position.

        A row's position depends on that row and the model alone. Threads may call this at once.
        """
        model, X = self._fitted(), check_rows(self, X, reset=False)
        with using(self.n_jobs):
            if model.layout is not None:
                return serve.transform(model, X).astype(output_dtype(X), copy=False)
            if (edges := serve.edges(model, X)) is None:
                return self.graph_
        columns = edges.indices if self.unique else model.first[edges.indices]
        shape = X.shape[0], self.graph_.shape[1]
        return sp.csr_matrix((edges.data, columns, edges.indptr), shape).tocoo()

    def score_samples(self, X: Any) -> Array:
        """How well each row fits the training data, in the input space. Lower is stranger.

        A usual row scores about -1. One twice as far from its neighbors as they are from theirs
        scores -2.
        """
        model, X = self._fitted(), check_rows(self, X, reset=False)
        with using(self.n_jobs):
            return serve.score(model, X)

    def inverse_transform(self, X: Any) -> Array:
        """For points of the embedding, rows like the training rows that lie there."""
        model, points = self._fitted(), check_array(X, ensure_all_finite=False)
        if points.shape[1] != (width := model.fitted_layout.shape[1]):
            raise ValueError(f"X has shape {points.shape}, but the embedding has {width} columns.")
        with using(self.n_jobs):
            return serve.inverse(model, points).astype(model.fitted_layout.dtype, copy=False)

    def update(self, X: Any) -> Self:
        """Add rows after the fitted ones, which stay recognizably in place."""
        model, X = self._fitted(), check_rows(self, X, reset=False)
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            model = update(model, X)
        return self._adopt(model, X.shape[1], getattr(self, "feature_names_in_", None))

    def save(self, path: str | os.PathLike[str], compact: bool = False) -> None:
        """Write a file for `briskmap.load`. A `compact` one rounds the rows to a byte a column."""
        with using(self.n_jobs):
            storage.save(self, self._fitted(), path, compact)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as its saved form, which is smaller and outlives upgrades."""
        attributes = dict(super().__getstate__())
        if "_model" in attributes:
            attributes["_model"] = storage.fitted_tree(self._model)
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(dict(attributes))
        if "_model" in attributes:
            self._model = storage.unpickled(attributes["_model"], self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def load(path: str | os.PathLike[str], metric: Callable[..., Any] | None = None) -> UMAP:
    """Open a file that `UMAP.save` wrote. It runs no code from the file.

    A model fitted with a metric function needs that function again, as `metric`.
    """

    def build(tree: Tree, model: Model) -> UMAP:
        estimator = UMAP(**tree["parameters"])
        return estimator._adopt(model, tree["n_features"], tree["feature_names"], tree["snapshots"])

    return storage.load(build, path, metric)
