"""The epoch loop.

Each epoch reads the last epoch's positions and writes each point once, so no thread sees another's
writes. Threads take chunks of blocks from a shared counter without leaving compiled code.
"""

import time
from functools import lru_cache, singledispatch
from typing import Any, NamedTuple

import numba
import numpy as np

from briskmap.layout.forces import attraction, repulsion
from briskmap.layout.geometry import Geometry
from briskmap.layout.sampling import PHASES
from briskmap.runtime.access import (
    gather_points,
    load,
    load_like,
    load_points,
    prefetch,
    repeat_point,
    store,
    store_points,
)
from briskmap.runtime.arrays import LANES, Array, aligned
from briskmap.runtime.elementary import rough_exp, rough_log
from briskmap.runtime.jit import Compiled, inline, kernel
from briskmap.runtime.scalar import claim, raise_counter, read_counter
from briskmap.runtime.threads import over, thread_count
from briskmap.runtime.vector import Vector, dot, sqrt

MOMENTUM, MEMORY = 0.5, 0.9
"""How much of Adam's mean force, and of its mean square, is left after an epoch."""
_TAKEN, _DONE = 0, 8  # counters, a cache line apart
_D2, _Q, _AWAY = 0, 1, 2  # what is held of a pair
_PATIENCE = 1 << 16  # looks at the counters before a waiting thread offers its core to others


class Run(NamedTuple):
    """Everything that a stretch of epochs reads and writes. Points come in blocks of 16."""

    movers: Array
    """(2, points, width): epoch e reads `movers[e % 2]` and writes the other."""
    field: Array
    """The points that pull and push: `movers` itself, or (1, points, width) that stay still."""
    n_field: int
    tails: Array
    """(phases, blocks, slots, 16) places in the field."""
    negatives: Array
    """(epochs, strata) places in the field, counted from a block's own place & `follow`."""
    follow: int
    """-1 where the movers are the field, else 0, which gives every block the same negatives."""
    sizes: Array
    """For each stratum, how many points its negative stands for."""
    mobility: Array
    """For each point, a factor on its steps."""
    grip: Array
    """For each point, a factor on the pull of its edges. Empty if there are none."""
    anchors: Array
    stiffness: Array
    """For each point, the strength of a spring to its anchor. Empty if there are none."""
    moments: Array
    """(blocks, (axes + 1) * 16): the mean square of the force, then its mean."""
    plan: Array
    """(epochs, 2 + width): the step, the rate, and the factor by which each axis shrinks."""
    b: np.float32
    softening: np.float32


@inline
def _hold(pairs: Array, pair: int, gap: tuple[Vector, Vector], softening: float) -> None:
    """Keep a pair for the later loops. `softening` bounds its force up close."""
    store(pairs, (pair, _D2), gap[0] + softening)
    store(pairs, (pair, _AWAY), gap[1])


@inline
def _held(pairs: Array, pair: int, like: Vector) -> tuple[Vector, Vector, Vector]:
    return load(pairs, (pair, _D2)), load(pairs, (pair, _Q)), load_like(pairs, (pair, _AWAY), like)


@lru_cache(maxsize=16)
def _worker(name: str, gap: Compiled, along: Compiled, add: Compiled) -> Compiled:
    """The loop, compiled for one geometry."""

    def work(
        run: Run, axes: tuple[bool, ...], counters: Array, stop: int, chunk: int, pairs: Array
    ) -> bool:
        """Run chunks until all before epoch `stop` are taken, or until waiting grows long."""
        _, n_blocks, slots, _ = run.tails.shape
        n_chunks, n, b, waited = -(-n_blocks // chunk), run.n_field, run.b, 0
        while waited < _PATIENCE:
            ticket = read_counter(counters, _TAKEN)
            epoch, first = ticket // n_chunks, ticket % n_chunks * chunk
            if epoch >= stop:
                return True
            waited += 1
            if read_counter(counters, _DONE) < epoch * n_chunks or not claim(
                counters, _TAKEN, ticket
            ):
                continue
            now, seen, phase = epoch % 2, epoch % len(run.field), epoch % PHASES
            step, rate = run.plan[epoch, 0], run.plan[epoch, 1]
            for block in range(first, min(first + chunk, n_blocks)):
                at = block * LANES
                y = load_points(run.movers, (now, at), axes)
                pull = push = y * 0.0
                for slot in range(slots):
                    other = gather_points(run.field, seen, run.tails, (phase, block, slot), y)
                    _hold(pairs, slot, gap(y, other), 1e-10)
                for stratum in range(len(run.sizes)):
                    j = (at & run.follow) + run.negatives[epoch, stratum]
                    j -= n * (j >= n)
                    prefetch(run.field, (seen, j + 2 * LANES))
                    other = repeat_point(run.field, (seen, np.uint64(j)), y)
                    _hold(pairs, slots + stratum, gap(y, other), run.softening)
                # In one loop, each pair's long chain of steps would keep the CPU waiting.
                for pair in range(len(pairs)):
                    store(pairs, (pair, _Q), rough_log(load(pairs, (pair, _D2)), b))
                for pair in range(len(pairs)):
                    store(pairs, (pair, _Q), rough_exp(load(pairs, (pair, _Q))))
                for slot in range(slots):
                    pull -= attraction(*_held(pairs, slot, y))
                for stratum in range(len(run.sizes)):
                    d2, q, away = _held(pairs, slots + stratum, y)
                    push += repulsion(d2, q, away, run.sizes[stratum])
                if len(run.grip):
                    pull *= load(run.grip, at)
                # An edge counts twice, since classic UMAP moves both its ends.
                force = pull * (2 / slots) + push * (rate / n)
                if len(run.stiffness):
                    force += (load_points(run.anchors, at, axes) - y) * load(run.stiffness, at)
                force = along(y, force)
                # Adam, with one mean square for each point so that no axis is favored.
                square = load(run.moments, block) * MEMORY + dot(force, force) * ((1 - MEMORY) / 2)
                mean = load_like(run.moments, (block, LANES), y) * MOMENTUM + force * (1 - MOMENTUM)
                store(run.moments, block, square)
                store(run.moments, (block, LANES), mean)
                size = load(run.mobility, at) * step / (sqrt(square) + 0.01)
                shrinking = repeat_point(run.plan, (epoch, 2), y)
                store_points(run.movers, (1 - now, at), add(y, mean * size) * shrinking)
            raise_counter(counters, _DONE)
            waited = 0
        return False

    return kernel(work, f"_{name}") if name else numba.njit(nogil=True)(work)


def advance(run: Run, geometry: Geometry, n_axes: int, start: int, stop: int) -> None:
    """Run the epochs from `start` to `stop`."""
    run_epochs(run.movers, run, geometry, n_axes, range(start, stop))


@singledispatch
def run_epochs(_: Any, run: Run, geometry: Geometry, n_axes: int, epochs: range) -> None:
    n_blocks = run.tails.shape[1]
    threads = max(1, min(thread_count(), n_blocks // 32))
    chunk = max(8, min(256, n_blocks // (8 * threads)))
    counters = np.full(2 * _DONE, epochs.start * -(-n_blocks // chunk))
    worker = _worker(geometry.name, geometry.gap, geometry.along, geometry.add)

    def work(*_: int) -> None:
        pairs = aligned((run.tails.shape[2] + len(run.sizes), _AWAY + n_axes, LANES), zeros=False)
        while not worker(run, (True,) * n_axes, counters, epochs.stop, chunk, pairs):
            time.sleep(0)

    over(threads, 1, work)
