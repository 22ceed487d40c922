"""What `output_dens` reports."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from briskmap.model.density import log_radii
from briskmap.model.model import Model, stages_of
from briskmap.runtime.arrays import Array


def density_report(model: Model) -> tuple[Array, Array, sp.csr_matrix]:
    """Each row's log radius in the input and in the layout, and the length of each edge."""
    near, stages = model.neighbors, stages_of(model.options)
    search = replace(model.options.search, k=near.indices.shape[1])
    space, points = stages.rows(model.points, "euclidean", {}, False, search.k)
    in_layout = stages.neighbors(space, points.rows, search)[1]
    heads, slots = np.nonzero(near.indices >= 0)
    ends, n = (model.first[heads], model.first[near.indices[heads, slots]]), len(model.kinds)
    lengths = sp.csr_matrix((near.distances[heads, slots] * np.float64(near.unit), ends), (n, n))
    inner, outer = (log_radii(each)[model.kinds] for each in (near, in_layout))
    return inner, outer, lengths.maximum(lengths.T)
