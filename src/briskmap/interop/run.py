"""Run an unchanged script on briskmap."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from briskmap.interop.accelerate import install


@contextmanager
def _uncollected() -> Iterator[None]:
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


def run_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> None:
    """Do as `python path arguments...` would, after `accelerate()`. Its exceptions pass through."""
    script = Path(path).absolute()
    code = compile(script.read_bytes(), script, "exec")
    sys.argv = [os.fspath(path), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    install(_uncollected)
    # runpy would put the old __main__ back while the script's threads and exit handlers still run.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(script)
    exec(code, vars(main))
