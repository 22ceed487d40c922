"""Put briskmap in umap-learn's place in this process. It imports nothing heavy by itself."""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from briskmap.interop import names

type Surround = Callable[[], AbstractContextManager[None]]

_CHILDREN = str(Path(__file__).with_name("children"))


def accelerate() -> None:
    """Serve `import umap` from briskmap from now on, and give scanpy our neighbor search.

    Call it before anything imports `umap`. umap-learn need not be installed.
    """
    install(nullcontext)


def install(around_scanpy: Surround) -> None:
    """`accelerate`, with a context for scanpy's import to run in."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if loaded := [name for name in sys.modules if name.partition(".")[0] == "umap"]:
        warnings.warn(
            "umap was imported before briskmap.accelerate(), and the code that imported it keeps "
            "umap-learn. Call accelerate() first.",
            stacklevel=3,
        )
    for name in loaded:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder(around_scanpy))
    sys.path.insert(0, _CHILDREN)
    if "scanpy" in sys.modules:
        _patch_scanpy()


def _patch_scanpy() -> None:
    import_module("briskmap.interop.patches").apply()


class _Finder(DistributionFinder, Loader):
    def __init__(self, around_scanpy: Surround) -> None:
        self._around_scanpy = around_scanpy

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in names.MODULES:
            return ModuleSpec(name, self, origin="briskmap", is_package=name == "umap")
        if name.startswith("umap."):
            raise ModuleNotFoundError(
                f"briskmap serves 'umap' here, and has no {name!r}. It has "
                f"{', '.join(names.MODULES)}."
            )
        return self._then_patch(name) if name == "scanpy" else None

    def exec_module(self, module: ModuleType) -> None:
        names.fill(module)

    def _then_patch(self, name: str) -> ModuleSpec | None:
        """The spec that the other finders give, with a loader that goes on to patch."""
        others = (each.find_spec(name, None) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, others), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                with self._around_scanpy():
                    load(module)
                    _patch_scanpy()

            spec.loader.exec_module = load_and_patch
        return spec

    def find_distributions(self, context: Any = None) -> list[Distribution]:
        """scanpy asks for the version of umap-learn's distribution, and fails without one."""
        asked = getattr(context, "name", None)
        return [_UmapLearn()] if asked in ("umap-learn", "umap_learn") else []


class _UmapLearn(Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: umap-learn\nVersion: {names.VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(_CHILDREN, path)
