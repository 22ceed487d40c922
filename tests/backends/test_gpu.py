"""Each step on the GPU against the CPU's. Without a GPU, Triton's interpreter stands in."""

import json
import logging
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from support import blobs, fitted, kept, output, purity, python, recall

import briskmap
from briskmap.graph import build
from briskmap.initialize.starts import smoothed
from briskmap.layout.epochs import advance
from briskmap.layout.geometry import FLAT
from briskmap.layout.levels import coarsen
from briskmap.layout.run import Holds, as_points, new_run
from briskmap.layout.sampling import sample_edges, spatial_order
from briskmap.layout.schedule import LayoutOptions, schedule_for
from briskmap.metrics.identity import distinct
from briskmap.metrics.space import fit_space
from briskmap.neighbors.build import SearchOptions
from briskmap.runtime import places, random

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")

from briskmap.backends.gpu import graph as device_graph  # noqa: E402
from briskmap.backends.gpu import stages, tensors  # noqa: E402
from briskmap.backends.gpu.index import search_members  # noqa: E402
from briskmap.backends.gpu.rows import prepare  # noqa: E402

# The interpreter computes masked lanes too, with NumPy.
pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::DeprecationWarning:triton"
)
DEVICE = tensors.device_named("cuda")
EPOCHS = 12 if tensors.INTERPRETED else None
real = pytest.mark.skipif(tensors.INTERPRETED, reason="too slow for the interpreter")
X, LABELS = blobs(600, 20, centers=4)


def up(array):
    return tensors.upload(array, DEVICE)


def down(tensor):
    return tensors.download(tensor)


def neighbors_of(rows, k=14, approximate=False):
    space = fit_space(rows, "euclidean", {})
    options = SearchOptions(k, 0, approximate)
    return search_members(space, up(space.prepare(rows).rows), options)


@pytest.fixture(scope="module")
def graphs():
    graph = fitted(X, transform_mode="graph")._model.graph
    return graph, stages.GpuStages("cuda").for_layout(graph, FLAT)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "rows",
    [X, X * np.float64(1e-35), X + np.float64(1e9), X.astype(np.int16), X > 0, X[::-1, ::2] * 0],
    ids=["float32", "tiny", "offset", "integers", "bits", "zeros"],
)
def test_gpu_rows_have_the_bits_of_the_cpus(rows, metric):
    space = fit_space(rows, metric, {})
    for ours, theirs in zip(prepare(space, rows, DEVICE), space.prepare(rows), strict=True):
        np.testing.assert_array_equal(places.on_host(ours), theirs)


def test_gpu_finds_copies_and_draws_alike():
    hashes = np.random.default_rng(0).integers(-40, 40, 300)
    np.testing.assert_equal(distinct(up(hashes)), distinct(hashes))
    noise = places.uniform_beside(up(hashes), random.derive(1, "noise"), (50, 3))
    np.testing.assert_array_equal(down(noise), random.uniform(random.derive(1, "noise"), (50, 3)))


@pytest.mark.parametrize(("n", "d", "k"), [(45, 3, 44), (300, 200, 14), (400, 20, 150)])
def test_gpu_search_of_few_rows_is_exact(n, d, k):
    rows = blobs(n, d)[0]
    found = neighbors_of(rows, k)
    assert recall(rows, found.indices) == 1
    lengths = np.linalg.norm(rows[:, None] - rows[found.indices], axis=2)
    np.testing.assert_allclose(found.distances * found.unit, lengths, rtol=1e-5)


def test_gpu_search_resolves_tight_clusters_far_apart():
    rows = X.astype(np.float64) + 1e4 * LABELS[:, None]
    assert recall(rows, neighbors_of(rows, approximate=True).indices) > 0.99


@real
@pytest.mark.parametrize(("d", "k"), [(2, 14), (50, 14), (300, 100)])
def test_gpu_search_by_cells_keeps_its_recall(d, k):
    rows = blobs(150_000, d, centers=30)[0]
    rows[:20] *= 1e6
    assert recall(rows, neighbors_of(rows, k).indices) > 0.97


