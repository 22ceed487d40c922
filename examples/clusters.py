"""HDBSCAN finds the handwritten digits far better in an embedding than in their 64 pixels."""

from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score

from briskmap import UMAP

X, digits = load_digits(return_X_y=True)

# For clustering: more than two dimensions, tight packing, and the widest gaps.
embedding = UMAP(n_neighbors=30, n_components=5, min_dist=0.0, detail=0, random_state=0)

for name, rows in ("pixels", X), ("embedding", embedding.fit_transform(X)):
    clusters = HDBSCAN(min_cluster_size=30, min_samples=10, copy=True).fit_predict(rows)
    score = adjusted_mutual_info_score(digits, clusters)
    print(f"Agreement with the digits, from the {name}: {score:.2f}")
