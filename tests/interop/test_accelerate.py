import importlib
import sys
from importlib.metadata import version
from types import ModuleType

import pytest
from support import output, python

import briskmap
from briskmap.interop.names import MODULES
from briskmap.interop.run import run_script


def test_nothing_changes_without_the_call_and_the_call_is_light():
    script = """
import importlib.util, sys
def origin():
    return getattr(importlib.util.find_spec("umap"), "origin", None)
before = origin(), list(sys.meta_path), list(sys.path)
from briskmap import accelerate
import briskmap.interop.run
assert (origin(), sys.meta_path, sys.path) == before
accelerate()
import umap, umap.umap_
assert not {"numpy", "numba", "scanpy"} & sys.modules.keys()
print(origin())
"""
    assert output(python(script)) == "briskmap"


def test_names(umap):
    assert umap.UMAP is umap.umap_.UMAP is briskmap.UMAP
    assert umap.__version__ == version("umap-learn") == "0.6.1"
    assert "UMAP" in dir(umap)
    with pytest.raises(AttributeError, match=r"briskmap serves 'umap\.umap_'.*'init_update'"):
        umap.umap_.init_update  # noqa: B018
    with pytest.raises(ModuleNotFoundError, match="briskmap serves"):
        importlib.import_module("umap.layouts")


@pytest.mark.parametrize("name", MODULES)
def test_every_name_resolves(umap, name):
    names = {}
    exec(f"from {name} import *", names)
    assert names.keys() >= MODULES[name].keys()


def test_a_second_call_changes_nothing(umap):
    finders = list(sys.meta_path)
    briskmap.accelerate()
    assert sys.meta_path == finders
    assert sys.modules["umap"] is umap


def test_a_late_call_warns_and_takes_over(undo_acceleration):
    sys.modules["umap"], sys.modules["umap.umap_"] = ModuleType("umap"), ModuleType("umap.umap_")
    with pytest.warns(UserWarning, match=r"Call accelerate\(\) first"):
        briskmap.accelerate()
    assert importlib.import_module("umap.umap_").UMAP is briskmap.UMAP


def test_a_script_runs_as_under_python(undo_acceleration, tmp_path, capsys):
    (tmp_path / "beside_the_script.py").write_text("STATUS = 3")
    (script := tmp_path / "script.py").write_text(
        "import sys, umap, beside_the_script\n"
        "print(__name__, sys.argv[0] == __file__, sys.argv[1:], umap.UMAP.__module__)\n"
        "sys.exit(beside_the_script.STATUS)"
    )
    with pytest.raises(SystemExit, match="3"):
        run_script(script, ["--help", "a b"])
    assert capsys.readouterr().out == "__main__ True ['--help', 'a b'] briskmap.estimators.umap\n"


def test_a_file_left_open_is_flushed_though_the_collector_skips_it(tmp_path):
    script = f"""
from briskmap.runtime.garbage import uncollected
log = open({str(tmp_path / "log")!r}, "w")
def note(text):  # a function and its globals form a cycle
    log.write(text)
with uncollected():
    pass
note("done")
"""
    output(python(script))
    assert (tmp_path / "log").read_text() == "done"


def test_worker_processes_are_served_too(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import multiprocessing
import joblib
import umap.umap_

def origin(_):
    return umap.__spec__.origin, umap.umap_.__spec__.origin

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(origin, [0])[0])
    print(*joblib.Parallel(2)([joblib.delayed(origin)(0)])[0])
""")
    started = python(f"from briskmap.interop.run import run_script; run_script({str(script)!r})")
    assert output(started).split() == ["briskmap"] * 4
