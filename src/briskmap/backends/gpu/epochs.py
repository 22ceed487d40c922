"""One epoch on the device. `layout/epochs.py` and `layout/forces.py` give the formulas."""

import triton
import triton.language as tl
from torch import Tensor

from briskmap.backends.gpu.tensors import block, launch
from briskmap.layout import epochs
from briskmap.layout.epochs import Run
from briskmap.layout.geometry import Geometry
from briskmap.layout.sampling import PHASES

_MOMENTUM, _MEMORY = tl.constexpr(epochs.MOMENTUM), tl.constexpr(epochs.MEMORY)
_PHASES = tl.constexpr(PHASES)


@triton.jit
def _power(x: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    return tl.exp2(exponent * tl.log2(x))


@triton.jit(do_not_specialize=["epoch", "n", "n_moved", "n_padded", "follow", "n_strata"])
def _epoch(
    movers: tl.tensor,
    field: tl.tensor,
    tails: tl.tensor,
    negatives: tl.tensor,
    sizes: tl.tensor,
    mobility: tl.tensor,
    grip: tl.tensor,
    anchors: tl.tensor,
    stiffness: tl.tensor,
    moments: tl.tensor,
    plan: tl.tensor,
    b: tl.tensor,
    softening: tl.tensor,
    n: tl.tensor,
    n_moved: tl.tensor,
    n_padded: tl.tensor,
    follow: tl.tensor,
    n_strata: tl.tensor,
    epoch: tl.tensor,
    SLOTS: tl.constexpr,
    WIDTH: tl.constexpr,
    AXES: tl.constexpr,
    GRIP: tl.constexpr,
    SPRINGS: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    """The fields of `Run`. `moments` holds every point's mean force, then every mean square."""
    at = tl.program_id(0).to(tl.int64) * POINTS + tl.arange(0, POINTS)
    axis, moved = tl.arange(0, AXES)[None, :], at < n_moved
    used = (axis < WIDTH) & moved[:, None]
    half = n_padded.to(tl.int64) * WIDTH
    seen = tl.multiple_of(field + (epoch % 2 & follow) * half, 16) + axis
    own = at[:, None] * WIDTH + axis
    y = tl.load(movers + epoch % 2 * half + own, used, 0.0)
    listed = tails + ((epoch % _PHASES).to(tl.int64) * n_moved + at // 16 * 16) * SLOTS + at % 16
    pull = tl.zeros_like(y)
    for slot in tl.static_range(SLOTS):
        tail = tl.load(listed + slot * 16, moved, 0).to(tl.int64)
        toward = tl.load(seen + tail[:, None] * WIDTH, used, 0.0) - y
        d2 = tl.sum(toward * toward, 1) + 1e-10
        q = _power(d2, b)
        pull += toward * (q / (d2 + d2 * q))[:, None]
    push, block = tl.zeros_like(y), (at // 16 * 16).to(tl.int32) & follow
    for stratum in tl.range(n_strata, loop_unroll_factor=4):
        j = block + tl.load(negatives + epoch * n_strata + stratum)
        j = tl.where(j >= n, j - n, j).to(tl.int64)
        away = y - tl.load(seen + j[:, None] * WIDTH, used, 0.0)
        d2 = tl.sum(away * away, 1) + softening
        push += away * (tl.load(sizes + stratum) / (d2 + d2 * _power(d2, b)))[:, None]
    if GRIP:
        pull *= tl.load(grip + at, moved, 0.0)[:, None]
    planned = plan + epoch * (2 + WIDTH)
    force = pull * (2.0 / SLOTS) + push * (tl.load(planned + 1) / n)
    if SPRINGS:
        force += (tl.load(anchors + own, used, 0.0) - y) * tl.load(stiffness + at, moved, 0.0)[
            :, None
        ]
    squares = moments + n_moved.to(tl.int64) * WIDTH + at
    square = tl.load(squares, moved, 0.0) * _MEMORY + tl.sum(force * force, 1) * ((1 - _MEMORY) / 2)
    mean = tl.load(moments + own, used, 0.0) * _MOMENTUM + force * (1 - _MOMENTUM)
    size = tl.load(mobility + at, moved, 0.0) * tl.load(planned) / (tl.sqrt(square) + 0.01)
    shrinking = tl.load(planned + 2 + axis, axis < WIDTH, 0.0)
    tl.debug_barrier()  # several threads may read a value that one of them is about to write
    tl.store(squares, square, moved)
    tl.store(moments + own, mean, used)
    tl.store(movers + (1 - epoch % 2) * half + own, (y + mean * size[:, None]) * shrinking, used)


@epochs.run_epochs.register
def _(movers: Tensor, run: Run, geometry: Geometry, n_axes: int, which: range) -> None:
    (_, n_padded, width), (_, n_blocks, slots, lanes) = movers.shape, run.tails.shape
    axes, n_moved = triton.next_power_of_2(width), n_blocks * lanes
    points = block(max(2, min(128, 1024 // axes)), min(4096, triton.next_power_of_2(n_moved)))
    arrays = (
        *(movers, run.field, run.tails, run.negatives.int(), run.sizes, run.mobility, run.grip),  # type: ignore[attr-defined]
        *(run.anchors, run.stiffness, run.moments, run.plan, float(run.b), float(run.softening)),
    )
    sizes = run.n_field, n_moved, n_padded, run.follow, len(run.sizes)
    constants = slots, width, axes, len(run.grip) > 0, len(run.stiffness) > 0, points
    for epoch in which:
        launch(_epoch, (triton.cdiv(n_moved, points),), *arrays, *sizes, epoch, *constants)
