"""Place new rows in an embedding that was made elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from briskmap.estimators.umap import UMAP
from briskmap.interop.graphs import SearchIndex


def placer(index: SearchIndex, embedding: Any, curve: Mapping[str, Any]) -> UMAP:
    """A `UMAP` of the indexed rows that has this embedding, made with `curve`'s a and b."""
    search = index.search
    model, layout = search._search._fitted(), check_array(embedding, dtype=np.float32)
    a, b = (np.asarray(curve[name], float).item() for name in "ab")
    options = replace(model.options.layout, a=a, b=b, n_components=layout.shape[1])
    model = replace(
        model, options=replace(model.options, layout=options), layout=layout[model.first]
    )
    estimator = UMAP(n_components=layout.shape[1], n_jobs=search.n_jobs, unique=True)
    return estimator._adopt(model, search.n_features_in_, None)
