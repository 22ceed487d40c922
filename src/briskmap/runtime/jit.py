"""The one place that decides how kernels are compiled.

There is no fastmath, so every CPU rounds alike. There is no reference counting, so a kernel cannot
allocate: its caller hands it outputs and scratch space.
"""

from collections.abc import Callable
from typing import Any

import numba

from briskmap.runtime.cache import KernelCache

type Compiled = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False, "no_rewrites": True}


def kernel(function: Compiled, variant: str = "") -> Compiled:
    """Compile `function` on first call, release the GIL while it runs and keep it on disk.

    A closure must name what it closes over in `variant`, which tells its cache entries apart.
    """
    function.__qualname__ = f"{function.__name__}{variant}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return compiled


def inline(function: Compiled) -> Compiled:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
