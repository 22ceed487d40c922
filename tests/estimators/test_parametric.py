import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator
from support import blobs, kept, purity

import briskmap
from briskmap import ParametricUMAP

torch = pytest.importorskip("torch")
nn = torch.nn
QUICK = {"random_state": 0, "n_jobs": 1, "n_training_epochs": 0.2, "batch_size": 128}
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", id="gpu", marks=gpu)]


def quick(**parameters):
    return ParametricUMAP(**QUICK | parameters)


def instant(**parameters):
    return quick(**{"n_training_epochs": 0.005} | parameters)


def accuracy(model, labels, X, expected):
    return KNeighborsClassifier(5).fit(model.embedding_, labels).score(model.transform(X), expected)


def unexplained(model, X):
    restored = model.inverse_transform(model.transform(X))
    return np.square(restored - X).mean() / X.var(axis=0).mean()


def convolutional(seed=0):
    torch.manual_seed(seed)
    first = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1)
    return nn.Sequential(*first, nn.Linear(288, 64), nn.ReLU(), nn.Linear(64, 2))


def topics(n, d=3000):
    """Sparse counts, in which each of five labels has columns of its own."""
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=n)
    columns = np.c_[
        labels[:, None] * 40 + rng.integers(40, size=(n, 9)), rng.integers(d, size=(n, 5))
    ]
    rows = np.arange(n).repeat(14)
    return sp.csr_array((np.ones(14 * n, np.float32), (rows, columns.ravel())), (n, d)), labels


@pytest.fixture(scope="module")
def halves(digits):
    order = np.random.default_rng(0).permutation(1797)
    X, labels = (values[order] for values in digits)
    return X[:1300], labels[:1300], X[1300:], labels[1300:]


@pytest.fixture(scope="module")
def model(halves):
    decoding = {"parametric_reconstruction": True, "reconstruction_validation": halves[2]}
    return quick(n_training_epochs=0.6, **decoding).fit(halves[0])


@pytest.fixture(scope="module", params=DEVICES)
def own(request, halves):
    encoder = convolutional()
    decoder = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64))
    modules = {"encoder": encoder, "decoder": decoder, "parametric_reconstruction": True}
    loss = {"parametric_reconstruction_loss_fcn": nn.BCEWithLogitsLoss()}
    model = quick(n_training_epochs=0.5, device=request.param, **modules, **loss)
    return model.fit(halves[0].reshape(-1, 1, 8, 8) / 16)


def test_held_out_rows_land_with_their_class(model, halves):
    X, labels, held_out, expected = halves
    assert accuracy(model, labels, held_out, expected) > 0.93
    assert kept(X, model.embedding_) > 0.45
    np.testing.assert_array_equal(model.transform(X), model.embedding_)
    np.testing.assert_allclose(model.transform(X, batch_size=7), model.embedding_, atol=1e-4)
    assert model.transform(X.astype(np.float32)).dtype == np.float32
    assert model.graph_.shape == (1300, 1300)


def test_the_decoder_restores_rows_and_reports_its_loss(model, halves):
    assert unexplained(model, halves[2]) < 0.5
    history = model.loss_history_
    assert history["validation"][-1] == pytest.approx(unexplained(model, halves[2]), rel=0.1)
    assert history["validation"][-1] < history["validation"][0] / 1.5
    assert history["teacher"][-1] < history["teacher"][0] / 2


def test_the_torch_modules_give_what_numpy_does(model, halves):
    points = model.encoder_(torch.tensor(halves[2], dtype=torch.float32)).detach()
    np.testing.assert_allclose(points, model.transform(halves[2]), atol=1e-3)
    rows = model.decoder_(points).detach()
    np.testing.assert_allclose(rows, model.inverse_transform(points.numpy()), atol=1e-3)


def test_only_the_autoencoder_loss_lets_the_decoder_shape_the_encoder():
    X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 0.7]
    decoding = {"parametric_reconstruction": True, "parametric_reconstruction_loss_weight": 20}
    plain, apart, joint = (
        quick(**each).fit(X) for each in ({}, decoding, decoding | {"autoencoder_loss": True})
    )
    np.testing.assert_array_equal(apart.embedding_, plain.embedding_)
    assert unexplained(joint, X) < unexplained(apart, X)


