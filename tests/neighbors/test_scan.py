from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from briskmap.neighbors.panels import pack
from briskmap.neighbors.scan import scan
from briskmap.neighbors.shortlist import Queries, Shortlist
from briskmap.runtime.arrays import padded, take_rows


@given(
    st.integers(1, 1500), st.integers(1, 40), st.integers(1, 3), st.integers(1, 70), st.booleans()
)
def test_no_bound_drops_a_row_that_a_list_of_all_rows_ranks_first(n, d, n_cells, size, tied):
    rng = np.random.default_rng(n)
    rows = padded(rng.integers(3, size=(n, d)) if tied else rng.normal(size=(n, d)))
    homes = rng.integers(n_cells, size=n, dtype=np.int32)
    panels = pack(partial(take_rows, rows), d, padded(np.zeros((n_cells, d))), homes)
    block, found = rows[:11], []
    for length in size, n + size:
        shortlist = Shortlist(Queries.members(np.arange(len(block))), length)
        scan(panels, block, *np.divmod(np.arange(len(block) * n_cells), n_cells), shortlist)
        found.append(shortlist.read())
    for few, every in zip(*found, strict=True):
        np.testing.assert_array_equal(few, every[:, :size])
    numbers, scores = (each[:, : n - 1] for each in found[1])
    exact = np.take_along_axis(cdist(block, rows), numbers, 1)
    np.testing.assert_allclose(np.sqrt(scores), exact, atol=0.15)
