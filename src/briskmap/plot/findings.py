"""The report: what the diagnostics found, in plain sentences beside the map."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from briskmap.diagnostics import Cluster, Diagnosis, Stability, markers, stability
from briskmap.diagnostics.distances import with_keywords
from briskmap.diagnostics.separation import MOST, SMALLEST
from briskmap.estimators.umap import UMAP
from briskmap.plot.colors import PLAIN, Labels, Values, flat
from briskmap.plot.explorer import Page, assemble, colorings, measures
from briskmap.runtime.progress import mark, stage

_VERDICTS = {
    "real cluster": PLAIN,
    "no real gap": "#f0a030",
    "not tested": "#8d949e",
    "misplaced": "#d6141e",
}


def verdicts(diagnosis: Diagnosis) -> Labels:
    """For each row, what the test said of its cluster, or that it belongs in another."""
    codes = np.full(diagnosis.labels.max() + 1, 2 if diagnosis.labels.any() else 1)
    codes[: len(diagnosis.clusters)] = [not each.real for each in diagnosis.clusters]
    codes = np.where(diagnosis.misplaced, 3, codes[diagnosis.labels])
    return Labels(codes, [*_VERDICTS], [*_VERDICTS.values()])


def centers(diagnosis: Diagnosis) -> dict[int, tuple[float, float]]:
    """Where to write each tested cluster's number: at its row nearest to its median."""
    found = {}
    for cluster in diagnosis.clusters:
        own = diagnosis.embedding[diagnosis.labels == cluster.label]
        x, y = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()].tolist()
        found[cluster.label] = x, y
    return found


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _link(text: str, column: str, value: object) -> str:
    """A button that highlights the rows with this label in one of our columns."""
    return f'<button class="link" data-column="{column}" data-value="{value}">{text}</button>'


def _grade(score: float, fair: float, good: float, words: tuple[str, str, str]) -> str:
    return words[int(score >= fair) + int(score >= good)]


def _summary(diagnosis: Diagnosis) -> Iterator[str]:
    clusters, visible = diagnosis.clusters, int(diagnosis.labels.max()) + 1
    real = sum(each.real for each in clusters)
    if visible == 1:
        yield "<b>No real clusters were found.</b> No clear gap parts the points of the map."
    elif not clusters:
        yield "<b>No real clusters were found,</b> as the map's clusters are too small to test."
    elif not real:
        yield (
            f"<b>No real clusters were found.</b> The map shows {visible} clusters, but the data "
            "has no gaps between them beyond what chance gives. Do not read them as groups."
        )
    else:
        yield (
            f"<b>{real} real clusters were found.</b> Each is separate in the data too: far fewer "
            "neighbors reach across its border than across a like cut with the columns shuffled."
        )
        if parts := len(clusters) - real:
            yield f"The map shows {_count(parts, 'more cluster')} with no such gap in the data."
    if visible > 1 and (untested := visible - len(clusters)):
        yield (
            f"{_count(untested, 'cluster')} went untested: the test takes the {MOST} largest, "
            f"and needs two with {SMALLEST} distinct rows each."
        )


def _cluster(cluster: Cluster, diagnosis: Diagnosis, X: Any, names: Sequence[Any] | None) -> str:
    name = _link(f"Cluster {cluster.label}", "cluster", cluster.label)
    text = f"{name} ({_count(cluster.size, 'row')}) "
    if cluster.real:
        text += '<span class="good">is real</span>.'
    else:
        other = cluster.rival if cluster.part_of == cluster.label else cluster.part_of
        text += (
            f'<span class="bad">is not separate</span>: in the data it runs into cluster {other}.'
        )
    if X is not None:
        traits = [
            f"{'higher' if each.effect > 0 else 'lower'} <i>{'column ' * (names is None)}"
            f"{escape(str(each.column))}</i> "
            f"({_number(each.inside)} against {_number(each.outside)})"
            for each in markers(X, diagnosis.labels == cluster.label, 3, names)
            if abs(each.effect) >= 0.5
        ]
        text += f" It has {', '.join(traits)}." if traits else " No one column sets it apart."
    return text


