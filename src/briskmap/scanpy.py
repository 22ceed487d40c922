"""scanpy's `neighbors`, `umap` and `ingest` on briskmap. They use the same slots of an AnnData.

They change nothing in scanpy, and never import umap-learn.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskmap.estimators.umap import UMAP
from briskmap.interop.graphs import SearchIndex, fuzzy_simplicial_set, index_of
from briskmap.interop.layouts import find_ab_params, lay_out
from briskmap.interop.reference import placer
from briskmap.layout.schedule import DEFAULT_DETAIL
from briskmap.runtime.arrays import Array

__all__ = ["ingest", "neighbors", "umap"]

type AnnData = Any
type Seed = int | np.random.RandomState | np.random.Generator | None

_MIN_DIST = 0.5
_FEW_VARIABLES = 50  # up to which scanpy takes `X` itself


def _slot(adata: AnnData, name: str) -> str | None:
    """The key in `obsm` of the embedding "pca" or "umap", under either of scanpy's presets."""
    return next((key for key in (f"X_{name}", name) if key in adata.obsm), None)


def _takes_pca(adata: AnnData, params: Mapping[str, Any]) -> bool:
    if params.get("use_rep") is not None:
        return params["use_rep"] in ("X_pca", "pca")
    return "layer" not in params and params.get("n_pcs") != 0 and adata.n_vars > _FEW_VARIABLES


def _rows(adata: AnnData, params: Mapping[str, Any]) -> Any:
    """The representation that the parameters of a neighbor search stand for."""
    key, n_pcs = params.get("use_rep"), params.get("n_pcs")
    if "layer" in params:
        return adata.layers[params["layer"]]
    if key is None and _takes_pca(adata, params):
        key = _slot(adata, "pca") or "X_pca"
    if key is None or key == "X":
        return adata.X
    if key not in adata.obsm:
        raise ValueError(f"There is no obsm[{key!r}]. It has {list(adata.obsm)}.")
    rows = adata.obsm[key]
    rows = rows if sp.issparse(rows) else np.asarray(rows)
    if n_pcs is not None and not 0 < n_pcs <= rows.shape[1]:
        raise ValueError(f"n_pcs={n_pcs}, but obsm[{key!r}] has {rows.shape[1]} columns.")
    return rows[:, :n_pcs]


def _index(adata: AnnData, params: Mapping[str, Any], seed: Seed, n_jobs: int) -> SearchIndex:
    metric, kwds = params.get("metric") or "euclidean", params.get("metric_kwds")
    return index_of(_rows(adata, params), params["n_neighbors"], metric, kwds, seed, n_jobs)


def _neighbors_entry(adata: AnnData, key: str | None) -> Mapping[str, Any]:
    if (key := key or "neighbors") not in adata.uns:
        raise ValueError(f"There is no uns[{key!r}]. Run briskmap.scanpy.neighbors first.")
    entry = adata.uns[key]
    params = {  # older files hold each number in an array
        name: value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        for name, value in entry.get("params", {}).items()
    }
    return {**entry, "params": {"n_neighbors": 15} | params}


def _recorded(random_state: Seed) -> dict[str, Any]:
    """A generator could not be written to a file."""
    return {"random_state": random_state} if isinstance(random_state, int | np.integer) else {}


