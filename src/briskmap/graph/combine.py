"""Fuzzy set operations on two graphs of the same rows."""

import numpy as np
import scipy.sparse as sp

from briskmap.values import Graph

_ABSENT = 1e-4  # the weight of an edge that a graph lacks, or few rows would keep any


def combined(left: Graph, right: Graph, operator: str) -> Graph:
    """Minus the log of each weight of the intersection (*), union (+) or difference (-).

    As distances, these give each row's best edges their full weight again.
    """
    # As one complex matrix, the two share their places.
    both = sp.csr_array(left.astype(np.complex128) + 1j * right)
    a, b = both.data.real, both.data.imag
    if operator == "+":
        weights = a + b - a * b
    elif operator == "*":
        weights = np.maximum(a, _ABSENT) * np.maximum(b, _ABSENT)
    else:
        weights = a * np.maximum(1 - b, _ABSENT)
    both = sp.csr_array((weights, both.indices, both.indptr), both.shape)
    both.eliminate_zeros()
    both.data = (1 - np.log(both.data)).astype(np.float32)  # a distance of 0 would mean a copy
    return both
