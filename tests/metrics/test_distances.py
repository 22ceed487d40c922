"""Each metric against SciPy or its formula, on dense and on sparse rows."""

from functools import cache

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import special, stats
from scipy.spatial import distance
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

from briskmap.metrics.catalog import METRICS
from briskmap.metrics.measure import from_function
from briskmap.metrics.space import fit_space

D = 37
rng = np.random.default_rng(0)
MASK = (rng.random((12, D)) < 0.4) | np.eye(12, D, dtype=bool)
SIGNED, COUNTS = rng.normal(size=MASK.shape) * MASK, rng.integers(1, 6, MASK.shape) * MASK * 1.0
W, ROOT = rng.uniform(0.5, 2, D), rng.normal(size=(D, D))
BYTES = rng.integers(256, size=(12, 9), dtype=np.uint8)


def counts(formula):
    return lambda x, y: formula(np.sum((x != 0) & (y != 0)), np.sum((x != 0) != (y != 0)))


def on_bits(function):
    return lambda x, y: function(x != 0, y != 0)


def hellinger(x, y):
    return np.sqrt(1 - np.sqrt(x * y / x.sum() / y.sum()).sum())


def symmetric_kl(x, y, z):
    return (stats.entropy(x + z, y + z) + stats.entropy(y + z, x + z)) / 2


def ll_dirichlet(x, y):
    cross = special.betaln(x, y)[x * y > 0].sum() - special.betaln(x.sum(), y.sum())
    own = [special.betaln(v, v)[v > 0].sum() - special.betaln(v.sum(), v.sum()) for v in (x, y)]
    return np.sqrt(abs((cross - own[0]) / x.sum() + (cross - own[1]) / y.sum()))


def poincare(x, y):
    return np.arccosh(1 + 2 * ((x - y) ** 2).sum() / (1 - x @ x) / (1 - y @ y))


def cumulative_gap(x, y, p=1):
    return distance.minkowski(x.cumsum() / x.sum(), y.cumsum() / y.sum(), p)


def gower(x, y, categorical):
    gaps = np.abs(x - y) / (np.nanmax(MIXED, axis=0) - np.nanmin(MIXED, axis=0))
    gaps[categorical] = np.ceil(gaps[categorical])
    return np.nanmean(gaps)


def edits(x, y):
    @cache
    def between(a, b):
        if not a or not b:
            return len(a) + len(b)
        swap = between(a[1:], b[1:]) + (a[0] != b[0])
        return min(swap, between(a[1:], b) + 1, between(a, b[1:]) + 1)

    return between(tuple(x[x > 0]), tuple(y[y > 0]))


MIXED = np.where(SIGNED[:, :9] > 1, np.nan, np.c_[rng.integers(4, size=(12, 3)), ROOT[:12, :6]])
WORDS = rng.integers(1, 4, (12, 9)) * (np.arange(9) < rng.integers(10, size=(12, 1)))
CASES = [
    ("gower", MIXED, {"categorical": [0, 1, 2]}, gower),
    ("levenshtein", WORDS, {}, edits),
    ("euclidean", SIGNED, {}, distance.euclidean),
    ("sqeuclidean", SIGNED * 100, {}, distance.sqeuclidean),
    ("manhattan", SIGNED, {}, distance.cityblock),
    ("chebyshev", SIGNED, {}, distance.chebyshev),
    *(("minkowski", SIGNED, {"p": p}, distance.minkowski) for p in (0.5, 1, 3, 80, np.inf)),
    ("wminkowski", SIGNED, {"w": W, "p": 3}, distance.minkowski),
    ("seuclidean", SIGNED, {"sigma": W}, lambda x, y, sigma: distance.seuclidean(x, y, sigma)),
    ("seuclidean", SIGNED, {}, lambda x, y: distance.seuclidean(x, y, SIGNED.var(0, ddof=1))),
    ("mahalanobis", SIGNED, {"VI": ROOT @ ROOT.T}, distance.mahalanobis),
    (
        "mahalanobis",
        ROOT[:, :5],
        {},
        lambda x, y: distance.mahalanobis(x, y, np.linalg.inv(np.cov(ROOT[:, :5].T))),
    ),
    ("canberra", SIGNED, {}, distance.canberra),
    ("braycurtis", COUNTS, {}, distance.braycurtis),
    ("cosine", SIGNED, {}, distance.cosine),
    ("correlation", SIGNED, {}, distance.correlation),
    ("spearmanr", SIGNED.round(), {}, lambda x, y: 1 - stats.spearmanr(x, y).statistic),
    ("dot", SIGNED / 6, {}, lambda x, y: min(1, 1 - x @ y)),
    ("inner_product", SIGNED * 50, {}, lambda x, y: -x @ y),
    ("hellinger", COUNTS, {}, hellinger),
    ("softmax_hellinger", SIGNED, {}, lambda x, y: hellinger(np.exp(x), np.exp(y))),
    ("haversine", ROOT[:, :2] / 2, {}, lambda x, y: haversine_distances([x], [y])[0, 0]),
    ("poincare", SIGNED / 8, {}, poincare),
    ("jensen_shannon", COUNTS, {}, lambda x, y: distance.jensenshannon(x, y) ** 2),
    ("symmetric_kl", COUNTS, {}, lambda x, y: symmetric_kl(x, y, 1e-11)),
    ("symmetric_kl", COUNTS, {"z": 0.5}, symmetric_kl),
    (
        "wasserstein_1d",
        COUNTS,
        {},
        lambda x, y: stats.wasserstein_distance(range(D), range(D), x, y),
    ),
    ("wasserstein_1d", COUNTS, {"p": 2}, cumulative_gap),
    ("ll_dirichlet", COUNTS, {}, ll_dirichlet),
    (
        "nan_euclidean",
        np.where(SIGNED > 1, np.nan, SIGNED),
        {},
        lambda x, y: nan_euclidean_distances([x], [y])[0, 0],
    ),
    ("hamming", COUNTS, {}, distance.hamming),
    ("matching", COUNTS, {}, on_bits(distance.hamming)),
    *(
        (name, SIGNED, {}, on_bits(getattr(distance, name)))
        for name in ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
    ),
    ("kulsinski", COUNTS, {}, counts(lambda both, one: (one - both + D) / (one + D))),
    ("bit_hamming", BYTES, {}, lambda x, y: np.unpackbits(x ^ y).sum()),
    ("bit_jaccard", BYTES, {}, lambda x, y: distance.jaccard(np.unpackbits(x), np.unpackbits(y))),
]


