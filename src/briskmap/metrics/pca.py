"""Principal axes of dense or sparse rows, by randomized subspace iteration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.arrays import Array, aligned, round_up
from briskmap.runtime.linalg import orthonormal, product, ritz
from briskmap.runtime.random import uniform
from briskmap.values import Matrix


@dataclass(frozen=True)
class Projection:
    axes: Array
    """One column for each component, padded with zero columns to whole vectors."""
    mean: Array

    @cached_property
    def _center(self) -> Array:
        return product(self.mean[None], self.axes)[0]

    def __call__(self, rows: Matrix) -> Array:
        scores = product(rows, self.axes)
        scores -= self._center
        return scores


def principal_axes(
    rows: Matrix, n_components: int, key: int, rounds: int, spare: int = 6
) -> Projection:
    """Fit to float32 rows. Axes past their rank are zero. `rounds` and `spare` buy accuracy."""
    n, d = rows.shape
    if sp.issparse(rows):
        matrix: Any = sp.csr_array(rows)
        mean = (np.bincount(matrix.indices, matrix.data, d) / n).astype(np.float32)
        used = np.union1d(
            np.flatnonzero(np.bincount(matrix.indices)), 0
        )  # of hashed features, most may be empty
        matrix = matrix[:, used]
        transposed = sp.csr_array(matrix.T)
    else:
        used = np.arange(d)
        mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        matrix = rows - mean
        transposed = np.ascontiguousarray(matrix.T)

    def covariance(basis: Array) -> Array:
        scores = product(matrix, basis)
        scores -= scores.mean(axis=0, dtype=np.float64).astype(np.float32)
        scores /= max(np.abs(scores).max(), np.float32(1e-30)) * n  # no overflow, same directions
        return product(transposed, scores)

    basis = uniform(key, (len(used), round_up(n_components + spare)))
    for _ in range(rounds):
        basis = orthonormal(covariance(basis))
    axes = ritz(basis, covariance)[1][:, :n_components]
    heaviest = np.abs(axes).argmax(axis=0)
    signed = aligned((d, round_up(n_components)))
    signed[used, :n_components] = axes * np.sign(axes[heaviest, np.arange(n_components)])
    return Projection(signed, mean)
