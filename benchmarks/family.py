"""AlignedUMAP beside umap-learn's, and ParametricUMAP beside `UMAP.transform`."""

import time
from itertools import pairwise

import datasets
import jobs
import numpy as np
from fidelity import TOLERANCES, Truth
from jobs import OURS, PEER
from sklearn.neighbors import KNeighborsClassifier
from tables import header, line

N_SLICES = 5
MEASURES = list(TOLERANCES)[:4]


def _slices(values, size):
    """Windows of `size` rows, each of which shares half its rows with the next."""
    return [values[t * size // 2 :][:size] for t in range(N_SLICES)]


def _fit_aligned(library, size, repeats):
    """A warm-up fit on slices half as large, then `repeats` timed ones."""
    X, seconds, layouts = datasets.load("fashion")[0][: 3 * size].copy(), [], []
    for seed, rows in enumerate([size // 2] + [size] * repeats):
        model = jobs.new_estimator(library, seed, {}, "AlignedUMAP")
        relations = [{rows // 2 + i: i for i in range(rows // 2)}] * (N_SLICES - 1)
        started = time.perf_counter()
        model.fit(_slices(X, rows), relations=relations)
        seconds.append(time.perf_counter() - started)
        layouts.append([np.array(each) for each in model.embeddings_])
    return np.median(seconds[1:]), layouts[1:], round(jobs.megabytes("VmHWM"))


def movement(layouts):
    """The mean distance that a shared row moves, over the layout's root-mean-square radius."""
    half = len(layouts[0]) // 2
    moves = [
        np.linalg.norm(before[half:] - after[:half], axis=1) / np.sqrt(before.var(axis=0).sum())
        for before, after in pairwise(layouts)
    ]
    return np.nanmean(moves)


def aligned(repeats, size=10_000):
    """Five overlapping slices of fashion. Each slice's measures must hold against the peer's."""
    parts = (_slices(values, size) for values in datasets.load("fashion"))
    truths = [Truth(X, labels, "euclidean") for X, labels in zip(*parts, strict=True)]
    seconds, moves, scores, megabytes = {}, {}, {}, {}
    for library in OURS, PEER:
        seconds[library], fits, megabytes[library] = jobs.run(_fit_aligned, library, size, repeats)
        moves[library] = np.mean([movement(layouts) for layouts in fits])
        each = [
            [[*truth.score(Y).values()] for truth, Y in zip(truths, fit, strict=True)]
            for fit in fits
        ]
        scores[library] = np.mean(each, axis=0)
    below = scores[OURS] < scores[PEER] - [TOLERANCES[name] for name in MEASURES]
    short = [f"{MEASURES[m]} in slice {t}" for t, m in np.argwhere(below)]
    short += ["movement"] * int(moves[OURS] > moves[PEER])
    short += ["memory"] * (megabytes[OURS] > megabytes[PEER])
    header("AlignedUMAP", "Seconds", "Ratio", "Peak MB", "Movement", *MEASURES, "Short on")
    for library in OURS, PEER:
        line(
            library,
            seconds[library],
            f"**{seconds[PEER] / seconds[OURS]:.1f}**" * (library == OURS),
            megabytes[library],
            *(f"{value:.3f}" for value in (moves[library], *scores[library].mean(axis=0))),
            (", ".join(short) or "nothing") * (library == OURS),
        )


def _fit_and_place(name, parameters, size, repeats):
    import briskmap

    (X, labels), results = datasets.load("fashion"), []
    train, test, estimator = X[:size], X[60_000:], getattr(briskmap, name)
    estimator(**parameters).fit(X[:5000]).transform(test[:1])
    for seed in range(repeats):
        fitting, model = jobs.timed(estimator(random_state=seed, **parameters).fit, train)
        placing, positions = jobs.timed(model.transform, test)
        one = np.median([jobs.timed(model.transform, row)[0] for row in test[:200, None]])
        votes = KNeighborsClassifier(15).fit(model.embedding_, labels[:size])
        results.append((fitting, placing, 1000 * one, votes.score(positions, labels[60_000:])))
    return *np.median(results, axis=0)[:3], np.mean(results, axis=0)[3]


def parametric(repeats, size=60_000, device="cpu"):
    """Fit fashion's training rows, then vote on the labels of the 10,000 held-out ones."""
    header("Fashion", "Fit, s", "10,000 rows, s", "One row, ms", "Held-out accuracy")
    for name, parameters in ("UMAP", {}), ("ParametricUMAP", {"device": device}):
        line(name, *jobs.run(_fit_and_place, name, parameters, size, repeats))