def _rows(diagnosis: Diagnosis) -> Iterator[str]:
    if misplaced := int(diagnosis.misplaced.sum()):
        rows = _link(_count(misplaced, "row"), "verdict", "misplaced")
        yield (
            f"<b>{rows} may be in the wrong cluster:</b> most of the true neighbors of each are "
            "drawn in another one."
        )
    elif diagnosis.labels.any():
        yield "No row is drawn in one cluster while most of its true neighbors are in another."
    nearby, k = float(diagnosis.reliability.mean()), diagnosis.n_neighbors
    words = "often not alike", "only roughly alike", "alike in the data"
    alike = _grade(diagnosis.trustworthiness, 0.8, 0.92, words)
    yield (
        f"<b>Points that lie close together are {alike}.</b> "
        f"Of a row's {k} true neighbors, {nearby:.0%} are drawn nearby, and "
        f"{diagnosis.neighbors_kept:.0%} are among its {k} nearest on the map. Trustworthiness is "
        f"{diagnosis.trustworthiness:.2f} and continuity {diagnosis.continuity:.2f}, where 1 is "
        "perfect and 0.5 is chance. Color by reliability to see where the map is weak."
    )


def _distances(diagnosis: Diagnosis) -> Iterator[str]:
    words = "says little", "is a rough guide", "is a good guide"
    if (score := diagnosis.triplet_accuracy) == score:
        yield (
            f"<b>How far apart two points lie {_grade(score, 0.65, 0.85, words)}.</b> Of two "
            f"random rows, the one nearer to a third is also nearer on the map {score:.0%} of the "
            "time. Chance gives 50%."
        )
    for subject, score in {
        "The distance between clusters": diagnosis.cluster_distance_correlation,
        "How tightly points are packed": diagnosis.density_correlation,
    }.items():
        if score == score:
            yield (
                f"<b>{subject} {_grade(score, 0.5, 0.8, words)}.</b> Its rank correlation with the "
                f"data's is {score:.2f}, where 1 is perfect and 0 is chance."
            )


def _steadiness(moved: Stability) -> Iterator[str]:
    words = "looks much the same", "differs in places", "looks different"
    yield (
        f"<b>Another run {_grade(moved.overall, 0.15, 0.4, words)}.</b> With another seed a point "
        f"moves by {moved.seeds:.0%} of the map's radius on average, and with a fifth of the rows "
        f"left out by {moved.subsamples:.0%}. Color by movement to see which points."
    )


def report(
    X: Any,
    embedding: Any,
    columns: Any = None,
    *,
    y: Any = None,
    names: Sequence[Any] | None = None,
    color: str | None = None,
    title: str = "Map report",
    notes: Sequence[str] = (),
    row_numbers: Any = None,
    **options: Any,
) -> Page:
    """The explorer, with the diagnostics of the embedding of X stated beside it.

    A fitted UMAP is fitted again to judge its stability, with the `y` that it had. `names` are
    those of the columns of X, and `notes` are lines on the data. The rest is as for `explore`.
    """
    places, names = flat(embedding), getattr(X, "columns", None) if names is None else names
    given = colorings(columns, len(places))
    with stage("diagnosis"):
        diagnosis = Diagnosis(X, embedding, **options)
        measured = measures(diagnosis)
        mark(0.6)
        rows, keywords = with_keywords(X, diagnosis.metric, None)
        # The mean of a distance or of a category's number would say nothing.
        features = (
            None if diagnosis.metric == "precomputed" or keywords.get("categorical") else rows
        )
        listed = "".join(
            f"<li>{_cluster(c, diagnosis, features, names)}" for c in diagnosis.clusters
        )
        sections = {
            "Clusters": [*_summary(diagnosis)],
            "Rows": [*_rows(diagnosis)],
            "Distances": [*_distances(diagnosis)],
        }
    numbered = [str(label) for label in range(diagnosis.labels.max() + 1)]
    measured |= {"cluster": Labels(diagnosis.labels, numbered), "verdict": verdicts(diagnosis)}
    if isinstance(embedding, UMAP) and len(places) >= 5:
        moved = stability(X, embedding, y, random_state=options.get("random_state", 0))
        most = max(0.25, float(np.nanquantile(moved.by_row, 0.99)))
        measured["movement"] = Values(moved.by_row.astype(np.float32), 0, most)
        sections["Stability"] = [*_steadiness(moved)]
    parts = {name: "".join(f"<p>{each}" for each in said) for name, said in sections.items()}
    parts["Each cluster"] = listed and f"<ul>{listed}</ul>"
    size = f"The map shows {_count(len(places), 'row')} of {_count(rows.shape[1], 'column')}."
    parts["The data"] = "".join(f"<p>{escape(each)}" for each in [size, *notes])
    findings = "".join(f"<h2>{name}</h2>{part}" for name, part in parts.items() if part)
    color = color or ("verdict" if "verdict" not in given else None)
    neighbors, marks = diagnosis.neighbors, centers(diagnosis)
    return assemble(places, given, measured, neighbors, row_numbers, color, title, findings, marks)
