"""The one search that fitting and placing new rows share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from briskmap.metrics.measure import Measure
from briskmap.metrics.space import Prepared, Space
from briskmap.neighbors import descent
from briskmap.neighbors.exact import offer_all
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import Scanner, ScanPlan
from briskmap.neighbors.shortlist import Found, Queries, Shortlist, search_in_pieces
from briskmap.runtime.arrays import Array
from briskmap.runtime.places import on_host
from briskmap.runtime.threads import over
from briskmap.values import Matrix, Neighbors, Rows

LEAST_KEPT = 14
"""Shorter lists would give descent too few links, and a sample too few neighbors to judge by."""
MOST_ROUNDS = 12


@dataclass(frozen=True)
class Index:
    space: Space
    rows: Rows
    finder: Scanner | Postings | None = None
    """What proposes candidates. Without one, every row is a candidate."""
    links: Array | None = None
    """Each row's links, where candidates need refining by descent."""
    plan: ScanPlan | None = None
    """What a dormant index has in place of its scanner."""

    def dormant(self) -> "Index":
        if not isinstance(self.finder, Scanner):
            return self
        return replace(self, finder=None, plan=self.finder.plan())

    def on_host(self) -> "Index":
        """The index for the CPU to use."""
        return self

    def prepare(self, X: Matrix, first_row: int = 0) -> Prepared:
        """The rows of X as `query` takes them."""
        return self.space.prepare(on_host(X), first_row)

    def features(self) -> Callable[[Array | slice], Matrix]:
        """From row numbers to coordinates in which a straight line means something."""
        return lambda which: self.space.proxy(self.rows[which])

    def query(self, rows: Rows, salts: Array, k: int) -> Neighbors:
        """The k nearest indexed rows to each of `rows`. A query's salt breaks its ties."""
        order = self.finder.order_for(rows) if isinstance(self.finder, Scanner) else None
        return self.search(rows, Queries.strangers(salts), k, order)

    def search(self, rows: Rows, queries: Queries, k: int, order: Array | None) -> Neighbors:
        """The same for some of `rows`, taken in `order`."""
        measure = self.space.measurer(rows, self.rows)

        def search_some(some: Queries) -> Shortlist:
            shortlist = self.first_pass(rows, some, max(k, LEAST_KEPT), measure)
            if self.links is not None:
                descent.follow(shortlist, self.links, measure, MOST_ROUNDS)
            return shortlist

        return reported(self.space, self.each(queries, k, search_some, order), k)

    def first_pass(self, rows: Rows, queries: Queries, k: int, measure: Measure) -> Shortlist:
        """The best k of the finder's candidates."""
        shortlist = Shortlist(queries, k)
        if self.finder is None:
            offer_all(shortlist, measure, len(self.rows))
            return shortlist
        candidates = self.finder.propose(rows, queries, k, measure)
        shortlist.offer(candidates, measure(queries.numbers, candidates))
        short = np.flatnonzero(candidates[:, min(k, len(self.rows) - 1) - 1] < 0)
        if len(short):
            shortlist.clear(short)
            offer_all(shortlist, measure, len(self.rows), short)
        return shortlist

    def each(
        self,
        queries: Queries,
        k: int,
        search: Callable[[Queries], Shortlist],
        order: Array | None = None,
    ) -> Found:
        """Run `search` on pieces as large as the finder likes, but short enough to interrupt."""
        most = 256
        if isinstance(self.finder, Scanner) and self.space.metric.formula.name:
            most = min(max(1024, (1 << 20) // self.finder.cells.width), 4096)
        return search_in_pieces(queries, k, search, most, order)


def reported(space: Space, found: Found, k: int) -> Neighbors:
    """The first k of each list as distances. It may write over `found`."""
    indices, values = (np.ascontiguousarray(each[:, :k]) for each in found)

    def report(start: int, stop: int) -> None:
        values[start:stop] = space.report(values[start:stop])

    over(len(values), 1 + (1 << 17) // k, report)
    return Neighbors(indices, values, space.unit)
