"""Threads, forks, signals, caches and CPU targets."""

import os
import platform
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from support import blobs, embed, output, python

from briskmap.runtime.files import replacing
from briskmap.runtime.threads import over

DIGEST = """
import hashlib, sys, numpy as np, briskmap
rng = np.random.default_rng(0)
X = rng.integers(-9, 9, (32_000, 5)) @ rng.integers(-9, 9, (5, 37)) / 7
X += rng.random(X.shape)
digest = hashlib.sha256()
for metric, rows in ("euclidean", X[:31_000]), ("cosine", X[:1000]):
    model = briskmap.UMAP(metric=metric, random_state=3).fit(rows)
    for part in model.embedding_, model.graph_.data, model.transform(X[31_000:]):
        digest.update(part.tobytes())
print(digest.hexdigest())
"""
SMALL = "from support import *; print(embed(blobs(300)[0], init='random').tobytes().hex())"
TARGETS = {
    "x86-64": "+sse2",
    "nehalem": "+sse4.2,+ssse3,+popcnt",
    "haswell": "+avx2,+fma,+bmi2",
    "alderlake": "+avx2,+fma,+bmi2,+avxvnni",
    "skylake-avx512": "+avx512f,+avx512bw,+avx512dq,+avx512vl",
}


@pytest.fixture(scope="module")
def native_digest():
    return output(python(DIGEST))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86")
@pytest.mark.parametrize("cpu", TARGETS)
def test_same_bits_on_every_cpu_target(cpu, native_digest):
    if not all(get_host_cpu_features().get(name[1:]) for name in TARGETS[cpu].split(",")):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    variables = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": TARGETS[cpu]}
    if "avx2" not in TARGETS[cpu]:
        variables["NPY_DISABLE_CPU_FEATURES"] = "X86_V3 X86_V4 AVX512_ICL AVX512_SPR"
    assert output(python(DIGEST, **variables)) == native_digest


@pytest.mark.parametrize(
    ("n", "parameters"),
    [
        (2000, {}),
        (35_000, {}),
        (6000, {"metric": "manhattan", "n_components": 5, "n_neighbors": 50}),
        (6000, {"init": "spectral", "detail": 1, "pca": 8}),
    ],
)
def test_same_bits_on_any_number_of_threads(n, parameters):
    X = blobs(n)[0]
    one, *others = (embed(X, n_jobs=n_jobs, **parameters) for n_jobs in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(one, other)


def test_four_fits_at_once_match_fits_alone():
    inputs = [blobs(5000, seed=seed)[0] for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(embed, inputs))
    np.testing.assert_array_equal(together, [embed(X) for X in inputs])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_like_its_parent():
    script = """
import os
from support import *
X = blobs(5000)[0]
parent = embed(X, n_jobs=2)
if not os.fork():
    os._exit(0 if (embed(X, n_jobs=2) == parent).all() else 1)
print(os.wait()[1])
"""
    assert output(python(script)) == "0"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_ends_a_long_fit_and_the_next_fit_works():
    child = python("""
from support import *
X = blobs(5000)[0]
before = embed(X)
try:
    print("fitting", flush=True)
    while True:
        embed(X, n_epochs=100_000)
except KeyboardInterrupt:
    print((embed(X) == before).all())
""")
    assert child.stdout.readline() == "fitting\n"
    time.sleep(2)
    child.send_signal(signal.SIGINT)
    assert output(child) == "True"


def test_two_first_processes_share_a_cache_that_spares_the_third_all_compiling(tmp_path):
    both = [python(SMALL, BRISKMAP_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    first, second = map(output, both)
    forbid = "import numba.core.compiler as c; c.compile_extra = None; "
    assert first == second == output(python(forbid + SMALL, BRISKMAP_CACHE_DIR=str(tmp_path)))


def test_a_fit_needs_no_writable_folder(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder under a file
    nowhere = str(tmp_path / "file" / "home")
    variables = {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "BRISKMAP_CACHE_DIR": ""}
    assert output(python(SMALL, **variables)) == output(python(SMALL))


def test_importing_compiles_nothing(tmp_path):
    script = "import numba.core.compiler as c; c.compile_extra = None; from briskmap import UMAP"
    output(python(script, BRISKMAP_CACHE_DIR=str(tmp_path)))
    assert not list(tmp_path.iterdir())


def test_an_error_in_one_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        over(100, 1, lambda start, stop: 1 / (start - 50))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(TypeError), replacing(path) as file:
        file.write("not bytes")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
