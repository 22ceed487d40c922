"""The rows and neighbors stages on Dask. A task holds one block or one part, never all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import batched
from typing import Any
from uuid import uuid4

import dask
import numpy as np

from briskmap.backends.partitions import Merger, Parts, members_of, part_name, search_part
from briskmap.backends.stages import has_device, stages_for
from briskmap.metrics.pca import Projection
from briskmap.metrics.reduction import Reduction
from briskmap.metrics.space import Prepared, Space
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.shortlist import Found
from briskmap.runtime import checkpoint
from briskmap.runtime.arrays import Array, aligned, offsets
from briskmap.runtime.progress import mark
from briskmap.values import Neighbors

_BLOCK_BYTES = 1 << 26
_PARTS_BETWEEN_CHECKPOINTS = 16


def _task(function: Callable[..., Any], **keywords: Any) -> Any:
    return dask.delayed(function, pure=False, **keywords)


def shared(value: Any) -> Any:
    """A value that travels to a worker once, however many tasks take it."""
    return dask.delayed(value, name=f"briskmap-{uuid4().hex}", traverse=False)


def in_rows(X: Any) -> Any:
    """The Dask array in blocks of whole rows that a task can hold several times over."""
    most = max(1, _BLOCK_BYTES // (X.shape[1] * max(4, X.dtype.itemsize)))
    return X.rechunk({0: X.chunks[0] if max(X.chunks[0]) <= 2 * most else most, 1: -1})


def device_here(device: str) -> str:
    """A process that has the device uses it."""
    return device if has_device(device) else "cpu"


def check_device(device: str) -> None:
    """Raise unless this process or a worker has the device."""
    if find_spec("distributed") and not has_device(device):
        from distributed import default_client

        try:
            if any(default_client().run(has_device, device).values()):
                return
        except ValueError:  # there is no client
            pass
    stages_for(device)


@dataclass(frozen=True)
class Entry:
    """How a block of the input becomes rows."""

    space: Space
    reduction: Reduction | None

    def __call__(self, block: Array, first_row: int = 0) -> Prepared:
        block = block if self.reduction is None else self.reduction(block, first_row)
        return self.space.prepare(block, first_row)


def _survey(
    block: Array, first_row: int, entry: Entry, parts: Parts, projection: Projection, count: int
) -> tuple[Array, ...]:
    rows, hashes, _ = entry(block, first_row)
    scores = projection(entry.space.proxy(rows))[:, :count].copy()
    return hashes, parts.assign(entry.space, rows), scores


def _deal(block: Array, entry: Entry, picks: Sequence[Array]) -> list[Any]:
    rows = entry(block).rows
    return [rows[each] for each in picks]


def _search(
    entry: Entry, members: Array, options: SearchOptions, device: str, *pieces: Array
) -> Found:
    rows = aligned((len(members), pieces[0].shape[1]), pieces[0].dtype, zeros=False)
    search = stages_for(device_here(device)).search
    return search_part(entry.space, np.concatenate(pieces, out=rows), members, options, search)


class Blocks:
    def __init__(self, X: Any) -> None:
        self._blocks, self._starts = X.to_delayed()[:, 0], offsets(np.array(X.chunks[0]))

    def each(self, function: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        """`function(block, its first row, *arguments)` for each block."""
        given = [shared(each) for each in arguments]
        pairs = zip(self._blocks, self._starts.tolist(), strict=False)
        return dask.compute(*(_task(function)(block, start, *given) for block, start in pairs))

    def survey(self, entry: Entry, parts: Parts, projection: Projection, count: int) -> list[Array]:
        """Check every row, and return the hashes, the parts and `count` principal scores."""
        found = self.each(_survey, entry, parts, projection, count)
        return [np.concatenate(each) for each in zip(*found, strict=True)]

    def search(
        self,
        entry: Entry,
        first: Array,
        assigned: Array,
        most: int,
        options: SearchOptions,
        device: str,
    ) -> Neighbors:
        """The neighbors of the distinct rows, which lie at `first` and in the parts `assigned`."""
        merger, parts = Merger(len(first), options.k), list(members_of(assigned, most))

        def search_some(some: Sequence[Array]) -> list[Array]:
            given, pieces = shared(entry), [[] for _ in some]  # type: ignore[var-annotated]
            places = [first[members] for members in some]
            cuts = np.array([each.searchsorted(self._starts) for each in places])
            for at, (block, start) in enumerate(zip(self._blocks, self._starts, strict=False)):
                wanting = np.flatnonzero(cuts[:, at] < cuts[:, at + 1])
                picks = [
                    places[i][cuts[i, at] : cuts[i, at + 1]] - np.int32(start) for i in wanting
                ]
                dealt = _task(_deal, nout=len(picks))(block, given, shared(picks))
                for i, piece in zip(wanting, dealt, strict=True):
                    pieces[i].append(piece)
            tasks = [
                _task(_search)(given, members, shared(options), device, *own)
                for members, own in zip(some, pieces, strict=True)
            ]
            return [array for found in dask.compute(*tasks) for array in found]

        step = _PARTS_BETWEEN_CHECKPOINTS if checkpoint.is_on() else len(parts)
        for done, some in enumerate(batched(parts, step)):
            found = checkpoint.kept(part_name(np.concatenate(some)), search_some, some)
            for members, indices, distances in zip(some, found[::2], found[1::2], strict=True):
                merger.add(members, indices, distances)
            mark(done * step / len(parts))
        return Neighbors(merger.indices, merger.distances, entry.space.unit)
