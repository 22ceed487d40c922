"""Whether the gap around a cluster of the map is in the input too."""

from dataclasses import dataclass
from functools import cache
from math import sqrt

import numpy as np
from scipy.linalg import eigh, qr
from scipy.sparse.csgraph import dijkstra

from briskmap.diagnostics.distances import Distances
from briskmap.diagnostics.fidelity import between_groups
from briskmap.diagnostics.islands import homes
from briskmap.runtime.arrays import Array
from briskmap.runtime.random import sample

SMALLEST = 15
MOST = 50
_CHANCE = 6
_MEMBERS = 200
_MEMBERS_IN_DOUBT = 500
_LINKS = 20
_AXES = 48
_SHUFFLES = 7


@dataclass(frozen=True)
class Gap:
    """Counts of links from rows to their nearest neighbors, in a sample of two clusters."""

    crossing: int
    """Links from one cluster to the other."""
    shuffled: int
    """Links across a like cut once the columns are shuffled: the fewest of all the shuffles."""
    inner: int
    """Links across a cut through the middle of a cluster: the more of the two."""

    @property
    def depth(self) -> float:
        """The lack of crossing links, on the root scale, where chance moves any count alike."""
        return sqrt(min(self.shuffled, self.inner)) - sqrt(self.crossing)

    @property
    def real(self) -> bool:
        """A map tears where links are fewest, and so finds depths of 4 or 5 in plain noise."""
        return self.depth > _CHANCE


@dataclass(frozen=True)
class Cluster:
    label: int
    size: int
    rival: int
    """The cluster that is closest in the input, against which `gap` was measured."""
    gap: Gap
    part_of: int
    """The largest of the clusters from which no real gap parts this one. It may be this one."""
    real: bool
    """Whether it stands apart in the input, together with any clusters that are part of it."""


def _links(distances: Array, k: int) -> Array:
    return np.argpartition(distances + np.diag(np.full(len(distances), np.inf)), k - 1)[:, :k]


def _shuffled(distances: Array, n_first: int, k: int, key: int) -> int:
    """The fewest links across the longest axis of rows with this covariance and no clusters.

    Shuffling the columns as they are would lose their correlations, and keep any gap that lies
    along a single one. So they are whitened by classical scaling, which serves any metric, and
    turned at random for the shuffle.
    """
    squares, n, rng, counts = np.square(distances), len(distances), np.random.default_rng(key), []
    gram = (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares - squares.mean()) / 2
    variances, columns = eigh(gram, subset_by_index=[max(0, n - _AXES), n - 1])
    turn = qr(rng.normal(size=(_AXES, len(variances))), mode="economic")[0]
    for _ in range(_SHUFFLES):
        rows = rng.permuted(columns @ turn.T, axis=0) @ turn * np.sqrt(np.maximum(variances, 0))
        links = _links(np.square(rows).sum(axis=1) - 2 * rows @ rows.T, k)
        side = rows[:, -1] < np.sort(rows[:, -1])[n_first]
        counts.append(np.sum(side[links] != side[:, None]))
    return int(min(counts))


