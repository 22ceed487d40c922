"""NN-descent (Dong, Moses and Li 2011): a neighbor's neighbor is likely a neighbor.

Each query gathers its own candidates from the last round's links and writes only its own list, so
the result is the same on any number of threads, and new rows are refined just as training rows are.
A link is a row number times two, plus one if the link is new. Two old links were followed before.
"""

import numpy as np

from briskmap.metrics.measure import Measure
from briskmap.neighbors.shortlist import Shortlist
from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import kernel
from briskmap.runtime.threads import stop_if_failed

WIDTH = 24
"""The most neighbors of a row that become links, and the most links back to it."""
_NONE = -2


@kernel
def _link_back(links: Array, width: int, filled: Array) -> None:
    """Add each link's reverse where there is room, the nearest ranks first."""
    for rank in range(width):
        for row in range(len(links)):
            link = links[row, rank]
            other = link >> 1
            if link >= 0 and filled[other] < links.shape[1]:
                mutual = False
                for slot in range(width):
                    mutual |= links[other, slot] >> 1 == row
                if not mutual:
                    links[other, filled[other]] = 2 * row + (link & 1)
                    filled[other] += 1


@kernel
def _mark_new(rows: Array, earlier: Array, links: Array) -> None:
    for query in range(len(rows)):
        for slot in range(min(rows.shape[1], WIDTH)):
            old = False
            for before in range(min(earlier.shape[1], WIDTH)):
                old |= earlier[query, before] == rows[query, slot]
            links[query, slot] = _NONE if rows[query, slot] < 0 else 2 * rows[query, slot] + 1 - old


def links_out(rows: Array, earlier: Array, room: int = 0) -> Array:
    """Links to `rows`, which are new unless they were among the `earlier` rows."""
    links = np.full((len(rows), min(rows.shape[1], WIDTH) + room), _NONE, np.int32)
    _mark_new(rows, earlier, links)
    return links


def links_both_ways(rows: Array, earlier: Array) -> Array:
    width = min(rows.shape[1], WIDTH)
    links = links_out(rows, earlier, room=width)
    _link_back(links, width, np.full(len(rows), width, np.int32))
    return links


def with_unlinked(links: Array, count: int) -> Array:
    """The same links, and `count` more rows that have none."""
    return np.concatenate([links, np.full((count, links.shape[1]), _NONE, np.int32)])


@kernel
def _two_hops(own: Array, links: Array, known: Array, seen: Array, out: Array) -> None:
    """List the rows within two links of each query that it does not know, then -1."""
    for query in range(len(own)):
        listed, count = out[query], 0
        for row in known[query]:
            seen[row] = True
        for first in own[query]:
            if first < 0:
                continue
            listed[count] = first >> 1
            count += not seen[first >> 1]
            seen[first >> 1] = True
            for second in links[first >> 1]:
                if second >= 0 and (first | second) & 1:
                    row = np.uint32(second >> 1)
                    listed[np.uint64(count)] = row
                    count += not seen[row]
                    seen[row] = True
        listed[count] = -1
        for slot in range(count):
            seen[listed[slot]] = False
        for row in known[query]:
            seen[row] = False


def explore(shortlist: Shortlist, own: Array, links: Array, measure: Measure) -> None:
    """Offer each query the rows that its `own` links lead to, directly or by one more link."""
    known, seen = shortlist.read()[0], np.zeros(len(links) + 1, np.bool_)  # the last is for -1
    most = own.shape[1] * (links.shape[1] + 1) + 1
    out = np.empty((min(len(own), 128), most), np.int32)
    for start in range(0, len(own), len(out)):
        stop_if_failed()
        which = np.arange(start, min(len(own), start + len(out)))
        rows = out[: len(which)]
        _two_hops(own[which], links, known[which], seen, rows)
        shortlist.offer(rows, measure(shortlist.queries.numbers[which], rows), which)


def follow(shortlist: Shortlist, links: Array, measure: Measure, most_rounds: int) -> None:
    """Explore settled links from each query's newest neighbors until it finds no more."""
    earlier = np.empty((len(shortlist.keys), 0), np.int32)
    for _ in range(most_rounds):
        found = shortlist.read()[0]
        own, earlier = links_out(found, earlier), found
        if not (own & 1).any():
            return
        explore(shortlist, own, links, measure)
