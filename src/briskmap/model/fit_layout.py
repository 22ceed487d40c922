"""The last stages in order: start, layout."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from briskmap.graph.labels import classes_of_distinct
from briskmap.initialize.starts import Features, choose_start
from briskmap.layout.levels import coarse_to_fine
from briskmap.layout.optimize import balanced, optimize
from briskmap.layout.run import Holds
from briskmap.layout.schedule import LayoutOptions, schedule_for
from briskmap.model.density import keep_density, log_radii, split_epochs
from briskmap.model.model import Model, Options, stages_of
from briskmap.model.outcasts import set_apart
from briskmap.model.pins import bend_to_pins
from briskmap.model.targets import Labels
from briskmap.runtime import checkpoint
from briskmap.runtime.arrays import Array, padded
from briskmap.runtime.places import beside, on_host
from briskmap.runtime.progress import stage
from briskmap.runtime.random import sample
from briskmap.values import Graph, Matrix, linked_rows

_LANDMARKS = 128
_LIFTED_AXES = 4


def _features(model: Model, X: Matrix) -> Features | None:
    if (index := model.index) is not None:
        return index.features()
    if sp.issparse(X):
        return None
    # Squared distances to landmarks are linear in the coordinates, up to a term for each row.
    landmarks = model.first[sample(0, len(model.first), _LANDMARKS)]
    distances = on_host(X)[np.ix_(model.first, landmarks)] / np.float64(model.neighbors.unit)
    if not np.isfinite(distances).all():
        return None
    squares = np.square(np.minimum(distances, 1e6))
    return padded(squares - squares.mean(axis=1, keepdims=True)).__getitem__


def fit_layout(
    model: Model,
    X: Matrix,
    snapshots: Collection[int],
    pins: Array | None,
    labels: Labels | None,
    features: Features | None = None,
) -> list[Array]:
    """The layouts of the distinct rows after each count of epochs in `snapshots`, then the last.

    `pins` has coordinates for the distinct rows that are to stay there, and NaN for the others.
    """
    options, linked, classes = model.options, model.linked, None
    if not isinstance(options.start.init, str):
        start = replace(options.start, init=options.start.init[model.first])
        options = replace(options, start=start)
    if isinstance(labels, np.ndarray):
        classes = classes_of_distinct(labels, model.kinds, len(model.first))
    radii = log_radii(model.neighbors) if options.layout.dens_lambda else None
    wanted, features = snapshots if pins is None else (), features or _features(model, X)
    layouts = free_layouts(model.graph, features, options, wanted, classes, radii)
    if pins is not None:
        with stage("pins"), checkpoint.checkpointing(None):
            layouts = bend_to_pins(model, layouts[-1], pins, snapshots)
        linked = linked | ~np.isnan(pins[:, 0])
    if not linked.all():
        for layout in layouts:
            set_apart(layout, linked, model.hashes ^ model.first, options.layout.geometry)
    return layouts


def free_layouts(
    graph: Graph,
    features: Features | None,
    options: Options,
    snapshots: Collection[int] = (),
    classes: Array | None = None,
    radii: Array | None = None,
) -> list[Array]:
    """The start and layout stages for any graph. densMAP needs the input's log `radii`."""
    asked, geometry = options.start, options.layout.geometry
    if not isinstance(asked.init, str):
        asked = replace(asked, init=geometry.unreport(asked.init))
    elif asked.n_components == 1 and asked.init == "auto":
        asked = replace(asked, init="spectral")  # along one principal axis, clusters overlap
    principal = features is not None and isinstance(asked.init, str) and asked.init == "auto"
    lifts = principal and geometry.name and not geometry.curved  # a function has a fixed width
    lifted = max(options.layout.n_axes, _LIFTED_AXES if lifts else 0)
    with stage("start"):
        placed = stages_of(options).for_layout(graph, geometry)
        asked = replace(asked, n_components=lifted)
        (start,) = checkpoint.kept(
            "start", lambda: [choose_start(placed, features, asked, classes)]
        )
        start = balanced(beside(placed.data, start), graph, options.layout)
        if geometry.curved:
            start = beside(start, geometry.enter(on_host(start)).astype(np.float32))

    def settle(wanted: LayoutOptions, snapshots: Collection[int]) -> list[Array]:
        if principal:
            return coarse_to_fine(placed, start, wanted, snapshots)
        schedule, holds = schedule_for(len(start), wanted), Holds(linked_rows(placed))
        return optimize(placed, start, wanted, schedule, holds, snapshots)

    with stage("layout"):
        if radii is None or not options.layout.dens_lambda:
            layouts = settle(options.layout, snapshots)
        else:
            plain, dense = split_epochs(options.layout)
            done = plain.n_epochs or 0
            *layouts, last = settle(plain, [each for each in snapshots if each <= done])
            later = [each - done for each in snapshots if each > done]
            layouts += keep_density(placed, last, radii, dense, later)
        return [geometry.report(on_host(each)).astype(np.float32, copy=False) for each in layouts]
