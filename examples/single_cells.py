"""Cluster and map 700 blood cells with scanpy, then label new cells by that map.

Needs scanpy and igraph. Without the call to `accelerate`, `briskmap run` does the same.
"""

import scanpy as sc

import briskmap

briskmap.accelerate()

cells = sc.datasets.pbmc68k_reduced()  # from 10x Genomics; it ships with scanpy
reference, new = cells[:600].copy(), cells[600:].copy()

sc.pp.pca(reference, n_comps=30)
sc.pp.neighbors(reference)
sc.tl.umap(reference)
sc.tl.leiden(reference, flavor="igraph", n_iterations=2)
sc.pl.umap(reference, color=["leiden", "bulk_labels"], show=False)[0].figure.savefig(
    "single_cells.png", bbox_inches="tight"
)

known = new.obs.pop("bulk_labels").astype(str)
sc.tl.ingest(new, reference, obs="bulk_labels")
print(f"Clusters: {reference.obs['leiden'].nunique()}")
print(f"New cells labeled as the source has them: {(new.obs['bulk_labels'] == known).mean():.2f}")