@pytest.mark.parametrize(
    "options",
    [
        build.GraphOptions(),
        build.GraphOptions(local_connectivity=2.5, set_op_mix_ratio=0.3),
        build.GraphOptions(local_connectivity=0, set_op_mix_ratio=0, disconnection_distance=3.5),
    ],
)
def test_gpu_graph(options):
    neighbors = fitted(X, transform_mode="graph")._model.neighbors
    ours = device_graph.fuzzy_graph(neighbors, options, DEVICE)
    theirs = build.fuzzy_graph(neighbors, options)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-4)


def test_gpu_orders_samples_coarsens_and_smooths_alike(graphs):
    (graph, resident), points = graphs, np.ascontiguousarray(X[:, :3])
    order = spatial_order(points, 7)
    assert np.mean(down(spatial_order(up(points), 7)) == order) > 0.98
    tails = sample_edges(resident, up(order), up(order), 3, 8)
    assert np.mean(down(tails) == sample_edges(graph, order, order, 3, 8)) > 0.999
    (groups, coarse), (expected, theirs) = coarsen(resident, 5), coarsen(graph, 5)
    np.testing.assert_array_equal(down(groups), expected)
    assert np.mean(down(coarse.indices) == theirs.indices) > 0.98
    means = places.group_means(up(points), groups)
    np.testing.assert_allclose(down(means), places.group_means(points, expected), atol=1e-5)
    np.testing.assert_allclose(
        down(smoothed(up(points), resident)), smoothed(points, graph), atol=1e-4
    )


@pytest.mark.parametrize("n_components", [1, 2, 5, 9])
def test_gpu_epochs_follow_the_cpus(graphs, n_components):
    n, options = len(X), LayoutOptions(1.5, 0.9, n_components, n_epochs=60, learning_rate=0.05)
    start, everyone = X[:, :n_components] / 2, np.arange(n, dtype=np.int32)
    tails = sample_edges(graphs[0], everyone, everyone, 0, 8)
    held = (
        everyone % 7 > 0,
        np.float32(0.3) * (everyone % 2).astype("f"),
        start + 1,
        np.exp(X[:, -1] / 8),
    )

    def moves(put):
        movers, holds = as_points(put(start), 1, copies=2), Holds(*map(put, held))
        run = new_run(
            movers, movers, n, put(tails), holds, schedule_for(n, options), slice(0, 2), options
        )
        advance(run, FLAT, n_components, 0, 2)
        return places.on_host(movers)[0, :n, :n_components] - start

    ours, theirs = moves(up), moves(np.asarray)
    assert np.median(np.abs(ours - theirs)) < 0.02 * np.median(np.abs(theirs))
    assert not ours[::7].any()


def test_gpu_fit_places_rows_and_moves_to_the_cpu(tmp_path):
    model = fitted(up(X[:500]), device="cuda", n_epochs=EPOCHS, metric="cosine")
    placed = model.transform(X[495:])
    np.testing.assert_array_equal(placed[:5], model.embedding_[495:])
    assert purity(np.r_[model.embedding_, placed[5:]], LABELS) > 0.98
    model.save(tmp_path / "model")
    for copy in briskmap.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.transform(X[:500]), model.embedding_)
        assert np.median(np.abs(copy.transform(X[495:]) - placed)) < 0.1
    assert len(model.update(X[500:]).embedding_) == len(X)


def test_gpu_streams_rows_that_exceed_its_memory(monkeypatch, caplog):
    monkeypatch.setattr(stages, "free_bytes", lambda device: 8e5)
    with caplog.at_level(logging.INFO, "briskmap"):
        model = fitted(X, device="cuda")
    assert "pass through it in parts" in caplog.text
    assert recall(X, model._model.neighbors.indices) > 0.9
    assert purity(np.r_[model.embedding_, model.transform(X + 0.1)], np.tile(LABELS, 2)) > 0.98


def test_gpu_searches_the_parts_of_a_dask_array(monkeypatch):
    rows, searched = pytest.importorskip("dask.array").from_array(X, 200), []

    def search(*arguments):
        searched.append(len(arguments[1]))
        return search_members(*arguments)

    monkeypatch.setattr(stages, "search_members", search)
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        model = fitted(rows, device="cuda", memory="1.3MB", n_epochs=EPOCHS)
    assert sum(searched) > len(X) > max(searched)
    assert purity(model.embedding_, LABELS) > 0.95


def test_gpu_names_a_bad_value():
    rows = X.copy()
    rows[321, 4] = np.inf
    with pytest.raises(ValueError, match="infinity in row 321, column 4"):
        fitted(up(rows), device="cuda")