def all_pairs(X, metric, kwds):
    space = fit_space(X, metric, kwds)
    rows, everyone = space.prepare(X).rows, np.arange(X.shape[0], dtype=np.int32)
    return space.report(space.measurer(rows, rows)(everyone, everyone[None])) * space.unit


@pytest.mark.parametrize(("name", "X", "kwds", "reference"), CASES, ids=[case[0] for case in CASES])
def test_against_a_reference(name, X, kwds, reference):
    heads, tails = np.nonzero(~np.eye(len(X), dtype=bool))
    expected = [reference(X[i], X[j], **kwds) for i, j in zip(heads, tails, strict=True)]
    for rows in [X, sp.csr_array(X)] if METRICS[name].sparse else [X]:
        found = all_pairs(rows, name, kwds)[heads, tails]
        np.testing.assert_allclose(found, expected, rtol=3e-4, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("most", [3, 300, 3e6])
def test_ll_dirichlet_holds_for_large_counts_and_unequal_totals(most):
    counts = np.random.default_rng(0).uniform(0, most, (8, 50)).round()
    counts *= np.arange(1, 9)[:, None]
    others = ~np.eye(8, dtype=bool)
    found, expected = (
        all_pairs(counts, "ll_dirichlet", {}),
        distance.cdist(counts, counts, ll_dirichlet),
    )
    np.testing.assert_allclose(found[others] ** 2, expected[others] ** 2, atol=2e-4)


def test_every_metric_has_a_case():
    assert {METRICS[case[0]] for case in CASES} == set(METRICS.values())


def weighted_gap(x, y, factor):
    return factor * np.abs(x - y).sum()


@numba.njit
def with_gradient(x, y, factor):
    return factor * np.abs(x - y).sum(), np.sign(x - y)


@pytest.mark.parametrize("function", [weighted_gap, numba.njit(weighted_gap), with_gradient])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_a_users_function(function, kind):
    found = all_pairs(kind(SIGNED), function, {"factor": 3.0})
    np.testing.assert_allclose(found, 3 * distance.cdist(SIGNED, SIGNED, "cityblock"), rtol=1e-5)


def test_a_numba_function_is_compiled_once_for_each_value_of_its_arguments():
    first, again, other = (from_function(with_gradient, {"factor": x}) for x in (3.0, 3.0, 2.0))
    assert first is again is not other


@pytest.mark.parametrize(
    ("X", "name", "kwds", "message"),
    [
        (SIGNED, "cosin", {}, "nearest known: cosine"),
        (SIGNED, "cosine", {"p": 2}, "'p', but metric='cosine' takes none"),
        (SIGNED, "minkowski", {"p": 0}, "positive number"),
        (SIGNED, "wminkowski", {"w": [1, 2]}, r"shape \(37,\)"),
        (SIGNED, "mahalanobis", {"vinv": -np.eye(D)}, "positive semidefinite"),
        (sp.csr_array(SIGNED), "mahalanobis", {}, "needs dense rows"),
        (SIGNED, "haversine", {}, "latitude and longitude"),
        (-COUNTS, "hellinger", {}, "row 0, column 0. Negative"),
        (SIGNED, "poincare", {}, "shorter than 1"),
        (SIGNED, "bit_hamming", {}, "needs bytes"),
    ],
)
def test_what_a_metric_cannot_take(X, name, kwds, message):
    with pytest.raises(ValueError, match=message):
        all_pairs(X, name, kwds)
