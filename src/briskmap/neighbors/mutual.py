"""A row that found another is offered to it in turn.

The two scanned different cells, so this recovers up to half of what a scan missed, nearly for free.
"""

import numpy as np

from briskmap.neighbors.shortlist import Found, Queries, Shortlist
from briskmap.runtime.arrays import Array, grouped
from briskmap.runtime.jit import kernel
from briskmap.runtime.threads import over


@kernel
def _unanswered(
    start: int, stop: int, rows: Array, distances: Array, lasts: Array, out: Array
) -> None:
    """Mark each neighbor that does not list the row, though it lists a farther one."""
    for row in range(start, stop):
        for slot in range(rows.shape[1]):
            other = np.uint64(rows[row, slot])
            if rows[row, slot] >= 0 and distances[row, slot] < lasts[other]:
                listed = 0
                for at in range(rows.shape[1]):
                    listed += rows[other, at] == row
                out[row, slot] = listed == 0


def reciprocate(found: Found) -> None:
    """Improve the lists in place: a row is as far from those that found it."""
    (rows, distances), (n, k) = found, found[0].shape
    wanted, lasts = np.zeros((n, k), np.bool_), distances[:, -1].copy()
    over(n, 4096, _unanswered, rows, distances, lasts, wanted)
    pairs = np.flatnonzero(wanted)
    pairs = pairs[grouped(rows.take(pairs))]
    heads, lengths = rows.take(pairs), distances.take(pairs)
    changed, which = np.unique(heads, return_inverse=True)

    def merge(start: int, stop: int) -> None:
        some, mine = changed[start:stop], slice(*which.searchsorted([start, stop]))
        shortlist = Shortlist(Queries.members(some), k)
        shortlist.offer(rows[some], distances[some])
        tails = (pairs[mine] // k).astype(np.int32)
        shortlist.offer(tails.reshape(-1, 1), lengths[mine].reshape(-1, 1), which[mine] - start)
        rows[some], distances[some] = shortlist.read()

    over(len(changed), 4096, merge)
