"""Large arrays in unnamed temporary files, which the system pages in and out as it needs."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_least: ContextVar[float] = ContextVar("least", default=np.inf)


@contextmanager
def spilling(least: float) -> Iterator[None]:
    """Within, this thread's `aligned` arrays of at least this many bytes are backed by files."""
    token = _least.set(least)
    try:
        yield
    finally:
        _least.reset(token)


def new_bytes(size: int, zeros: bool) -> Any:
    if size < _least.get():
        return (np.zeros if zeros else np.empty)(size, np.uint8)
    if size > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise OSError(
            f"This job needs another {size / 1e9:,.1f} GB of scratch space, but {folder} has "
            f"{free / 1e9:,.1f} GB free. Set TMPDIR to a folder on a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=size)
