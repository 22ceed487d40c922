"""Every metric by name: its change of coordinates, its formula and what it asks of the data."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from briskmap.metrics import changes, formulas
from briskmap.metrics.block import Block
from briskmap.metrics.formulas import SQUARED, Formula
from briskmap.runtime.arrays import Array


@dataclass(frozen=True)
class Metric:
    formula: Formula
    change: Callable[..., Block] = changes.as_is
    report: Callable[[Array, int], Array] = lambda raw, n: raw
    """The distance, from the formula's value and the number of features. It keeps the order."""
    proxy: Callable[[Block], Block] = changes.as_is
    """Coordinates in which Euclidean neighbors are good candidates."""
    degree: int | None = None
    """Scaling the rows by c scales distances by c ** degree. None forbids rescaling."""
    shifts: bool = False
    """Whether moving all rows together leaves the distances alone."""
    cutoff: float = np.inf
    """The distance between rows that have nothing in common."""
    keywords: tuple[str, ...] = ()
    bits: bool = False
    nonnegative: bool = False
    missing: bool = False
    sparse: bool = True


def _norm(formula: Formula) -> Metric:
    return Metric(formula, degree=1, shifts=True)


def _binary(formula: Formula, cutoff: float = np.inf) -> Metric:
    return Metric(formula, changes.nonzero, bits=True, cutoff=cutoff)


def _overlap(formula: Formula) -> Metric:
    """A binary metric that counts shared bits, which an angle follows better than a distance."""
    return replace(_binary(formula, cutoff=1), proxy=changes.light_unit)


def _per_feature(raw: Array, n: int) -> Array:
    return raw / n


_EUCLIDEAN = replace(_norm(SQUARED), report=lambda raw, n: np.sqrt(raw))
_COSINE = Metric(SQUARED, changes.unit, lambda raw, n: np.minimum(raw / 2, 2), cutoff=2)
_HELLINGER = Metric(
    SQUARED, changes.root_unit, lambda raw, n: np.minimum(np.sqrt(raw / 2), 1), cutoff=1
)
_DIVERGENCE = Metric(
    formulas.JENSEN_SHANNON, changes.distribution, proxy=changes.root, nonnegative=True
)
_PACKED = replace(_binary(formulas.DIFFERING), change=changes.unpacked, sparse=False)

_METRICS = {
    "euclidean l2": _EUCLIDEAN,
    "sqeuclidean": replace(_norm(SQUARED), degree=2),
    "manhattan l1 taxicab cityblock": _norm(formulas.MANHATTAN),
    "chebyshev linf linfty linfinity": _norm(formulas.CHEBYSHEV),
    "minkowski": replace(_norm(formulas.MINKOWSKI), keywords=("p",)),
    "wminkowski weighted_minkowski": replace(_norm(formulas.MINKOWSKI), keywords=("w", "p")),
    "seuclidean standardised_euclidean": replace(_EUCLIDEAN, keywords=("sigma",)),
    "mahalanobis": replace(_EUCLIDEAN, keywords=("vinv",), sparse=False),
    "nan_euclidean": replace(
        _EUCLIDEAN, formula=formulas.NAN_SQUARED, proxy=changes.known, missing=True
    ),
    "gower": Metric(
        formulas.GOWER,
        proxy=changes.scattered,
        cutoff=1,
        keywords=("categorical",),
        missing=True,
        sparse=False,
    ),
    "levenshtein": Metric(formulas.LEVENSHTEIN, sparse=False),
    "canberra": Metric(formulas.CANBERRA, proxy=changes.root, degree=0),
    "braycurtis": Metric(formulas.BRAY_CURTIS, proxy=changes.root, degree=0),
    "cosine": _COSINE,
    "correlation": replace(_COSINE, change=changes.centered_unit),
    "spearmanr": replace(_COSINE, change=changes.ranked_unit),
    "dot": Metric(
        formulas.NEGATIVE_DOT,
        report=lambda raw, n: np.minimum(1 + raw, 1),
        proxy=changes.light_unit,
        cutoff=1,
    ),
    "inner_product": Metric(formulas.NEGATIVE_DOT, proxy=changes.light_unit, degree=2),
    "hellinger": replace(_HELLINGER, nonnegative=True),
    "softmax_hellinger": replace(_HELLINGER, change=changes.softmax_root_unit, cutoff=np.inf),
    "haversine": Metric(
        SQUARED,
        changes.on_sphere,
        lambda raw, n: 2 * np.arcsin(np.minimum(np.sqrt(raw) / 2, 1)),
        sparse=False,
    ),
    "poincare": Metric(formulas.POINCARE, report=lambda raw, n: 2 * np.arcsinh(np.sqrt(raw))),
    "jensen_shannon jensen-shannon": _DIVERGENCE,
    "symmetric_kl symmetric-kl symmetric_kullback_liebler": replace(
        _DIVERGENCE,
        formula=formulas.SYMMETRIC_KL,
        change=changes.smoothed_distribution,
        keywords=("z",),
    ),
    "wasserstein_1d wasserstein-1d kantorovich_1d kantorovich-1d": replace(
        _DIVERGENCE, formula=formulas.WASSERSTEIN, proxy=changes.cumulative, keywords=("p",)
    ),
    "ll_dirichlet": Metric(formulas.LL_DIRICHLET, proxy=changes.root_unit, nonnegative=True),
    "hamming": Metric(formulas.UNEQUAL, report=_per_feature, shifts=True),
    "matching": replace(_binary(formulas.DIFFERING), report=_per_feature),
    "rogerstanimoto sokalmichener": _binary(formulas.ROGERS_TANIMOTO),
    "jaccard": _overlap(formulas.JACCARD),
    "dice": _overlap(formulas.DICE),
    "sokalsneath": _overlap(formulas.SOKAL_SNEATH),
    "kulsinski": _overlap(formulas.KULSINSKI),
    "russellrao": _overlap(formulas.RUSSELL_RAO),
    "yule": replace(_overlap(formulas.YULE), cutoff=np.inf),
    "bit_hamming": _PACKED,
    "bit_jaccard": replace(_PACKED, formula=formulas.JACCARD, proxy=changes.light_unit, cutoff=1),
}
METRICS = {name: metric for names, metric in _METRICS.items() for name in names.split()}


def named(name: str, p: float = 2) -> Metric:
    """The metric called `name`. A Minkowski metric takes a faster formula where `p` has one."""
    if name not in METRICS:
        nearest = difflib.get_close_matches(name.lower(), [*METRICS, "precomputed"], cutoff=0)
        raise ValueError(f"Unknown metric {name!r}. The nearest known: {', '.join(nearest)}.")
    metric = METRICS[name]
    if metric.formula is formulas.MINKOWSKI:
        faster = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p, name)
        return replace(METRICS[faster], keywords=metric.keywords)
    return metric
