"""The distance between two rows, for each family of metrics.

A formula is `f(x, y, count, n, p)`. It reads the first `count` entries of `x` and `y`, a whole
number of vectors. These are dense rows, or the columns where either of two sparse rows has a value,
so a column of two zeros must add nothing. `n` is the number of features and `p` an exponent.
"""

from dataclasses import dataclass

import numba
import numpy as np

from briskmap.runtime.access import load
from briskmap.runtime.arrays import LANES, Array
from briskmap.runtime.elementary import exp2, log2
from briskmap.runtime.jit import Compiled, inline
from briskmap.runtime.vector import (
    Vector,
    absolute,
    full,
    largest,
    maximum,
    minimum,
    popcount,
    sqrt,
    total,
    where,
)

_LN2 = 0.6931471805599453


@dataclass(frozen=True)
class Formula:
    name: str
    """Names its kernels on disk. It is empty for a user's function, whose kernels are not kept."""
    function: Compiled
    degree: int = 1
    """Scaling a column by c scales its term by c ** degree, which sums up a sparse row's fill."""
    ordered: bool = False
    """Whether it needs each column in its own place."""


def _of_sums(name: str, terms: Compiled, finish: Compiled, degree: int = 1) -> Formula:
    """`finish(A, B, n)`, where A and B sum the two `terms(x, y)` over the columns."""
    terms.__qualname__, finish.__qualname__ = f"{name}_terms", f"{name}_finish"
    terms, finish = inline(terms), inline(finish)

    def function(x: Array, y: Array, count: int, n: int, p: float) -> float:
        first = second = full(0.0)
        for at in range(0, count, LANES):
            a, b = terms(load(x, at), load(y, at))
            first += a
            second += b
        return finish(total(first), total(second), n)

    function.__qualname__ = name
    return Formula(name, inline(function), degree)


def _of_sum(name: str, term: Compiled, degree: int = 1) -> Formula:
    term.__qualname__ = f"{name}_term"
    term = inline(term)

    def function(x: Array, y: Array, count: int, n: int, p: float) -> float:
        sums = full(0.0)
        for at in range(0, count, LANES):
            sums += term(load(x, at), load(y, at))
        return total(sums)

    function.__qualname__ = name
    return Formula(name, inline(function), degree)


def _of_bits(name: str, finish: Compiled) -> Formula:
    """`finish(both, only_x, only_y, n)` for counts of bits. Equal rows are at distance 0."""
    finish.__qualname__ = f"{name}_finish"
    finish = inline(finish)

    def function(x: Array, y: Array, count: int, n: int, p: float) -> float:
        both = in_x = in_y = full(np.int32(0))
        for at in range(0, count, LANES):
            a, b = load(x, at), load(y, at)
            both += popcount(a & b)
            in_x += popcount(a)
            in_y += popcount(b)
        shared = np.float64(total(both))
        only_x, only_y = total(in_x) - shared, total(in_y) - shared
        return finish(shared, only_x, only_y, n) if only_x + only_y > 0 else 0.0

    function.__qualname__ = name
    return Formula(name, inline(function))


@inline
def _chebyshev(x: Array, y: Array, count: int, n: int, p: float) -> float:
    peaks = full(0.0)
    for at in range(0, count, LANES):
        peaks = maximum(peaks, absolute(load(x, at) - load(y, at)))
    return largest(peaks)


@inline
def _minkowski(x: Array, y: Array, count: int, n: int, p: float) -> float:
    """(Σ |x - y| ** p) ** (1 / p), in units of the largest gap so that no power overflows."""
    peak, sums = _chebyshev(x, y, count, n, p), full(0.0)
    for at in range(0, count, LANES):
        gap = absolute(load(x, at) - load(y, at))
        sums += where(gap > 0.0, exp2(log2(gap / peak) * p), 0.0)
    return peak * largest(exp2(log2(full(total(sums))) / p))


@inline
def _wasserstein(x: Array, y: Array, count: int, n: int, p: float) -> float:
    """The p-norm of the gap between two cumulative distributions."""
    gap = sums = 0.0
    for at in range(n):
        gap += np.float64(x[at]) - y[at]
        sums += abs(gap) if p == 1 else abs(gap) ** p
    return sums if p == 1 else sums ** (1 / p)


@inline
def _poincare(x: Array, y: Array, count: int, n: int, p: float) -> float:
    """δ = |x - y|² / ((1 - |x|²) (1 - |y|²)). The distance is arcosh(1 + 2 δ)."""
    gaps, room_x, room_y = 0.0, 1.0, 1.0
    for at in range(count):
        a, b = np.float64(x[at]), np.float64(y[at])
        gaps, room_x, room_y = gaps + (a - b) * (a - b), room_x - a * a, room_y - b * b
    return gaps / (room_x * room_y)


@inline
def _even_beta(x: Vector, y: Vector) -> Vector:
    """With `_lopsided`, this sums to log2 B(x, y) + x + y, which is small enough for float32.

    Both come from Stirling's series, taken at x + 2 and y + 2 where it is accurate.
    """
    s = x + y
    a, b, c = x + 2.0, y + 2.0, s + 4.0
    shift = s * (s + 1.0) / (x * (x + 1.0)) * ((s + 2.0) * (s + 3.0) / (y * (y + 1.0)))
    return log2(shift * sqrt((np.pi / 32) / c)) + (c / (a * b) - 1.0 / c) * (1 / 12 / _LN2)


