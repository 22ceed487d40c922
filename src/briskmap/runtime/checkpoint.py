"""A folder that keeps each finished step of a fit, so that a killed fit resumes where it was."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing
from briskmap.runtime.places import on_host
from briskmap.runtime.progress import log

_MARK = "briskmap-checkpoint.txt"
_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def checkpointing(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    token = _folder.set(None if folder is None else Path(folder))
    try:
        yield
    finally:
        _folder.reset(token)


def is_on() -> bool:
    return _folder.get() is not None


def claim(version: str, data: Any, settings: Any) -> None:
    """Mark the folder as this job's, or refuse it if it is another's."""
    if (folder := _folder.get()) is None:
        return
    lines = {"version": version, "data": joblib.hash(data), "settings": joblib.hash(settings)}
    if not (mark := folder / _MARK).exists():
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.glob("*.step.npz")):
            raise ValueError(f"The checkpoint in {folder} has lost its {_MARK}. Empty the folder.")
        with replacing(mark) as file:
            file.write("".join(f"{name} {value}\n" for name, value in lines.items()).encode())
    found = mark.read_text().splitlines()
    for name, value in lines.items():
        if f"{name} {value}" not in found:
            what = "another version of briskmap" if name == "version" else f"other {name}"
            raise ValueError(f"{folder} is the checkpoint of {what}. Empty it, or name another.")


def kept(name: str, compute: Callable[..., Sequence[Any]], *arguments: Any) -> Sequence[Array]:
    """The arrays that `compute(*arguments)` gives, or gave before. Those are on the host."""
    if (folder := _folder.get()) is None:
        return compute(*arguments)
    if (path := folder / f"{name}.step.npz").exists():
        log.debug("resuming after %s", name)
        with np.load(path) as saved:
            return [saved[key] for key in saved.files]
    arrays = compute(*arguments)
    with replacing(path) as file:
        np.savez(file, *map(on_host, arrays))
    return arrays
