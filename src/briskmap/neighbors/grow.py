"""Adding rows to an index and to its rows' neighbor lists, without searching the old rows again."""

import numpy as np

from briskmap.neighbors import descent
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.index import Index
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner
from briskmap.neighbors.shortlist import Found, Queries, Shortlist, search_in_pieces
from briskmap.runtime.arrays import grouped
from briskmap.values import Neighbors, Rows, stack


def grow(
    index: Index, neighbors: Neighbors, added: Rows, options: SearchOptions
) -> tuple[Index, Neighbors]:
    """The index and neighbors of the old rows and then `added`. Much change starts afresh."""
    space, rows, n_old = index.space, stack(index.rows, added), len(index.rows)
    finder: Scanner | Postings | None = None
    if len(added) <= n_old and (neighbors.unit, neighbors.indices.shape[1]) == (
        space.unit,
        options.k,
    ):
        if isinstance(index.finder, Scanner):
            finder = index.finder.extended(rows, n_old)
        elif isinstance(index.finder, Postings):
            finder = Postings.build(space, rows)
    if finder is None:
        return build_index(space, rows, options)
    links = None if index.links is None else descent.with_unlinked(index.links, len(added))
    order = finder.order()
    queries = Queries.members(np.arange(n_old, len(rows)))
    new = Index(space, rows, finder, links).search(
        rows, queries, options.k, order[order >= n_old] - n_old
    )
    old = _with_newcomers(neighbors, new)
    indices, distances = (
        np.concatenate([old[0], new.indices]),
        np.concatenate([old[1], new.distances]),
    )
    links = None if links is None else descent.links_both_ways(indices, indices)
    return Index(space, rows, finder, links), Neighbors(indices, distances, space.unit)


def _with_newcomers(old: Neighbors, new: Neighbors) -> Found:
    """Offer each old row the new rows that found it."""
    n_old, k = old.indices.shape
    pairs = np.flatnonzero((new.indices >= 0) & (new.indices < n_old))
    pairs = pairs[grouped(new.indices.take(pairs))]
    heads, tails = new.indices.take(pairs).astype(np.int64), (n_old + pairs // k).astype(np.int32)

    def merge(some: Queries) -> Shortlist:
        first, stop = some.numbers[0], some.numbers[-1] + 1
        shortlist, mine = Shortlist(some, k), slice(*heads.searchsorted([first, stop]))
        shortlist.offer(old.indices[first:stop], old.distances[first:stop])
        distances = new.distances.take(pairs[mine])
        shortlist.offer(tails[mine].reshape(-1, 1), distances.reshape(-1, 1), heads[mine] - first)
        return shortlist

    return search_in_pieces(Queries.members(np.arange(n_old)), k, merge, 8192)
