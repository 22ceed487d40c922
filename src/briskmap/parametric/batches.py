"""Random rows and edges of a model, and those rows as an encoder's body takes them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from briskmap.model.model import Model
from briskmap.parametric.modules import tensor
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import derive, draws

_NOISE = 0.85  # on dense inputs, as a share of the difference between neighbors in each column
_DROPPED = 0.3  # of the entries of sparse inputs


def fed(inputs: Any, device: torch.device) -> Any:
    """Dense rows as a tensor, and sparse ones as their columns, row starts and values."""
    if isinstance(inputs, np.ndarray):
        return torch.from_numpy(inputs).to(device)
    columns, starts = (
        torch.tensor(part, dtype=torch.int64, device=device)
        for part in (inputs.indices, inputs.indptr[:-1])
    )
    return columns, starts, tensor(inputs.data, device)


class Batches:
    """With `blur`, rows come with noise. A network would else learn the training rows too well."""

    def __init__(self, inputs: Any, model: Model, blur: bool, device: torch.device) -> None:
        self._inputs, self._model, self._device = inputs, model, device
        self._blur, self._key = blur and model.graph.nnz > 0, model.options.layout.key
        self._marks = model.graph.data.cumsum(dtype=np.float64)
        if isinstance(inputs, np.ndarray):
            self._dense = fed(inputs, device)
            if self._blur:
                heads, tails = np.split(inputs[self.edges(2048)], 2)
                gaps = np.sort(np.abs(heads - tails), axis=0)[:-64]  # less those of outliers
                self._noise = tensor(_NOISE * np.sqrt(np.square(gaps).mean(axis=0)), device)

    def _shares(self, count: int) -> Array:
        self._key = derive(self._key, "batch")
        return (draws(self._key, count) >> np.uint64(11)) / (1 << 53)

    def among(self, rows: Array, count: int) -> Array:
        return rows[(self._shares(count) * len(rows)).astype(np.intp)]

    def edges(self, count: int) -> Array:
        """The heads and then the tails of edges, drawn by weight."""
        graph, starts = self._model.graph, self._model.graph.indptr
        edges = self._marks.searchsorted(self._shares(count) * self._marks[-1])
        heads = starts.searchsorted(edges.astype(starts.dtype), side="right") - 1
        return self._model.first[np.concatenate([heads, graph.indices[edges]])]

    def inputs(self, rows: Array, exact: Array) -> Any:
        """The inputs of `rows`, and then those of `exact`, which are never blurred."""
        both = np.concatenate([rows, exact], dtype=np.int64)
        if isinstance(self._inputs, np.ndarray):
            x = self._dense.index_select(0, torch.from_numpy(both).to(self._device))
            if self._blur:
                x[: len(rows)].addcmul_(torch.randn_like(x[: len(rows)]), self._noise)
            return x
        some = self._inputs[both]
        columns, starts, values = fed(some, self._device)
        torch.dropout_(values[: some.indptr[len(rows)]], _DROPPED, self._blur)
        return columns, starts, values

    def apart(self, rows: Array) -> Tensor:
        """The distance from each of these inputs to the one before it."""
        gaps = self._inputs[rows] - self._inputs[np.roll(rows, 1)]
        return tensor(np.sqrt((gaps * gaps).sum(axis=1)), self._device)
