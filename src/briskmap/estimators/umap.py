"""The UMAP estimator."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from briskmap.estimators import parameters
from briskmap.estimators.inputs import check_rows, output_dtype
from briskmap.graph.build import with_copies
from briskmap.layout.schedule import DEFAULT_DETAIL
from briskmap.model.fit import fit_graph, fit_layout
from briskmap.runtime.progress import showing
from briskmap.runtime.threads import using


class UMAP(BaseEstimator):
    """Uniform Manifold Approximation and Projection."""

    _parameter_constraints = parameters.CONSTRAINTS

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
        self.transform_mode = transform_mode
        self.force_approximation_algorithm = force_approximation_algorithm
        self.verbose = verbose
        self.tqdm_kwds = tqdm_kwds
        self.unique = unique
        self.disconnection_distance = disconnection_distance
        self.precomputed_knn = precomputed_knn
        self.detail = detail
        self.pca = pca

    def fit(self, X: Any, y: None = None, ensure_all_finite: bool = True) -> Self:
        self._validate_params()
        X = check_rows(self, X, reset=True)
        options = parameters.options_of(self, X.shape, ensure_all_finite is True)
        lists = parameters.neighbor_lists(self, X.shape[0])
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            model = fit_graph(X, options, lists)
            if self.transform_mode == "embedding":
                *earlier, layout = fit_layout(model, X, parameters.snapshots(self.n_epochs))
                model = replace(model, layout=layout)
                self.embedding_ = layout[model.kinds].astype(output_dtype(X), copy=False)
                if earlier:
                    self.embedding_list_ = [e[model.kinds].astype(output_dtype(X)) for e in earlier]
        self._model = model
        whole = self.unique or len(model.first) == len(model.kinds)
        self.graph_ = sp.csr_matrix(model.graph if whole else with_copies(model.graph, model.first, model.kinds))
        self.disconnected_ = (np.diff(model.graph.indptr) == 0)[model.kinds]
        return self

    def fit_transform(self, X: Any, y: None = None, ensure_all_finite: bool = True) -> Any:
        self.fit(X, y, ensure_all_finite)
        return self.graph_ if self.transform_mode == "graph" else self.embedding_
