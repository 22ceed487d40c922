"""An index whose rows stay on the device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from briskmap.backends.gpu.cells import Cells, build_cells
from briskmap.backends.gpu.rows import prepare
from briskmap.backends.gpu.tensors import download, upload
from briskmap.initialize import starts
from briskmap.metrics.pca import Projection
from briskmap.metrics.space import Prepared, Space
from briskmap.neighbors import index
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.index import Index
from briskmap.runtime.arrays import Array
from briskmap.values import Matrix, Neighbors


@dataclass(frozen=True)
class _Features:
    rows: Tensor

    def __call__(self, which: Array | slice) -> Array:
        return download(self.rows[which])


@starts.projected.register
def _(features: _Features, projection: Projection, n: int, n_components: int) -> Tensor:
    rows = features.rows
    mean = upload(projection.mean, rows.device)
    axes = upload(projection.axes[:, :n_components], rows.device).double()
    scores, step = rows.new_empty((n, n_components)), 1 + (1 << 26) // rows.shape[1]
    for start in range(0, n, step):  # in float64, which no global setting of PyTorch coarsens
        scores[start : start + step] = (rows[start : start + step] - mean).double() @ axes
    return scores


def reported(space: Space, indices: Tensor, squares: Tensor) -> Neighbors:
    return index.reported(space, (download(indices), download(squares)), indices.shape[1])


def search_members(space: Space, rows: Tensor, options: SearchOptions) -> Neighbors:
    """Each row's neighbors among the others."""
    cells = build_cells(rows, space.width, options)
    return reported(space, *cells.search(cells.tiles, cells.homes, options.k, members=True))


@dataclass(frozen=True)
class DeviceIndex(Index):
    rows: Any
    options: SearchOptions | None = None

    @cached_property
    def _cells(self) -> Cells:
        """Made again when new rows first need them, since codes take half as much room as rows."""
        assert self.options is not None
        return build_cells(self.rows, self.space.width, self.options)

    def on_host(self) -> Index:
        return Index(self.space, download(self.rows))

    def prepare(self, X: Matrix, first_row: int = 0) -> Prepared:
        return prepare(self.space, X, self.rows.device, first_row)

    def features(self) -> _Features:
        return _Features(self.rows)

    def query(self, rows: Any, salts: Array, k: int) -> Neighbors:
        return reported(self.space, *self._cells.query(rows, k))
