"""Rows on disk, on a Dask cluster, and in their millions. These run briskmap alone."""

import resource
import threading
import time

import datasets
import jobs
import numpy as np
from fidelity import TOLERANCES, Truth
from tables import header, line


def shifted(X, n, path):
    """n rows in a .npy file: random rows of X, each moved part of the way to one of its neighbors.

    They fill in the data's own manifold, and a little noise in all columns keeps them off a line.
    """
    import briskmap

    if not path.exists():
        near = briskmap.NeighborsTransformer(n_neighbors=15).fit_transform(X)
        lists, rng = near.indices.reshape(len(X), -1), np.random.default_rng(0)
        noise = np.float32(0.1 * np.median(near.data) / X.shape[1] ** 0.5)
        out = np.lib.format.open_memmap(
            draft := path.with_suffix(".part"), "w+", "f4", (n, X.shape[1])
        )
        for start in range(0, n, 50_000):
            rows = rng.integers(len(X), size=min(50_000, n - start))
            block = X[rows] + noise * rng.standard_normal((len(rows), X.shape[1]), np.float32)
            for _ in range(3):
                toward = X[lists[rows, rng.integers(lists.shape[1], size=len(rows))]]
                block += (toward - block) * (rng.random((len(rows), 1), np.float32) / 2)
            out[start : start + len(rows)] = block
        out.flush()
        draft.rename(path)
    return path


def _true_neighbors(X, rows, k=14):
    queries, best = np.array(X[rows]), []
    for start in range(0, len(X), 100_000):
        block = np.array(X[start : start + 100_000])
        scores = np.square(block).sum(axis=1) - 2 * queries @ block.T
        found = np.argpartition(scores, k + 1, axis=1)[:, : k + 1]
        best.append((np.take_along_axis(scores, found, 1), found + start))
    scores, found = (np.hstack(each) for each in zip(*best, strict=True))
    return np.take_along_axis(found, scores.argsort(axis=1)[:, 1 : k + 1], 1)


def fit_file(path, mapped, memory):
    """One fit in this process, with its peak of private memory, sampled 50 times a second."""
    import briskmap

    X, peak = np.load(path, mmap_mode="r" if mapped else None), [0]
    briskmap.UMAP().fit(np.array(X[:40_000]))

    def watch():
        while True:
            peak[0] = max(peak[0], jobs.megabytes("RssAnon"))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    with jobs.stage_times() as stages:
        seconds, model = jobs.timed(briskmap.UMAP(random_state=0, memory=memory).fit, X)
    result, rows = [seconds, peak[0]], np.arange(0, len(X), len(X) // 300)
    found = jobs.neighbors_of(model, jobs.OURS, rows)
    recall = (_true_neighbors(X, rows)[:, :, None] == found[:, None]).any(axis=2).mean()
    return [*result, recall, ", ".join(f"{name} {each[0]:.3g}" for name, each in stages.items())]


def disk(repeats):
    path = shifted(datasets.load("glosses")[0], 5_000_000, datasets.FOLDER / "5m_384.npy")
    header("From disk, memory=3GB", "Seconds", "Private MB", "Recall", "Seconds in")
    seconds, megabytes, *rest = jobs.run(fit_file, path, True, "3GB")
    line("5,000,000 × 384", seconds, round(megabytes), *rest)


def growth(repeats):
    header("Rows × 50", "Seconds", "Times", "Private MB", "Times", "Recall", "Seconds in")
    before = None
    for n in 100_000, 1_000_000, 10_000_000:
        path = shifted(datasets.load("million")[0], n, datasets.FOLDER / f"{n}_50.npy")
        runs = sorted(
            jobs.run(fit_file, path, False, None) for _ in range(repeats if n < 1e7 else 1)
        )
        seconds, megabytes, *rest = runs[len(runs) // 2]
        times = ("", "") if before is None else (seconds / before[0], megabytes / before[1])
        line(f"{n:,}", seconds, times[0], round(megabytes), times[1], *rest)
        before = seconds, megabytes


def fit_million(path, way):
    import briskmap

    X, model = np.load(path, mmap_mode="r"), briskmap.UMAP(random_state=0)
    model.fit(X[:40_000])
    if way != "cluster":
        memory = None if way == "one process" else way
        seconds, model = jobs.timed(model.set_params(memory=memory).fit, np.array(X))
        return seconds, model.embedding_, ""
    import dask.array as da
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1.5GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: briskmap.UMAP().fit(np.load(path, mmap_mode="r")[:40_000]) and None)
        starts = da.arange(len(X), chunks=100_000)
        rows = starts[:, None].map_blocks(
            lambda some: np.load(path, mmap_mode="r")[some[:, 0]],
            chunks=(100_000, X.shape[1]),
            meta=X[:0].copy(),
        )
        seconds, model = jobs.timed(model.fit, rows)
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF)[2]).values()) / 977
        sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
    return seconds, model.embedding_, f"peak {peak:.0f} MB, {sum(sent) / len(X):.0f} bytes a row"


def cluster(repeats):
    """Million in one process, on two workers of 1.5 GB, and laid out from a quarter sample."""
    X, labels = datasets.load("million")
    np.save(path := datasets.FOLDER / "million.npy", X)
    truth = Truth(X, labels, "euclidean")
    header("Million", "Seconds", *list(TOLERANCES)[:4], "Workers")
    for way in "one process", "cluster", "250MB":
        seconds, layout, workers = jobs.run(fit_million, path, way)
        line(way, seconds, *(f"{each:.3f}" for each in truth.score(layout).values()), workers)
