"""What a report and the command cost beside a plain fit."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import jobs
import numpy as np
import polars as pl
from tables import header, line


def _in_turns(calls, repeats):
    """Each call's median seconds after a warm-up. In turns, since a machine's speed drifts."""
    seconds = np.empty((repeats + 1, len(calls)))
    for turn, at in np.ndindex(seconds.shape):
        started = time.perf_counter()
        calls[at]()
        seconds[turn, at] = time.perf_counter() - started
    return np.median(seconds[1:], axis=0)


def _process(*arguments):
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, env=jobs.environment(), check=True, capture_output=True)


def _fit_in_python(rows):
    script = (
        "import sys, numpy, briskmap; briskmap.UMAP(random_state=0).fit(numpy.load(sys.argv[1]))"
    )
    return _process("-c", script, rows)


def report(repeats, n_rows=None):
    """A report on fashion, its own fit and the file included, against one fit."""
    from briskmap import UMAP, plot

    X, labels = (each[:n_rows] for each in datasets.load("fashion"))
    columns = {"class": datasets.FASHION_CLASSES[labels]}
    header("Fashion", "Fit, s", "Fit and report, s", "Times one fit")
    with tempfile.TemporaryDirectory() as folder:
        rows, page = Path(folder, "rows.npy"), Path(folder, "report.html")
        np.save(rows, X)
        pairs = {
            "warm process": (
                lambda: UMAP(random_state=0).fit(X),
                lambda: plot.report(X, UMAP(random_state=0).fit(X), columns).save(page),
            ),
            "new process": (
                _fit_in_python(rows),
                _process("-m", "briskmap", "report", rows, "-o", page),
            ),
        }
        for name, calls in pairs.items():
            fit, whole = _in_turns(calls, repeats)
            line(name, fit, whole, f"**{whole / fit:.1f}**")


def command(repeats, n_rows=100_000):
    """`briskmap embed` from CSV to CSV, against a new process that fits the same rows from npy."""
    X = datasets.load("million")[0][:n_rows]
    header(f"{len(X):,} × {X.shape[1]}", "Python, s", "briskmap embed, s", "More, s")
    with tempfile.TemporaryDirectory() as folder:
        rows, table, out = (Path(folder, name) for name in ("rows.npy", "rows.csv", "map.csv"))
        pl.DataFrame(X).write_csv(table)
        np.save(rows, pl.read_csv(table).to_numpy(order="c"))
        calls = _fit_in_python(rows), _process("-m", "briskmap", "embed", table, "-o", out)
        fit, whole = _in_turns(calls, repeats)
        line(f"CSV of {table.stat().st_size / 1e6:.0f} MB", fit, whole, f"**{whole - fit:.2f}**")