@inline
def _lopsided(x: Vector, y: Vector) -> Vector:
    mean = (x + y) * 0.5 + 2.0
    return (x + 1.5) * log2((x + 2.0) / mean) + (y + 1.5) * log2((y + 2.0) / mean)


@inline
def _ll_dirichlet(x: Array, y: Array, count: int, n: int, p: float) -> float:
    """How much less likely each row of counts is under the other's Dirichlet than under its own.

    That can be negative where the rows' totals differ much, which does not make them near.
    """
    sum_x = sum_y = loss_x = loss_y = full(0.0)
    for at in range(0, count, LANES):
        a, b = load(x, at), load(y, at)
        sum_x, sum_y = sum_x + a, sum_y + b
        cross = where(a * b > 0.9, _even_beta(a, b) + _lopsided(a, b), a + b)
        loss_x += cross - where(a > 0.9, _even_beta(a, a), a + a)
        loss_y += cross - where(b > 0.9, _even_beta(b, b), b + b)
    a, b = full(total(sum_x)), full(total(sum_y))
    cross = _even_beta(a, b) + _lopsided(a, b)
    loss = (_even_beta(a, a) - cross + total(loss_x)) / a
    loss += (_even_beta(b, b) - cross + total(loss_y)) / b
    return largest(where(a * b > 0.0, sqrt(absolute(loss * _LN2)), np.nan))


def _canberra(x: Vector, y: Vector) -> Vector:
    size = absolute(x) + absolute(y)
    return where(size > 0.0, absolute(x - y) / size, 0.0)


def _jensen_shannon(x: Vector, y: Vector) -> Vector:
    mean = maximum((x + y) * 0.5, 1e-37)
    return (x * log2(x / mean) + y * log2(y / mean)) * (_LN2 / 2)


def _present_and_missing(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    square = (x - y) * (x - y)
    present = square > -1.0
    return where(present, square, 0.0), where(present, 0.0, 1.0)


def _capped_and_missing(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    gap = absolute(x - y)
    present = gap > -1.0
    return where(present, minimum(gap, 1.0), 0.0), where(present, 0.0, 1.0)


@numba.njit
def _levenshtein(x: Array, y: Array, count: int, n: int, p: float) -> float:
    """The edits between two strings, each the numbers of its characters and then zeros."""
    a, b = np.count_nonzero(x[:n]), np.count_nonzero(y[:n])
    edits = np.arange(b + 1)
    for i in range(a):
        diagonal, edits[0] = edits[0], i + 1
        for j in range(b):
            best = min(diagonal + (x[i] != y[j]), edits[j] + 1, edits[j + 1] + 1)
            diagonal, edits[j + 1] = edits[j + 1], best
    return edits[b]


SQUARED = _of_sum("squared", lambda x, y: (x - y) * (x - y), degree=2)
MANHATTAN = _of_sum("manhattan", lambda x, y: absolute(x - y))
CANBERRA = _of_sum("canberra", _canberra)
UNEQUAL = _of_sum("unequal", lambda x, y: where(x == y, 0.0, 1.0))
NEGATIVE_DOT = _of_sum("negative_dot", lambda x, y: 0.0 - x * y, degree=2)
JENSEN_SHANNON = _of_sum("jensen_shannon", _jensen_shannon)
SYMMETRIC_KL = _of_sum("symmetric_kl", lambda x, y: (x - y) * (log2(x) - log2(y)) * (_LN2 / 2))
BRAY_CURTIS = _of_sums(
    "bray_curtis",
    lambda x, y: (absolute(x - y), absolute(x + y)),
    lambda gaps, sizes, n: gaps / sizes if gaps > 0 else 0.0,
)
NAN_SQUARED = _of_sums(
    "nan_squared", _present_and_missing, lambda squares, missing, n: squares * n / (n - missing)
)
GOWER = _of_sums(
    "gower",
    _capped_and_missing,
    lambda gaps, missing, n: gaps / (n - missing) if n > missing else 1,
)
LEVENSHTEIN = Formula("", _levenshtein, ordered=True)
CHEBYSHEV = Formula("chebyshev", _chebyshev)
MINKOWSKI = Formula("minkowski", _minkowski)
WASSERSTEIN = Formula("wasserstein", _wasserstein, ordered=True)
POINCARE = Formula("poincare", _poincare)
LL_DIRICHLET = Formula("ll_dirichlet", _ll_dirichlet)

# t counts the columns set in both rows; a and b, those set in just one.
DIFFERING = _of_bits("differing", lambda t, a, b, n: a + b)
JACCARD = _of_bits("jaccard", lambda t, a, b, n: (a + b) / (t + a + b))
DICE = _of_bits("dice", lambda t, a, b, n: (a + b) / (2 * t + a + b))
KULSINSKI = _of_bits("kulsinski", lambda t, a, b, n: (a + b - t + n) / (a + b + n))
ROGERS_TANIMOTO = _of_bits("rogers_tanimoto", lambda t, a, b, n: 2 * (a + b) / (n + a + b))
RUSSELL_RAO = _of_bits("russell_rao", lambda t, a, b, n: (n - t) / n)
SOKAL_SNEATH = _of_bits("sokal_sneath", lambda t, a, b, n: (a + b) / (t / 2 + a + b))
YULE = _of_bits(
    "yule", lambda t, a, b, n: 2 * a * b / (t * (n - t - a - b) + a * b) if a * b > 0 else 0.0
)
