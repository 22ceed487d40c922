"""From ParametricUMAP's own parameters to the options of a training."""

from math import prod
from numbers import Integral, Real
from typing import Any

import scipy.sparse as sp
from sklearn.utils._param_validation import Interval

from briskmap.estimators import constraints, storage
from briskmap.estimators.family import SHARED
from briskmap.parametric import network
from briskmap.parametric.network import from_extra
from briskmap.runtime.random import derive
from briskmap.values import Matrix

_WEIGHT = [Interval(Real, 0, 1e6, closed="both")]
_LOSSES = ("parametric_reconstruction_loss_fcn", "landmark_loss_fn")
ROLES = ("encoder", "decoder")
CONSTRAINTS = {
    **{name: constraints.CONSTRAINTS[name] for name in SHARED},
    **dict.fromkeys((*ROLES, "keras_fit_kwargs", "reconstruction_validation"), "no_validation"),
    **{name: [callable, None] for name in _LOSSES},
    "n_epochs": [Interval(Integral, 0, None, closed="left"), None],
    "device": "no_validation",
    "batch_size": [Interval(Integral, 4, 1 << 20, closed="both"), None],
    "dims": [tuple, list, None],
    "parametric_reconstruction": ["boolean"],
    "parametric_reconstruction_loss_weight": _WEIGHT,
    "autoencoder_loss": ["boolean"],
    "global_correlation_loss_weight": _WEIGHT,
    "landmark_loss_weight": _WEIGHT,
    "n_training_epochs": [Interval(Real, 0, None, closed="neither")],
}
_OF_THE_DECODER = (
    *("decoder", "autoencoder_loss"),
    *("parametric_reconstruction_loss_fcn", "reconstruction_validation"),
)


def check(given: Any) -> None:
    """Refuse what is from Keras, out of range, or of no use without a decoder."""
    if given.keras_fit_kwargs:
        raise ValueError(
            "keras_fit_kwargs is for Keras, and this trains on PyTorch. Use batch_size, "
            "n_training_epochs, learning_rate and verbose, and read loss_history_."
        )
    for name in (*ROLES, *_LOSSES, "metric", "target_metric"):
        value = getattr(given, name)
        homes = [getattr(each, "__module__", None) or "" for each in (value, *type(value).__mro__)]
        if {home.partition(".")[0] for home in homes} & {"keras", "tensorflow", "tf_keras"}:
            wanted = "torch.nn.Module" if name in ROLES else "function of two torch tensors"
            raise TypeError(f"{name} is from Keras, and this trains on PyTorch. Give a {wanted}.")
        if isinstance(value, str) and value == storage.FUNCTION:
            raise ValueError(f"A file holds no code, so call set_params({name}=function) first.")
    given._validate_params()
    for name in _OF_THE_DECODER if not given.parametric_reconstruction else ():
        if getattr(given, name) is not None and getattr(given, name) is not False:
            raise ValueError(f"{name} needs parametric_reconstruction=True.")
    if given.dims is not None and not all(
        isinstance(n, Integral) and int(n) > 0 for n in given.dims
    ):
        raise ValueError(f"dims must be whole numbers from 1 up, not {given.dims}.")


def options_of(
    given: Any, X: Matrix, shape: tuple[int, ...], landmark_weight: float, seed: int
) -> Any:
    """The options for training on X, whose rows had this shape before they were flattened."""
    dims = tuple(map(int, given.dims or shape))
    if prod(dims) != X.shape[1]:
        raise ValueError(f"dims={dims} does not fit the {X.shape[1]} values in a row of X.")
    if given.parametric_reconstruction and sp.issparse(X) and X.shape[1] > network.WIDEST:
        raise ValueError(
            f"A decoder gives dense rows, so sparse X may have {network.WIDEST:,} columns, "
            f"not {X.shape[1]:,}."
        )
    build = from_extra(".build")
    options = build.TrainOptions(
        dims,
        given.encoder,
        given.decoder,
        bool(given.parametric_reconstruction),
        bool(given.autoencoder_loss),
        given.parametric_reconstruction_loss_fcn,
        float(given.parametric_reconstruction_loss_weight),
        float(given.global_correlation_loss_weight),
        given.landmark_loss_fn,
        float(landmark_weight),
        int(given.batch_size or 256),
        float(given.n_training_epochs),
        given.device,
    )
    return build.with_copies(options, int(given.n_components), derive(seed, "modules"))
