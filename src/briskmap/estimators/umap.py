"""The UMAP estimator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from briskmap.backends.budget import machine_memory
from briskmap.estimators import constraints, parameters, storage
from briskmap.estimators.frames import categories_of
from briskmap.estimators.inputs import check_pins, check_points, check_rows, output_dtype
from briskmap.estimators.settings import Settings
from briskmap.estimators.sources import is_stored
from briskmap.model import archive, serve
from briskmap.model.fit_graph import fit_graph
from briskmap.model.fit_layout import fit_layout
from briskmap.model.large import fit_large, is_dask, kept_rows, needs_sample
from briskmap.model.model import Model, RowOptions
from briskmap.model.pins import pins_of_distinct
from briskmap.model.radii import density_report
from briskmap.model.state import Tree
from briskmap.model.targets import Labels
from briskmap.model.update import update
from briskmap.model.views import combine
from briskmap.runtime.arrays import Array
from briskmap.runtime.checkpoint import checkpointing
from briskmap.runtime.progress import showing
from briskmap.runtime.threads import using
from briskmap.values import Matrix


class UMAP(Settings, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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
    output_metric : str or callable
        The distance in the embedding: "euclidean", "manhattan", "cosine", "haversine" (a sphere),
        "hyperboloid", "poincare", or a Numba function that gives a distance and its gradient.
    output_metric_kwds : dict
        That function's further arguments.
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
    target_metric : str or callable
        "categorical", "ordinal", "count", "hierarchical_categorical", "string", or any metric for
        a continuous `y`, with `target_metric_kwds`.
    target_n_neighbors : int
        A continuous target counts as equal to this many nearest ones; -1 is `n_neighbors`.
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
    densmap : bool
        Keep the input's density: rows whose neighbors are far get more room.
    dens_lambda, dens_frac, dens_var_shift : float
        How much density counts, in which last share of the epochs, and what is added to the
        variance of the log radii so that even data stays even.
    output_dens : bool
        Set `rad_orig_` and `rad_emb_`, and have `fit_transform` return them too.
    disconnection_distance : float
        Cut edges this long or longer. By default, those between rows with nothing in common.
    precomputed_knn : (indices, distances)
        Each row's neighbors, the row itself first, to use in place of a search.
    detail : float
        The strength of repulsion, from 0 (classic UMAP) to 1 (keeps neighbors as t-SNE does).
    pca : int
        Reduce the rows to this many principal components first.
    device : "cpu", "cuda" or "cuda:N"
        Where the fit, and `transform` after it, run.
    memory : float or str
        The bytes that a fit may hold, such as "3GB". None is most of the machine's. Beyond that,
        rows go to scratch files and are searched in parts.
    checkpoint : path
        A folder that keeps each finished step, from which a killed fit resumes.

    umap-learn's other parameters tune its own engine. They are accepted, and have no effect.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
    graph_ : sparse matrix of shape (n_rows, n_rows)
    disconnected_ : bool array of shape (n_rows,)
        Rows without an edge. They lie in a halo around the others.
    rad_orig_, rad_emb_ : arrays of shape (n_rows,)
        With `output_dens`: the log of each row's mean squared distance to its neighbors, in the
        input and in the embedding.
    """

    _parameter_constraints = constraints.CONSTRAINTS
    _model: Model
    embedding_: Array
    graph_: sp.csr_matrix

    def fit(
        self,
        X: Any,
        y: Any = None,
        ensure_all_finite: bool | str = True,
        *,
        pinned: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Self:
        """Embed the rows of X. Targets `y` draw unlike rows apart; None and NaN are no target.

        `pinned` fixes rows at given coordinates: `{row: coordinates}`, or an array like
        `embedding_` with NaN for free rows. `ensure_all_finite=False` lets a metric function see
        NaN and infinity ("allow-nan": NaN alone), and lets precomputed distances hold
        infinity for no edge.
        """
        self._validate_params()
        draft = UMAP()  # checking X sets attributes, and a failed fit must change nothing
        categories = categories_of(X) if self.metric == "gower" else None
        stored = is_stored(X) or is_dask(X) or isinstance(X, np.memmap)
        X = check_rows(draft, X, True, categories, self.device, lazy=True)
        labels = parameters.labels_of(self, y, X.shape[0])
        finite, labeled = ensure_all_finite is True, labels is not None
        options = parameters.options_of(self, X.shape, finite, labeled, categories)
        if stored and options.memory is None:
            options = replace(options, memory=machine_memory())
        elif isinstance(X, np.ndarray):
            options = replace(options, held=X.nbytes)
        if is_dask(X) and X.shape[0] <= kept_rows(X, options):
            X = np.asarray(X)
        _check_leniency(options.rows, X, ensure_all_finite)
        lists = parameters.neighbor_lists(self, X.shape[0])
        pins = check_pins(pinned, X.shape[0], self.n_components)
        if pins is not None:
            constraints.check_pinnable(self, options)
        snapshots: list[Array] = []
        with (
            using(self.n_jobs),
            showing(self.verbose, self.tqdm_kwds),
            checkpointing(self.checkpoint),
        ):
            if is_dask(X) or needs_sample(X, options):
                constraints.check_for_sample(self, lists is not None or pins is not None)
                model = fit_large(X, options, labels, output_dtype(X))
            else:
                model, snapshots = self._lay_out(
                    fit_graph(X, options, lists, labels), X, pins, labels
                )
        names = getattr(draft, "feature_names_in_", None)
        return self._adopt(replace(model, categories=categories), X.shape[1], names, snapshots)

    def _lay_out(
        self, model: Model, X: Matrix, pins: Array | None, labels: Labels | None
    ) -> tuple[Model, list[Array]]:
        """The model with its layout, if it is to have one, and the snapshots of that."""
        if self.transform_mode == "graph":
            return model, []
        if pins is not None:
            pins = pins_of_distinct(model, pins)
            model = replace(model, pinned=np.flatnonzero(~np.isnan(pins[:, 0])))
        layouts = fit_layout(model, X, parameters.snapshots(self.n_epochs), pins, labels)
        layouts = [each.astype(output_dtype(X), copy=False) for each in layouts]
        return replace(model, layout=layouts[-1]), [each[model.kinds] for each in layouts[:-1]]

    def _adopt(self, model: Model, n_features: int, names: Any, snapshots: Any = None) -> Self:
        """Make `model` the fitted one, and set the attributes that show it."""
        radii: tuple[Any, ...] = None, None, None
        with using(self.n_jobs):
            if self.output_dens and model.layout is not None:
                radii = density_report(model)
            layout, linked, graph = model.by_input_row(self.unique)
        shown = {
            "n_features_in_": n_features,
            "feature_names_in_": None if names is None else np.array(names, object),
            "embedding_": layout,
            "embedding_list_": snapshots or None,
            "graph_": sp.csr_matrix(graph),
            "disconnected_": ~linked & (len(model.first) > 1),
            **dict(zip(("rad_orig_", "rad_emb_", "graph_dists_"), radii, strict=True)),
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
        return self._model.on_host()

    def _new_rows(self, X: Any, on_host: bool = False, lazy: bool = False) -> tuple[Model, Matrix]:
        """The fitted model, and X checked against the rows that it was fitted on."""
        model = self._fitted() if on_host or not hasattr(self, "_model") else self._model
        if model.options.rows.views:
            raise ValueError("A combination of two models has no rows to compare new ones with.")
        return model, check_rows(self, X, False, model.categories, model.options.device, lazy)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        ensure_all_finite: bool | str = True,
        *,
        pinned: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Any:
        """Fit, and return `embedding_`, or `graph_` under `transform_mode="graph"`.

        With `output_dens`, return `(embedding_, rad_orig_, rad_emb_)`.
        """
        self.fit(X, y, ensure_all_finite, pinned=pinned)
        if self.transform_mode == "graph":
            return self.graph_
        if self.output_dens:
            return self.embedding_, self.rad_orig_, self.rad_emb_
        return self.embedding_

    def transform(self, X: Any, ensure_all_finite: bool | str = True) -> Any:
        """Place rows in the embedding. A training row gets its fitted position.

        A Dask collection gives a lazy Dask array.
        A row's position depends on that row and the model alone. Threads may call this at once.
        `ensure_all_finite=False` is for a model that was fitted with it.
        """
        model, X = self._new_rows(X, lazy=hasattr(self, "embedding_"))
        _check_leniency(model.options.rows, X, ensure_all_finite)
        if is_dask(X):
            from briskmap.model.distributed import transform_lazily

            return transform_lazily(model, X, output_dtype(X))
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
        model, X = self._new_rows(X)
        with using(self.n_jobs):
            return serve.score(model, X)

    def inverse_transform(self, X: Any) -> Array:
        """For points of the embedding, rows like the training rows that lie there."""
        model = self._fitted()
        points = check_points(X, model.fitted_layout.shape[1], finite=False)
        with using(self.n_jobs):
            return serve.inverse(model, points).astype(model.fitted_layout.dtype, copy=False)

    def update(self, X: Any, ensure_all_finite: bool | str = True) -> Self:
        """Add rows after the fitted ones, which stay recognizably in place."""
        model, X = self._new_rows(X, on_host=True)
        _check_leniency(model.options.rows, X, ensure_all_finite)
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            model = update(model, X)
        return self._adopt(model, X.shape[1], getattr(self, "feature_names_in_", None))

    def save(self, path: str | os.PathLike[str], compact: bool = False) -> None:
        """Write a file for `briskmap.load`. A `compact` one rounds the rows to a byte a column."""
        with using(self.n_jobs):
            archive.write(path, to_tree(self, compact))

    def _combined(self, other: "UMAP", operator: str) -> "UMAP":
        if not isinstance(other, UMAP):
            return NotImplemented
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            model = combine(self._fitted(), other._fitted(), operator)
        kept = {name: getattr(self, name) for name in parameters.OF_THE_LAYOUT}
        result = UMAP(model.options.search.k + 1, metric="precomputed", **kept)
        return result._adopt(model, len(model.kinds), None)

    def __mul__(self, other: "UMAP") -> "UMAP":
        """A layout of the same rows, in which those are near that both models hold near."""
        return self._combined(other, "*")

    def __add__(self, other: "UMAP") -> "UMAP":
        """A layout of the same rows, in which those are near that either model holds near."""
        return self._combined(other, "+")

    def __sub__(self, other: "UMAP") -> "UMAP":
        """A layout of the same rows, in which those are near that this model alone holds near."""
        return self._combined(other, "-")

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as its saved form, which is smaller and outlives upgrades."""
        attributes = dict(super().__getstate__())
        if "_model" in attributes:
            attributes["_model"] = storage.fitted_tree(self._model)
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "_raw_data" in attributes:
            raise ValueError(
                "This model was fitted by umap-learn. Load it without briskmap.accelerate(), or "
                "fit it again."
            )
        super().__setstate__(dict(attributes))
        if "_model" in attributes:
            self._model = storage.unpickled(attributes["_model"], self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in ("nan_euclidean", "gower")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_leniency(asked: RowOptions, X: Any, ensure_all_finite: bool | str) -> None:
    if ensure_all_finite == "allow-nan" and callable(asked.metric) and not is_dask(X):
        check_array(X, accept_sparse=True, ensure_all_finite="allow-nan", input_name="X")
    matters = callable(asked.metric) or asked.metric == "precomputed"
    if ensure_all_finite is not True and asked.finite and matters:
        raise ValueError("ensure_all_finite=False needs a model that was fitted with it.")


def to_tree(estimator: UMAP, compact: bool = False) -> Tree:
    """What `save` writes."""
    tree = storage.describe(estimator.get_params(), estimator._fitted(), compact)
    snapshots = getattr(estimator, "embedding_list_", None)
    return tree | storage.columns_of(estimator) | {"snapshots": snapshots}


def from_tree(tree: Tree, metric: Any = None, output_metric: Any = None) -> UMAP:
    model = storage.rebuild(tree, {"metric": metric, "output_metric": output_metric})
    estimator = UMAP(**tree["parameters"])
    return estimator._adopt(model, tree["n_features"], tree["feature_names"], tree["snapshots"])
