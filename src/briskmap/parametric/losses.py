"""The losses of a batch. Each is a mean over its rows."""

import torch
from torch import Tensor

from briskmap.layout.schedule import LayoutOptions

_NEGATIVES = 32
_SOFTENING = 0.005


def umap_loss(heads: Tensor, tails: Tensor, options: LayoutOptions, rate: float) -> Tensor:
    """The layout's own loss for a sample of edges, divided by the sum of its two factors.

    With q = a d^2b, that is 2 log(1 + q) for an edge and `rate` log(1 + 1 / q) for a random pair.
    A head's random partners are the tails of the edges that follow its own.
    """
    heads, tails = heads / options.length, tails / options.length
    count = min(_NEGATIVES, len(tails) - 1)
    others = torch.cat([tails[1:], tails[:count]]).T.unfold(1, count, 1)
    near = (heads - tails).square().sum(1) + 1e-6
    far = (heads.T[:, :, None] - others).square().sum(0) + _SOFTENING
    pull, push = near.pow(options.b).log1p().mean(), far.pow(-options.b).log1p().mean()
    return (2 * pull + rate * push) / (2 + rate)


def distances(points: Tensor, goals: Tensor) -> Tensor:
    """Euclidean, and rounded off near zero, where a slope that stayed would make points jitter."""
    return ((points - goals).square().sum(1) + 0.01).sqrt()


def teacher_loss(points: Tensor, goals: Tensor) -> Tensor:
    """log(1 + distance). A row between two clusters is drawn to one, not to the gap."""
    return distances(points, goals).log1p().mean()


def landmark_loss(points: Tensor, goals: Tensor) -> Tensor:
    return distances(points, goals).mean()


def correlation_loss(points: Tensor, apart: Tensor) -> Tensor:
    """1 less Pearson's r of `apart` and the distances from each point to the one before it."""
    near = distances(points, points.roll(1, 0))
    return 1 - torch.cosine_similarity(near - near.mean(), apart - apart.mean(), dim=0, eps=1e-6)
