"""The similarity 1 / (1 + a d^2b) of two points of the layout."""

from functools import lru_cache

import numpy as np

from briskmap.runtime.arrays import Array


@lru_cache(maxsize=64)
def fit_curve(spread: float, min_dist: float) -> tuple[float, float]:
    """The a and b whose curve best follows 1 up to `min_dist`, then exp(-(d - min_dist) / spread).

    Least squares over 300 distances up to 3 spreads. The result is rounded to five digits, which
    hides the last bits in which CPUs differ.
    """
    d = np.linspace(0, 3, 300)[1:]  # at 0 both curves are 1
    goal, log_d2 = np.exp(-np.maximum(d - min_dist / spread, 0)), 2 * np.log(d)
    terms: Array = np.stack([np.ones_like(d), log_d2], axis=1)
    log_a_and_b = np.array([0.0, 1.0])
    for _ in range(30):  # Gauss-Newton
        curve = 1 / (1 + np.exp(terms @ log_a_and_b))
        slopes = terms * (curve * (curve - 1))[:, None]
        log_a_and_b += np.linalg.solve(slopes.T @ slopes, slopes.T @ (goal - curve))
    log_a, b = log_a_and_b
    return float(f"{np.exp(log_a) / spread ** (2 * b):.5g}"), float(f"{b:.5g}")
