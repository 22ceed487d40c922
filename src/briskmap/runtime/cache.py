"""Compiled kernels on disk, shared between processes.

Numba's own cache does not fit. It misses edits to a callee in another file, it raises where no
folder is writable, and its numbered index lets two processes that compile different signatures at
once take each other's file. Here an entry is one file, named by a digest of all it depends on.
"""

import hashlib
import os
import pickle
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from briskmap.runtime.files import replacing

_INLINED = ("runtime", "metrics")  # whose functions and constants other files' kernels take in


@cache
def _folder() -> Path:
    versions = (sys.version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = source.read_bytes()
        if source.parent.name in _INLINED or re.search(rb"runtime\.jit|from numba", text):
            digest.update(text)
    root = os.environ.get("BRISKMAP_CACHE_DIR") or user_cache_path("briskmap")
    return Path(root, digest.hexdigest()[:16])


class KernelCache(NullCache):
    """The saved signatures of one kernel. An entry that cannot be read or written is a miss."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any, context: Any) -> Path:
        key = repr((signature, context.codegen().magic_tuple()))
        return _folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            content = self._path(sig, target_context).read_bytes()
            payload = pickle.loads(content)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        if b"NRT_" in content:  # Numba's runtime takes a while to start, and few kernels call it
            rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig, cres.target_context)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(dumps(cres._reduce()))
