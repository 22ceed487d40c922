"""Large imports without the garbage collector, for processes that the command owns."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uncollected() -> Iterator[None]:
    """Keep the garbage collector off all that exists once the block is done.

    Walking scanpy's objects, during its import and again at exit, takes longer than embedding
    100,000 cells.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # At exit Python empties the modules that are still alive, which closes the files that their
        # globals hold. It leaves the others to the collector, so a frozen cycle keeps them alive.
        alive: list[Any] = list(sys.modules.values())
        alive.append(alive)
        gc.freeze()
        if enabled:
            gc.enable()
