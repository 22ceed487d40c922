"""A model as a tree of plain values and arrays, and back. docs/model-file.md describes the tree.

It holds what cannot be derived, and nothing that is laid out for a kernel. Kernels do not check
bounds, so every array's type, shape and range is checked on the way in.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.graph.build import GraphOptions, fuzzy_graph
from briskmap.initialize.starts import StartOptions
from briskmap.layout.schedule import LayoutOptions
from briskmap.metrics.pca import Projection
from briskmap.metrics.reduction import Reduction
from briskmap.metrics.space import Space
from briskmap.model import compact
from briskmap.model.model import Model, Options, RowOptions, Whole
from briskmap.neighbors.build import SearchOptions
from briskmap.neighbors.index import Index
from briskmap.neighbors.postings import Postings
from briskmap.neighbors.scanner import ScanPlan
from briskmap.runtime.arrays import Array, round_up
from briskmap.values import Neighbors, Rows, SparseRows

type Tree = dict[str, Any]

_OPTIONS: dict[str, Callable[..., Any]] = {
    "rows": RowOptions,
    "search": SearchOptions,
    "graph": GraphOptions,
    "start": StartOptions,
    "layout": LayoutOptions,
}


def _fields(value: Any) -> Any:
    return value and {field.name: getattr(value, field.name) for field in fields(value)}


def _csr_tree(matrix: sp.csr_array) -> Tree:
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def describe(model: Model, small: bool = False) -> Tree:
    """The tree of a model. A `small` one has codes for rows, and leaves the graph to be rebuilt."""
    model = model.on_host()
    tree, reduction = _fields(model), model.reduction
    tree["options"] = {name: _fields(getattr(model.options, name)) for name in _OPTIONS}
    tree["reduction"] = reduction and {
        "space": _fields(reduction.space),
        "projection": _fields(reduction.projection),
        "n_components": reduction.n_components,
    }
    tree["index"] = model.index and _index_tree(model.index.dormant(), small)
    tree["whole"] = model.whole and _fields(model.whole) | {"graph": _csr_tree(model.whole.graph)}
    tree["neighbors"] = _fields(model.neighbors)
    tree["graph"] = (
        None if small and model.options.graph.target_weight is None else _csr_tree(model.graph)
    )
    return tree


def _index_tree(index: Index, small: bool) -> Tree:
    rows, finder = index.rows, index.finder
    tree: Tree = {"space": _fields(index.space), "links": index.links, "finder": None}
    if isinstance(rows, SparseRows):
        tree["sparse"] = {**_csr_tree(rows.matrix), "fill": rows.fill}
    elif small and index.space.plain:
        tree["coded"] = compact.encode(index, rows)
    else:
        tree["dense"] = rows
    if isinstance(finder, Postings):
        tree["finder"] = {"kind": "postings"}
    elif index.plan is not None:
        tree["finder"] = {
            "kind": "cells",
            **_fields(index.plan),
            "sketch": _fields(index.plan.sketch),
        }
    return tree


def _checked(
    array: Array, dtype: Any, shape: tuple[int | None, ...], within: range | None = None
) -> Array:
    """The array, if it has this type and shape (None is any length) and stays `within`."""
    fits = len(shape) == array.ndim and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype != dtype:
        raise ValueError(f"an array is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
    if (
        within is not None
        and array.size
        and not within.start <= array.min() <= array.max() < within.stop
    ):
        raise ValueError(f"an array has values outside {within}")
    return np.require(array, requirements=["C", "A", "W"])


def _csr(tree: Tree, dtype: Any, shape: tuple[int, int]) -> sp.csr_array:
    data = _checked(tree["data"], dtype, (None,))
    matrix = sp.csr_array((data, tree["indices"], tree["indptr"]), shape)
    matrix.check_format(full_check=True)
    return matrix


def _space(tree: Tree) -> Space:
    space = Space(**tree)
    if space.weights is not None:
        _checked(space.weights, np.float64, (space.width,) * space.weights.ndim)
    return space


def _projection(tree: Tree, space: Space, n_components: int) -> Projection:
    columns = space.width if space.sparse else round_up(space.width)
    axes = _checked(tree["axes"], np.float32, (columns, round_up(n_components)))
    return Projection(axes, _checked(tree["mean"], np.float32, (columns,)))


def _rows(tree: Tree, space: Space, n: int) -> Rows:
    dtype = np.int32 if space.metric.bits else np.float32
    if space.sparse:
        matrix = _csr(tree["sparse"], dtype, (n, space.width))
        if not matrix.has_canonical_format:
            raise ValueError("a sparse row repeats a column")
        return SparseRows(matrix, _checked(tree["sparse"]["fill"], dtype, (n,)))
    rows = compact.decode(**tree["coded"]) if "coded" in tree else tree["dense"]
    return _checked(rows, dtype, (n, space.columns))


def _index(tree: Tree, n: int) -> Index:
    space, found = _space(tree["space"]), tree["finder"]
    index = Index(space, _rows(tree, space, n))
    if tree["links"] is not None:
        index = replace(index, links=_checked(tree["links"], np.int32, (n, None), range(-2, 2 * n)))
    if found is None:
        return index
    if found["kind"] == "postings":
        return replace(index, finder=Postings.build(space, index.rows))
    width = found["width"] if space.sparse else space.width
    sketch = _projection(found["sketch"], space, width) if space.sparse else None
    centers = _checked(found["centers"], np.float32, (None, round_up(width)))
    homes = _checked(found["homes"], np.int32, (n,), range(len(centers)))
    tuning = max(1, found["probes"]), found["reach"], found["wariness"]
    return replace(index, plan=ScanPlan(centers, homes, width, sketch, *tuning))


def _whole(tree: Tree, like: Array) -> Whole:
    n = len(hashes := _checked(tree["hashes"], np.int64, (None,)))
    layout = _checked(tree["layout"], like.dtype, (n, like.shape[1]))
    linked = _checked(tree["linked"], np.bool_, (n,))
    return Whole(hashes, layout, linked, _csr(tree["graph"], np.float32, (n, n)))


def rebuild(tree: Tree) -> Model:
    options = Options(**{name: kind(**tree["options"][name]) for name, kind in _OPTIONS.items()})
    hashes = _checked(tree["hashes"], np.int64, (None,))
    n, reduction, layout = len(hashes), tree["reduction"], tree["layout"]
    kinds = _checked(tree["kinds"], np.int32, (None,), range(n))
    indices = _checked(tree["neighbors"]["indices"], np.int32, (n, None), range(-1, n))
    distances = _checked(tree["neighbors"]["distances"], np.float32, indices.shape)
    neighbors = Neighbors(indices, distances, tree["neighbors"]["unit"])
    if not indices.size:
        raise ValueError("it has no rows")
    if reduction is not None:
        space, n_components = _space(reduction["space"]), reduction["n_components"]
        projection = _projection(reduction["projection"], space, n_components)
        reduction = Reduction(space, projection, n_components)
    if layout is not None:
        dtype = np.float64 if layout.dtype == np.float64 else np.float32
        layout = _checked(layout, dtype, (n, options.layout.n_components))
    graph = tree["graph"]
    return Model(
        options=options,
        reduction=reduction,
        index=tree["index"] and _index(tree["index"], n),
        hashes=hashes,
        ranges=_checked(tree["ranges"], np.float64, (n, None)),
        first=_checked(tree["first"], np.int32, (n,), range(len(kinds))),
        kinds=kinds,
        neighbors=neighbors,
        graph=_csr(graph, np.float32, (n, n)) if graph else fuzzy_graph(neighbors, options.graph),
        layout=layout,
        categories=tree.get("categories"),
        whole=tree.get("whole") and _whole(tree["whole"], layout),
        pinned=_checked(tree["pinned"], np.int64, (None,), range(n)),
    )