def test_the_global_correlation_loss_keeps_far_distances(halves):
    X = halves[0][:600]
    plain, weighted = (
        np.corrcoef(pdist(X), pdist(quick(global_correlation_loss_weight=w).fit_transform(X)))[0, 1]
        for w in (0, 1)
    )
    assert weighted > plain + 0.08


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_gives_the_same_bits_and_leaves_torch_as_it_was(device):
    X, dropping = blobs(200)[0], nn.Sequential(nn.Dropout(), nn.LazyLinear(2))
    state, threads = torch.get_rng_state(), torch.get_num_threads()

    def fit(parameters):
        return quick(n_training_epochs=0.02, device=device, **parameters).fit_transform(X)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(fit, [{}, {}, *[{"encoder": dropping}] * 2, {"random_state": 1}]))
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[2], found[3])
    assert not np.array_equal(found[0], found[4])
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dense", [False, True])
def test_wide_rows_with_every_loss(dense, device):
    X, labels = topics(500, 1500)
    X = X.toarray() if dense else X
    losses = {"parametric_reconstruction": True, "autoencoder_loss": True}
    losses |= {"global_correlation_loss_weight": 0.05, "reconstruction_validation": X[400:]}
    model = quick(metric="cosine", device=device, n_training_epochs=0.15, **losses)
    model.fit(X[:400], landmark_positions={0: (0, 0)})
    assert accuracy(model, labels[:400], X[400:], labels[400:]) > 0.95
    other = sp.csr_array(X) if dense else X.toarray()
    np.testing.assert_allclose(model.transform(3 * other), model.transform(X), atol=1e-3)
    assert model.inverse_transform(model.embedding_).shape == (400, 1500)
    assert len(model.loss_history_) == 6


def test_labels_and_precomputed_distances_shape_the_network():
    X = np.random.default_rng(0).normal(size=(500, 8))
    y = np.where(X[:, 0] > 0, "high", "low")
    assert purity(quick().fit_transform(X, y), y) > 0.93
    given = quick(metric="precomputed").fit(X, None, cdist(X[:, :2], X[:, :2]))
    assert kept(X[:, :2], given.transform(X)) > 0.6


@pytest.mark.parametrize("loss", [None, nn.MSELoss()])
def test_landmarks_land_where_they_are_asked_to(loss):
    X, labels = blobs(500, centers=3)
    goals = np.array([[30, 0], [45, 0], [30, 15.0]])
    positions = np.full((500, 2), np.nan)
    positions[np.unique(labels, return_index=True)[1]] = goals
    Y = quick(landmark_loss_fn=loss).fit_transform(X, landmark_positions=positions)
    assert np.nanmax(np.abs(Y - positions)) < 0.5
    assert (cdist(Y, goals).argmin(axis=1) == labels).mean() > 0.99


@pytest.mark.parametrize("device", DEVICES)
def test_continued_training_takes_a_new_class_while_landmarks_hold(halves, device):
    X, labels, later, later_labels = halves
    old = X[labels != 4]
    first = quick(n_training_epochs=0.4, device=device).fit(old)
    held = deepcopy(first).add_landmarks(old, sample_pct=0.05).fit(later)
    loose = deepcopy(first).partial_fit(later)
    drift = [
        np.linalg.norm(m.transform(old) - first.embedding_, axis=1).mean() for m in (held, loose)
    ]
    assert drift[0] < min(0.15 * first.embedding_.std(), drift[1])
    assert held.embedding_.shape == (len(later), 2)
    before, after = (
        np.mean(later_labels[cdist(Y[later_labels == 4], Y).argsort(axis=1)[:, 1:11]] == 4)
        for Y in (first.transform(later), held.embedding_)
    )
    assert after > max(0.8, before + 0.15)


def test_fit_starts_anew_unless_landmarks_are_held():
    X, labels = blobs(100)
    model = instant().partial_fit(X)
    fresh = model.embedding_
    assert "teacher" not in model.add_landmarks(X, idx=[3, 5]).fit(X, labels).loss_history_
    np.testing.assert_array_equal(model.remove_landmarks().fit_transform(X), fresh)


def test_own_modules_are_trained_as_copies(own, halves):
    _, labels, held_out, expected = halves
    assert accuracy(own, labels, held_out / 16, expected) > 0.8
    assert torch.equal(own.encoder[0].weight, convolutional()[0].weight)
    ink = own.inverse_transform(own.transform(held_out.reshape(-1, 1, 8, 8) / 16)) > 0
    assert (ink == (held_out > 8)).mean() > 0.8


def test_own_modules_are_given_again_on_load(own, halves, tmp_path):
    X, path = halves[2] / 16, tmp_path / "model"
    own.save(path)
    modules = {"encoder": convolutional(1), "decoder": own.decoder}
    loaded = briskmap.load(path, **modules)
    for copy in loaded, pickle.loads(pickle.dumps(own)):
        np.testing.assert_allclose(copy.transform(X), own.transform(X), atol=0.05)
    with pytest.raises(ValueError, match=r"load\(path, encoder=module\)"):
        briskmap.load(path)
    with pytest.raises(ValueError, match="encoder is not like the saved one"):
        briskmap.load(path, **modules | {"encoder": nn.Linear(64, 2)})
    with pytest.raises(ValueError, match=r"set_params\(parametric_reconstruction_loss_fcn"):
        loaded.partial_fit(X)
    loaded = briskmap.load(path, **modules, parametric_reconstruction_loss_fcn=nn.L1Loss())
    assert loaded.set_params(n_training_epochs=0.005).partial_fit(X).embedding_.shape == (497, 2)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_saved_or_pickled_model_goes_on_as_the_original(sparse, tmp_path):
    X = topics(100)[0] if sparse else pd.DataFrame(blobs(100)[0]).add_prefix("x")
    model = instant(parametric_reconstruction=True).fit(X).add_landmarks(X, 0.1)
    model.save(tmp_path / "model")
    copies = briskmap.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    points, further = model.embedding_, deepcopy(model).fit_transform(X)
    for copy in copies:
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.transform(X), points)
        np.testing.assert_array_equal(
            copy.inverse_transform(points), model.inverse_transform(points)
        )
        np.testing.assert_array_equal(copy.fit_transform(X), further)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")  # within torch
