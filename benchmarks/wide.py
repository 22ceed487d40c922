"""Each feature and interface at four sizes, beside umap-learn, with the lowest ratio first."""

import argparse
import multiprocessing
import os
import signal
import sys
import time
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass

import jobs
import numpy as np
from features import FEATURES, fit
from jobs import OURS, PEER
from sklearn.neighbors import NearestNeighbors
from tables import header, line

SIZES = 500, 5000, 70_000, 1_000_000
_REPEATED_FOR = 1.0  # seconds, within which a call runs up to five times


@dataclass(frozen=True)
class Outcome:
    seconds: float = np.nan
    stopped: bool = False
    """Whether the call was still running after these seconds."""
    label: float = np.nan


class _Overtime(BaseException):
    pass


def _stop(*_):
    raise _Overtime


def _within(seconds, call):
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # again, if LLVM swallows it
    try:
        return call()
    finally:
        signal.alarm(0)


def _label_accuracy(layout, labels):
    """How often a row's 15 nearest in the layout share its label, over 2,000 rows."""
    finder = NearestNeighbors(n_neighbors=16).fit(layout := np.nan_to_num(layout))
    return np.mean(labels[finder.kneighbors(layout[:2000])[1][:, 1:]] == labels[:2000, None])


def measure(library, name, n, patience):
    """The median seconds of a feature. The caller has run it before, on a smaller size."""
    feature, seconds = FEATURES[name], []
    X, labels = feature.rows(n)
    signal.signal(signal.SIGALRM, _stop)
    while len(seconds) < 5 and sum(seconds) < _REPEATED_FOR:
        call = feature.job(library, X, labels, **feature.parameters)
        started = time.perf_counter()
        try:
            result = _within(patience, call)
        except (_Overtime, SystemError):  # as which Numba may pass the first on
            signal.alarm(0)
            if time.perf_counter() - started < patience:
                raise
            return Outcome(time.perf_counter() - started, stopped=True)
        seconds.append(time.perf_counter() - started)
    label = _label_accuracy(result, labels) if feature.job is fit else np.nan
    return Outcome(float(np.median(seconds)), label=label)


def warm_up(library, name, n):
    feature = FEATURES[name]
    feature.job(library, *feature.rows(n), **feature.parameters)()


class Worker:
    """One library's own process, which stays warm. It waits while the other one is timed."""

    def __init__(self, library):
        self._library, self._pool = library, None

    def _call(self, function, *arguments):
        spawn = multiprocessing.get_context("spawn")
        self._pool = self._pool or ProcessPoolExecutor(1, spawn, warnings.simplefilter, ["ignore"])
        return self._pool.submit(function, self._library, *arguments).result()

    def outcome(self, name, n, warm, patience=0.0):
        try:
            if warm:
                self._call(warm_up, name, warm)
            return self._call(measure, name, n, patience)
        except Exception as error:
            if self._library == OURS:
                raise
            print(f"{name}, {n} rows: the peer fails with {error!r:.200}", file=sys.stderr)
            self._pool = None if isinstance(error, BrokenExecutor) else self._pool
            return Outcome()


def _cell(ours, peer):
    if np.isnan(peer.seconds):
        return f"{ours.seconds:.2g} s"
    return f"{ours.seconds:.2g} s, **{'>' * peer.stopped}{peer.seconds / ours.seconds:,.1f}**"


def wide(names, sizes, patience, alone=False):
    """The peer is stopped once it has taken 15 seconds and `patience` times as long as briskmap."""
    environment = jobs.environment(MPLBACKEND="agg")
    os.environ.clear()
    os.environ.update(environment)
    workers, rows = {library: Worker(library) for library in (OURS, PEER)}, {}
    for name in names:
        rows[name] = {}
        for n in [n for n in sizes if n <= FEATURES[name].most_rows]:
            # Both libraries change their method near 4,096 rows, and briskmap again at 30,000.
            warm = min(n, 5000) * (n <= 5000 or not rows[name])
            ours = workers[OURS].outcome(name, n, min(n, 70_000) * (n <= 70_000 or bool(warm)))
            limit = max(15, patience * ours.seconds)
            peer = Outcome() if alone else workers[PEER].outcome(name, n, warm, limit)
            rows[name][n] = ours, peer
            print(name, n, _cell(ours, peer), f"{ours.label:.3f} {peer.label:.3f}", file=sys.stderr)

    def lowest(name):
        ratios = [peer.seconds / ours.seconds for ours, peer in rows[name].values()]
        return np.nanmin([*ratios, np.inf])

    header("Feature", "Data", *(f"{n:,}" for n in sizes), "label")
    for name in sorted(rows, key=lowest):
        cells = [_cell(*rows[name][n]) if n in rows[name] else "" for n in sizes]
        both = [f"{a.label:.2f}, {b.label:.2f}" for a, b in rows[name].values() if b.label >= 0]
        line(name, FEATURES[name].data, *cells, "".join(both[-1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", choices=FEATURES, help="all by default")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the sizes")
    parser.add_argument("--patience", type=float, default=5, help=wide.__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    given = parser.parse_args()
    wide(given.features or FEATURES, given.rows, given.patience, given.alone)


if __name__ == "__main__":
    main()
