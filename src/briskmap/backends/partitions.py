"""Neighbors of more rows than can be searched at once: overlapping parts, searched and merged.

k-means on a sample gives small cells, and cuts across their widest direction group those into parts
of equal weight. A row lies in its nearest cell's part, and is a guest in the next nearest part.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self
from zlib import crc32

import numpy as np

from briskmap.metrics.pca import principal_axes
from briskmap.metrics.space import Space
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.cells import Cells, assemble, partition
from briskmap.neighbors.shortlist import Found, Queries, Shortlist
from briskmap.runtime.arrays import Array, aligned, grouped, offsets, take_rows
from briskmap.runtime.checkpoint import kept
from briskmap.runtime.progress import log, mark, unmarked
from briskmap.runtime.random import derive, sample
from briskmap.runtime.scratch import spilling
from briskmap.runtime.threads import over
from briskmap.values import Neighbors

type Search = Callable[[Space, Any, SearchOptions], Neighbors]

_OVERLAP = 2.2  # the rows of a part, with room for uneven guests, for each of its own
_NEAR = 12  # cells among which a row looks for its second part
_CELLS_PER_PART, _SAMPLED_PER_CELL = 32, 48
LEAST_SAMPLED = 8 * _CELLS_PER_PART
"""Rows for each part that a sample must have, or the parts come out too uneven."""


def count_parts(n: int, most: int) -> int:
    return int(np.ceil(_OVERLAP * n / most))


@dataclass(frozen=True)
class Parts:
    centers: Array
    width: int
    part_of: Array
    """The part of each cell."""

    @classmethod
    def fit(cls, space: Space, rows: Any, n_parts: int, key: int) -> Self:
        """From all the rows or from a sample."""
        size = _SAMPLED_PER_CELL * max(256, _CELLS_PER_PART * n_parts)
        chosen = sample(derive(key, "parts"), len(rows), size)

        def some(numbers: Array) -> Any:
            return space.proxy(take_rows(rows, chosen[numbers]))

        each = int(np.clip(len(chosen) // (_CELLS_PER_PART * n_parts), 8, _SAMPLED_PER_CELL))
        cells = partition(some, len(chosen), space.width, each, key)
        centers, sizes = cells.panels.centers, np.bincount(cells.homes)
        part_of, waiting = np.zeros(len(centers), np.int32), [(np.arange(len(centers)), 0, n_parts)]
        while waiting:
            group, first, count = waiting.pop()
            part_of[group] = first
            if count > 1 and len(group) > 1:
                along = principal_axes(centers[group], 1, key, rounds=2)(centers[group])[:, 0]
                group, half = group[np.argsort(along, kind="stable")], count // 2
                weights = sizes[group].cumsum()
                cut = min(weights.searchsorted(weights[-1] * half / count) + 1, len(group) - 1)
                waiting += (group[:cut], first, half), (group[cut:], first + half, count - half)
        return cls(centers, space.width, part_of)

    @cached_property
    def _cells(self) -> Cells:
        everyone = np.arange(len(self.centers), dtype=np.int32)
        return assemble(partial(take_rows, self.centers), self.width, self.centers, everyone)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cells"}

    def assign(self, space: Space, rows: Any) -> Array:
        """(rows, 2): each row's own part, and the one where it is a guest, or -1."""
        out, cells = np.empty((len(rows), 2), np.int32), self._cells

        def assign_some(start: int, stop: int) -> None:
            near = cells.near(space.proxy(rows[start:stop]), _NEAR)[0]
            parts = self.part_of[np.where(near < 0, near[:, :1], near)]
            other = parts[np.arange(len(parts)), (parts != parts[:, :1]).argmax(axis=1)]
            out[start:stop] = np.stack([parts[:, 0], np.where(other == parts[:, 0], -1, other)], 1)

        over(len(rows), 2048, assign_some)
        return out


def members_of(assigned: Array, most: int) -> Iterator[Array]:
    """The rows of each part in rising order. A crowded one has fewer guests, or is split."""
    owners, guests = (grouped(each + 1) for each in assigned.T)
    own_starts, guest_starts = (
        offsets(np.bincount(each + 1, minlength=assigned.max() + 2)) for each in assigned.T
    )
    for part in range(1, len(own_starts) - 1):
        own = owners[own_starts[part] : own_starts[part + 1]]
        visiting = guests[guest_starts[part] : guest_starts[part + 1]]
        for some in np.array_split(own, -(-len(own) // most)) if len(own) else ():
            room = min(most - len(some), len(visiting))
            yield np.sort(
                np.concatenate([some, visiting[sample(part, len(visiting), room)]])
                if room
                else some
            )


def part_name(members: Array) -> str:
    return f"part-{members[0]}-{len(members)}-{crc32(members.data):08x}"


def search_part(
    space: Space, rows: Any, members: Array, options: SearchOptions, search: Search
) -> Found:
    """The neighbors of a part's `rows` among each other, by their numbers among all rows."""
    found = search(space, rows, replace(options, k=max(1, min(options.k, len(rows) - 1))))
    return np.where(found.indices < 0, -1, members[found.indices]), found.distances


class Merger:
    """Each row's best neighbors so far."""

    def __init__(self, n: int, k: int) -> None:
        self.indices, self.distances = aligned((n, k), np.int32), aligned((n, k))
        self.indices[:], self.distances[:] = -1, np.inf

    def add(self, members: Array, indices: Array, distances: Array) -> None:
        def add_some(start: int, stop: int) -> None:
            rows, new = members[start:stop], indices[start:stop]
            shortlist, old = (
                Shortlist(Queries.members(rows), self.indices.shape[1]),
                self.indices[rows],
            )
            repeated = np.zeros(new.shape, bool)
            for column in old.T if (old[:, 0] >= 0).any() else ():
                repeated |= new == column[:, None]
            shortlist.offer(old, self.distances[rows])
            shortlist.offer(new, np.where(repeated, np.nan, distances[start:stop]))
            self.indices[rows], self.distances[rows] = shortlist.read()

        over(len(members), 4096, add_some)


def search_in_parts(
    space: Space, rows: Any, options: SearchOptions, most: int, search: Search
) -> Neighbors:
    """The neighbors of dense rows, of which `search` gets at most `most` at a time."""
    merger, done = Merger(len(rows), options.k), 0

    def search_one(members: Array) -> Found:
        return search_part(space, take_rows(rows, members), members, options, search)

    with spilling(np.inf):
        parts = Parts.fit(space, rows, n_parts := count_parts(len(rows), most), options.key)
        log.info("Searching %d parts of at most %d rows.", n_parts, most)
        for members in members_of(parts.assign(space, rows), most):
            with unmarked():
                merger.add(members, *kept(part_name(members), search_one, members))
            mark(min(1, (done := done + 1) / n_parts))
    return Neighbors(merger.indices, merger.distances, space.unit)
