"""New points among fitted ones that stay still. A point's place depends on nothing else."""

import numpy as np

from briskmap.layout.epochs import advance
from briskmap.layout.run import Holds, as_points, new_run
from briskmap.layout.sampling import sample_lists
from briskmap.layout.schedule import LayoutOptions, placing_schedule
from briskmap.runtime.arrays import LANES, Array, aligned
from briskmap.runtime.threads import over

_PIECE = 2048  # points whose epochs all run within the cache


class Field:
    """A fitted layout, ready to take new points. Any number of threads may share it."""

    def __init__(self, layout: Array, options: LayoutOptions) -> None:
        self._length, self._n_components = np.float32(options.length), layout.shape[1]
        self._schedule = placing_schedule(len(layout), options)
        self._points = as_points(layout, self._length)
        self._places = np.arange(len(layout), dtype=np.int32)
        nobody, free = np.empty((0, 0, 0, LANES), np.int32), Holds(np.ones(_PIECE))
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

    def place(self, indices: Array, weights: Array, keys: Array) -> Array:
        """Positions for points with these weights on these fitted points, the heaviest first."""
        n, n_epochs, width = len(keys), len(self._run.plan), self._points.shape[2]
        out = np.empty((n, self._n_components), np.float32)

        def place_some(start: int, stop: int) -> None:
            some = slice(start, stop)
            tails = sample_lists(
                indices[some], weights[some], self._places, keys[some], self._schedule.slots
            )
            movers = np.zeros((2, tails.shape[1] * LANES, width), np.float32)
            movers[0, : stop - start] = self._points[0, indices[some, 0]]
            moments = aligned((tails.shape[1], (width + 1) * LANES))
            run = self._run._replace(movers=movers, tails=tails, moments=moments)
            advance(run, self._n_components, 0, n_epochs)
            out[some] = movers[n_epochs % 2, : stop - start, : self._n_components] * self._length

        over(n, _PIECE, place_some)
        return out