@pytest.mark.parametrize("kind", ["dense", "sparse", "own"])
def test_onnx_gives_what_transform_does(kind, halves, tmp_path):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    X = topics(100)[0] if kind == "sparse" else halves[0][:100].astype(np.float32)
    own = {"encoder": convolutional(), "dims": (1, 8, 8)} if kind == "own" else {}
    model = instant(metric="cosine", **own).fit(X)
    model.to_ONNX(tmp_path / "model.onnx")
    rows = (X.toarray() if kind == "sparse" else X).reshape(100, *own.get("dims", [-1]))
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    for n in 1, 100:
        (found,) = session.run(["embedding"], {"rows": rows[:n]})
        np.testing.assert_allclose(found, model.embedding_[:n], atol=1e-3)
    assert b"modules.py" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.filterwarnings("ignore:X has only")
@pytest.mark.parametrize("n_components", [1, 5])
@pytest.mark.parametrize("X", [np.ones((1, 3)), np.eye(2), np.zeros((20, 300)), np.eye(5, 300)])
def test_tiny_and_constant_inputs(X, n_components):
    losses = {"parametric_reconstruction": True, "global_correlation_loss_weight": 1}
    Y = instant(n_components=n_components, **losses).fit_transform(X)
    assert Y.shape == (len(X), n_components)
    assert np.isfinite(Y).all()


class Dense:
    __module__ = "keras.src.layers"


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"keras_fit_kwargs": {"epochs": 2}}, {}, "n_training_epochs"),
        ({"encoder": Dense()}, {}, "from Keras.*torch.nn.Module"),
        ({"landmark_loss_fn": Dense()}, {}, "from Keras.*two torch tensors"),
        ({"encoder": "small"}, {}, "must be a torch.nn.Module"),
        ({"encoder": nn.Linear(3, 2)}, {}, r"does not take float32 rows of shape \(20,\)"),
        ({"encoder": nn.Linear(20, 3)}, {}, "must give 2 values"),
        ({"encoder": nn.Linear(20, 2).requires_grad_(False)}, {}, "no weights to train"),
        ({"decoder": nn.Linear(2, 20)}, {}, "needs parametric_reconstruction"),
        ({"autoencoder_loss": True}, {}, "needs parametric_reconstruction"),
        ({"dims": (3, 3)}, {}, "does not fit the 20 values"),
        ({"device": "abacus"}, {}, "cannot use device"),
        ({"batch_size": 1}, {}, "batch_size"),
        ({"metric": "precomputed"}, {}, "need each other"),
        ({"metric": "precomputed"}, {"precomputed_distances": np.eye(3)}, "50 × 50"),
        ({}, {"landmark_positions": np.zeros((3, 2))}, "landmark_positions"),
        ({}, {"X": [[0, 1], [2, np.nan]]}, "NaN in row 1, column 1"),
        ({"landmark_loss_fn": lambda p, q: p / 0}, {"landmark_positions": {0: (1, 1)}}, "finite"),
    ],
)
def test_bad_input_names_its_cause(parameters, arguments, message):
    model = instant(**parameters)
    with pytest.raises((ValueError, TypeError, FloatingPointError), match=message):
        model.fit(**{"X": blobs(50)[0], **arguments})
    with pytest.raises(NotFittedError):
        model.transform(blobs(50)[0])


def test_a_fitted_model_refuses_what_it_cannot_do():
    X = blobs(50)[0]
    model = instant().fit(X)
    for call, message in [
        (lambda: model.transform(X[:, :3]), "20 features"),
        (lambda: model.transform(sp.csr_array(X * np.inf)), "infinity in row 0"),
        (lambda: model.inverse_transform(X[:, :2]), "parametric_reconstruction=True"),
        (lambda: model.add_landmarks(X, idx=[50]), "rows 0 to 49"),
        (lambda: model.add_landmarks(X, sample_mode="predetermined"), "idx must"),
        (lambda: model.add_landmarks(X, reset_optimizer=False), "learning_rate"),
        (lambda: clone(model).add_landmarks(X), "not fitted"),
        (lambda: model.set_params(n_components=3).partial_fit(X), "must stay 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.filterwarnings("ignore:X has only", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_s_checks():
    results = check_estimator(instant(n_training_epochs=0.002, batch_size=8), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
