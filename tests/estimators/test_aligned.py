import pickle

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import blobs, embed, kept, purity

import briskmap
from briskmap import UMAP, AlignedUMAP
from briskmap.model import archive


def windows(X, size, count):
    """Slices that each share half their rows with the next, and their relations."""
    half = size // 2
    slices = [X[t * half :][:size] for t in range(count)]
    return slices, [{half + i: i for i in range(half)}] * (count - 1)


def same(n, count=1):
    return [{i: i for i in range(n)}] * count


def aligned(slices, relations, y=None, **parameters):
    return AlignedUMAP(**{"random_state": 0, **parameters}).fit(slices, y, relations=relations)


def moves(before, after, relation):
    gaps = before[list(relation)] - after[list(relation.values())]
    return np.linalg.norm(gaps, axis=1) / np.sqrt(before.var(axis=0).sum())


def movement(model):
    pairs = zip(model.embeddings_, model.embeddings_[1:], model.dict_relations_, strict=False)
    return np.mean([moves(*each).mean() for each in pairs])


def assert_same(first, second):
    for a, b in zip(first.embeddings_, second.embeddings_, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.fixture(scope="module")
def sliced(digits):
    return windows(digits[0], 700, 4)


@pytest.fixture(scope="module")
def model(sliced):
    return aligned(*sliced)


def test_shared_rows_stay_while_each_slice_keeps_its_neighbors(model, sliced):
    assert movement(model) < 0.05
    assert model.dict_relations_ == sliced[1]
    for X, Y in zip(sliced[0], model.embeddings_, strict=True):
        assert kept(X, Y) > kept(X, embed(X)) - 0.03


def test_more_regularisation_moves_rows_less(sliced):
    found = [movement(aligned(*sliced, alignment_regularisation=r)) for r in (0, 1e-3, 0.01, 1)]
    assert found == sorted(found, reverse=True)
    assert found[-1] < 0.01


def test_no_regularisation_only_turns_and_shifts(sliced):
    free = aligned(*sliced, alignment_regularisation=0).embeddings_[2]
    np.testing.assert_allclose(pdist(free), pdist(embed(sliced[0][2])), atol=2e-3)


def test_a_wider_window_holds_rows_through_a_scrambled_slice(digits):
    X = digits[0][:600]
    slices = [X, np.random.default_rng(0).normal(size=(600, 8)), X[:, ::-1] + 0.0]
    far = {}
    for window in 1, 2:
        first, _, last = aligned(slices, same(600, 2), alignment_window_size=window).embeddings_
        far[window] = moves(first, last, *same(600)).mean()
    assert far[2] < 0.05 < far[1]
    given = AlignedUMAP(random_state=0, alignment_window_size=1)
    np.testing.assert_array_equal(
        given.fit_transform(slices, relations=same(600, 2), window_size=2)[2], last
    )


def test_a_slice_shows_a_split_a_migration_and_a_new_cluster():
    X, labels = blobs(1500)
    after, now = X.copy(), labels.copy()
    split, moved = (np.flatnonzero(labels == label)[::2] for label in (0, 1))
    after[split], now[split] = X[split] + 15, 6
    after[moved], now[moved] = blobs(1500)[0][labels == 2][: len(moved)] + 0.05, 2
    after, now = np.r_[after, blobs(200, centers=1, seed=1)[0] - 15], np.r_[now, [7] * 200]
    first, second = aligned([X, after], same(1500)).embeddings_
    assert purity(first, labels) > 0.99
    assert purity(second, now) > 0.99
    for label in 6, 7:
        assert cdist(second[now == label], second[now != label]).min() > 0.5
    assert moves(first, second, *same(1500))[labels > 2].mean() < 0.05


def test_noisy_measurements_in_other_columns_are_aligned(digits):
    X, rng = digits[0][:800], np.random.default_rng(0)
    other = (X + 3 * rng.normal(size=X.shape)) @ rng.normal(size=(64, 40))
    slices = [X, sp.csr_array(other)]
    turned = movement(aligned(slices, same(800), alignment_regularisation=0))
    assert movement(aligned(slices, same(800))) < turned / 2


def test_a_few_related_rows_align_the_others(digits):
    X, order = digits[0], np.random.default_rng(0).permutation(1797)
    first, second = aligned([X, X[order]], [{order[i]: i for i in range(100)}]).embeddings_
    assert np.median(np.linalg.norm(first[order] - second, axis=1)) < 0.1 * first.std()


def test_a_seed_gives_the_same_bits_on_any_threads():
    slices, relations = windows(blobs(6600)[0], 4400, 2)
    assert_same(*(aligned(slices, relations, n_jobs=n_jobs) for n_jobs in (1, 3)))


def test_mappers_place_rows_in_the_aligned_embeddings(model, sliced):
    for mapper, X, Y in zip(model.mappers_, sliced[0], model.embeddings_, strict=True):
        assert type(mapper) is UMAP
        np.testing.assert_array_equal(mapper.transform(X), Y)
        assert np.median(np.linalg.norm(mapper.transform(X + 0.01) - Y, axis=1)) < 0.3


def test_lists_give_each_slice_its_own_parameters(digits):
    X = digits[0][:400]
    lists = {"n_neighbors": np.array([5, 40]), "min_dist": [0.0, 0.9], "metric": ("l1", "cosine")}
    model = aligned([X, X], same(400), **lists)
    assert [mapper.metric for mapper in model.mappers_] == ["l1", "cosine"]
    assert model.mappers_[0].graph_.nnz * 4 < model.mappers_[1].graph_.nnz
    tight, loose = (np.quantile(pdist(Y), 0.005) for Y in model.embeddings_)
    assert tight < loose / 1.5
    with pytest.raises(ValueError, match="none for slice 2"):
        model.update(X, relations={})
    model.update(X, relations={}, n_neighbors=9, min_dist=0.2, metric="l2")
    assert model.mappers_[2].n_neighbors == 9


def test_labels_shape_their_own_slice():
    X, y = np.random.default_rng(0).normal(size=(600, 5)), np.arange(600) % 2
    first, second = aligned([X, X], same(600), [None, y], target_weight=0.9).embeddings_
    assert purity(first, y) < 0.7
    assert purity(second, y) > 0.95


def test_update_adds_a_slice_and_leaves_the_others(sliced):
    slices, relations = sliced
    model = aligned(slices[:1], None)
    for X, relation in zip(slices[1:], relations, strict=True):
        before = [Y.copy() for Y in model.embeddings_]
        assert model.update(X, relations=relation) is model
        np.testing.assert_array_equal(model.embeddings_[:-1], before)
        assert kept(X, model.embeddings_[-1]) > kept(X, embed(X)) - 0.03
    assert model.n_models_ == 4
    assert movement(model) < 0.07
    with pytest.raises(ValueError, match="NaN"):
        model.update(slices[0] * np.nan, relations={})
    with pytest.raises(ValueError, match="n_components is not"):
        model.update(slices[0], relations={}, n_components=3)
    assert len(model.mappers_) == len(model.dict_relations_) + 1 == 4


@pytest.mark.parametrize("n_components", [1, 2, 5])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 5), (40, 3), (3, 40)])
@pytest.mark.filterwarnings("ignore:X has only")
def test_tiny_slices(sizes, n_components):
    slices = [blobs(n, seed=n)[0] for n in sizes]
    model = aligned(slices, same(min(sizes)), n_components=n_components)
    for n, Y in zip(sizes, model.embeddings_, strict=True):
        assert Y.shape == (n, n_components)
        assert np.isfinite(Y).all()
        assert len(np.unique(Y, axis=0)) == n


