"""Adding rows to an index and to its rows' neighbor lists, without searching the old rows again."""

import numpy as np

from briskmap.neighbors import descent
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.index import Index
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner
from briskmap.neighbors.shortlist import Queries, Shortlist
from briskmap.values import Neighbors, Rows, stack

_REACH = 4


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
        if (plan := index.dormant().plan) is not None:
            plan = plan.extended(space, rows)
            finder = None if plan is None else plan.scanner(space, rows)
        elif isinstance(index.finder, Postings):
            finder = Postings.build(space, rows)
    if finder is None:
        return build_index(space, rows, options)
    links = None if index.links is None else descent.with_unlinked(index.links, len(added))
    order = finder.order()
    queries = Queries.members(np.arange(n_old, len(rows)))
    # An old row can be nearer to a new one than to its own last neighbor, and yet be far down the
    # new row's list.
    k, wide = options.k, min(_REACH * options.k, len(rows) - 1)
    new = Index(space, rows, finder, links).search(
        rows, queries, wide, order[order >= n_old] - n_old
    )
    indices = np.concatenate([neighbors.indices, new.indices[:, :k]])
    distances = np.concatenate([neighbors.distances, new.distances[:, :k]])
    nearer = (
        (new.indices >= 0) & (new.indices < n_old) & (new.distances < distances[new.indices, -1])
    )
    tails = (n_old + np.nonzero(nearer)[0]).astype(np.int32)
    changed, which = np.unique(new.indices[nearer], return_inverse=True)
    shortlist = Shortlist(Queries.members(changed), k)
    shortlist.offer(indices[changed], distances[changed])
    shortlist.offer(tails.reshape(-1, 1), new.distances[nearer].reshape(-1, 1), which)
    indices[changed], distances[changed] = shortlist.read()
    links = None if links is None else descent.links_both_ways(indices, indices)
    return Index(space, rows, finder, links), Neighbors(indices, distances, space.unit)
