"""`briskmap.accelerate()` for the length of one test."""

import sys
from pkgutil import resolve_name

import pytest

import briskmap


def _umap_modules():
    return [name for name in sys.modules if name.partition(".")[0] == "umap"]


@pytest.fixture
def undo_acceleration(monkeypatch):
    for name in "meta_path", "path", "argv":
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for name in _umap_modules():
        monkeypatch.delitem(sys.modules, name)
    yield
    for name in _umap_modules():
        del sys.modules[name]
    if "scanpy" in sys.modules:
        from briskmap.interop.patches import PATCHES

        for path, patch in PATCHES:
            owner, name = resolve_name(path), patch.__name__
            setattr(owner, name, getattr(getattr(owner, name), "__wrapped__", getattr(owner, name)))


@pytest.fixture
def umap(undo_acceleration):
    """The module that `import umap` gives after `accelerate()`."""
    briskmap.accelerate()
    import umap

    return umap