def test_copies_merges_outcasts_and_empty_relations():
    X = blobs(300)[0]
    repeated = np.r_[X, X[:1].repeat(2000, axis=0), X[:1] + 1000]
    relations = [{i: i for i in range(2301)}, dict.fromkeys(range(2301), 0), {}]
    model = aligned([repeated, repeated, X, X], relations, disconnection_distance=100)
    assert all(np.isfinite(Y).all() for Y in model.embeddings_)
    second = model.embeddings_[1]
    assert (second[300:-1] == second[0]).all()
    assert model.mappers_[1].disconnected_[-1]
    assert cdist(second[-1:], second[:-1]).min() > 1
    np.testing.assert_array_equal(model.embeddings_[3], embed(X, disconnection_distance=100))


def test_distances_frames_and_a_stack_of_slices():
    X = blobs(300)[0]
    assert movement(aligned([cdist(X, X)] * 2, same(300), metric="precomputed")) < 0.05
    stacked = aligned(np.stack([X, X]), same(300))
    frames = [pd.DataFrame(X).add_prefix("x")] * 2
    framed = aligned(frames, [pd.Series(np.arange(300.0))])
    assert_same(stacked, framed)
    assert framed.mappers_[1].feature_names_in_[0] == "x0"


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"relations": None}, "2 slices need relations"),
        ({}, {"relations": [{}, {}]}, "with 1 dicts"),
        ({}, {"relations": [[0, 1]]}, "not list"),
        ({}, {"relations": [{0: 50}]}, "slice 1 has rows 0 to 49"),
        ({}, {"relations": [{-1: 0}]}, "slice 0 has rows"),
        ({}, {"relations": [{"a": 0}]}, "by their positions"),
        ({}, {"relations": [{0.5: 0}]}, "by their positions"),
        ({}, {"y": [None]}, "each of 2 slices"),
        ({}, {"y": [None, [1, 2]]}, "about slice 1"),
        ({}, {"X": np.ones((2, 50))}, "list of one or more slices"),
        ({"n_components": [2, 3]}, {}, "n_components"),
        ({"n_neighbors": [5, 1]}, {}, "about slice 1"),
        ({"n_epochs": [[1, 2], 3]}, {}, "no snapshots"),
        ({"alignment_regularisation": -1}, {}, "alignment_regularisation"),
        ({"alignment_window_size": 0}, {}, "alignment_window_size"),
    ],
)
def test_bad_input_names_its_cause(parameters, arguments, message):
    model = AlignedUMAP(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": [blobs(50)[0]] * 2, "relations": [{}], **arguments})
    with pytest.raises(NotFittedError):
        model.save("never written")


def test_parameters_are_scikit_learn_s():
    model = clone(AlignedUMAP([5, 6], 3, alignment_window_size=2).set_params(detail=0.5))
    assert (model.n_neighbors, model.n_components, model.detail) == ([5, 6], 3, 0.5)
    assert repr(AlignedUMAP(5)) == "AlignedUMAP(n_neighbors=5)"
    with pytest.raises(TypeError, match="densmap"):
        AlignedUMAP(densmap=True)


def test_a_saved_or_pickled_model_goes_on_as_the_original(sliced, tmp_path):
    slices, relations = sliced
    model = aligned(slices[:2], relations[:1], n_neighbors=(10, 12, 14))
    model.save(tmp_path / "model")
    copies = briskmap.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    model.update(slices[2], relations=relations[1])
    for copy in copies:
        assert_same(copy.update(slices[2], relations=relations[1]), model)
    model.save(tmp_path / "small", compact=True)
    assert_same(briskmap.load(tmp_path / "small"), model)
    tree = archive.read(tmp_path / "model")
    archive.write(tmp_path / "wrong", tree | {"relations": [tree["relations"][0] + 700]})
    with pytest.raises(ValueError, match="relations do not fit"):
        briskmap.load(tmp_path / "wrong")


def test_a_metric_function_is_given_again_on_load(tmp_path):
    @numba.njit
    def first_column(x, y):
        return abs(x[0] - y[0])

    X = blobs(60)[0]
    aligned([X, X], same(60), metric=["l2", first_column]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="Pass the function"):
        briskmap.load(tmp_path / "model")
    assert briskmap.load(tmp_path / "model", metric=first_column).metric == ["l2", first_column]