def _inner(distances: Array, links: Array, start: int, stop: int) -> float:
    """The fewest links across the middle fifth of a cluster's length. A tear has about as many."""
    heads, slots = np.nonzero((links[start:stop] >= start) & (links[start:stop] < stop))
    tails, own = links[start:stop][heads, slots] - start, distances[start:stop, start:stop]
    lengths = 1000 * own  # any path of links beats a step without one
    lengths[heads, tails] = own[heads, tails]
    end = dijkstra(lengths, directed=False, indices=0).argmax()
    place = dijkstra(lengths, directed=False, indices=end)
    sides = place < np.sort(place)[len(place) * np.arange(40, 61) // 100, None]
    return float((sides[:, heads] != sides[:, tails]).sum(axis=1).min())


def gap_between(source: Distances, first: Array, second: Array, key: int) -> Gap:
    """Measure on a small sample, and on a larger one if that leaves doubt."""
    gap = _gap(source, first, second, _MEMBERS, key)
    doubt = sqrt(gap.shuffled) - sqrt(gap.crossing) > _CHANCE / 2 and gap.depth < 1.5 * _CHANCE
    if doubt and max(len(first), len(second)) > _MEMBERS:
        return _gap(source, first, second, _MEMBERS_IN_DOUBT, key)
    return gap


def _gap(source: Distances, first: Array, second: Array, size: int, key: int) -> Gap:
    first, second = (group[sample(key, len(group), size)] for group in (first, second))
    rows, split = np.concatenate([first, second]), len(first)
    distances = source.between(rows, rows[None]).astype(np.float64)
    distances = np.nan_to_num(distances, posinf=distances[distances < np.inf].max(initial=1))
    distances = (distances + distances.T) / 2 - min(0, distances.min())
    np.fill_diagonal(distances, 0)
    k = min(_LINKS, len(first) - 1, len(second) - 1)
    links, side = _links(distances, k), np.arange(len(rows)) < split
    # The greater, since either cluster may have a real gap of its own.
    inner = max(_inner(distances, links, 0, split), _inner(distances, links, split, len(rows)))
    crossing = np.sum(side[links] != side[:, None])
    return Gap(int(crossing), _shuffled(distances, split, k, key), round(inner))


def _without_crumbs(labels: Array, count: int, true: Array) -> Array:
    """Rows of untested clusters join their nearest tested neighbor, or they would leave a gap."""
    labels = labels.copy()
    while True:
        theirs = labels[true[crumbs := np.flatnonzero(labels >= count)]]
        if not (reached := (theirs < count).any(axis=1)).any():
            return labels
        labels[crumbs[reached]] = theirs[reached, (theirs[reached] < count).argmax(axis=1)]


def separation(
    source: Distances, labels: Array, groups: list[Array], true: Array, key: int
) -> list[Cluster]:
    """Test `groups`, the rows of the first labels. One alone has no gap to test.

    From the smallest up, a cluster without a real gap joins its rival, and the union is tested
    afresh. So the pieces of a torn cluster count as one, and those of noise end as a single whole.
    """
    if (count := len(groups)) < 2:
        return []
    sizes = np.array([len(group) for group in groups])
    unions: set[tuple[int, ...]] = {(label,) for label in range(count)}
    # A few misplaced rows must not hide a gap, so they count where they belong.
    moved = homes(labels, true)
    few = 2 * np.bincount(labels, moved != labels) < np.bincount(labels)
    labels = _without_crumbs(np.where(few[labels], moved, labels), count, true)
    groups = [np.flatnonzero(labels == label) for label in range(count)]
    reached = [np.bincount(labels[true[g]].ravel(), minlength=count)[:count] for g in groups]
    links = np.array(reached) + np.transpose(reached)
    remoteness = between_groups(source, groups, key)

    @cache
    def gap(*pair: tuple[int, ...]) -> Gap:
        first, second = (np.concatenate([groups[label] for label in union]) for union in pair)
        return gap_between(source, first, second, key)

    def rival_of(union: tuple[int, ...]) -> tuple[int, ...]:
        """The union with the most links to this one, or without any the nearest."""
        linked, far = links[list(union)].sum(axis=0), remoteness[list(union)].min(axis=0)
        return min(unions - {union}, key=lambda u: (-linked[list(u)].sum(), far[list(u)].min(), u))

    tests: dict[int, tuple[int, Gap]] = {}
    while len(unions) > 1:
        for union in sorted(unions, key=lambda u: (sizes[list(u)].sum(), u)):
            rival = rival_of(union)
            tests[union[0]] = rival[0], (found := gap(*sorted([union, rival])))
            if not found.real:
                tests[rival[0]] = union[0], found
                unions = unions - {union, rival} | {tuple(sorted(union + rival))}
                break
        else:
            break
    head = {label: union[0] for union in unions for label in union}
    return [
        Cluster(at, int(sizes[at]), *tests[at], head[at], len(unions) > 1 and head[at] == at)
        for at in range(count)
    ]
