from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from support import blobs, fitted

from briskmap.model.aligned import AlignOptions, align, constancy, nearness


@given(st.integers(0, 1000), st.integers(1, 20))
def test_nearness_sums_over_the_edges_among_the_given_rows(seed, n_related):
    rng = np.random.default_rng(seed)
    graph = sp.random_array((20, 20), density=0.3, format="csr", rng=rng)
    rows, places = rng.permutation(20)[:n_related], rng.normal(size=(2, n_related, 3))
    weights = graph.toarray()[np.ix_(rows, rows)]
    expected = [(weights / (1 + cdist(p, p, "sqeuclidean"))).sum(axis=1) for p in places]
    np.testing.assert_allclose(nearness(graph, rows, places).T, expected)


def test_only_rows_with_other_neighbors_are_let_go():
    X, labels = blobs(900)
    model, rows = fitted(X)._model, np.arange(900)
    shuffled = rows.copy()
    shuffled[labels < 2] = np.random.default_rng(0).permutation(rows[labels < 2])
    weights = constancy(model, model, rows, shuffled)
    assert weights[labels < 2].max() < 0.01
    assert weights[labels >= 2].min() > 0.99


@given(st.integers(0, 1000))
def test_a_rigid_motion_is_undone(seed):
    model = fitted(blobs(60)[0], n_components=3)._model
    turn = ortho_group.rvs(3, random_state=seed)
    moved = replace(model, layout=(model.layout @ turn + seed).astype(np.float32))
    first, second = align([model, moved], [np.arange(60)], AlignOptions(regularisation=0))
    np.testing.assert_allclose(second, first, atol=1e-3)
