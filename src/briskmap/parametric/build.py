"""What a training is asked for, and the networks that it starts from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from briskmap.metrics.pca import principal_axes
from briskmap.model.model import Model
from briskmap.parametric.modules import checked, device_named, seeded
from briskmap.parametric.network import Layers, Network, Scaling, fit_scaling
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, sample, uniform
from briskmap.values import Matrix

_HIDDEN = (128, 128, 128, 128)
_AXES = 128
_BY_COLUMN = ("seuclidean", "standardised_euclidean", "mahalanobis", "canberra", "precomputed")

type Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class TrainOptions:
    dims: tuple[int, ...]
    encoder: Any
    decoder: Any
    decode: bool
    autoencoder: bool
    reconstruction_loss: Loss | None
    reconstruction_weight: float
    correlation_weight: float
    landmark_loss: Loss | None
    landmark_weight: float
    batch_size: int
    length: float
    """A factor on the number of steps."""
    device: Any


def _layers(inputs: int, outputs: int, key: int) -> Layers:
    layers = []
    for number, shape in enumerate(pairwise((inputs, *_HIDDEN, outputs))):
        drawn = uniform(derive(key, f"layer {number}"), (shape[0] + 1, shape[1]))
        drawn /= np.float32(np.sqrt(shape[0]))
        layers.append((drawn[1:], drawn[0]))
    return layers


def with_copies(options: TrainOptions, n_components: int, key: int) -> TrainOptions:
    """The options with checked copies of the user's modules, and with the device itself."""
    encoder, decoder, device = options.encoder, options.decoder, device_named(options.device)
    with seeded(key, device):  # a lazy module draws its weights when it first runs
        if encoder is not None:
            encoder = checked(encoder, "encoder", options.dims, n_components)
        if decoder is not None:
            decoder = checked(decoder, "decoder", (n_components,), int(np.prod(options.dims)))
    return replace(options, encoder=encoder, decoder=decoder, device=device)


def new_encoder(X: Matrix, model: Model, options: TrainOptions) -> tuple[Network, Array | None]:
    """An untrained encoder, and the principal axes on which it takes wide dense rows, if it does.

    That spares most of the work of a step. Afterward they are multiplied into its first layer.
    """
    (n, d), metric, key = X.shape, model.options.rows.metric, model.options.layout.key
    after = fit_scaling(model.fitted_layout)
    if options.encoder is not None:
        return Network(Scaling.identity(d), options.encoder, after, options.dims), None
    before = fit_scaling(X, unit=metric == "cosine", each=metric in _BY_COLUMN, sparse=True)
    network, axes, width = Network(before, [], after, (d,)), None, len(before.scale)
    if before.columns is None and d > 2 * _AXES:
        some = network.inputs(X[sample(key, n, min(4096, 256 + (1 << 23) // d))])
        axes = principal_axes(np.clip(some, -100, 100), _AXES, key, rounds=2).axes
        axes, width = axes * np.float32(np.sqrt(_AXES / d)), _AXES
    layers = _layers(width, len(after.scale), derive(key, "encoder"))
    if before.columns is not None:
        layers[0][0][:] = 0  # a column that training never meets then counts for nothing
    return replace(network, body=layers), axes


def new_decoder(X: Matrix, encoder: Network, options: TrainOptions, key: int) -> Network:
    d, width = X.shape[1], len(encoder.after.scale)
    if options.decoder is not None:
        return Network(Scaling.identity(width), options.decoder, Scaling.identity(d), (width,))
    layers = _layers(width, d, derive(key, "decoder"))
    return Network(encoder.after, layers, fit_scaling(X), (width,))
