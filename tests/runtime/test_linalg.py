import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from briskmap.runtime.arrays import padded
from briskmap.runtime.linalg import orthonormal, product, ritz


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40))
def test_products_match_numpy(n, inner, columns):
    rng = np.random.default_rng(n)
    A = (rng.normal(size=(n, inner)) * (rng.random((n, inner)) < 0.5)).astype(np.float32)
    B = padded(rng.normal(size=(inner, columns)))
    for left in A, sp.csr_array(A):
        np.testing.assert_allclose(product(left, B), A @ B, atol=1e-4)


@given(st.integers(1, 60))
def test_orthonormal_columns_keep_the_span(n):
    columns = np.random.default_rng(n).normal(size=(n, 16)).astype(np.float32)
    basis = orthonormal(columns)
    np.testing.assert_allclose(basis.T @ basis, np.diag(np.arange(16) < n), atol=1e-5)
    np.testing.assert_allclose(basis @ (basis.T @ columns), columns, atol=1e-3)


def test_ritz_in_a_whole_basis_is_an_eigendecomposition():
    M = np.random.default_rng(0).normal(size=(32, 32))
    M = (M + M.T).astype(np.float32)
    values, vectors = ritz(padded(np.eye(32)), lambda basis: product(M, basis))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(M)[::-1], atol=1e-4)
    np.testing.assert_allclose(M @ vectors, vectors * values, atol=1e-4)
