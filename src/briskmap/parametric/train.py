"""Training. A network first learns a finished layout, and only then meets the UMAP loss.

That loss alone is a poor guide: a batch shows a row one edge, and clusters tangle on the way. The
layout takes a second, and gives every row of every batch its goal.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from briskmap.layout.schedule import final_rate
from briskmap.model.model import Model
from briskmap.parametric import losses
from briskmap.parametric.batches import Batches, fed
from briskmap.parametric.build import TrainOptions, new_decoder, new_encoder
from briskmap.parametric.modules import Whole, seeded, tensor
from briskmap.parametric.network import Network, fit_scaling
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import mark, stage
from briskmap.runtime.threads import thread_count
from briskmap.values import Matrix

_DEFAULT_RATE, _USER_RATE = 1e-2, 2e-3  # Adam's, for a default network and for the user's
_CONTINUED = 0.2  # a factor on those for a network that is already trained
_WARM_UP = 50  # steps
_TEACHER = 0.15  # the weight of its loss
_TAUGHT, _STARTED = 0.85, 0.4
"""The share of the steps without the UMAP loss: where the teacher stays, and where it leaves."""
_LANDMARKS = 64  # in a batch
_ROWS_PER_THREAD = 512  # the default encoder's products are too small to share out more finely
_REPORTS = 20

type Networks = tuple[Network, Network | None]
type History = dict[str, list[float]]


class _Lesson:
    """The networks in training, and their losses."""

    def __init__(
        self,
        X: Matrix,
        model: Model,
        options: TrainOptions,
        networks: Networks | None,
        landmarks: Array,
    ) -> None:
        self._X, self._model, self._options, self._landmarks = X, model, options, landmarks
        self._marked = np.flatnonzero(~np.isnan(landmarks[:, 0]))
        self._encoder, self._axes = (
            (networks[0], None) if networks else new_encoder(X, model, options)
        )
        self._decoder = networks and networks[1]
        if options.decode and not self._decoder:
            self._decoder = new_decoder(X, self._encoder, options, model.options.layout.key)
        self._usual = 1 if not self._decoder or self._decoder.default else fit_scaling(X).scale[0]
        inputs = self._encoder.inputs(X, self._axes)
        self._batches = Batches(inputs, model, self._encoder.default, options.device)
        self.modules: Any = nn.ModuleList(Whole(n) for n in (self._encoder, self._decoder) if n)
        self.modules.to(options.device).train()

    def _placed(self, inputs: Any) -> Tensor:
        return self.modules[0].after.outward(self.modules[0].inner(inputs))

    def _reconstruction(self, points: Tensor, rows: Any) -> Tensor:
        """By default the mean squared error, as a share of a usual row's about the center."""
        assert self._decoder
        options, module = self._options, self.modules[1]
        if options.reconstruction_loss is None:
            goals = tensor(self._decoder.after.inward(rows), options.device)
            errors = (module.inner(module.before.inward(points)) - goals) / self._usual
            return errors.square().mean()
        goals = tensor(rows.toarray() if sp.issparse(rows) else rows, options.device)
        pair = (each.unflatten(1, options.dims) for each in (module(points), goals))
        return options.reconstruction_loss(*pair).mean()

    def losses(self, by_edges: bool, taught: bool) -> dict[str, Tensor]:
        """Each loss of a new batch, of the two ends of edges or else of any rows."""
        model, options, batches, found = self._model, self._options, self._batches, {}
        layout, size, held = model.options.layout, options.batch_size, self._marked
        rows = batches.edges(size // 2) if by_edges else batches.among(model.first, size)
        held = held if len(held) <= _LANDMARKS else batches.among(held, _LANDMARKS)
        points, anchored = self._placed(batches.inputs(rows, held)).split([len(rows), len(held)])
        if by_edges:
            (heads, tails), rate = points.chunk(2), final_rate(len(model.first), layout)
            found["umap"] = losses.umap_loss(heads, tails, layout, rate)
        if taught:
            goals = tensor(model.fitted_layout[model.kinds[rows]], options.device)
            found["teacher"] = losses.teacher_loss(points / layout.length, goals / layout.length)
        if len(held):
            loss = options.landmark_loss or losses.landmark_loss
            found["landmark"] = loss(anchored, tensor(self._landmarks[held], options.device)).mean()
        if by_edges and options.correlation_weight:
            found["correlation"] = losses.correlation_loss(points, batches.apart(rows))
        if self._decoder:
            codes = points if options.autoencoder else points.detach()
            found["reconstruction"] = self._reconstruction(codes, self._X[rows])
        return found

    @torch.no_grad()
    def validation_loss(self, X: Matrix) -> float:
        total, size = 0.0, self._options.batch_size
        self.modules.eval()
        for rows in (X[start : start + size] for start in range(0, X.shape[0], size)):
            points = self._placed(fed(self._encoder.inputs(rows, self._axes), self._options.device))
            total += float(self._reconstruction(points, rows)) * rows.shape[0]
        self.modules.train()
        return total / X.shape[0]

    def networks(self) -> Networks:
        decoder = self._decoder and _trained(self._decoder, self.modules[1].body)
        return _trained(self._encoder, self.modules[0].body, self._axes), decoder


def _trained(network: Network, body: Any, axes: Array | None = None) -> Network:
    body.zero_grad()
    if not network.default:
        return replace(network, body=body.cpu().eval())
    (weights, biases), *rest = body.layers()
    return replace(network, body=[(weights if axes is None else axes @ weights, biases), *rest])


def train(
    X: Matrix,
    model: Model,
    options: TrainOptions,
    networks: Networks | None,
    landmarks: Array,
    validation: Matrix | None,
) -> tuple[Networks, History]:
    """An encoder, a decoder if one is asked for, and each loss over the course of the training.

    New networks learn from the layout of `model`. Given `networks` go on from its graph alone.
    `landmarks` has a position for some rows of X, and NaN for the others.
    """
    layout, history = model.options.layout, defaultdict(list)
    n_steps = max(2, round(options.length * np.clip(25 * len(model.first) ** 0.5, 1000, 30_000)))
    pace = layout.learning_rate * (_CONTINUED if networks else 1)
    # The teacher knows nothing of these losses, so it would undo their work.
    leaves = networks is not None or options.autoencoder or options.correlation_weight > 0
    edges_from = 0 if networks else int(n_steps * (_STARTED if leaves else _TAUGHT))
    n_landmarks = int(np.isfinite(landmarks[:, 0]).sum())
    weights = {
        "umap": 1.0,
        "teacher": _TEACHER,
        # At the full weight, the jitter of a few landmarks would drown the other losses.
        "landmark": options.landmark_weight * min(1, n_landmarks / _LANDMARKS),
        "correlation": options.correlation_weight,
        "reconstruction": options.reconstruction_weight,
    }
    n_threads = thread_count()
    if options.encoder is None and not options.decode and not sp.issparse(X):
        n_threads = min(n_threads, 1 + options.batch_size // _ROWS_PER_THREAD)
    with stage("training"), seeded(layout.key, options.device, n_threads):
        lesson = _Lesson(X, model, options, networks, landmarks)
        groups = [
            {"params": each.parameters(), "peak": _USER_RATE if each.shape else _DEFAULT_RATE}
            for each in lesson.modules
        ]
        optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        for first, stop in pairwise(sorted({i * n_steps // _REPORTS for i in range(_REPORTS + 1)})):
            seen = defaultdict(list)
            for step in range(first, stop):
                share = pace * min((step + 1) / _WARM_UP, 1 - step / n_steps)
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * share
                by_edges = step >= edges_from and model.graph.nnz > 0
                found = lesson.losses(by_edges, taught=not (by_edges and leaves))
                optimizer.zero_grad()
                torch.stack([weights[name] * loss for name, loss in found.items()]).sum().backward()
                optimizer.step()
                for name, loss in found.items():
                    seen[name].append(loss.detach())
            for name, each in seen.items():
                history[name].append(float(torch.stack(each).mean()))
                if not np.isfinite(history[name][-1]):
                    raise FloatingPointError(
                        f"The {name} loss is no longer finite. Lower learning_rate, or scale X to "
                        "suit your own module."
                    )
            if validation is not None:
                history["validation"].append(lesson.validation_loss(validation))
            mark(stop / n_steps)
        return lesson.networks(), dict(history)
