"""The ParametricUMAP estimator."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from briskmap.estimators import landmarks, storage, training
from briskmap.estimators.family import SHARED, shared_settings, tree_of
from briskmap.estimators.inputs import check_points, check_rows, output_dtype
from briskmap.estimators.parameters import seed_of
from briskmap.estimators.training import ROLES
from briskmap.estimators.umap import UMAP
from briskmap.metrics.block import as_block
from briskmap.metrics.checks import refuse
from briskmap.model import archive
from briskmap.model.state import Tree
from briskmap.parametric import network
from briskmap.parametric.network import Network, from_extra
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import showing
from briskmap.runtime.threads import using
from briskmap.values import Matrix

_Shared: Any = shared_settings()


@dataclass(repr=False, eq=False)
class ParametricUMAP(_Shared, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """UMAP as a neural network from rows to positions. Training needs the extra `parametric`.

    It takes UMAP's parameters as keywords, but for those of densMAP, `output_metric`,
    `transform_mode`, `precomputed_knn`, `umato`, `memory` and `checkpoint`. `device` is any of
    PyTorch's, or "auto".

    Parameters
    ----------
    batch_size : int
        Rows in a step of the training; None is 256.
    dims : tuple of int
        The shape of one row for your own modules, such as (1, 28, 28).
    encoder, decoder : torch.nn.Module
        Your own networks, from rows to positions and back. Copies of them are trained.
    parametric_reconstruction : bool
        Train a decoder too, for `inverse_transform`.
    parametric_reconstruction_loss_fcn : callable
        A loss of the decoder's result and the rows; None is the relative mean squared error.
    parametric_reconstruction_loss_weight : float
        How much that loss counts against the UMAP loss.
    autoencoder_loss : bool
        Let that loss shape the encoder too.
    reconstruction_validation : array
        Held-out rows, whose reconstruction loss goes into `loss_history_`.
    global_correlation_loss_weight : float
        How much it counts that distances between random rows correlate with those in the input.
    landmark_loss_fn : callable
        A loss of the landmarks' positions and their goals; None is the mean distance.
    landmark_loss_weight : float
        How much that loss counts.
    keras_fit_kwargs : None
        There is no Keras here, so anything else is an error.
    n_training_epochs : float
        A factor on the length of the training.

    Attributes
    ----------
    embedding_ : array of shape (n_rows, n_components)
        The network's result for the rows of the last training.
    graph_ : sparse matrix of shape (n_rows, n_rows)
        Their graph. It is not saved.
    loss_history_ : dict of lists
        The mean of each loss over each twentieth of the last training in which it took part.
    encoder_, decoder_ : torch.nn.Module
        Copies of the trained networks.
    """

    batch_size: int | None = None
    dims: Sequence[int] | None = None
    encoder: Any = None
    decoder: Any = None
    parametric_reconstruction: bool = False
    parametric_reconstruction_loss_fcn: Callable[..., Any] | None = None
    parametric_reconstruction_loss_weight: float = 1.0
    autoencoder_loss: bool = False
    reconstruction_validation: Any = None
    global_correlation_loss_weight: float = 0.0
    landmark_loss_fn: Callable[..., Any] | None = None
    landmark_loss_weight: float = 1.0
    keras_fit_kwargs: dict[str, Any] | None = None
    n_training_epochs: float = 1

    _parameter_constraints = training.CONSTRAINTS
    _landmarks = None  # from add_landmarks: rows, positions and the weight of their loss

    def fit(
        self,
        X: Any,
        y: Any = None,
        precomputed_distances: Any = None,
        landmark_positions: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Self:
        """Train new networks on the rows of X. After `add_landmarks`, this is `partial_fit`.

        `metric="precomputed"` needs `precomputed_distances` between the rows. `landmark_positions`
        draws rows to given places: `{row: coordinates}`, or an array with NaN for free rows.
        """
        continued = self._landmarks is not None
        return self._train(X, y, precomputed_distances, landmark_positions, continued)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        precomputed_distances: Any = None,
        landmark_positions: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Self:
        """Go on training the fitted networks, on these rows. The first call is `fit`."""
        continued = hasattr(self, "_networks")
        return self._train(X, y, precomputed_distances, landmark_positions, continued)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        precomputed_distances: Any = None,
        landmark_positions: Mapping[int, ArrayLike] | ArrayLike | None = None,
    ) -> Array:
        """Fit, and return `embedding_`."""
        return self.fit(X, y, precomputed_distances, landmark_positions).embedding_

    def _train(self, X: Any, y: Any, distances: Any, positions: Any, continued: bool) -> Self:
        training.check(self)
        columns = self if continued else ParametricUMAP()  # a failed fit must change nothing
        shape = self._networks[0].shape if continued else None
        shape = X.shape[1:] if getattr(X, "ndim", 0) > 2 else shape
        X, seed = _rows(columns, X, reset=not continued), seed_of(self.random_state)
        weight = self._landmarks[2] if self._landmarks else self.landmark_loss_weight
        n, options = X.shape[0], training.options_of(self, X, shape or X.shape[1:], weight, seed)
        if (self.metric == "precomputed") != (distances is not None):
            raise ValueError("precomputed_distances and metric='precomputed' need each other.")
        if distances is not None and np.shape(distances) != (n, n):
            raise ValueError(f"precomputed_distances must be {n} × {n}, not {np.shape(distances)}.")
        networks, validation = self._continuing() if continued else None, None
        if self.reconstruction_validation is not None:
            validation = _rows(columns, self.reconstruction_validation, reset=False)
        rows, pins = X, landmarks.pins_of(positions, n, self.n_components)
        if self._landmarks is not None:
            if distances is not None:
                raise ValueError(
                    "precomputed_distances lack the rows of add_landmarks. Put those rows in X, "
                    "and give landmark_positions."
                )
            held, places, _ = self._landmarks
            rows, pins = landmarks.stacked(X, held), np.concatenate([pins, places])
            y = None if y is None else landmarks.with_unlabeled(y, n, len(places))

        settings = {name: getattr(self, name) for name in SHARED}
        settings |= {"device": "cpu", "random_state": seed % (1 << 32)}
        if continued:
            settings |= {"transform_mode": "graph", "init": "auto"}
        pinned = pins if options.landmark_weight and not continued else None
        teacher = UMAP(**settings).fit(rows if distances is None else distances, y, pinned=pinned)
        if continued and not teacher._fitted().graph.nnz:
            raise ValueError("No two rows of X are neighbors, so there is nothing to train on.")
        model, graph = replace(teacher._fitted(), index=None), teacher.graph_
        del teacher  # and its copy of the rows
        with using(self.n_jobs), showing(self.verbose, self.tqdm_kwds):
            train = from_extra(".train").train
            networks, history = train(rows, model, options, networks, pins, validation)
        embedding = networks[0](X, self.device).astype(output_dtype(X))
        self.graph_ = graph if rows is X or self.unique else graph[:n, :n]
        names = getattr(columns, "feature_names_in_", None)
        return self._adopt(networks, X.shape[1], names, embedding, history)

    def _continuing(self) -> tuple[Network, Network | None]:
        encoder, decoder = self._networks
        if self.n_components != self._n_features_out:
            raise ValueError(f"n_components must stay {self._n_features_out} to go on training.")
        return encoder, decoder if self.parametric_reconstruction else None

    def _adopt(
        self, networks: Any, n_features: int, names: Any, embedding: Array, history: Any
    ) -> Self:
        self._networks, self.embedding_, self.loss_history_ = tuple(networks), embedding, history
        self.n_features_in_, self._n_features_out = n_features, embedding.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_networks")

    def _network(self, role: str) -> Network:
        check_is_fitted(self)
        if (found := self._networks[ROLES.index(role)]) is None:
            raise NotFittedError("There is no decoder. Fit with parametric_reconstruction=True.")
        return found

    def transform(self, X: Any, batch_size: int | None = None) -> Array:
        """The encoder's result for each row, computed for at most `batch_size` at a time."""
        encoder, X = self._network("encoder"), _rows(self, X, reset=False)
        if batch_size is not None:
            check_scalar(batch_size, "batch_size", Integral, min_val=1)
        return encoder(X, self.device, batch_size).astype(output_dtype(X))

    def inverse_transform(self, X: Any) -> Array:
        """The decoder's result for points of the embedding, as flat rows."""
        decoder, points = self._network("decoder"), check_points(X, self._n_features_out)
        return decoder(points, self.device).astype(self.embedding_.dtype)

    @property
    def encoder_(self) -> Any:
        return from_extra(".modules").Whole(self._network("encoder")).eval()

    @property
    def decoder_(self) -> Any:
        return from_extra(".modules").Whole(self._network("decoder")).eval()

    def add_landmarks(
        self,
        X: Any,
        sample_pct: float = 0.01,
        sample_mode: str = "uniform",
        landmark_loss_weight: float = 0.01,
        idx: ArrayLike | None = None,
        reset_optimizer: bool = True,
    ) -> Self:
        """Hold some rows of X where they now lie, through all further training.

        They are the share `sample_pct` of the rows, or those numbered `idx`, and replace earlier
        landmarks. `landmark_loss_weight` overrides the estimator's while they are held.
        """
        encoder, X = self._network("encoder"), _rows(self, X, reset=False)
        check_scalar(landmark_loss_weight, "landmark_loss_weight", Real, min_val=0, max_val=1e6)
        if not reset_optimizer:
            raise ValueError(
                "reset_optimizer=False is for Keras. Each training here has a new optimizer; "
                "lower learning_rate for gentler steps."
            )
        numbers = landmarks.chosen(X.shape[0], sample_pct, sample_mode, idx, self.random_state)
        self._landmarks = X[numbers], encoder(X[numbers], self.device), float(landmark_loss_weight)
        return self

    def remove_landmarks(self) -> Self:
        """Forget the rows of `add_landmarks`, so that `fit` starts anew again."""
        self._landmarks = None
        return self

    def to_ONNX(self, path: str | os.PathLike[str]) -> None:
        """Write the encoder as an ONNX model, from float32 `rows` to `embedding`."""
        from_extra(".modules").export(self._network("encoder"), self.n_features_in_, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `briskmap.load`. It holds no rows but those of `add_landmarks`."""
        check_is_fitted(self)
        left_out = dict.fromkeys((*ROLES, "reconstruction_validation"))
        tree = tree_of("ParametricUMAP", self.get_params(deep=False) | left_out)
        for role, found in zip(ROLES, self._networks, strict=True):
            tree[role] = found and network.describe(found)
        tree["landmarks"] = self._landmarks and landmarks.describe(*self._landmarks)
        tree |= storage.columns_of(self)
        archive.write(path, tree | {"embedding": self.embedding_, "history": self.loss_history_})

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the networks in their saved form, which outlives upgrades."""
        attributes = dict(super().__getstate__())
        if "_networks" in attributes:
            attributes["_networks"] = [
                each and (network.describe(each), None if each.default else each.body)
                for each in self._networks
            ]
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(dict(attributes))
        if "_networks" in attributes:
            self._networks = tuple(
                each and network.rebuild(*each) for each in attributes["_networks"]
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _rows(estimator: ParametricUMAP, X: Any, reset: bool) -> Matrix:
    """X as flat rows of finite numbers."""
    if getattr(X, "ndim", 0) > 2:
        X = np.asarray(X).reshape(len(X), -1)
    X = check_rows(estimator, X, reset)
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        block = as_block(X)
        refuse(block, ~np.isfinite(block.values), 0, "A network needs numbers: drop or impute it.")
    return X


def from_tree(tree: Tree, encoder: Any = None, decoder: Any = None, **functions: Any) -> Any:
    """A saved model of the user's own modules needs modules like them, and fills in copies."""
    modules, saved = {"encoder": encoder, "decoder": decoder}, tree["parameters"]
    for name in functions:
        if saved.get(name) != storage.FUNCTION:
            raise storage.ArgumentError(f"The model had no function as {name}, so load takes none.")
    networks = []
    for role, module in modules.items():
        if ("state" in (tree[role] or {})) != (module is not None):
            raise storage.ArgumentError(
                f"The model has your own {role}, and a file holds no code. Pass a module like it: "
                f"load(path, {role}=module)."
                if module is None
                else f"The model has no {role} of your own, so load takes none."
            )
        try:
            networks.append(tree[role] and network.rebuild(tree[role], module))
        except RuntimeError as error:
            raise storage.ArgumentError(f"{role} is not like the saved one. {error}") from error
    estimator = ParametricUMAP(**saved | modules | functions)
    if held := tree["landmarks"]:
        estimator._landmarks = landmarks.rebuild(held, tree["n_features"])
    embedding, names = np.array(tree["embedding"]), tree["feature_names"]
    return estimator._adopt(networks, tree["n_features"], names, embedding, tree["history"])
