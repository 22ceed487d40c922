"""New points among fitted ones that stay still. A point's place depends on nothing else."""

import numpy as np

from briskmap.layout.epochs import advance
from briskmap.layout.run import Holds, as_points, new_run, whole_blocks
from briskmap.layout.sampling import sample_lists
from briskmap.layout.schedule import LayoutOptions, placing_schedule
from briskmap.runtime.arrays import LANES, Array
from briskmap.runtime.places import beside, counting_beside, on_host, zeros_beside
from briskmap.runtime.threads import over

_PIECE = 2048  # points whose epochs all run within the cache
_DEVICE_PIECE = 1 << 20


class Field:
    """A fitted layout, ready to take new points. Any number of threads may share it."""

    def __init__(self, layout: Array, options: LayoutOptions) -> None:
        """`layout` is in the optimizer's coordinates, as the new positions will be."""
        self._options, self._schedule = options, placing_schedule(len(layout), options)
        self._points = as_points(layout, options.length)
        self._places = counting_beside(layout, len(layout))
        self._piece = _PIECE if isinstance(layout, np.ndarray) else _DEVICE_PIECE
        nobody = zeros_beside(layout, (0, 0, 0, LANES), np.int32)
        free = Holds(zeros_beside(layout, (self._piece,)) + 1)
        self._run = new_run(
            self._points[:, :0],
            self._points,
            len(layout),
            nobody,
            free,
            self._schedule,
            slice(None),
            options,
        )

    def place(
        self, indices: Array, weights: Array, keys: Array, grip: Array | None = None
    ) -> Array:
        """Positions for points with these weights on these fitted points, the heaviest first."""
        n_epochs, points, options = len(self._run.plan), self._points, self._options
        width, out = points.shape[2], np.empty((len(keys), options.n_axes), np.float32)

        def place_some(start: int, stop: int) -> None:
            lists, shares, salts = (beside(points, a[start:stop]) for a in (indices, weights, keys))
            tails = sample_lists(lists, shares, self._places, salts, self._schedule.slots)
            movers = zeros_beside(points, (2, tails.shape[1] * LANES, width))
            movers[0, : stop - start] = points[0, lists[:, 0]]
            moments = zeros_beside(points, (tails.shape[1], (width + 1) * LANES))
            run = self._run._replace(movers=movers, tails=tails, moments=moments)
            if grip is not None:
                run = run._replace(grip=whole_blocks(points, beside(points, grip[start:stop])))
            advance(run, options.geometry, options.n_axes, 0, n_epochs)
            placed = movers[n_epochs % 2, : stop - start, : options.n_axes]
            out[start:stop] = on_host(placed * options.length)

        over(len(keys), self._piece, place_some)
        return out
