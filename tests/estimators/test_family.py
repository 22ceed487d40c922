"""Saved files of AlignedUMAP and ParametricUMAP. Nothing here needs PyTorch."""

from pathlib import Path

import numpy as np
import pandas as pd
from support import blobs, output, python

import briskmap
from briskmap import AlignedUMAP

SAVED = Path(__file__).parents[1] / "model/saved"
X = blobs(60, d=4)[0]


def expected(name):
    with np.load(SAVED / "v2-family-expected.npz") as arrays:
        return arrays[name]


def test_an_aligned_model_of_version_2_opens_and_grows():
    model = briskmap.load(SAVED / "v2-aligned.briskmap")
    np.testing.assert_array_equal(model.embeddings_, expected("aligned"))
    np.testing.assert_array_equal(model.mappers_[1].transform(X[20:]), expected("aligned")[1])
    assert model.dict_relations_ == [{20 + i: i for i in range(20)}]
    model.update(X[20:], relations={i: i for i in range(40)}, n_neighbors=6)
    assert np.abs(model.embeddings_[2] - model.embeddings_[1]).mean() < 1


def test_a_parametric_model_of_version_2_opens():
    model = briskmap.load(SAVED / "v2-parametric.briskmap")
    np.testing.assert_allclose(model.transform(X), expected("parametric"), atol=1e-4)
    restored = model.inverse_transform(expected("parametric"))
    np.testing.assert_allclose(restored, expected("restored"), atol=1e-4)


def test_a_default_network_runs_without_torch_and_training_names_the_extra():
    script = f"""
import pickle, sys, numpy, briskmap
model = briskmap.load({str(SAVED / "v2-parametric.briskmap")!r})
model = pickle.loads(pickle.dumps(model))
print(model.inverse_transform(model.transform(numpy.eye(4))).shape, "torch" in sys.modules)
sys.modules["torch"] = None
try:
    model.fit(numpy.eye(4))
except ImportError as error:
    print(error)
"""
    source = str(Path(briskmap.__file__).parents[1])
    shown, refusal = output(python(script, PYTHONPATH=source)).splitlines()
    assert shown == "(4, 4) False"
    assert refusal == "This needs torch: pip install 'briskmap[parametric]'"


def test_parameters_that_json_cannot_hold_are_saved_as_it_can(tmp_path):
    model = AlignedUMAP(
        n_neighbors=range(5, 7),
        min_dist=pd.Series([0.1, 0.2]),
        metric=np.array(["l1", "l2"]),
        random_state=np.random.default_rng(0),
        target_metric="hierarchical_categorical",
        target_metric_kwds={"cat_hierarchy": [{0: "a", 1: "a", 2: "b"}]},
    )
    y = np.arange(60) % 3
    model.fit([X, X], [y, y], relations=[{0: 0}]).save(tmp_path / "model")
    loaded = briskmap.load(tmp_path / "model")
    assert (loaded.n_neighbors, loaded.metric, loaded.random_state) == ([5, 6], ["l1", "l2"], None)
    assert loaded.fit([X, X], [y, y], relations=[{0: 0}]).mappers_[1].min_dist == 0.2
