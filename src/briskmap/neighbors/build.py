"""The neighbor stage: choose a finder and its effort from the recall on a sample, then search."""

from dataclasses import dataclass, replace

import numpy as np

from briskmap.metrics.space import Space
from briskmap.neighbors import descent
from briskmap.neighbors.exact import offer_all, recall
from briskmap.neighbors.index import LEAST_KEPT, MOST_ROUNDS, Index, reported
from briskmap.neighbors.mutual import reciprocate
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner
from briskmap.neighbors.shortlist import Found, Queries, Shortlist, search_in_pieces
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import log
from briskmap.runtime.random import derive, sample
from briskmap.values import Neighbors, Rows

EXACT_BELOW = 4096


@dataclass(frozen=True)
class SearchOptions:
    k: int
    """Neighbors of a row, not counting itself."""
    key: int = 0
    approximate: bool = False
    """Whether small inputs take the approximate search too."""


@dataclass(frozen=True)
class _Sample:
    """A few rows and the distances of their true neighbors."""

    queries: Queries
    true: Found

    def recall_of(self, index: Index) -> float:
        return recall(self.true[1], _first_pass(index, self.queries, self.true[0].shape[1])[1])


def build_index(space: Space, rows: Rows, options: SearchOptions) -> tuple[Index, Neighbors]:
    """Index the rows and find each one's neighbors among the others."""
    k, everyone = max(options.k, LEAST_KEPT), Queries.members(np.arange(len(rows)))
    index, checked = _choose_finder(Index(space, rows), k, options)
    order = everyone.numbers if index.finder is None else index.finder.order()
    if index.finder is None and _codes_pay(space, len(rows), k):
        found = _narrowed(index, everyone, k)
    else:
        found = _first_pass(index, everyone, k, order)
    if checked is not None:
        index, found = _refine(index, found, checked, order)
    return index, reported(space, found, options.k)


def search_index(space: Space, rows: Rows, options: SearchOptions) -> Index:
    """An index for other rows to search, which spares finding the rows' own neighbors if it can."""
    index, checked = _choose_finder(Index(space, rows), max(options.k, LEAST_KEPT), options)
    if checked is None or checked.recall_of(index) >= _enough(index, checked.true[0].shape[1]):
        return index
    return build_index(space, rows, options)[0]


def _enough(index: Index, k: int) -> float:
    finder = index.finder
    return finder.enough(k) if isinstance(finder, Scanner) and finder.faithful else 0.985


def _first_pass(index: Index, queries: Queries, k: int, order: Array | None = None) -> Found:
    measure = index.space.measurer(index.rows, index.rows)
    return index.each(
        queries, k, lambda some: index.first_pass(index.rows, some, k, measure), order
    )


def _codes_pay(space: Space, n: int, k: int) -> bool:
    large = n > 700 + 8 * k and n * (space.width + 64) > 9000 * k
    return large and space.euclidean and not space.sparse


def _narrowed(exact: Index, queries: Queries, k: int) -> Found:
    """The exact neighbors, where the codes rule out most pairs so that few are measured."""
    rows, measure = exact.rows, exact.space.measurer(exact.rows, exact.rows)
    scanner = Scanner.build(exact.space, rows, k, key=0)

    def search(some: Queries) -> Shortlist:
        shortlist, doubtful = scanner.nearest_of_all(rows, some, k, measure)
        if len(doubtful):
            shortlist.clear(doubtful)
            offer_all(shortlist, measure, len(rows), doubtful)
        return shortlist

    return search_in_pieces(queries, k, search, 1024, scanner.order())


def _choose_finder(exact: Index, k: int, options: SearchOptions) -> tuple[Index, _Sample | None]:
    """An index, and a sample to check it by unless it is exact."""
    space, rows, n = exact.space, exact.rows, len(exact.rows)
    if n <= 4 * k or (n < EXACT_BELOW and not options.approximate):
        return exact, None
    if not space.sparse:
        scanner = Scanner.build(space, rows, k, options.key)
        checked = _sample(exact, k, options.key, scanner if scanner.faithful else None)
        return replace(exact, finder=scanner.tuned(rows, checked.queries, checked.true[0])), checked
    postings = Postings.build(space, rows)
    inverted = replace(exact, finder=postings)
    if postings.faithful:
        return inverted, None
    checked = _sample(exact, k, options.key, None)
    if (reached := checked.recall_of(inverted)) >= 0.9:
        return inverted, checked
    scanner = Scanner.build(space, rows, k, options.key)
    sketched = replace(exact, finder=scanner.tuned(rows, checked.queries, checked.true[0]))
    return sketched if checked.recall_of(sketched) > reached else inverted, checked


def _sample(exact: Index, k: int, key: int, shortcut: Scanner | None) -> _Sample:
    """Measure every row, or let a faithful scan of every cell narrow them down first."""
    rows, measure = exact.rows, exact.space.measurer(exact.rows, exact.rows)
    queries = Queries.members(sample(derive(key, "sample"), len(rows), 320 if shortcut else 128))

    def search(some: Queries) -> Shortlist:
        if shortcut is None:
            return exact.first_pass(rows, some, k, measure)
        return shortcut.nearest_of_all(rows, some, k, measure)[0]

    return _Sample(queries, exact.each(queries, k, search))


def _refine(index: Index, found: Found, checked: _Sample, order: Array) -> tuple[Index, Found]:
    """Run rounds of descent while the sample's recall is short and still grows."""
    n, earlier = len(order), np.empty((len(order), 0), np.int32)
    enough, before = _enough(index, found[0].shape[1]), -1.0
    for done in range(MOST_ROUNDS):
        if not callable(index.space.name):  # a user's function need not be symmetric
            reciprocate(found)
        reached = recall(checked.true[1], found[1][checked.queries.numbers])
        log.debug("recall on a sample after %d rounds of descent: %.3f", done, reached)
        if reached >= enough or reached - before < 0.005:
            break
        links, earlier, before = descent.links_both_ways(found[0], earlier), found[0], reached
        found = _descend(index, Queries.members(np.arange(n)), found, links, order)
    if earlier.size:
        index = replace(index, links=descent.links_both_ways(found[0], found[0]))
    return index, found


def _descend(index: Index, everyone: Queries, found: Found, links: Array, order: Array) -> Found:
    k, measure = found[0].shape[1], index.space.measurer(index.rows, index.rows)

    def search(queries: Queries) -> Shortlist:
        shortlist = Shortlist(queries, k)
        shortlist.offer(found[0][queries.numbers], found[1][queries.numbers])
        descent.explore(shortlist, links[queries.numbers], links, measure)
        return shortlist

    return index.each(everyone, k, search, order)
