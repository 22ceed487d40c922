"""A quick refusal of jobs that cannot fit in memory."""

from dataclasses import replace

import psutil
import scipy.sparse as sp

from briskmap.model.model import Options
from briskmap.values import Matrix

MOST_ROWS = (1 << 30) - 1  # a link of NN-descent is a row number and one bit, in an int32


def bytes_needed(X: Matrix, options: Options) -> int:
    """A low estimate of a fit's peak, so that no job which would fit is refused."""
    n, d = X.shape
    # Dense rows go to disk if they must.
    rows = 16 * (X.nnz + d) if isinstance(X, sp.csr_array) else 0
    return rows + n * replace(options.budget, k=min(n, options.search.k)).graph_bytes


def check_size(X: Matrix, options: Options) -> None:
    if X.shape[0] > MOST_ROWS or X.shape[1] >= 1 << 31:
        raise ValueError(f"X has shape {X.shape}. The limits are 2**30 rows and 2**31 columns.")
    needed, total = bytes_needed(X, options), options.memory or psutil.virtual_memory().total
    if needed > total:
        raise MemoryError(
            f"Fitting {X.shape[0]:,} rows of {X.shape[1]:,} columns with n_neighbors="
            f"{options.search.k + 1:,} needs at least {needed / 1e9:,.1f} GB, but there are "
            f"{total / 1e9:,.1f} GB. Use fewer rows, columns or neighbors."
        )
