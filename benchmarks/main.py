"""Run briskmap beside umap-learn and print the results as Markdown tables."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clients
import datasets
import family
import jobs
import large
import limits
import numpy as np
import paper
import pictures
import variants
from fidelity import TOLERANCES, Truth, scores
from jobs import FITS, OLD_PEER, OURS, PEER, STAGES
from tables import header, line

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+sse4.2,+ssse3",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def fits(names, repeats, picture):
    header("Case", "Library", "Seconds", "Ratio", "Peak MB", *TOLERANCES, "Short on")
    stages = {}
    for name in names:
        data, parameters = FITS[name]
        X, labels = datasets.load(data)
        truth = Truth(X, labels, parameters.get("metric", "euclidean"))
        del X
        for library in OURS, PEER:  # or compiling would count toward a library's peak memory
            jobs.run(jobs.compile_only, library, data, parameters)
        ours, peer = (
            jobs.run(jobs.fit, library, data, parameters, repeats, truth.rows)
            for library in (OURS, PEER)
        )
        own, theirs = scores(truth, ours), scores(truth, peer)
        short = [m for m in theirs if own[m] < theirs[m] - TOLERANCES[m]]
        short += ["memory"] * (ours["megabytes"] > peer["megabytes"])
        ratio = np.median(peer["seconds"]) / np.median(ours["seconds"])
        for library, result, measures in (OURS, ours, own), (PEER, peer, theirs):
            mine = library == OURS
            line(
                name * mine,
                library,
                np.median(result["seconds"]),
                f"**{ratio:.1f}**" * mine,
                round(result["megabytes"]),
                *(f"{measures[m]:.3f}" if m in measures else "" for m in TOLERANCES),
                (", ".join(short) or "nothing") * mine,
            )
        stages[name] = [f"{np.median(ours['stages'][stage]):.3f}" for stage in STAGES]
        if picture and name == "fashion":
            from briskmap import plot

            classes, title = (
                datasets.FASHION_CLASSES[labels],
                "Fashion-MNIST, 70,000 × 784",
            )
            plot.save(plot.points(ours["layouts"][0], classes, title=title), picture)
    header("Seconds in", *STAGES)
    for name, seconds in stages.items():
        line(name, *seconds)


def cpus(repeats):
    """Fashion on one thread, and compiled for AVX2 alone."""
    header("Fashion", "Seconds", "Times the first", "Same bits")
    settings = {
        "two threads": ({"n_jobs": 2}, {}),
        "one thread": ({"n_jobs": 1}, {}),
        "two threads, AVX2 alone": ({"n_jobs": 2}, AVX2),
    }
    seconds, layouts = {name: [] for name in settings}, {}
    for _ in range(3):  # in turns, since a shared machine's speed drifts
        for name, (parameters, variables) in settings.items():
            result = jobs.run(jobs.fit, OURS, "fashion", parameters, repeats, [], **variables)
            seconds[name] += result["seconds"]
            layouts[name] = result["layouts"]
    for name in settings:
        ratio = np.median(seconds[name]) / np.median(seconds["two threads"])
        same = np.array_equal(layouts[name], layouts["two threads"])
        line(name, np.median(seconds[name]), ratio, "yes" if same else "no")


def detail(repeats):
    header("Case", "Layout", "Seconds", *list(TOLERANCES)[:4])
    for name in "fashion", "glosses":
        data, parameters = FITS[name]
        truth = Truth(*datasets.load(data), parameters.get("metric", "euclidean"))
        results = {
            f"detail={value}": jobs.run(
                jobs.fit, OURS, data, parameters | {"detail": value}, repeats, truth.rows
            )
            for value in (0, 0.2, 0.5, 1)
        }
        seconds, tsne = paper.whole(paper.TSNE, data)
        results[paper.TSNE] = {"seconds": [seconds], "layouts": [tsne], "neighbors": [None]}
        for layout, result in results.items():
            measures = list(scores(truth, result).values())[:4]
            line(name, layout, np.median(result["seconds"]), *(f"{m:.3f}" for m in measures))


def startup(repeats):
    """A new process that imports and fits 10,000 × 50: the first time ever, and then again."""
    header("New process", "First time ever, s", "Later, s")
    calls = {OURS: "briskmap.UMAP(random_state=0)", PEER: "umap.UMAP(compatibility_layout=False)"}
    with tempfile.TemporaryDirectory() as folder:
        np.save(rows := Path(folder, "rows.npy"), datasets.load("million")[0][:10_000])
        fresh = jobs.environment(BRISKMAP_CACHE_DIR=folder, NUMBA_CACHE_DIR=folder)
        for library, call in calls.items():
            script = f"import sys, numpy, {call.split('.')[0]}; {call}.fit(numpy.load(sys.argv[1]))"
            seconds = []
            for _ in range(repeats + 1):
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-Wignore", "-c", script, rows], env=fresh, check=True
                )
                seconds.append(time.perf_counter() - started)
            line(library, seconds[0], np.median(seconds[1:]))


def serving(repeats):
    results = {
        library: jobs.run(jobs.serve, library, repeats) for library in (OURS, PEER, OLD_PEER)
    }
    header("Fashion, fitted on 60,000 rows", *results)
    for figure in results[OURS]:
        line(figure, *(result.get(figure, "") for result in results.values()))


OTHERS = {
    job.__name__: job
    for job in (
        *(cpus, detail, startup, serving, variants.supervised, variants.densmap),
        *(family.aligned, family.parametric, clients.scanpy, pictures.report, pictures.command),
        *(
            large.cluster,
            large.disk,
            large.growth,
            paper.classifier,
            paper.stability,
            limits.limits,
        ),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*FITS, *OTHERS], help="all by default")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs after the warm-up")
    parser.add_argument("--picture", type=Path, help="a PNG file for the layout of fashion")
    given = parser.parse_args()
    cases = given.cases or [*FITS, *OTHERS]
    if names := [case for case in cases if case in FITS]:
        fits(names, given.repeats, given.picture)
    for case in cases:
        if case in OTHERS:
            OTHERS[case](given.repeats)


if __name__ == "__main__":
    main()
