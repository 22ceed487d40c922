import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.preprocessing import normalize
from support import blobs

from briskmap.parametric import network
from briskmap.parametric.network import Network, Scaling, fit_scaling


def small(seed, before):
    rng, width = np.random.default_rng(seed), len(before.scale)
    shapes = (width, 7), (7, 2)
    layers = [(rng.normal(size=s).astype("f"), rng.normal(size=s[1]).astype("f")) for s in shapes]
    return Network(before, layers, Scaling(np.array([1.0, 2]), np.array([3.0, 4])), (width,))


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([5, 2000]), st.integers(1, 40))
def test_a_network_is_its_formula_for_dense_and_sparse_rows(seed, unit, d, batch_size):
    X = sp.random_array((30, d), density=0.3, format="csr", rng=seed)
    before = fit_scaling(X, unit=unit, sparse=True)
    net, rows = small(seed, before), normalize(X.toarray()) if unit else X.toarray()
    (first, first_biases), (second, second_biases) = net.body
    hidden = (rows - before.offset) / before.scale @ first + first_biases
    expected = (hidden * expit(hidden) @ second + second_biases) * [3, 4] + [1, 2]
    for given_rows in X, X.toarray():
        np.testing.assert_allclose(net(given_rows, batch_size=batch_size), expected, atol=1e-3)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_scaling_forgets_size_and_position(factor, offset):
    X = blobs(200)[0].astype(np.float64)
    moved = X * factor + offset
    np.testing.assert_allclose(
        fit_scaling(moved).inward(moved), fit_scaling(X).inward(X), atol=1e-5
    )


@pytest.mark.parametrize("each", [False, True])
def test_an_outlier_neither_sets_the_scale_nor_overflows(each):
    X = blobs(1000)[0]
    wild = np.r_[X, np.full((1, 20), 1e38, np.float32)]
    scaling = fit_scaling(wild, each=each)
    np.testing.assert_allclose(scaling.scale, fit_scaling(X, each=each).scale, rtol=0.05)
    assert np.isfinite(small(0, scaling)(wild)).all()


def test_only_the_commonest_columns_of_very_wide_rows_are_read():
    columns = np.r_[np.arange(network.WIDEST + 100), 900_000, 900_000]
    rows = np.r_[np.zeros(len(columns) - 1, int), 1]
    X = sp.csr_array((np.ones(len(rows)), (rows, columns)), (2, 1 << 20))
    read = fit_scaling(X, sparse=True).columns
    assert len(read) == network.WIDEST
    assert read[-1] == 900_000


def test_layers_that_do_not_fit_are_refused():
    tree = network.describe(small(0, Scaling.identity(3)))
    with pytest.raises(ValueError, match="do not fit"):
        network.rebuild(tree | {"layers": tree["layers"][::-1]})
