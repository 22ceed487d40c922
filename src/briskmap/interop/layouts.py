"""umap-learn's low-level functions for layouts, on our stages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.estimators import parameters
from briskmap.estimators.inputs import check_rows
from briskmap.estimators.umap import UMAP
from briskmap.graph.union import csr
from briskmap.initialize.starts import Features
from briskmap.interop.graphs import from_distances, index_of, no_effect, seed_of
from briskmap.layout.curve import fit_curve
from briskmap.metrics.space import fit_space
from briskmap.model.density import log_radii
from briskmap.model.fit_layout import free_layouts
from briskmap.model.outcasts import set_apart
from briskmap.neighbors.index import Index
from briskmap.runtime.arrays import Array
from briskmap.runtime.progress import log, showing
from briskmap.runtime.random import draws, uniform
from briskmap.runtime.threads import using
from briskmap.values import Graph, Neighbors, linked_rows


def find_ab_params(spread: float, min_dist: float) -> tuple[float, float]:
    """The a and b of the similarity 1 / (1 + a d^2b)."""
    if not 0 <= min_dist <= spread or spread <= 0:
        raise ValueError(f"{spread=} must be positive, and {min_dist=} from 0 to spread.")
    return fit_curve(float(spread), float(min_dist))


def _as_graph(matrix: Any) -> Graph:
    """A copy that is symmetric, has no loops, and has weights of at most 1."""
    graph = sp.csr_array(matrix, dtype=np.float32, copy=True)
    n = graph.shape[0]
    if graph.shape != (n, n) or not n:
        raise ValueError(f"The graph must be square, but its shape is {graph.shape}.")
    graph.check_format()
    graph.sum_duplicates()
    if not (graph.data.min(initial=0) >= 0 and np.isfinite(top := graph.data.max(initial=1))):
        raise ValueError("The graph has a negative, infinite or missing weight.")
    graph.data /= top
    if graph.diagonal().any():
        graph.setdiag(0)
    probe = uniform(0, (n, 1))[:, 0]  # two products cost far less than a transpose
    if not np.allclose(graph @ probe, probe @ graph, 1e-4, 1e-4 * graph.data.max(initial=0)):
        graph = (graph + graph.T) / 2
    graph.eliminate_zeros()
    return csr(graph.data, graph.indices.astype(np.int32, copy=False), graph.indptr, n)


def _features(data: Any, n: int, metric: Any, kwds: Mapping[str, Any] | None) -> Features | None:
    """The rows, which only guide the start. Callers that have none pass anything."""
    try:
        X = check_rows(UMAP(), data, reset=True)
        if X.shape[0] != n:
            raise ValueError(f"It has {X.shape[0]} rows, and the graph has {n}.")
        space = fit_space(X, metric or "euclidean", kwds or {})
        rows = space.prepare(X).rows
    except ValueError as error:
        log.info("The start comes from the graph alone, not from the data. %s", error)
        return None
    return Index(space, rows).features()


def lay_out(model: UMAP, data: Any, matrix: Any, radii: Array | None = None) -> list[Array]:
    """The layouts of a graph under the parameters of `model`: its snapshots, then the last."""
    model._validate_params()
    graph = _as_graph(matrix)
    n, guided = graph.shape[0], isinstance(model.init, str) and model.init != "random"
    with using(model.n_jobs), showing(model.verbose, model.tqdm_kwds):
        features = _features(data, n, model.metric, model.metric_kwds) if guided else None
        model.set_params(metric="euclidean", metric_kwds=None, n_neighbors=min(n, 2))
        options = parameters.options_of(model, (n, n), True, False)
        snapshots = parameters.snapshots(model.n_epochs)
        layouts = free_layouts(graph, features, options, snapshots, radii=radii)
    for layout in layouts:
        set_apart(layout, linked_rows(graph), draws(0, n).view(np.int64), options.layout.geometry)
    return layouts


def _radii(indices: Array, distances: Array) -> Array:
    return log_radii(Neighbors(indices[:, 1:], distances[:, 1:]))


def _input_radii(kwds: Mapping[str, Any], n: int) -> Array:
    lengths: Any = kwds.get("graph_dists")
    if not sp.issparse(lengths) or lengths.shape != (n, n):
        raise ValueError(
            "densmap and output_dens need the edges' lengths as densmap_kwds['graph_dists'], "
            "which fuzzy_simplicial_set(..., return_dists=True) gives."
        )
    with using(-1):
        return _radii(*from_distances(lengths, kwds.get("n_neighbors", UMAP.n_neighbors)))


def simplicial_set_embedding(
    data: Any,
    graph: Any,
    n_components: int,
    initial_alpha: float,
    a: float,
    b: float,
    gamma: float,
    negative_sample_rate: float,
    n_epochs: Any,
    init: Any,
    random_state: Any,
    metric: Any,
    metric_kwds: Mapping[str, Any] | None,
    densmap: bool = False,
    densmap_kwds: Mapping[str, Any] | None = None,
    output_dens: bool = False,
    output_metric: Any = "euclidean",
    output_metric_kwds: Mapping[str, Any] | None = None,
    euclidean_output: bool = True,
    parallel: bool = False,
    verbose: bool = False,
    compatibility_layout: bool | None = None,
    optimizer: str | None = None,
    tqdm_kwds: dict[str, Any] | None = None,
    *,
    approx_pow: bool | None = None,
    good_initialization: bool | None = None,
    **tuning: Any,
) -> tuple[Array, dict[str, Any]]:
    """Lay out any graph. Return the positions, and a dict of whatever else was asked for."""
    no_effect(
        "simplicial_set_embedding",
        output_metric=euclidean_output and output_metric != "euclidean",
        parallel=parallel,
        approx_pow=bool(approx_pow),
        good_initialization=good_initialization is not None,
    )
    if approx_pow is not None and n_epochs == 0:
        n_epochs = None  # only Seurat passes approx_pow, and its default of 0 means "choose"
    if not euclidean_output:
        tuning |= {"output_metric": output_metric, "output_metric_kwds": output_metric_kwds}
    kwds = densmap_kwds or {}
    tuning |= {f"dens_{key}": kwds[key] for key in ("lambda", "frac", "var_shift") if key in kwds}
    radii = _input_radii(kwds, np.shape(graph)[0]) if densmap or output_dens else None
    model = UMAP(
        n_components=n_components,
        metric=metric or "euclidean",
        metric_kwds=dict(metric_kwds or {}),
        n_epochs=n_epochs,
        learning_rate=initial_alpha,
        init="auto" if init is None else init,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        a=a,
        b=b,
        random_state=seed_of(random_state),
        verbose=verbose,
        tqdm_kwds=tqdm_kwds,
        densmap=densmap,
        compatibility_layout=compatibility_layout,
        optimizer=optimizer,
        **tuning,
    )
    *snapshots, layout = lay_out(model, data, graph, radii)
    extras: dict[str, Any] = {"embedding_list": snapshots} if snapshots else {}
    if output_dens:
        index = index_of(layout, kwds.get("n_neighbors", UMAP.n_neighbors), "euclidean", {}, 0)
        extras |= {"rad_orig": radii, "rad_emb": _radii(*index.neighbor_graph)}
    return layout, extras


def spectral_layout(
    data: Any,
    graph: Any,
    dim: int,
    random_state: Any,
    metric: Any = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    **solver: Any,
) -> Array:
    """The spectral start of a graph, at the scale that our optimizer would start from."""
    no_effect("spectral_layout", **dict.fromkeys(solver, True))
    model = UMAP(
        n_components=dim,
        metric=metric,
        metric_kwds=dict(metric_kwds or {}),
        n_epochs=0,
        init="spectral",
        random_state=seed_of(random_state),
    )
    return lay_out(model, data, graph)[-1]


tswspectral_layout = spectral_layout
