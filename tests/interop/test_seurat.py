"""The calls of Seurat 5.5's `RunUMAP(umap.method="umap-learn")`, as reticulate makes them."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import check_random_state
from support import blobs, kept, purity

X, LABELS = blobs(400, d=30)


@pytest.mark.parametrize("densmap", [False, True])
def test_a_matrix(umap, densmap):
    assert [int(part) for part in umap.__version__.split(".")] >= [0, 5, 0]
    Y = umap.UMAP(
        n_neighbors=30,
        n_components=2,
        metric="cosine",
        n_epochs=None,
        learning_rate=1.0,
        min_dist=0.3,
        spread=1.0,
        set_op_mix_ratio=1.0,
        local_connectivity=1,
        repulsion_strength=1.0,
        negative_sample_rate=5.0,
        random_state=check_random_state(seed=42),
        a=None,
        b=None,
        metric_kwds=None,
        angular_rp_forest=False,
        verbose=True,
        densmap=densmap,
        dens_lambda=2.0,
        dens_frac=0.3,
        dens_var_shift=0.1,
        output_dens=False,
    ).fit_transform(np.asfortranarray(X, np.float64))
    assert (Y.shape, Y.dtype) == ((400, 2), np.float64)
    assert purity(Y, LABELS) == 1


def test_a_shared_neighbor_graph(umap):
    lists = kneighbors_graph(X, 20, include_self=True)
    shared = (lists @ lists.T).toarray() * (1 - np.eye(400))
    graph = sp.csc_matrix(shared / (40 - shared))
    a, b = umap.umap_.find_ab_params(spread=1.0, min_dist=0.3)
    Y, _ = umap.umap_.simplicial_set_embedding(
        data=graph,
        graph=sp.coo_matrix(graph),
        n_components=2,
        initial_alpha=1.0,
        a=a,
        b=b,
        gamma=1.0,
        negative_sample_rate=5,
        n_epochs=0,
        random_state=check_random_state(seed=42),
        approx_pow=False,
        init="spectral",
        metric="correlation",
        metric_kwds=None,
        verbose=True,
        densmap=False,
        densmap_kwds=None,
        output_dens=False,
    )
    assert purity(Y, LABELS) == 1
    # Seurat's 0 epochs mean the default, not the bare start.
    assert kept(X, Y) > kept(X, umap.spectral.spectral_layout(graph, graph, 2, 0)) + 0.02
