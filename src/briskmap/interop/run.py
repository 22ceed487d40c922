"""Run an unchanged script on briskmap."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from briskmap.interop.accelerate import install
from briskmap.runtime.garbage import uncollected


def run_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> None:
    """Do as `python path arguments...` would, after `accelerate()`. Its exceptions pass through."""
    script = Path(path).absolute()
    code = compile(script.read_bytes(), script, "exec")
    sys.argv = [os.fspath(path), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    install(uncollected)
    # runpy would put the old __main__ back while the script's threads and exit handlers still run.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(script)
    exec(code, vars(main))