def neighbors(
    adata: AnnData,
    n_neighbors: int = 15,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    metric: str | Callable[..., Any] = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    random_state: Seed = 0,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int = -1,
) -> AnnData | None:
    """Write `obsp["distances"]`, `obsp["connectivities"]` and `uns["neighbors"]`.

    The rows are `obsm[use_rep]`, or `X` for "X". By default they are `X` if it has at most 50
    variables, and else the principal components. `key_added` renames the three slots.
    """
    adata = adata.copy() if copy else adata
    if n_neighbors > adata.n_obs:
        n_neighbors = 1 + adata.n_obs // 2
        warnings.warn(f"With {adata.n_obs} cells, n_neighbors is {n_neighbors}.", stacklevel=2)
    optional = {"metric_kwds": dict(metric_kwds or {}) or None, "use_rep": use_rep, "n_pcs": n_pcs}
    params = {"n_neighbors": n_neighbors, "method": "umap", "metric": metric}
    params |= _recorded(random_state) | {k: v for k, v in optional.items() if v is not None}
    if use_rep is None and _takes_pca(adata, params) and _slot(adata, "pca") is None:
        warnings.warn(
            f"X has {adata.n_vars} variables, so scanpy's PCA runs first. To search X itself, "
            "pass use_rep='X'.",
            stacklevel=2,
        )
        import_module("scanpy").pp.pca(adata, n_comps=n_pcs)
    index = _index(adata, params, random_state, n_jobs)
    indices, distances = index.neighbor_graph
    graph = fuzzy_simplicial_set(
        indices, n_neighbors, None, None, knn_indices=indices, knn_dists=distances, n_jobs=n_jobs
    )[0]
    prefix = "" if key_added is None else f"{key_added}_"
    adata.obsp[f"{prefix}distances"] = index.search.kneighbors_graph(mode="distance")
    adata.obsp[f"{prefix}connectivities"] = graph
    adata.uns[key_added or "neighbors"] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
        "params": params,
    }
    return adata if copy else None


def _start(adata: AnnData, init_pos: Any, graph: Any) -> Any:
    if not isinstance(init_pos, str):
        return "auto" if init_pos is None else init_pos
    if init_pos in adata.obsm:
        return adata.obsm[init_pos]
    if init_pos != "paga":
        return init_pos
    if "pos" not in (paga := adata.uns.get("paga", {})):
        raise ValueError("init_pos='paga' needs uns['paga']['pos']. Run scanpy.pl.paga first.")
    # Each cell starts at its group, and leans toward the groups of its neighbors.
    homes = np.asarray(paga["pos"])[adata.obs[paga["groups"]].cat.codes.to_numpy()]
    return (homes + graph @ homes) / (1 + graph @ np.ones((len(homes), 1)))


def umap(
    adata: AnnData,
    *,
    min_dist: float = _MIN_DIST,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: float = 5,
    init_pos: Any = "auto",
    random_state: Seed = 0,
    a: float | None = None,
    b: float | None = None,
    key_added: str | None = None,
    neighbors_key: str | None = None,
    copy: bool = False,
    detail: float = DEFAULT_DETAIL,
    n_jobs: int = -1,
) -> AnnData | None:
    """Lay out the neighbor graph, and write `obsm["X_umap"]` and `uns["umap"]`.

    `maxiter`, `alpha` and `gamma` are UMAP's `n_epochs`, `learning_rate` and `repulsion_strength`.
    `init_pos` is UMAP's `init`, a key of `obsm`, or "paga". `key_added` renames both slots.
    """
    adata = adata.copy() if copy else adata
    entry = _neighbors_entry(adata, neighbors_key)
    graph, params = adata.obsp[entry.get("connectivities_key", "connectivities")], entry["params"]
    if a is None and b is None:
        a, b = find_ab_params(spread, min_dist)
    model = UMAP(
        n_components=n_components,
        metric=params.get("metric") or "euclidean",
        metric_kwds=dict(params.get("metric_kwds", {})),
        n_epochs=maxiter,
        learning_rate=alpha,
        init=_start(adata, init_pos, graph),
        n_jobs=n_jobs,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        a=a,
        b=b,
        random_state=random_state,
        detail=detail,
    )
    try:
        rows = _rows(adata, params)
    except ValueError:
        rows = None  # they only guide the start, and another tool may have made the graph
    adata.obsm[key_added or _slot(adata, "umap") or "X_umap"] = lay_out(model, rows, graph)[-1]
    adata.uns[key_added or "umap"] = {"params": {"a": a, "b": b, **_recorded(random_state)}}
    return adata if copy else None


