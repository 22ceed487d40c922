"""How long each stage takes, for the log, and how far it is, for a progress bar."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger("briskmap")

_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def showing(verbose: bool, tqdm_kwds: Mapping[str, Any] | None = None) -> Iterator[None]:
    """If `verbose`, draw one bar on standard error for the stages within."""
    if not verbose:
        yield
        return
    from tqdm.auto import tqdm

    look = {"bar_format": "{desc:11}{percentage:3.0f}%|{bar}| {elapsed}", **(tqdm_kwds or {})}
    with tqdm(**{**look, "total": 100}) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name the work within. Its log record has the attributes `stage` and `seconds`."""
    if (bar := _bar.get()) is not None:
        bar.n = 0
        bar.set_description(name)
    started = time.perf_counter()
    yield
    seconds = time.perf_counter() - started
    mark(1)
    log.debug("%s: %.3f s", name, seconds, extra={"stage": name, "seconds": seconds})


def mark(share: float) -> None:
    """Say how much of the current stage is done. Only the caller's own thread draws."""
    if (bar := _bar.get()) is not None:
        bar.update(max(0, int(100 * share) - bar.n))


@contextmanager
def unmarked() -> Iterator[None]:
    """The work within is one step of a stage, and does not move the bar by itself."""
    token = _bar.set(None)
    try:
        yield
    finally:
        _bar.reset(token)
