"""A trained network between two changes of scale. The default kind needs only NumPy to run."""

from dataclasses import asdict, dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.model.state import Tree
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample
from briskmap.values import Matrix

WIDEST = 1 << 15
"""The most columns of sparse rows that a default encoder reads, or that a decoder gives."""
_NARROW = 1024  # sparse rows of up to this many columns are made dense
_BLOCK = 1 << 20  # entries scaled at a time
_FARTHEST = 1e6  # typical sizes; a network's sums of such values still fit float32

type Layers = list[tuple[Array, Array]]
"""float32 weights (inputs, outputs) and biases. x / (1 + exp(-x)) comes between two layers."""


def from_extra(name: str) -> ModuleType:
    """Import a module that needs the extra `parametric`."""
    try:
        return import_module(name, __package__)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}: pip install 'briskmap[parametric]'", name=error.name
        ) from error


@dataclass(frozen=True)
class Scaling:
    """Values enter a network as `(x - offset) / scale`, and leave one the other way."""

    offset: Array
    scale: Array
    unit: bool = False
    """Whether rows are first scaled to length 1."""
    columns: Array | None = None
    """Of wide sparse rows, the columns that are read. They stay sparse, and have no offset."""

    @classmethod
    def identity(cls, width: int) -> "Scaling":
        return cls(np.zeros(width), np.ones(width))

    def inward(self, X: Matrix) -> Matrix:
        X = self._read(X)
        if isinstance(X, np.ndarray):
            X -= self.offset
            return np.divide(X, self.scale, out=X)
        X.data /= self.scale[X.indices]
        return X

    def _read(self, X: Any) -> Matrix:
        """A float64 copy of what there is to scale."""
        if self.columns is not None:
            X = sp.csr_array(X)[:, self.columns]
        elif sp.issparse(X):
            X = X.toarray()
        X = X.astype(np.float64)
        if self.unit:
            lengths = np.sqrt((X * X).sum(axis=1))
            X = sp.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ X
        return X

    def outward(self, values: Array) -> Array:
        return values * self.scale + self.offset


def fit_scaling(X: Any, unit: bool = False, each: bool = False, sparse: bool = False) -> Scaling:
    """Center X, and give a usual row a mean square of 1; with `each`, a usual column.

    With `sparse`, wide sparse rows are not centered, and a usual one gets a length of 1.
    """
    n, d = X.shape
    scaling = replace(Scaling.identity(d), unit=unit)
    if sparse and sp.issparse(X) and d > _NARROW:
        commonest = np.argsort(-np.bincount(X.indices, minlength=d), kind="stable")
        scaling = replace(scaling, columns=np.sort(commonest[:WIDEST]))
        some: Any = scaling._read(X[sample(0, n, 4096)])
        width, size = some.shape[1], _usual(np.sqrt((some * some).sum(axis=1)))
        return replace(scaling, offset=np.zeros(width), scale=np.full(width, size))
    some = scaling._read(X[sample(0, n, min(4096, 64 + 4 * _BLOCK // d))])
    low, high = np.quantile(some, [0.01, 0.99], axis=0, method="nearest")
    inside = np.clip(some, low, high)  # one outlier must not set the center
    offset = inside.mean(axis=0)
    scale = np.full(d, _usual(np.sqrt(np.square(some - offset).mean(axis=1))))
    if each:
        scale = np.where(high > low, inside.std(axis=0), scale)
    return replace(scaling, offset=offset, scale=scale)


def _usual(sizes: Array) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


@dataclass(frozen=True)
class Network:
    before: Scaling
    body: Any
    """`Layers`, or the user's torch module."""
    after: Scaling
    shape: tuple[int, ...]
    """Of one row, as the body takes it."""

    @property
    def default(self) -> bool:
        return isinstance(self.body, list)

    def inputs(self, X: Matrix, axes: Array | None = None) -> Matrix:
        """The rows as the body takes them, but flat, or their projection on `axes`."""
        parts = [part if axes is None else part @ axes for part in map(self._scaled, self._cut(X))]
        return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)

    def _cut(self, X: Matrix, most: int = 4096) -> Any:
        wide = self.before.columns is not None and sp.issparse(X)
        step = most if wide else min(most, 1 + _BLOCK // max(X.shape[1], len(self.after.scale)))
        return (X[start : start + step] for start in range(0, X.shape[0], step))

    def _scaled(self, X: Matrix) -> Matrix:
        scaled = self.before.inward(X)
        if self.default:
            values = scaled if isinstance(scaled, np.ndarray) else scaled.data
            np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        return scaled.astype(np.float32)

    def __call__(self, X: Matrix, device: Any = "cpu", batch_size: int | None = None) -> Array:
        """The float64 result for each row. `device` is where a user's module runs."""
        batches = map(self._scaled, self._cut(X, batch_size or (4096 if self.default else 256)))
        if self.default:
            results = [_forward(self.body, batch) for batch in batches]
        else:
            results = from_extra(".modules").run(self, batches, device)
        return self.after.outward(np.concatenate(results))


def _forward(layers: Layers, values: Any) -> Array:
    for number, (weights, biases) in enumerate(layers):
        if number:
            values /= 1 + np.exp(np.minimum(-values, 80))
        values = values @ weights + biases
    return values


def describe(network: Network) -> Tree:
    """The tree of a network. docs/parametric.md describes it."""
    tree: Tree = {"before": asdict(network.before), "after": asdict(network.after)}
    tree["shape"] = list(network.shape)
    if network.default:
        return tree | {"layers": [{"weights": w, "biases": b} for w, b in network.body]}
    return tree | {"state": from_extra(".modules").state_of(network.body)}


def rebuild(tree: Tree, module: Any = None) -> Network:
    """The network of a tree. One that was a user's `module` gets a copy of it, with its state."""
    before, after = Scaling(**tree["before"]), Scaling(**tree["after"])
    if "layers" not in tree:
        body = from_extra(".modules").with_state(module, tree["state"])
        return Network(before, body, after, tuple(tree["shape"]))
    body, width = [(each["weights"], each["biases"]) for each in tree["layers"]], len(before.scale)
    for weights, biases in body:
        if weights.shape != (width, width := len(biases)):
            raise ValueError("its layers do not fit each other")
    if len(after.scale) != width:
        raise ValueError("its last layer does not fit its output")
    return Network(before, body, after, tuple(tree["shape"]))
