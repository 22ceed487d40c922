"""What this machine can do at best, and how near each stage of a fit comes to that."""

from collections import Counter
from unittest.mock import patch

import datasets
import jobs
import numba
import numpy as np
from jobs import FITS, OURS
from tables import header, line

_CASES = "fashion", "glosses", "glosses_5d", "million"


def _rate(amount, work):
    """The best of several tries, with `work` running once on each thread."""
    from briskmap.runtime.threads import over, thread_count, using

    with using(-1):
        n = thread_count()
        return n * amount / min(jobs.timed(over, n, 1, lambda *_: work())[0] for _ in range(9))


def _products_a_second():
    """The scan's tile of byte products, on operands that stay in the first cache."""
    from briskmap.neighbors.tile import PANEL, QUERIES, tile
    from briskmap.runtime.arrays import aligned

    @numba.njit(nogil=True)
    def tiles(queries, panels, start, out):
        for turn in range(200_000):
            tile(queries, panels[turn % 2], start, out)

    shapes = (QUERIES, 96), (2, 96, PANEL), (PANEL,), (QUERIES, PANEL)
    amount = 200_000 * QUERIES * PANEL * 4 * 96
    return _rate(amount, lambda: tiles(*(aligned(shape, np.int32) for shape in shapes)))


def _forces_a_second(n_axes):
    """The repulsion's arithmetic alone, on points that stay in the first cache."""
    from briskmap.layout.forces import repulsion
    from briskmap.runtime.access import load, load_like, load_points, store
    from briskmap.runtime.arrays import LANES, aligned
    from briskmap.runtime.elementary import rough_exp, rough_log
    from briskmap.runtime.vector import dot

    @numba.njit(nogil=True, error_model="numpy")
    def pushes(points, held, axes, b):
        y = load_points(points, 0, axes)
        push = y * 0.0
        for _ in range(1 << 17):
            for pair in range(32):
                away = y - load_like(points, pair, y)
                d2 = dot(away, away) + 0.01
                store(held, pair, d2)
                store(held, (pair, 1), rough_log(d2, b))
            for pair in range(32):
                store(held, (pair, 1), rough_exp(load(held, (pair, 1))))
            for pair in range(32):
                away = y - load_like(points, pair, y)
                push += repulsion(load(held, pair), load(held, (pair, 1)), away, b)
        store(points, 0, push)

    def work():
        points = aligned((32, 8 * LANES))
        points[:] = np.random.default_rng(0).random(points.shape)
        pushes(points, aligned((32, 2, LANES)), (True,) * n_axes, np.float32(0.9))

    return _rate(16 << 22, work)


def _bytes_a_second():
    """A copy into new memory, which is the least that taking in the rows can cost."""
    source = np.ones(1 << 27, np.uint8)
    return _rate(source.nbytes, source.copy)


def measure(repeats):
    """The machine's rates, and for each case each stage's seconds at them and its real ones."""
    from briskmap.layout import optimize
    from briskmap.neighbors import cells

    rates = {"products": _products_a_second(), "bytes": _bytes_a_second()}
    rates |= {n_axes: _forces_a_second(n_axes) for n_axes in (2, 4, 5)}
    scan, advance, least, cases = cells.scan, optimize.advance, Counter(), {}

    def counted_scan(panels, block, queries, visited, shortlist):
        products = np.diff(panels.first)[visited].sum() * panels.codes[0].nbytes
        least["neighbors"] += products / rates["products"]
        return scan(panels, block, queries, visited, shortlist)

    def counted_advance(run, geometry, n_axes, start, stop):
        forces = len(run.mobility) * (run.tails.shape[2] + len(run.sizes)) * (stop - start)
        least["layout"] += forces / rates[n_axes]
        advance(run, geometry, n_axes, start, stop)

    for name in _CASES:
        X, parameters = datasets.load(FITS[name][0])[0], FITS[name][1]
        with (
            patch.object(cells, "scan", counted_scan),
            patch.object(optimize, "advance", counted_advance),
        ):
            jobs.new_estimator(OURS, 0, parameters | {"n_jobs": 1}).fit(X)
        least["rows"] = X.nbytes / rates["bytes"]
        stages = jobs.timed_fits(OURS, X, parameters, repeats, [])["stages"]
        cases[name] = {stage: (least[stage], np.median(stages[stage])) for stage in least}
        least.clear()
    return rates, cases


def limits(repeats):
    rates, cases = jobs.run(measure, repeats)
    header("Billions a second", "bytes copied", "byte products", "forces in 2-D", "in 5-D")
    line("all cores", *(rates[each] / 1e9 for each in ("bytes", "products", 2, 5)))
    header("Seconds at the limit / measured", *(stages := ("rows", "neighbors", "layout")))
    for name, found in cases.items():
        pairs = (found[stage] for stage in stages)
        line(name, *(f"{best:.3f} / {real:.3f} = {best / real:.0%}" for best, real in pairs))
