"""Adding rows to an index and to its rows' neighbor lists, without searching the old rows again."""

import numpy as np

from briskmap.neighbors import descent
from briskmap.neighbors.build import SearchOptions, build_index
from briskmap.neighbors.index import Index
from briskmap.neighbors.mutual import reciprocate
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner
from briskmap.neighbors.shortlist import Queries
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
    new = Index(space, rows, finder, links).search(
        rows, queries, options.k, order[order >= n_old] - n_old
    )
    indices = np.concatenate([neighbors.indices, new.indices])
    distances = np.concatenate([neighbors.distances, new.distances])
    reciprocate((indices, distances), first=n_old)
    links = None if links is None else descent.links_both_ways(indices, indices)
    return Index(space, rows, finder, links), Neighbors(indices, distances, space.unit)
