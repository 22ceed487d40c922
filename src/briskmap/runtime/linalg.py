"""Linear algebra whose bits do not depend on the CPU, the thread count or the batch.

BLAS and LAPACK promise none of that. Dense operands are float32 and C-contiguous, and a right-hand
factor has whole vectors of columns.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.runtime.access import load, prefetch, store
from briskmap.runtime.arrays import LANES, Array, aligned, padded
from briskmap.runtime.jit import kernel
from briskmap.runtime.threads import over
from briskmap.runtime.vector import full, total

_PIECE = 1 << 18  # vector operations worth a thread's while


@kernel
def _dense_product(start: int, stop: int, A: Array, B: Array, out: Array) -> None:
    for i in range(start, stop, 4):  # four rows share each load of B and hide each other's latency
        j, k, m = min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
        for column in range(0, B.shape[1], LANES):
            a = b = c = d = full(0.0)
            for inner in range(len(B)):
                factor = load(B, (inner, column))
                a += factor * A[np.uint64(i), inner]
                b += factor * A[np.uint64(j), inner]
                c += factor * A[np.uint64(k), inner]
                d += factor * A[np.uint64(m), inner]
            store(out, (i, column), a)
            store(out, (j, column), b)
            store(out, (k, column), c)
            store(out, (m, column), d)


@kernel
def _sparse_product(
    start: int, stop: int, indptr: Array, indices: Array, data: Array, B: Array, out: Array
) -> None:
    for i in range(start, stop):
        for column in range(0, B.shape[1], LANES):
            row = full(0.0)
            for entry in range(indptr[i], indptr[i + 1]):
                prefetch(B, (indices[min(entry + 24, len(indices) - 1)], column))
                row += load(B, (indices[entry], column)) * data[entry]
            store(out, (i, column), row)


def parts(matrix: sp.csr_array) -> tuple[Array, Array, Array]:
    """A CSR matrix as kernels take it: int64 row starts, int32 columns, values."""
    indptr, indices = matrix.indptr, matrix.indices
    return indptr.astype(np.int64, copy=False), indices.astype(np.int32, copy=False), matrix.data


def product(A: Any, B: Array) -> Array:
    """`A[:, :len(B)] @ B` for a dense or CSR `A`."""
    n = A.shape[0]
    out = aligned((n, B.shape[1]), zeros=False)
    if sp.issparse(A):
        step = _PIECE * LANES * n // (1 + A.nnz * B.shape[1])
        over(n, 1 + step, _sparse_product, *parts(A), B, out)
    else:
        over(n, 4 + 4 * (_PIECE * LANES // (1 + B.size)), _dense_product, A, B, out)
    return out


@kernel
def _gram_schmidt(rows: Array) -> None:
    """Make the rows orthonormal, in order. One that depends on those before it becomes zero."""
    for i in range(len(rows)):
        before = np.float32(0)
        for step in range(2 * i + 2):  # its length, two rounds of projections, its length again
            j = i if step == 0 or step == 2 * i + 1 else (step - 1) % i
            sums = full(0.0)
            for at in range(0, rows.shape[1], LANES):
                sums += load(rows, (i, at)) * load(rows, (j, at))
            factor = total(sums)
            if step == 0:
                before = factor
                continue
            scale = np.float32(1)
            if j == i:
                scale = np.float32(1 / np.sqrt(factor) if factor > 1e-13 * before + 1e-36 else 0)
                factor = np.float32(0)
            for at in range(0, rows.shape[1], LANES):
                store(rows, (i, at), (load(rows, (i, at)) - load(rows, (j, at)) * factor) * scale)


@kernel
def _jacobi(M: Array, V: Array) -> None:
    """Rotate the symmetric M to a diagonal, and the rows of V with it."""
    for _ in range(8):
        for p in range(len(M)):
            for q in range(p):
                if abs(M[p, q]) <= 1e-12 * (abs(M[p, p]) + abs(M[q, q])):
                    continue
                ratio = (M[q, q] - M[p, p]) / (2 * M[p, q])
                tangent = (1 if ratio >= 0 else -1) / (abs(ratio) + np.sqrt(1 + ratio * ratio))
                c = 1 / np.sqrt(1 + tangent * tangent)
                s = tangent * c
                for i in range(len(M)):
                    M[p, i], M[q, i] = c * M[p, i] - s * M[q, i], s * M[p, i] + c * M[q, i]
                    V[p, i], V[q, i] = c * V[p, i] - s * V[q, i], s * V[p, i] + c * V[q, i]
                for i in range(len(M)):
                    M[i, p], M[i, q] = c * M[i, p] - s * M[i, q], s * M[i, p] + c * M[i, q]


def orthonormal(columns: Array) -> Array:
    """Orthonormal columns with the same span, and zero columns where the rank falls short."""
    rows = padded(columns.T)
    rows /= np.maximum(np.abs(rows).max(axis=1, keepdims=True), np.float32(1e-30))
    _gram_schmidt(rows)
    return padded(rows[:, : len(columns)].T)


def ritz(basis: Array, operator: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The best eigenvalues (falling) and eigenvectors of a symmetric operator within a basis."""
    M = product(np.ascontiguousarray(basis.T), operator(basis)).astype(np.float64)
    M, V = (M + M.T) / 2, np.eye(len(M))
    _jacobi(M, V)
    order = np.argsort(-np.diag(M), kind="stable")
    return np.diag(M)[order], product(basis, padded(V[order].T))
