"""Plain threads that hand out pieces of work to kernels.

Numba's own pools abort after a fork or under concurrent callers. The thread count is a context
variable, so fits in different threads keep their own, and work within a piece is never split again.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import Any

from joblib import cpu_count

_threads: ContextVar[int] = ContextVar("threads", default=1)
_failed: ContextVar[Event | None] = ContextVar("failed", default=None)
_cores = cache(cpu_count)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process id, since a forked child inherits no threads."""
    return ThreadPoolExecutor(1024, thread_name_prefix="briskmap")


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Spread work over `n_jobs` threads: -1 is every core, -2 all but one, and None is 1."""
    count = n_jobs or 1
    token = _threads.set(count if count > 0 else max(1, _cores() + 1 + count))
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    return _threads.get()


class _Abandoned(Exception):
    """Another piece of this job failed, and its error is the one to report."""


def stop_if_failed() -> None:
    """For a long piece of work to call now and then, so that an error or Ctrl-C ends it soon."""
    if (failed := _failed.get()) is not None and failed.is_set():
        raise _Abandoned


def over(count: int, step: int, work: Callable[..., object], *args: Any) -> None:
    """Call `work(start, stop, *args)` on pieces of `range(count)`, each `step` long.

    No piece may write what another reads.
    """
    if count <= step:
        work(0, count, *args)
        return
    starts = iter(range(0, count, step))
    failed = _failed.get() or Event()

    def drain() -> None:
        token = _failed.set(failed)
        try:
            with using(1):
                for start in starts:
                    stop_if_failed()
                    work(start, min(start + step, count), *args)
        except _Abandoned:
            if token.old_value is failed:
                raise
        except BaseException:
            failed.set()
            raise
        finally:
            _failed.reset(token)

    n_helpers = min(thread_count(), -(-count // step)) - 1
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(n_helpers)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def piece(count: int, least: int, most: int) -> int:
    """A step for `over`, for work that any split suits: a few long pieces for each thread."""
    each = -(-count // thread_count())
    pieces = 1 if each <= most // 4 else max(4, -(-each // most))  # the same number for each
    return min(most, max(least, -(-each // pieces)))
