"""The arrays that a stretch of epochs starts from."""

from dataclasses import dataclass

import numpy as np

from briskmap.layout.epochs import MEMORY, MOMENTUM, Run
from briskmap.layout.sampling import sample_negatives
from briskmap.layout.schedule import LayoutOptions, Schedule
from briskmap.runtime.access import point_width
from briskmap.runtime.arrays import LANES, Array, round_up
from briskmap.runtime.places import beside, rows_at, zeros_beside
from briskmap.runtime.random import derive


@dataclass(frozen=True)
class Holds:
    """What keeps points from moving freely. Each array has one entry for each point."""

    mobility: Array
    """1 for a free point and 0 for one that stays."""
    stiffness: Array | None = None
    """The strength of a spring that draws a point to its anchor."""
    anchors: Array | None = None
    grip: Array | None = None
    """A factor on the pull of a point's edges."""

    def take(self, order: Array) -> "Holds":
        arrays = self.mobility, self.stiffness, self.anchors, self.grip
        return Holds(*(each if each is None else rows_at(each, order) for each in arrays))  # type: ignore[arg-type]


def leashed(mobility: Array, anchors: Array, leash: float) -> Holds:
    """Every point on a spring of the same stiffness."""
    return Holds(mobility, zeros_beside(anchors, (len(anchors),)) + leash, anchors)


def as_points(layout: Array, length: float, copies: int = 1, width: int | None = None) -> Array:
    """(copies, points, width) in the optimizer's units, padded to whole blocks."""
    n, n_components = layout.shape
    points = zeros_beside(layout, (copies, round_up(n), width or point_width(n_components)))
    for axis in range(n_components):  # NumPy is slow along a short last axis
        points[0, :n, axis] = layout[:, axis] / length
    return points


def whole_blocks(like: Array, values: Array | None) -> Array:
    out = zeros_beside(like, (0 if values is None else round_up(len(values)),))
    if values is not None:
        out[: len(values)] = values
    return out


def new_run(
    movers: Array,
    field: Array,
    n_field: int,
    tails: Array,
    holds: Holds,
    schedule: Schedule,
    epochs: slice,
    options: LayoutOptions,
) -> Run:
    """The state in which the given epochs of a schedule begin."""
    width = movers.shape[2]
    plan = np.ones((len(schedule.steps[epochs]), 2 + width), np.float32)
    ages = np.arange(1, len(plan) + 1)  # Adam's means start at zero, which the first steps undo
    plan[:, 0] = schedule.steps[epochs] * np.sqrt(1 - MEMORY**ages) / (1 - MOMENTUM**ages)
    plan[:, 1] = schedule.rates[epochs]
    key = derive(options.key, f"negatives {epochs.start}")
    negatives, sizes = sample_negatives(n_field, schedule.negatives, schedule.near, len(plan), key)
    anchors = zeros_beside(movers, (0, 0)) if holds.anchors is None else holds.anchors
    return Run(
        movers=movers,
        field=field,
        n_field=n_field,
        tails=tails,
        negatives=beside(movers, negatives),
        follow=-1 if field is movers else 0,
        sizes=beside(movers, sizes),
        mobility=whole_blocks(movers, holds.mobility),
        grip=whole_blocks(movers, holds.grip),
        anchors=as_points(anchors, options.length, width=width)[0],
        stiffness=whole_blocks(movers, holds.stiffness),
        moments=zeros_beside(movers, (tails.shape[1], (width + 1) * LANES)),
        plan=beside(movers, plan),
        b=np.float32(options.b),
        softening=np.float32(schedule.softening),
    )
