"""Unchanged programs, under `python` with umap-learn and under `briskmap run`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import jobs
import numpy as np
from fidelity import TOLERANCES, Truth
from tables import header, line

SCANPY_SCRIPT = """
import sys, time
import numpy as np
import scanpy as sc

adata = sc.AnnData(np.load(sys.argv[1]))
started = time.perf_counter()
sc.pp.neighbors(adata)
searched = time.perf_counter()
sc.tl.umap(adata{options})
seconds = searched - started, time.perf_counter() - searched
np.savez(sys.argv[2], layout=adata.obsm["X_umap"], seconds=seconds)
"""
RUNS = {
    "briskmap run": (["-m", "briskmap", "run"], ""),
    "python": ([], ""),
    "python, with umap-learn's new engine": ([], ", compatibility_layout=False, rng=None"),
}
MEASURES = list(TOLERANCES)[:4]


def scanpy(repeats, n=100_000):
    """`neighbors`, then `umap`, at scanpy's defaults. Each run is a new process with warm caches.

    The last row is not the same script: it asks for the peer's fastest engine, without a seed.
    """
    X, labels = (each[:n] for each in datasets.load("million"))
    truth, ours = Truth(X, labels, "euclidean"), None
    columns = "Process, s", "Ratio", "neighbors, s", "umap, s", "Ratio of the two calls"
    header(f"scanpy, {n:,} × 50", *columns, *MEASURES)
    with tempfile.TemporaryDirectory() as folder:
        script, rows, result = (Path(folder, name) for name in ("a.py", "rows.npy", "result.npz"))
        for name, (launcher, options) in RUNS.items():
            script.write_text(SCANPY_SCRIPT.format(options=options))
            seconds = []
            for size in [32_000] + [n] * repeats:  # the first run fills the caches
                np.save(rows, X[:size])
                started = time.perf_counter()
                command = [sys.executable, "-Wignore", *launcher, script, rows, result]
                subprocess.run(command, env=jobs.environment(), check=True)
                with np.load(result) as saved:
                    seconds.append([time.perf_counter() - started, *saved["seconds"]])
                    layout = saved["layout"]
            whole, search, lay_out = np.median(seconds[1:], axis=0)
            ours = ours or (whole, search + lay_out)
            ratios = (f"**{ratio:.1f}**" for ratio in np.divide((whole, search + lay_out), ours))
            scores = truth.score(layout)
            figures = whole, next(ratios), search, lay_out, next(ratios)
            line(name, *figures, *(f"{scores[measure]:.3f}" for measure in MEASURES))
