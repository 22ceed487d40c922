"""Stability and the loss, which fit again, and the columns that mark a selection."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap
from support import blobs, embed, fitted

from briskmap import UMAP
from briskmap.diagnostics import loss_by_epoch, markers, stability
from briskmap.diagnostics.refits import Refits

X, LABELS = blobs(400)


class Spinning(BaseEstimator):
    """The first two columns, turned, mirrored and scaled by the seed. Row 0 also wanders."""

    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit_transform(self, X, y=None):
        rng = np.random.default_rng(self.random_state)
        points = X[:, :2].copy()
        points[0] += 10 * rng.normal(size=2)
        return points @ np.linalg.qr(rng.normal(size=(2, 2)))[0] * rng.uniform(1, 9) + 5


def test_only_movement_that_alignment_cannot_undo_counts():
    found = stability(X, Spinning(), n_seeds=4, n_subsamples=0)
    assert found.by_row[0] > 1
    assert found.by_row[1:].max() < 0.1
    assert found.overall == pytest.approx(found.seeds)
    assert np.isnan(found.subsamples)


def test_a_random_start_is_less_stable_than_the_default():
    steady, loose = (stability(X, fitted(X, init=init)) for init in ("auto", "random"))
    assert 0 < 2 * steady.seeds < loose.seeds
    assert 0 < steady.subsamples < 0.4


def test_stability_of_other_inputs():
    D = cdist(X, X)
    assert stability(D, fitted(D, metric="precomputed")).overall < 0.4
    assert stability(X, fitted(X, init=embed(X)), max_rows=300).overall < 0.4
    assert stability(X, UMAP(random_state=0).fit(X, LABELS), list(LABELS)).overall < 0.4
    sampled = stability(X, PCA(2), max_rows=100)
    assert np.isfinite(sampled.by_row).sum() == 100
    assert sampled.seeds < 1e-4 < sampled.subsamples
    with pytest.raises(ValueError, match="Pass n_seeds=0"):
        stability(X, Isomap())
    with pytest.raises(ValueError, match="fitted on 400"):
        stability(X[1:], fitted(X))


@pytest.mark.parametrize("rows", [X, np.tile(X, (3, 1))], ids=["distinct", "copies"])
def test_a_refit_is_the_fit_that_a_search_of_its_own_gives(rows):
    refit = Refits(rows, UMAP(random_state=0), 30)
    np.testing.assert_array_equal(refit(n_neighbors=8), embed(rows, n_neighbors=8))


def test_the_loss_falls_to_that_of_the_fitted_map():
    epochs, losses = loss_by_epoch(X, UMAP(random_state=0, a=1.5, b=0.9))
    model = fitted(X, a=1.5, b=0.9)
    q, W = 1.5 * cdist(model.embedding_, model.embedding_) ** 1.8, model.graph_.toarray()
    pull = np.mean((W * np.log1p(q)).sum(axis=1) / W.sum(axis=1))
    push = np.log1p(1 / q[~np.eye(400, dtype=bool)]).mean()
    assert losses[-1] == pytest.approx(2 * pull + 12 * push, rel=0.02)
    assert (epochs[0], epochs[-1]) == (0, 300)
    assert losses[-1] < losses[10] < losses.max()


def test_the_loss_follows_the_same_epochs_under_either_name_of_the_default_start(monkeypatch):
    monkeypatch.setattr("briskmap.diagnostics.loss.COARSEN_ABOVE", 100)
    for init in "auto", "recursive":
        assert loss_by_epoch(X, UMAP(init=init, random_state=0), n_points=2)[0][-1] == 150


def test_markers_are_the_columns_that_differ():
    rows, chosen = np.random.default_rng(0).normal(size=(500, 6)), np.arange(500) < 100
    rows[chosen, 2] -= 3
    rows[chosen, 4] += 1.5
    rows[:, 4] *= 1000
    rows[:, 5] = 0.1
    inside, outside = rows[chosen, 2], rows[~chosen, 2]
    effect = (inside.mean() - outside.mean()) / np.sqrt((inside.var() + outside.var()) / 2)
    found = markers(rows, chosen)
    assert [each.column for each in found[:2]] == [2, 4]
    assert 5 not in [each.column for each in found]
    assert (found[0].effect, found[0].inside) == pytest.approx((effect, inside.mean()))
    assert markers(sp.csr_array(rows), np.arange(100), 1)[0].effect == pytest.approx(effect)
    assert markers(pd.DataFrame(rows, columns=[*"abcdef"]), chosen, 1)[0].column == "c"
    for selection in [500], [-1], chosen[1:], np.arange(500):
        with pytest.raises(ValueError, match="selection must"):
            markers(rows, selection)