def test_gpu_leaves_other_stages_to_the_cpu_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "briskmap"):
        model = fitted(sp.csr_array(X), device="cuda", metric="l1", output_metric="haversine")
    assert "the CPU searches" in caplog.text
    assert "the CPU lays" in caplog.text
    assert purity(model._model.points, LABELS) > 0.98


@real
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_components": 10, "n_neighbors": 60},
        {"densmap": True},
        {"init": "spectral"},
        {"detail": 1},
    ],
)
def test_gpu_fit_is_repeatable_and_as_true_as_the_cpus(parameters):
    rows, labels = blobs(40_000, 30)
    model = fitted(rows, device="cuda", **parameters)
    np.testing.assert_array_equal(
        model.embedding_, fitted(rows, device="cuda", **parameters).embedding_
    )
    assert kept(rows, model.embedding_) > kept(rows, fitted(rows, **parameters).embedding_) - 0.01
    assert purity(model.embedding_, labels) > 0.99
    np.testing.assert_array_equal(
        model.transform(rows[:99] + 0.1)[7:8], model.transform(rows[7:8] + 0.1)
    )


@pytest.mark.filterwarnings("ignore:X has only")
@pytest.mark.parametrize("n", [1, 2, 5, 45])
def test_gpu_fits_few_rows(n):
    Y = fitted(X[:n], device="cuda", n_epochs=EPOCHS).embedding_
    assert np.isfinite(Y).all()
    assert len(np.unique(Y, axis=0)) == n


@real
def test_gpu_keeps_a_hub_in_its_cluster_and_takes_labels_and_cupy():
    rows = np.random.default_rng(0).normal(size=(6000, 300))
    rows[0] = 0
    model = fitted(rows, device="cuda")
    radii = np.linalg.norm(model.embedding_ - model.embedding_.mean(axis=0), axis=1)
    assert model.graph_[[0]].nnz > 2000
    assert radii[0] < np.quantile(radii, 0.9)
    halves, rows = np.arange(len(X)) % 2, pytest.importorskip("cupy").asarray(X)
    assert purity(briskmap.UMAP(device="cuda").fit_transform(rows, halves), halves) > 0.95


def test_gpu_absent_is_a_clear_error():
    script = """
import numpy, briskmap
try:
    briskmap.UMAP(device="cuda").fit(numpy.eye(20))
except ValueError as error:
    print(error)
"""
    printed = output(python(script, TRITON_INTERPRET="0", CUDA_VISIBLE_DEVICES=""))
    assert "needs a GPU, but PyTorch finds none" in printed


_COMPILE = """
import importlib, json, os, triton
from triton.backends.compiler import GPUTarget
for module, name, signature, constants in json.loads(os.environ["LAUNCHES"]):
    kernel = getattr(importlib.import_module(module), name)
    source = triton.compiler.ASTSource(kernel, signature, constants)
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]
    print(name)
"""


@pytest.mark.skipif(not tensors.INTERPRETED, reason="a device compiles them to run them")
def test_gpu_kernels_compile_for_sm_90(monkeypatch, tmp_path):
    launches, run = {}, type(tensors._draws).run

    def recording(kernel, *arguments, grid, warmup, **keywords):
        given = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        constants = {name: value for name, value in given.items() if name.isupper()}
        signature = {
            name: "constexpr" if name.isupper() else triton.runtime.jit.mangle_type(given[name])
            for name in kernel.arg_names
        }
        launches[kernel.__name__] = kernel.fn.__module__, kernel.__name__, signature, constants
        return run(kernel, *arguments, grid=grid, warmup=warmup, **keywords)

    monkeypatch.setattr(type(tensors._draws), "run", recording)
    monkeypatch.setattr(stages, "device_named", lambda name: DEVICE)
    monkeypatch.setattr(tensors, "INTERPRETED", False)  # for the block sizes of a device
    fitted(blobs(45, 200)[0], device="cuda", n_epochs=1)
    variables = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = output(python(_COMPILE, LAUNCHES=json.dumps([*launches.values()]), **variables))
    kernels = "draws hash encode scan scan_exactly measure memberships sample_edges epoch"
    assert set(printed.split()) == {f"_{name}" for name in kernels.split()}