def _projected(adata: AnnData, reference: AnnData) -> Array:
    """The cells of `adata` on the reference's principal axes."""
    if (key := next((key for key in ("PCs", "pca") if key in reference.varm), None)) is None:
        raise ValueError(
            "The reference has no varm['PCs']. Run scanpy.pp.pca on it, "
            "or pass embedding_method='umap' if its neighbors do not rest on PCA."
        )
    axes = np.nan_to_num(reference.varm[key])  # zero or NaN for the variables that PCA left out
    params = reference.uns.get("pca", {}).get("params", {})
    new, old = (
        each.layers[params["layer"]] if params.get("layer") else each.X
        for each in (adata, reference)
    )
    scores = np.asarray(new @ axes)
    if params.get("zero_center", True):
        scores = scores - np.asarray(old.mean(axis=0, dtype=np.float64)).ravel() @ axes
    return scores.astype(np.float32)


def _votes(labels: Any, nearest: Array) -> Any:
    """The commonest label in each list. A tie goes to the nearest; missing labels do not vote."""
    labels = labels.astype("category").array
    codes = labels.codes[nearest]
    counts = np.stack([(codes == column[:, None]).sum(axis=1) for column in codes.T], axis=1)
    winners = np.where(codes < 0, 0, counts).argmax(axis=1)
    return labels.take(nearest[np.arange(len(nearest)), winners])


def ingest(
    adata: AnnData,
    adata_ref: AnnData,
    *,
    obs: str | Iterable[str] | None = None,
    embedding_method: str | Iterable[str] = ("umap", "pca"),
    neighbors_key: str | None = None,
    k: int | None = None,
    inplace: bool = True,
    n_jobs: int = -1,
) -> AnnData | None:
    """Place the cells of `adata` in the reference's embeddings, and give them its labels.

    It writes `obsm["X_umap"]`, `obsm["X_pca"]`, and each column of `obs` by a vote of the `k`
    nearest reference cells. The reference may come from scanpy's own functions.
    """
    methods = [embedding_method] if isinstance(embedding_method, str) else list(embedding_method)
    columns = [obs] if isinstance(obs, str) else list(() if obs is None else obs)
    if unknown := set(methods) - {"umap", "pca"}:
        raise ValueError(f"embedding_method takes 'umap' and 'pca', not {unknown.pop()!r}.")
    if missing := [column for column in columns if column not in adata_ref.obs]:
        raise ValueError(f"The reference has no obs[{missing[0]!r}].")
    if not adata.var_names.str.upper().equals(adata_ref.var_names.str.upper()):
        raise ValueError("adata must have the reference's variables, in the same order.")
    params, slot = _neighbors_entry(adata_ref, neighbors_key)["params"], _slot(adata_ref, "umap")
    if "umap" in methods and slot is None:
        raise ValueError("The reference has no obsm['X_umap']. Run briskmap.scanpy.umap on it.")
    on_pca = _takes_pca(adata_ref, params)
    scores = _projected(adata, adata_ref) if on_pca or "pca" in methods else None
    rows = scores[:, : params.get("n_pcs")] if on_pca and scores is not None else None
    rows = _rows(adata, params) if rows is None else rows
    index = _index(adata_ref, params, params.get("random_state", 0), n_jobs)
    embeddings = {"X_pca": scores} if "pca" in methods else {}
    if "umap" in methods:
        usual = dict(zip("ab", find_ab_params(1, _MIN_DIST), strict=True))
        curve = usual | adata_ref.uns.get("umap", {}).get("params", {})
        model = placer(index, adata_ref.obsm[slot], curve)
        embeddings["X_umap"] = model.transform(rows)
    nearest = index.query(rows, k or params["n_neighbors"])[0] if columns else np.empty(0)
    adata = adata if inplace else adata.copy()
    adata.obsm.update(embeddings | {"rep": rows})
    for column in columns:
        adata.obs[column] = _votes(adata_ref.obs[column], nearest)
    return None if inplace else adata
