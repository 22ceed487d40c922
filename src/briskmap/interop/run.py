"""Run an unchanged script on briskmap."""

import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from briskmap.interop.accelerate import accelerate


def run_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> None:
    """Do as `python path arguments...` would, after `accelerate()`. Its exceptions pass through."""
    script = Path(path).absolute()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    accelerate()
    runpy.run_path(str(script), run_name="__main__")
